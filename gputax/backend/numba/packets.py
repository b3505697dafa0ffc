"""The kernel behind neighbourhoods: a packet of queries walks a k-d tree together, a query to each lane.

Queries come in the order of the leaves, so those of a packet want much the same nodes, and one vector test
serves them all. A node is visited if any lane wants it. With many features little is pruned, and the walk
becomes a blocked comparison of all pairs; 16-bit products then rule out most blocks before they are measured.

Each lane has a bound, beyond which nothing matters to it. The jobs differ only in what a lane keeps of
the points within its bound. `kd_tree.cuh` is the same walk for CUDA, with a thread for a lane.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gputax.backend.numba.distances import RowPairs, tile_distances
from gputax.backend.numba.kd_order import quickselect
from gputax.backend.numba.packing import SCALE, SQUARED_LENGTH, PackedRows
from gputax.backend.numba.simd import (
    Kernel,
    Lanes,
    Matrix,
    aligned_zeros,
    bitmask,
    block_width,
    cast_like,
    dot_int16_pairs,
    evaluate,
    filled,
    fma,
    inlined,
    lane,
    load_column,
    load_row,
    maximum,
    minimum,
    read_only,
    store,
    trailing_zeros,
    unstack,
    where,
)
from gputax.backend.numba.tiles import FourRows, at, four_row_numbers
from gputax.backend.passes.neighbourhoods import NO_GROUP
from gputax.backend.passes.search import REMOVED

# The jobs, named for the methods of `Neighbourhoods`. MANY_NEAREST is K_NEAREST for a large k, but unsorted.
K_NEAREST, MANY_NEAREST, NEAREST, WEIGHT, LEAST_GROUP = range(5)
_MAX_WIDTH = 16  # lanes; the queries of a wider packet would have too few nodes in common
_GROUP, _ID, _KEY = range(3)  # the rows of `Packet.integers`


@read_only
class Tree(NamedTuple):
    """The arrays of `KdNeighbourhoods`."""

    points: RowPairs
    packed: PackedRows  # the points, if they are screened; the squared lengths are lessened by the error
    leaf_size: int
    ids: np.ndarray
    groups: np.ndarray
    cores: np.ndarray
    weights: np.ndarray
    boxes: Matrix
    node_groups: np.ndarray
    least_groups: np.ndarray
    axes: np.ndarray
    cuts: np.ndarray


class Packet(NamedTuple):
    """Scratch, with a column for each lane. Only K_NEAREST has k > 1 in `bounds` and `found`."""

    tile: Matrix  # (d, width): the queries
    packed_tile: Matrix  # (pairs of features, width) int32
    packed_sizes: Matrix  # (2, width)
    cores: Matrix  # (1, width)
    integers: Matrix  # (3, width) int32: the query's group and id, and the tie key of its nearest
    bounds: Matrix  # (k, width): the least distances so far, ascending. The last is the bound
    found: Matrix  # (k, width) int32: their slots, or the least group
    sums: Matrix  # (1, width) float64
    # For MANY_NEAREST, with a row for each lane: candidates in no order, and how many there are.
    piled_distances: Matrix  # (width, 2 k)
    piled_slots: Matrix  # (width, 2 k) int32
    pile_sizes: np.ndarray  # (width,)


class Answers(NamedTuple):
    """As in a packet, but with a row for each query. They hold the starting values at first."""

    bounds: Matrix
    found: Matrix
    sums: np.ndarray


def packet_width(dtype: np.dtype, is_screened: bool) -> int:
    return _MAX_WIDTH if is_screened else min(block_width(dtype), _MAX_WIDTH)


def new_packet(job: int, tree: Tree, k: int) -> Packet:
    X = tree.points.X
    width = packet_width(X.dtype, is_screened=len(tree.packed.pairs) > 0)
    n_sorted, n_piled = (1, 2 * k) if job == MANY_NEAREST else (k, 0)
    return Packet(
        tile=aligned_zeros((X.shape[1], width), X.dtype),
        packed_tile=aligned_zeros((tree.packed.pairs.shape[1], width), np.int32),
        packed_sizes=aligned_zeros((2, width), X.dtype),
        cores=aligned_zeros((1, width), X.dtype),
        integers=aligned_zeros((3, width), np.int32),
        bounds=aligned_zeros((n_sorted, width), X.dtype),
        found=aligned_zeros((n_sorted, width), np.int32),
        sums=aligned_zeros((1, width), float),
        piled_distances=np.empty((width, n_piled), X.dtype),
        piled_slots=np.empty((width, n_piled), np.int32),
        pile_sizes=np.empty(width, np.intp),
    )


# Lower bounds


@inlined
def _box_distances(step: str, tree: Tree, node: int, tile: Matrix, width: int) -> Lanes:
    """From each query to the nearest spot in the node's box."""
    d = len(tile)
    a = b = filled(tile, 0, 1, width)
    for f in range(d):
        x = load_row(tile, f, 0, width)
        spot = minimum(maximum(x, tree.boxes[at(node), at(f)]), tree.boxes[at(node), at(d + 1 + f)])
        a, b = evaluate(step, a, b, x, spot, tree.points.feature_weights[at(f)], tree.points.p)
    return a


