"""Neighbourhoods among points, under any metric. The passes are jobs of the kernel in `packets.py`."""

import math
from functools import cached_property

import numpy as np

from gputax.backend.numba import packets
from gputax.backend.numba.distances import row_pairs
from gputax.backend.numba.kd_order import kd_order
from gputax.backend.numba.packing import SQUARED_LENGTH, PackedRows, pack_rows, packing_error
from gputax.backend.numba.point_search import TiledPoints
from gputax.backend.numba.simd import cut_into_parts, encode_formula
from gputax.backend.numba.tree_search import KdTree, search_tree
from gputax.backend.passes.kd_tree import LEAF_SIZE, KdNeighbourhoods
from gputax.backend.passes.neighbourhoods import NO_GROUP, Passes
from gputax.backend.passes.search import REMOVED, has_box_bounds, suits_tree
from gputax.backend.runtime import parallel
from gputax.formulas import SQEUCLIDEAN, MetricSpec, mutual_reachability

_WIDE_LEAF_SIZE = 64  # points; where few boxes prune, their tests must be few
_LISTS_FROM = 4  # features; with fewer, a walk is as quick as a look at a list
_LOCAL_SPARE_NEIGHBOURS = 2
_MAX_INSERTED = 40  # neighbours; with more, selecting beats inserting
_SCREEN_FROM = 12  # features
_PIVOT_ROWS = 255
_LOCAL_QUERY_POINTS = 64  # about so many are measured for a query, if the tree prunes well


class PacketNeighbourhoods(KdNeighbourhoods):
    def __init__(self, backend: Passes, points: np.ndarray, ids: np.ndarray, measure: MetricSpec) -> None:
        self.is_local = suits_tree(points, measure)
        leaf_size = LEAF_SIZE if self.is_local else _WIDE_LEAF_SIZE
        super().__init__(backend, points, ids, measure, kd_order(points, leaf_size), leaf_size)
        self.has_quick_lists = not self.is_local
        if self.is_local:
            self.spare_neighbours = _LOCAL_SPARE_NEIGHBOURS if self.d >= _LISTS_FROM else 0
        is_euclidean = measure.metric is SQEUCLIDEAN.metric and measure.weights is None
        self.is_screened = is_euclidean and self.d >= _SCREEN_FROM
        self.packed = PackedRows(np.empty((0, 0), np.int32), np.empty((0, 2), self.dtype))
        if self.is_screened:
            sample = self.points[:: len(points) // _PIVOT_ROWS + 1]
            self.packed = pack_rows(self.points, np.median(sample, axis=0))
            rounding = 4 * (self.d + 8) * float(np.finfo(self.dtype).eps)  # of the squares and the distance
            self.packed.sizes[:, SQUARED_LENGTH] *= 1 - packing_error(self.d) - rounding

    def k_nearest(self, slots: np.ndarray, k: int, radius: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
        beyond = np.nextafter(self.dtype.type(radius), np.inf)
        answers = self._walk(
            packets.K_NEAREST if k <= _MAX_INSERTED else packets.MANY_NEAREST, slots, beyond, 0, k
        )
        return answers.bounds, answers.found

    def nearest(self, slots: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.is_local:
            distances, neighbours = self._nearest_one_by_one(slots, limits)
        else:
            distances, found, _ = self._walk(packets.NEAREST, slots, limits[:, None], -1)
            neighbours = found[:, 0]
        return np.where(neighbours < 0, np.inf, distances[:, 0]), neighbours

    def weight_within(
        self, slots: np.ndarray, radius: float, weights: np.ndarray, enough: float
    ) -> np.ndarray:
        return self._walk(packets.WEIGHT, slots, radius, 0, weights=weights, enough=enough).sums

    def least_group_within(self, slots: np.ndarray, radius: float) -> np.ndarray:
        return self._walk(packets.LEAST_GROUP, slots, radius, NO_GROUP).found[:, 0]

    def _nearest_one_by_one(self, slots: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These queries are scattered, and share few leaves. So here the lanes are a leaf's points."""
        points = self._tiled._replace(groups=self._in_leaves(self.groups, REMOVED).reshape(1, -1))
        tree = KdTree(self.boxes, self.node_groups, self.axes, self.cuts)
        distances = limits[:, None].copy()
        neighbours = np.empty(len(slots), np.int32)
        rule = mutual_reachability if self.cores.any() else None
        search_tree(points, tree, self.measure, rule, slots, distances, neighbours)
        return distances, neighbours

    @cached_property
    def _tiled(self) -> TiledPoints:
        return TiledPoints(
            tiles=self.tiles().reshape(-1, LEAF_SIZE),
            ids=self.ids,
            groups=np.empty((1, 0), np.int32),
            values=self._in_leaves(self.cores, 0).reshape(1, -1),
            weights=self.measure.weights_or_ones(self.d, self.dtype),
            p=float(self.measure.p),
        )

    def _walk(
        self,
        job: int,
        slots: np.ndarray,
        bounds: np.ndarray | float,
        unfound: int,
        k: int = 1,
        weights: np.ndarray | None = None,
        enough: float = math.inf,
    ) -> packets.Answers:
        m = len(self.ids)
        tree = packets.Tree(
            points=row_pairs(self.points, None, self.measure),
            packed=self.packed,
            leaf_size=self.leaf_size,
            ids=self.ids,
            groups=self.groups,
            cores=self.cores,
            weights=np.empty(0) if weights is None else weights,
            boxes=self.boxes,
            node_groups=self.node_groups,
            least_groups=self.least_groups,
            axes=self.axes,
            cuts=self.cuts,
        )
        shape = (len(slots), k)
        answers = packets.Answers(
            np.full(shape, bounds, self.dtype), np.full(shape, unfound, np.int32), np.empty(len(slots))
        )
        step, finish = map(encode_formula, self.measure.formulas())
        kernel = packets.walk_kernel(
            job, self.dtype, step, finish, has_box_bounds(self.measure), self.is_screened
        )

        def walk_part(part: slice) -> None:
            own_answers = packets.Answers(*(array[part] for array in answers))
            kernel(tree, slots[part], float(enough), packets.new_packet(job, tree, k), own_answers)
            if job == packets.MANY_NEAREST:
                order = own_answers.bounds.argsort(axis=1)
                own_answers.found[...] = np.take_along_axis(own_answers.found, order, axis=1)
                own_answers.bounds.sort(axis=1)

        work = (self.d + 4) * (_LOCAL_QUERY_POINTS + 4 * k if self.is_local else m)
        parallel.run(walk_part, cut_into_parts(len(slots), work, LEAF_SIZE))
        return answers
