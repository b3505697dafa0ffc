"""The search among points with few features, in a k-d tree whose leaves are tiles.

As in fast_hdbscan's `boruvka.py`, a node records the group that all its points share, so that a query can
skip its own group. Here a search starts in the query's own leaf and works up, with no stack. When points move
or are removed the tree keeps its shape, and only the boxes are refitted. `passes/kd_tree.py` numbers the
nodes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gputax.backend.numba.candidates import best_candidate, eligible_slots
from gputax.backend.numba.kd_order import kd_order
from gputax.backend.numba.point_search import NumbaPointSearch, TiledPoints
from gputax.backend.numba.simd import (
    Kernel,
    Lanes,
    Matrix,
    bitmask,
    cut_into_parts,
    encode_formula,
    evaluate,
    filled,
    inlined,
    lane,
    load_row,
    maximum,
    minimum,
    read_only,
    row_min,
    trailing_zeros,
    where,
)
from gputax.backend.numba.tiles import at
from gputax.backend.passes.kd_tree import LEAF_SIZE, MIXED
from gputax.backend.passes.search import REMOVED, PairAdjustment
from gputax.backend.runtime import parallel
from gputax.formulas import AdjustmentRule, MetricSpec, trace_adjustment

_ROUNDING_UNITS = 4  # by so many, rounding may take an adjustment under its lower bound
_WORK_PER_FEATURE = 1024  # multiply-adds that take about as long as one query
_MAX_PARTS = 256


@read_only
class KdTree(NamedTuple):
    # (2 n_leaves, 2 (d + 1)): a node's least coordinates and least value, and then its greatest ones.
    boxes: Matrix
    node_groups: np.ndarray  # (2 n_leaves,) int32: its points' one group, MIXED, or REMOVED if it has none
    axes: np.ndarray  # (n_leaves,) int32: the feature by which an inner node is split
    cuts: np.ndarray  # (n_leaves,): where its right child starts along that feature


@inlined
def _common_group(left: int, right: int) -> int:
    if (right == left) | (right == REMOVED):
        return left
    return right if left == REMOVED else MIXED


@cache
def _refit_kernel(dtype: np.dtype, d: int) -> Kernel:
    high = d + 1  # where the greatest coordinates start in a box

    def refit_nodes(
        points: TiledPoints,
        nodes: np.ndarray,  # children before their parents
        with_boxes: bool,  # or else only the groups have changed
        boxes: Matrix,  # out
        node_groups: np.ndarray,  # out
    ) -> None:
        n_leaves = len(boxes) // 2
        for place in range(len(nodes)):
            node = at(nodes[place])
            leaf = nodes[place] - n_leaves
            first_slot = leaf * LEAF_SIZE
            if leaf < 0:  # an inner node
                left = at(2 * nodes[place])
                right = at(2 * nodes[place] + 1)
                node_groups[node] = _common_group(node_groups[left], node_groups[right])
                if with_boxes:
                    for f in range(d + 1):
                        boxes[node, f] = min(boxes[left, f], boxes[right, f])
                        boxes[node, high + f] = max(boxes[left, high + f], boxes[right, high + f])
            elif first_slot < points.groups.shape[1]:  # a leaf that has a tile
                group = REMOVED
                for slot in range(first_slot, first_slot + LEAF_SIZE):
                    group = _common_group(group, points.groups[0, at(slot)])
                node_groups[node] = group
                if with_boxes:
                    is_removed = load_row(points.groups, 0, first_slot, LEAF_SIZE) == REMOVED
                    for f in range(d + 1):
                        if f < d:
                            numbers = load_row(points.tiles, leaf * d + f, 0, LEAF_SIZE)
                        else:
                            numbers = load_row(points.values, 0, first_slot, LEAF_SIZE)
                        boxes[node, f] = lane(row_min(where(is_removed, np.inf, numbers)), 0)
                        boxes[node, high + f] = -lane(row_min(where(is_removed, np.inf, numbers * -1)), 0)

    return Kernel(refit_nodes)


# The metrics that suit a tree have no weights and no exponent, so `step` gets 1 and 2 for those.


@inlined
def _box_distance(step: str, d: int, query: np.ndarray, boxes: Matrix, node: int) -> Lanes:
    """In one lane: the distance from the query to the nearest spot in the node's box."""
    a = b = filled(boxes, 0, 1, 1)
    for f in range(d):
        low = load_row(boxes, node, f, 1)
        high = load_row(boxes, node, d + 1 + f, 1)
        spot = minimum(maximum(low, query[f]), high)
        a, b = evaluate(step, a, b, query[f], spot, 1, 2)
    return a


@inlined
def _leaf_distances(step: str, d: int, query: np.ndarray, tiles: Matrix, leaf: int) -> Lanes:
    """The distances from the query to the points of a leaf."""
    a = b = filled(tiles, 0, 1, LEAF_SIZE)
    for f in range(d):
        a, b = evaluate(step, a, b, query[f], load_row(tiles, leaf * d + f, 0, LEAF_SIZE), 1, 2)
    return a