@inlined
def _screened_distances(tree: Tree, four_slots: FourRows, packet: Packet, width: int) -> Lanes:
    """From each query to the nearest of four points: |x|^2 + |y|^2 - 2 x.y, less its error."""
    pairs, sizes = tree.packed
    products = filled(pairs, 0, 4, width)
    for f in range(pairs.shape[1]):
        queries = load_row(packet.packed_tile, f, 0, width)
        products = products + dot_int16_pairs(queries, load_column(pairs, four_slots, f))
    own_factors = load_row(packet.packed_sizes, SCALE, 0, width) * -2
    least = filled(sizes, np.inf, 1, width)
    for r in range(4):
        slot = at(four_slots[r])
        scaled = cast_like(unstack(products)[r], sizes) * sizes[slot, SCALE]
        least = minimum(least, fma(scaled, own_factors, sizes[slot, SQUARED_LENGTH]))
    return least + load_row(packet.packed_sizes, SQUARED_LENGTH, 0, width)


# What each job keeps of one point, given its distances from the queries


@inlined
def _keep_k_nearest(distances: Lanes, slot: int, packet: Packet, width: int) -> None:
    """An insertion without branches: at each place the nearer stays, and the farther moves on."""
    slots = filled(packet.found, slot, 1, width)
    for place in range(len(packet.bounds)):
        held = load_row(packet.bounds, place, 0, width)
        held_slots = load_row(packet.found, place, 0, width)
        is_nearer = distances < held
        store(packet.bounds, place, 0, minimum(distances, held))
        store(packet.found, place, 0, where(is_nearer, slots, held_slots))
        distances = maximum(held, distances)
        slots = where(is_nearer, held_slots, slots)


@inlined
def _halve_pile(packet: Packet, c: int) -> None:
    """Keep the k nearest of lane c's candidates, and tighten its bound."""
    k = packet.piled_slots.shape[1] // 2
    distances = packet.piled_distances[c]
    quickselect(distances, packet.piled_slots[c], 0, k, packet.pile_sizes[c], np.uint64(c))
    packet.pile_sizes[c] = k
    bound = distances[0]
    for distance in distances[:k]:
        bound = max(bound, distance)
    packet.bounds[0, c] = bound


@inlined
def _pile_up(distances: Lanes, slot: int, packet: Packet, width: int) -> None:
    hits = bitmask(distances < load_row(packet.bounds, 0, 0, width))
    while hits:
        c = np.intp(trailing_zeros(hits))
        hits &= hits - np.uint64(1)
        size = packet.pile_sizes[at(c)]
        packet.piled_distances[at(c), at(size)] = lane(distances, c)
        packet.piled_slots[at(c), at(size)] = slot
        packet.pile_sizes[at(c)] = size + 1
        if size + 1 == packet.piled_slots.shape[1]:
            _halve_pile(packet, c)


