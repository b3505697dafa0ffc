"""What the backends share of neighbourhoods in a k-d tree: the bounds that each node keeps of its points.

The tree is implicit: node 1 is the root, node i has children 2i and 2i + 1, and leaf j is node n_leaves + j.
n_leaves is a power of two. The points fill the leaves from the left, so the last leaves may be empty.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend.passes.neighbourhoods import NO_GROUP, Passes, PointNeighbourhoods
from gputax.backend.passes.search import REMOVED
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import ceil_div
from gputax.formulas import MetricSpec

LEAF_SIZE = 16  # points, where they have few features
MIXED = -2  # the group of a node whose points are in several


class KdSplits(NamedTuple):
    order: Array  # (m,): the points, leaf by leaf
    axes: Array  # (n_leaves,) int32: the feature by which an inner node is split
    cuts: Array  # (n_leaves,): where its right child starts along that feature


class KdNeighbourhoods(PointNeighbourhoods):
    """Its slots are in the order of the leaves."""

    def __init__(
        self,
        backend: Passes,
        points: Array,
        ids: Array,
        measure: MetricSpec,
        splits: KdSplits,
        leaf_size: int,
    ) -> None:
        ids = backend.asarray(ids, np.int32).take(splits.order)
        super().__init__(backend, points.take(splits.order, axis=0), ids, measure)
        self.d = d = points.shape[1]
        self.leaf_size = leaf_size
        self.n_leaves = len(splits.axes)
        self.axes = splits.axes
        self.cuts = splits.cuts
        # A node's least coordinates and least core distance, and then its greatest coordinates.
        self.boxes = backend.xp.zeros((2 * self.n_leaves, 2 * (d + 1)), self.dtype)
        self.boxes[:, :d] = self._node_minima(self.points, np.inf)
        self.boxes[:, d + 1 : -1] = -self._node_minima(-self.points, np.inf)
        self.regroup(self.groups)

    def regroup(self, groups: Array) -> None:
        super().regroup(groups)
        xp = self.backend.xp
        least = self._node_minima(xp.where(groups == REMOVED, NO_GROUP, groups), NO_GROUP)
        greatest = -self._node_minima(-groups, -REMOVED)
        self.least_groups = least  # (2 n_leaves,): NO_GROUP if all its points are removed
        self.node_groups = xp.where(least < greatest, MIXED, greatest)  # their one group, MIXED or REMOVED

    def set_cores(self, cores: Array) -> None:
        super().set_cores(cores)
        self.boxes[:, self.d] = self._node_minima(cores, np.inf)

    def tiles(self) -> Array:
        """The points as (leaves that have any, d, leaf_size)."""
        return self._in_leaves(self.points, 0).transpose(0, 2, 1).copy()

    def _in_leaves(self, values: Array, filler: float) -> Array:
        """Values by slot as (leaves that have points, leaf_size, ...), with the filler in the spare slots."""
        m, *shape = values.shape
        padded = self.backend.xp.empty((ceil_div(m, self.leaf_size) * self.leaf_size, *shape), values.dtype)
        padded[:m] = values
        padded[m:] = filler
        return padded.reshape(-1, self.leaf_size, *shape)

    def _node_minima(self, values: Array, filler: float) -> Array:
        """By node, the least of its slots' values; or the filler, which must not be less than any."""
        xp = self.backend.xp
        leaves = self._in_leaves(values, filler).reshape(-1, *values.shape[1:])
        if values.ndim == 1:  # NumPy is quickest at neighbouring pairs here, and else at the halves of a leaf
            for _ in range(self.leaf_size.bit_length() - 1):
                leaves = xp.minimum(leaves[::2], leaves[1::2])
        else:
            leaves = leaves.reshape(-1, self.leaf_size, self.d)
            while (half := leaves.shape[1] // 2) > 0:
                leaves = xp.minimum(leaves[:, :half], leaves[:, half:])
            leaves = leaves[:, 0]
        nodes = xp.full((2 * self.n_leaves, *values.shape[1:]), filler, values.dtype)
        nodes[self.n_leaves : self.n_leaves + len(leaves)] = leaves
        for level in reversed(range(self.n_leaves.bit_length() - 1)):
            children = nodes[2 << level : 4 << level]
            xp.minimum(children[::2], children[1::2], out=nodes[1 << level : 2 << level])
        return nodes