@cache
def _search_kernel(dtype: np.dtype, d: int, step: str, adjust: str, is_adjusted: bool) -> Kernel:
    """The strings are encoded formulas. `tree_search.cuh` is the same search for CUDA."""
    slack = 1 - _ROUNDING_UNITS * float(np.finfo(dtype).eps) if is_adjusted else 1.0

    def search_queries(
        points: TiledPoints,
        tree: KdTree,
        slots: np.ndarray,  # (n_queries,)
        query: np.ndarray,  # (d,), scratch
        best_distances: Matrix,  # (n_queries, 1), in and out: at first the limits
        best_slots: np.ndarray,  # (n_queries,), out
    ) -> None:
        n_leaves = len(tree.axes)
        for q in range(len(slots)):
            slot = at(slots[q])
            own_leaf = slots[q] // LEAF_SIZE
            own_id = points.ids[slot]
            own_group = points.groups[0, slot]
            own_value = points.values[0, slot]
            for f in range(d):
                query[f] = points.tiles[at(own_leaf * d + f), slot % at(LEAF_SIZE)]
            best_distance = best_distances[at(q), 0]
            best_slot = -1

            node = n_leaves + own_leaf
            pending = n_leaves - 1  # bit i: the ancestor i levels up has a sibling that is still to visit
            while True:
                to_box = _box_distance(step, d, query, tree.boxes, node)
                least_value = load_row(tree.boxes, node, d, 1)
                lower_bound = lane(evaluate(adjust, to_box, own_value, least_value)[0] * slack, 0)
                node_group = tree.node_groups[at(node)]

                # A node is pruned unless it passes all three tests.
                is_near = lower_bound <= best_distance  # case 1: else no point in it can win, even by a tie
                is_foreign = node_group != own_group  # case 2: else all its points are in the query's group
                is_occupied = node_group != REMOVED  # case 3: else it has no points left
                if is_near & is_foreign & is_occupied:
                    if node < n_leaves:  # an inner node: first the child on the query's side of the cut
                        side = int(query[at(tree.axes[at(node)])] >= tree.cuts[at(node)])
                        node = 2 * node + side
                        pending = 2 * pending + 1
                        continue

                    # A leaf: its nearest eligible points are the candidates.
                    leaf = node - n_leaves
                    first_slot = leaf * LEAF_SIZE
                    unadjusted = _leaf_distances(step, d, query, points.tiles, leaf)
                    their_values = load_row(points.values, 0, first_slot, LEAF_SIZE)
                    their_groups = load_row(points.groups, 0, first_slot, LEAF_SIZE)
                    distances = evaluate(adjust, unadjusted, own_value, their_values)[0]
                    distances = where(their_groups == REMOVED, np.inf, distances)
                    distances = where(their_groups == own_group, np.inf, distances)
                    candidates = bitmask(distances <= minimum(row_min(distances), best_distance))
                    candidates &= eligible_slots(points.groups, first_slot, own_group, LEAF_SIZE)
                    best_distance, best_slot = best_candidate(
                        distances, 0, first_slot, candidates, points.ids, own_id, best_distance, best_slot
                    )

                # On to the lowest sibling that is pending. Siblings differ in their last bit.
                if not pending:
                    break
                levels_up = trailing_zeros(pending)
                node = (node >> levels_up) ^ 1
                pending = (pending >> levels_up) ^ 1
            best_distances[at(q), 0] = best_distance
            best_slots[at(q)] = best_slot

    return Kernel(search_queries)


def search_tree(
    points: TiledPoints,
    tree: KdTree,
    measure: MetricSpec,
    rule: AdjustmentRule | None,
    slots: np.ndarray,
    distances: Matrix,  # (n_queries, 1), in and out: at first the limits
    neighbours: np.ndarray,  # (n_queries,), out: -1 if nothing lies within the limit
) -> None:
    d = len(points.weights)
    dtype = points.tiles.dtype
    step = encode_formula(measure.formulas()[0])
    kernel = _search_kernel(dtype, d, step, encode_formula(trace_adjustment(rule)), rule is not None)

    def search_part(part: slice) -> None:
        kernel(points, tree, slots[part], np.empty(d, dtype), distances[part], neighbours[part])

    parallel.run(search_part, cut_into_parts(len(slots), _WORK_PER_FEATURE * d, 1, _MAX_PARTS))


class TreeSearch(NumbaPointSearch):
    """Its slots are in the order of the leaves."""

    waste = 0.5

    def __init__(
        self, points: np.ndarray, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> None:
        order, axes, cuts = kd_order(points, LEAF_SIZE)
        if adjustment is not None:
            adjustment = adjustment._replace(values=adjustment.values[order])
        super().__init__(points.take(order, axis=0), ids[order], measure, adjustment)
        self.n_leaves = len(axes)
        self.levels = np.arange(self.n_leaves.bit_length())[:, None]  # a leaf >> these gives its ancestors
        empty_box = np.repeat([np.inf, -np.inf], self.d + 1).astype(self.dtype)
        self.tree = KdTree(
            boxes=np.tile(empty_box, (2 * self.n_leaves, 1)),
            node_groups=np.full(2 * self.n_leaves, REMOVED, np.int32),
            axes=axes,
            cuts=cuts,
        )
        self.refit_kernel = _refit_kernel(self.dtype, self.d)
        self._refit(slice(None), with_boxes=True)

    def _tile_width(self) -> int:
        return LEAF_SIZE

    def regroup(self, slots: np.ndarray | slice, groups: np.ndarray | int) -> None:
        super().regroup(slots, groups)
        self._refit(slots, with_boxes=False)

    def replace(self, slots: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
        super().replace(slots, points, values)
        self._refit(slots, with_boxes=True)

    def _refit(self, slots: np.ndarray | slice, with_boxes: bool) -> None:
        """Update the nodes above these slots, or all nodes if that is about as quick."""
        if isinstance(slots, slice) or len(slots) * len(self.levels) > self.n_leaves:
            nodes = np.arange(2 * self.n_leaves - 1, 0, -1)
        else:
            leaf_nodes = self.n_leaves + slots // LEAF_SIZE
            nodes = (leaf_nodes >> self.levels).ravel()
        self.refit_kernel(self.points, nodes, with_boxes, self.tree.boxes, self.tree.node_groups)

    def _search(self, slots: np.ndarray, distances: Matrix, neighbours: np.ndarray) -> None:
        search_tree(self.points, self.tree, self.measure, self.rule, slots, distances, neighbours)
