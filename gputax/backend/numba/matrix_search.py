"""The search and the Lance-Williams update in a condensed matrix, compiled.

An object's distances to higher ids lie side by side in its row, and those to lower ids far apart in its
column. Columns are read for many objects together, row by row, which keeps the reads near each other.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gputax.backend.numba.candidates import is_nearer
from gputax.backend.numba.simd import (
    Kernel,
    Matrix,
    cut_into_parts,
    encode_formula,
    evaluate,
    filled,
    lane,
    prefetch,
    read_only,
    register_jitable,
)
from gputax.backend.numba.tiles import at
from gputax.backend.passes.search import REMOVED, DistancesAndIndices, MatrixSearch
from gputax.backend.runtime import parallel
from gputax.backend.runtime.indexing import condensed_start
from gputax.formulas import Linkage, LinkageUpdate, trace_update

_PREFETCH_ROWS = 24  # how far ahead a column is fetched
_STRIP_ROWS = 256  # so many stay in the cache from one merging pair to the next
_READ_COST = 128  # multiply-adds that take as long as one read from a column
_OBJECTS_PER_PART = 32  # the objects of one part share the rows that they read
_MIN_PARTS = 4
_MAX_PARTS = 64


@read_only
class _MatrixSlots(NamedTuple):
    matrix: Matrix  # (1, n (n - 1) / 2)
    n: int
    ids: np.ndarray  # (m,) int32, ascending
    groups: np.ndarray  # (m,) int32
    cores: np.ndarray  # (m,)


@read_only
class _MergingPairs(NamedTuple):
    """The pairs (p, q) that merge at once. The union takes the place of p."""

    ids: np.ndarray  # (n_pairs,): each p, ascending
    mates: np.ndarray  # (n_pairs,): each q
    distances: np.ndarray  # (n_pairs,): d(p, q)
    bystanders: np.ndarray  # the ids that do not merge
    sizes: np.ndarray  # (n,) float64, by id
    coefficients: tuple[float, ...]  # alpha_p, alpha_q, beta, gamma


@register_jitable
def _place(i: int, j: int, n: int) -> np.uintp:
    return at(condensed_start(min(i, j), n) + max(i, j))


@cache
def _search_kernel(dtype: np.dtype) -> Kernel:
    def search_matrix(
        objects: _MatrixSlots,
        slots: np.ndarray,  # (n_queries,), ascending
        best_distances: np.ndarray,  # (n_queries,), in and out: at first infinite
        best_slots: np.ndarray,  # (n_queries,), in and out: at first -1
    ) -> None:
        matrix, n, ids, groups, cores = objects

        # Lower slots: each one's row holds its distances to all the queries above it.
        first_above = 0
        for other in range(slots[-1]):
            while slots[at(first_above)] <= other:
                first_above += 1
            if groups[other] == REMOVED:
                continue
            row_start = condensed_start(ids[other], n)
            later_row_start = condensed_start(ids[min(other + _PREFETCH_ROWS, slots[-1])], n)
            for q in range(first_above, len(slots)):
                own_id = ids[at(slots[at(q)])]
                prefetch(matrix, 0, later_row_start + own_id)
                distance = matrix[0, at(row_start + own_id)]
                if distance > best_distances[at(q)] or groups[other] == groups[slots[q]]:
                    continue
                distance = max(distance, cores[other], cores[slots[q]])
                if is_nearer(distance, other, best_distances[q], best_slots[q], ids, own_id):
                    best_distances[q] = distance
                    best_slots[q] = other

        # Higher slots: they lie in the query's own row.
        for q in range(len(slots)):
            own_id = ids[slots[q]]
            best_distance = best_distances[q]
            best_slot = best_slots[q]
            row_start = condensed_start(own_id, n)
            for other in range(slots[q] + 1, len(ids)):
                distance = matrix[0, at(row_start + ids[at(other)])]
                if distance > best_distance or groups[other] == REMOVED or groups[other] == groups[slots[q]]:
                    continue
                distance = max(distance, cores[other], cores[slots[q]])
                if is_nearer(distance, other, best_distance, best_slot, ids, own_id):
                    best_distance = distance
                    best_slot = other
            best_distances[q] = best_distance
            best_slots[q] = best_slot

    return Kernel(search_matrix)


@cache
def _merge_kernel(dtype: np.dtype, linkage_update: LinkageUpdate) -> Kernel:
    formula = encode_formula(trace_update(linkage_update))

    def merge_pairs(pairs: _MergingPairs, start: int, stop: int, n: int, matrix: Matrix) -> None:
        """Write the distances of the unions from `start` to `stop`. No union reads what another writes."""
        ids, mates, pair_distances, bystanders, sizes, coefficients = pairs
        alpha_p, alpha_q, beta, gamma = coefficients

        def between(i: int, j: int) -> float:
            return matrix[0, _place(i, j, n)]

        def update(d_ps: float, d_qs: float, d_pq: float, n_p: float, n_q: float, n_s: float) -> float:
            one_lane = filled(matrix, d_ps, 1, 1)  # a formula takes its dtype from a vector
            outputs = evaluate(formula, one_lane, d_qs, d_pq, n_p, n_q, n_s, alpha_p, alpha_q, beta, gamma)
            return lane(outputs[0], 0)

        # From each union p + q to each bystander s.
        for top in range(0, len(bystanders), _STRIP_ROWS):
            for pair in range(start, stop):
                p = ids[pair]
                q = mates[pair]
                d_pq = pair_distances[pair]
                n_p = sizes[p]
                n_q = sizes[q]
                for other in range(top, min(top + _STRIP_ROWS, len(bystanders))):
                    s = bystanders[at(other)]
                    upcoming = bystanders[at(min(other + _PREFETCH_ROWS, len(bystanders) - 1))]
                    prefetch(matrix, 0, _place(p, upcoming, n))
                    prefetch(matrix, 0, _place(q, upcoming, n))
                    to_s = update(between(p, s), between(q, s), d_pq, n_p, n_q, sizes[at(s)])
                    matrix[0, _place(p, s, n)] = to_s

        # From each union p + q to each later union s + t, by way of its distances to s and to t.
        for pair in range(start, stop):
            p = ids[pair]
            q = mates[pair]
            d_pq = pair_distances[pair]
            for later in range(pair + 1, len(ids)):
                s = ids[later]
                t = mates[later]
                ahead = min(later + _PREFETCH_ROWS, len(ids) - 1)
                for upcoming_id in (ids[ahead], mates[ahead]):
                    prefetch(matrix, 0, _place(p, upcoming_id, n))
                    prefetch(matrix, 0, _place(q, upcoming_id, n))
                to_s = update(between(p, s), between(q, s), d_pq, sizes[p], sizes[q], sizes[s])
                to_t = update(between(p, t), between(q, t), d_pq, sizes[p], sizes[q], sizes[t])
                d_st = pair_distances[later]
                matrix[0, _place(p, s, n)] = update(to_s, to_t, d_st, sizes[s], sizes[t], sizes[p] + sizes[q])

    return Kernel(merge_pairs)


class NumbaMatrixSearch(MatrixSearch):
    def __init__(self, matrix: np.ndarray, n: int, ids: np.ndarray) -> None:
        super().__init__(matrix, n, ids)
        self.objects = _MatrixSlots(matrix[None], n, self.ids, self.groups, self.cores)

    def nearest(self, slots: np.ndarray, limits: np.ndarray | None = None) -> DistancesAndIndices:
        slots = slots.astype(np.intp)
        distances = np.full(len(slots), np.inf, self.matrix.dtype)
        neighbours = np.full(len(slots), -1, np.int32)
        kernel = _search_kernel(self.matrix.dtype)

        def search_part(part: slice) -> None:
            kernel(self.objects, slots[part], distances[part], neighbours[part])

        parallel.run(search_part, self._parts(len(slots)))
        return distances, neighbours

    def merge(self, slots: np.ndarray, mates: np.ndarray, sizes: np.ndarray, linkage: Linkage) -> None:
        ids = self.ids[slots].astype(np.intp)
        pairs = _MergingPairs(
            ids=ids,
            mates=mates.astype(np.intp),
            distances=self.matrix[condensed_start(ids, self.n) + mates],
            bystanders=self._bystanders(slots),
            sizes=sizes,
            coefficients=linkage.coefficients,
        )
        kernel = _merge_kernel(self.matrix.dtype, linkage.update)

        def merge_part(part: slice) -> None:
            kernel(pairs, part.start, part.stop, self.n, self.objects.matrix)

        parallel.run(merge_part, self._parts(len(slots)))

    def _parts(self, count: int) -> list[slice]:
        """So many queries or merging pairs, cut for the threads."""
        max_parts = max(min(count // _OBJECTS_PER_PART, _MAX_PARTS), _MIN_PARTS)
        return cut_into_parts(count, _READ_COST * len(self.ids), 1, max_parts)
