"""Neighbourhoods among points on CUDA: in a k-d tree that is built on the device, or else by brute force."""

import math

import numpy as np

from gputax.backend.cuda import search_programs
from gputax.backend.cuda.device import launch, launch_threads, xp
from gputax.backend.cuda.grid import BLOCK_SIDE, BLOCK_SIZE
from gputax.backend.cuda.transfer import upload
from gputax.backend.passes.kd_tree import LEAF_SIZE, KdNeighbourhoods, KdSplits
from gputax.backend.passes.neighbourhoods import Passes, PointNeighbourhoods
from gputax.backend.passes.search import REMOVED
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import ceil_div
from gputax.formulas import MetricSpec, mutual_reachability

_SAMPLE_SIZE = 16  # so many of a node's points show which feature is widest
_RANK_BITS = 32


class TiledNeighbourhoods(PointNeighbourhoods):
    has_quick_lists = True

    def k_nearest(self, slots: Array, k: int, radius: float = math.inf) -> tuple[Array, Array]:
        distances = xp.full((len(slots), k), _beyond(radius, self.dtype), self.dtype)
        neighbours = xp.zeros((len(slots), k), np.int32)
        self._launch("tiled_k_nearest", slots, self.points, k, distances, neighbours)
        return distances, neighbours

    def weight_within(self, slots: Array, radius: float, weights: Array, enough: float) -> Array:
        sums = xp.empty(len(slots))
        self._launch("tiled_weight", slots, self.points, radius, weights, sums)
        return sums

    def least_group_within(self, slots: Array, radius: float) -> Array:
        targets = xp.flatnonzero(self.groups != REMOVED)
        others = self.points.take(targets, axis=0)
        least = xp.empty(len(slots), np.int32)
        self._launch(
            "tiled_least_group", slots, others, radius, self.groups[slots], self.groups[targets], least
        )
        return least

    def _launch(self, kernel: str, slots: Array, others: Array, *arguments: Array | float) -> None:
        program = search_programs.tiled_neighbourhoods(self.dtype, self.measure)
        weights = None if self.measure.weights is None else upload(self.measure.weights, self.dtype)
        blocks = ceil_div(len(slots), BLOCK_SIDE * program.DOWN)
        operands = (self.points, slots, len(slots), others, *others.shape, weights, float(self.measure.p))
        launch(program, kernel, blocks, BLOCK_SIZE, *operands, *arguments)


class TreeNeighbourhoods(KdNeighbourhoods):
    is_local = True
    spare_neighbours = 0

    def __init__(self, backend: Passes, points: Array, ids: Array, measure: MetricSpec) -> None:
        super().__init__(backend, points, ids, measure, _kd_order(points), LEAF_SIZE)
        self.leaf_tiles = self.tiles()
        self.program = search_programs.tree_search(
            self.dtype, measure.metric, self.d, LEAF_SIZE, mutual_reachability
        )

    def k_nearest(self, slots: Array, k: int, radius: float = math.inf) -> tuple[Array, Array]:
        distances = xp.full((k, len(slots)), _beyond(radius, self.dtype), self.dtype)
        neighbours = xp.zeros((k, len(slots)), np.int32)
        self._launch("tree_k_nearest", slots, k, distances, neighbours)
        return distances.T, neighbours.T

    def nearest(self, slots: Array, limits: Array) -> tuple[Array, Array]:
        distances = limits.copy()
        neighbours = xp.empty(len(slots), np.int32)
        self._launch(
            "tree_nearest", slots, self.ids, self.groups, self.cores, self.node_groups, distances, neighbours
        )
        return xp.where(neighbours < 0, np.inf, distances), neighbours

    def weight_within(self, slots: Array, radius: float, weights: Array, enough: float) -> Array:
        sums = xp.empty(len(slots))
        self._launch("tree_weight", slots, radius, weights, float(enough), sums)
        return sums

    def least_group_within(self, slots: Array, radius: float) -> Array:
        least = xp.empty(len(slots), np.int32)
        self._launch(
            "tree_least_group", slots, radius, self.groups, self.node_groups, self.least_groups, least
        )
        return least

    def _launch(self, kernel: str, slots: Array, *arguments: Array | float) -> None:
        tree = (self.leaf_tiles, len(self.ids), self.boxes, self.axes, self.cuts, self.n_leaves)
        launch_threads(self.program, kernel, len(slots), *tree, slots, len(slots), *arguments)


def _beyond(radius: float, dtype: np.dtype) -> float:
    """A value just over the radius that the device does not flush to zero."""
    return float(max(np.nextafter(dtype.type(radius), np.inf), np.finfo(dtype).tiny))


def _kd_order(points: Array) -> KdSplits:
    """As `numba/kd_order.py`, but a level at a time: one sort orders each node along its widest feature."""
    m, d = points.shape
    depth = (ceil_div(m, LEAF_SIZE) - 1).bit_length()
    places = xp.arange(m)
    ranks = xp.empty((d, m), np.int64)
    for f in range(d):
        ranks[f][xp.argsort(points[:, f].copy())] = places

    order = places
    axes = xp.zeros(1 << depth, np.int32)
    cuts = xp.full(1 << depth, np.inf, points.dtype)
    for level in range(depth):
        capacity = LEAF_SIZE << (depth - level)
        starts = places[::capacity, None]
        sampled = starts + xp.minimum(m - starts, capacity) * places[:_SAMPLE_SIZE] // _SAMPLE_SIZE
        sample = points[order[sampled]]
        widest = (sample.max(axis=1) - sample.min(axis=1)).argmax(axis=1)
        nodes = places // capacity
        order = order[xp.argsort((nodes << _RANK_BITS) | ranks[widest[nodes], order])]

        middles = order[capacity // 2 :: capacity]  # a last node without a right child has none
        split = slice(1 << level, (1 << level) + len(middles))
        axes[split] = widest[: len(middles)]
        cuts[split] = points[middles, widest[: len(middles)]]
    return KdSplits(order, axes, cuts)