@inlined
def _keep_nearest(distances: Lanes, slot: int, tree: Tree, packet: Packet, width: int) -> None:
    group = tree.groups[at(slot)]
    reaches = maximum(maximum(distances, load_row(packet.cores, 0, 0, width)), tree.cores[at(slot)])
    keys = load_row(packet.integers, _ID, 0, width) ^ tree.ids[at(slot)]  # `tie_key`
    best = load_row(packet.bounds, 0, 0, width)
    best_keys = load_row(packet.integers, _KEY, 0, width)
    is_foreign = load_row(packet.integers, _GROUP, 0, width) != group
    wins = is_foreign & ((reaches < best) | ((reaches == best) & (keys < best_keys)))
    store(packet.bounds, 0, 0, where(wins, reaches, best))
    store(packet.integers, _KEY, 0, where(wins, keys, best_keys))
    store(packet.found, 0, 0, where(wins, slot, load_row(packet.found, 0, 0, width)))


@inlined
def _add_weight(distances: Lanes, weight: float, enough: float, packet: Packet, width: int) -> None:
    radii = load_row(packet.bounds, 0, 0, width)
    sums = load_row(packet.sums, 0, 0, width)
    sums = where(distances <= radii, sums + weight, sums)
    store(packet.sums, 0, 0, sums)
    store(packet.bounds, 0, 0, where(sums < enough, radii, -np.inf))  # the lane wants no more


@inlined
def _keep_least_group(distances: Lanes, group: int, packet: Packet, width: int) -> None:
    is_near = distances <= load_row(packet.bounds, 0, 0, width)
    is_foreign = load_row(packet.integers, _GROUP, 0, width) != group
    least = load_row(packet.found, 0, 0, width)
    store(packet.found, 0, 0, where(is_near & is_foreign, minimum(least, group), least))


