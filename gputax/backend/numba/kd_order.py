"""Puts points in the order of a k-d tree's leaves.

Each node is split along its widest feature, by quickselect. `passes/kd_tree.py` numbers the nodes.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gputax.backend.numba.simd import Kernel, Matrix, inlined, power_of_two, read_only
from gputax.backend.numba.tiles import at
from gputax.backend.passes.kd_tree import KdSplits
from gputax.backend.runtime import parallel
from gputax.backend.runtime.indexing import ceil_div

_SAMPLE_SIZE = 16  # about so many of a node's points show which feature is widest
_MIN_SUBTREE_LEVELS = 9  # a smaller subtree does not repay a thread
_MAX_TOP_LEVELS = 6  # they leave 64 subtrees for the threads
# A linear congruential generator picks the pivots. It is seeded by the node, so threads change nothing.
_LCG_MULTIPLIER = np.uint64(6364136223846793005)
_LCG_INCREMENT = np.uint64(1442695040888963407)
_HALF_WORD = np.uint64(32)  # bits


@read_only
class _KdInput(NamedTuple):
    points: Matrix  # (m, d)
    capacity: int  # how many points all the leaves could hold


@inlined
def _widest_axis(points: Matrix, order: np.ndarray, low: int, high: int) -> int:
    """The feature in which a sample of order[low:high] has the largest range."""
    axis = 0
    widest = -1.0
    for f in range(points.shape[1]):
        least = greatest = points[order[low], f]
        for i in range(low, high, (high - low) // _SAMPLE_SIZE + 1):
            coordinate = points[at(order[at(i)]), f]
            least = min(least, coordinate)
            greatest = max(greatest, coordinate)
        if greatest - least > widest:
            widest = greatest - least
            axis = f
    return axis


@inlined
def _partition(
    keys: np.ndarray, order: np.ndarray, low: int, high: int, pivot: float, inclusive: bool
) -> int:
    """Move the keys under the pivot, or up to it if `inclusive`, to the front. Returns where they end.

    Every key is swapped, needed or not, so that there is no branch to mispredict.
    """
    boundary = low
    for i in range(low, high):
        key = keys[at(i)]
        point = order[at(i)]
        keys[at(i)] = keys[at(boundary)]
        order[at(i)] = order[at(boundary)]
        keys[at(boundary)] = key
        order[at(boundary)] = point
        boundary += int((key < pivot) | (inclusive & (key == pivot)))
    return boundary


@inlined
def quickselect(
    keys: np.ndarray, order: np.ndarray, low: int, middle: int, high: int, state: np.uint64
) -> tuple[float, np.uint64]:
    """Reorder low:high so that no key before `middle` exceeds one from there on.

    Returns the last pivot, which lies at that border, and the generator's new state.
    """
    pivot = keys[low]
    is_pivot_least = False  # then nothing moved, and the next turn sets the pivot's equals aside
    while high - low > 1:
        state = state * _LCG_MULTIPLIER + _LCG_INCREMENT
        if not is_pivot_least:
            offset = ((state >> _HALF_WORD) * at(high - low)) >> _HALF_WORD  # in range(high - low)
            pivot = keys[low + np.intp(offset)]
        boundary = _partition(keys, order, low, high, pivot, is_pivot_least)
        if boundary == middle or (is_pivot_least and boundary > middle):
            break
        is_pivot_least = boundary == low
        if middle < boundary:
            high = boundary
        else:
            low = boundary
    return pivot, state


@cache
def _split_kernel(dtype: np.dtype) -> Kernel:
    def split_nodes(
        inputs: _KdInput,
        keys: np.ndarray,  # (m,), scratch
        splits: KdSplits,  # in and out
        root_level: int,
        n_levels: int,  # so many are split, from the root's down
        root: int,
    ) -> None:
        points, capacity = inputs
        order, axes, cuts = splits
        state = np.uint64(root)
        for level in range(n_levels):
            node_capacity = capacity >> (root_level + level)
            for node in range(root << level, (root + 1) << level):
                low = node * node_capacity - capacity
                middle = low + node_capacity // 2
                high = min(low + node_capacity, len(order))
                if middle >= high:  # the right child is empty
                    continue
                axis = _widest_axis(points, order, low, high)
                for i in range(low, high):
                    keys[at(i)] = points[at(order[at(i)]), at(axis)]
                axes[node] = axis
                cuts[node], state = quickselect(keys, order, low, middle, high, state)

    return Kernel(split_nodes)


def kd_order(points: np.ndarray, leaf_size: int) -> KdSplits:
    m = len(points)
    n_leaves = power_of_two(ceil_div(m, leaf_size))
    splits = KdSplits(
        order=np.arange(m, dtype=np.int32),
        axes=np.zeros(n_leaves, np.int32),
        cuts=np.full(n_leaves, np.inf, points.dtype),
    )
    inputs = _KdInput(points, n_leaves * leaf_size)
    keys = np.empty(m, points.dtype)
    kernel = _split_kernel(points.dtype)

    def split_from(level: int, n_levels: int) -> None:
        roots = range(1 << level, 2 << level)
        parallel.run(partial(kernel, inputs, keys, splits, level, n_levels), roots)

    # The top levels go one at a time, until there are enough subtrees to keep the threads busy.
    depth = n_leaves.bit_length() - 1
    top_levels = max(min(depth - _MIN_SUBTREE_LEVELS, _MAX_TOP_LEVELS), 0)
    for level in range(top_levels):
        split_from(level, 1)
    split_from(top_levels, depth - top_levels)
    return splits