@cache
def walk_kernel(
    job: int, dtype: np.dtype, step: str, finish: str, has_boxes: bool, is_screened: bool
) -> Kernel:
    """The strings are the metric's encoded formulas. Without `has_boxes`, only groups prune."""
    width = packet_width(dtype, is_screened)
    minds_groups = job in (NEAREST, LEAST_GROUP)
    is_strict = job in (K_NEAREST, MANY_NEAREST)  # a tie with the k-th changes nothing

    def walk(tree: Tree, slots: np.ndarray, enough: float, packet: Packet, answers: Answers) -> None:
        X = tree.points.X
        m, d = X.shape
        k = len(packet.bounds)
        n_leaves = len(tree.axes)
        for first in range(0, len(slots), width):
            for c in range(width):  # the last query fills any spare lanes
                query = at(min(first + c, len(slots) - 1))
                own = at(slots[query])
                for f in range(d):
                    packet.tile[f, c] = X[own, f]
                if is_screened:
                    for f in range(len(packet.packed_tile)):
                        packet.packed_tile[f, c] = tree.packed.pairs[own, f]
                    for f in range(2):
                        packet.packed_sizes[f, c] = tree.packed.sizes[own, f]
                if job == NEAREST:
                    packet.cores[0, c] = tree.cores[own]
                    packet.integers[_ID, c] = tree.ids[own]
                    packet.integers[_KEY, c] = NO_GROUP
                packet.integers[_GROUP, c] = tree.groups[own]
                packet.sums[0, c] = 0
                for place in range(k):
                    packet.bounds[place, c] = answers.bounds[query, place]
                    packet.found[place, c] = answers.found[query, place]
                if job == MANY_NEAREST:  # placeholders, in case fewer than k lie within the radius
                    packet.pile_sizes[c] = answers.found.shape[1]
                    for place in range(answers.found.shape[1]):
                        packet.piled_distances[c, place] = packet.bounds[0, c]
                        packet.piled_slots[c, place] = 0

            # The walk starts in the first query's leaf and works up. Bit i of `pending` says that the
            # ancestor i levels up has a sibling that is still to visit.
            node = n_leaves + slots[first] // tree.leaf_size
            pending = n_leaves - 1
            while True:
                # A bit for each lane that wants the node.
                bounds = load_row(packet.bounds, k - 1, 0, width)
                lower = filled(X, 0, 1, width)
                if has_boxes:
                    lower = _box_distances(step, tree, node, packet.tile, width)
                if job == NEAREST:
                    lower = maximum(lower, tree.boxes[at(node), at(d)])
                wanted = bitmask(lower < bounds) if is_strict else bitmask(lower <= bounds)
                if minds_groups:
                    wanted &= bitmask(
                        load_row(packet.integers, _GROUP, 0, width) != tree.node_groups[at(node)]
                    )
                if job == LEAST_GROUP:
                    wanted &= ~bitmask(load_row(packet.found, 0, 0, width) <= tree.least_groups[at(node)])

                if wanted and node < n_leaves:  # an inner node: first the child that promises more
                    if job == LEAST_GROUP:
                        side = int(tree.least_groups[at(2 * node + 1)] < tree.least_groups[at(2 * node)])
                    else:
                        leader = at(trailing_zeros(wanted))
                        side = int(packet.tile[at(tree.axes[at(node)]), leader] >= tree.cuts[at(node)])
                    node = 2 * node + side
                    pending = 2 * pending + 1
                    continue

                # A leaf: four of its points at a time.
                start = (node - n_leaves) * tree.leaf_size
                stop = min(start + tree.leaf_size, m) if wanted else start
                for j in range(start, stop, 4):
                    four = four_row_numbers(j, stop)
                    bounds = load_row(packet.bounds, k - 1, 0, width)
                    if is_screened and not bitmask(_screened_distances(tree, four, packet, width) <= bounds):
                        continue
                    block = unstack(tile_distances(step, finish, tree.points, X, four, packet.tile, 0, width))
                    if not bitmask(
                        minimum(minimum(block[0], block[1]), minimum(block[2], block[3])) <= bounds
                    ):
                        continue
                    for r in range(min(4, stop - j)):
                        distances = block[r]
                        slot = j + r
                        if job == K_NEAREST and bitmask(distances < bounds):
                            _keep_k_nearest(distances, slot, packet, width)
                        if job == MANY_NEAREST:
                            _pile_up(distances, slot, packet, width)
                        if job == NEAREST:
                            _keep_nearest(distances, slot, tree, packet, width)
                        if job == WEIGHT:
                            _add_weight(distances, tree.weights[at(slot)], enough, packet, width)
                        if job == LEAST_GROUP and tree.groups[at(slot)] != REMOVED:
                            _keep_least_group(distances, tree.groups[at(slot)], packet, width)

                # On to the lowest sibling that is pending. Siblings differ in their last bit.
                if not pending:
                    break
                levels_up = trailing_zeros(pending)
                node = (node >> levels_up) ^ 1
                pending = (pending >> levels_up) ^ 1

            for c in range(min(width, len(slots) - first)):
                query = at(first + c)
                answers.sums[query] = packet.sums[0, c]
                if job == MANY_NEAREST and packet.pile_sizes[c] > answers.found.shape[1]:
                    _halve_pile(packet, c)
                for place in range(answers.found.shape[1]):
                    if job == MANY_NEAREST:
                        answers.bounds[query, place] = packet.piled_distances[c, place]
                        answers.found[query, place] = packet.piled_slots[c, place]
                    else:
                        answers.bounds[query, place] = packet.bounds[place, c]
                        answers.found[query, place] = packet.found[place, c]

    return Kernel(walk)
