"""The searches in NumPy, by brute force: a block of queries against every slot."""

from abc import abstractmethod

import numpy as np

from gputax.backend.numpy.distances import block_distances
from gputax.backend.passes.search import (
    REMOVED,
    DistancesAndIndices,
    MatrixSearch,
    PairAdjustment,
    PointSearch,
    Search,
    row_minima,
)
from gputax.backend.runtime import parallel
from gputax.backend.runtime.indexing import condensed_place, slices
from gputax.formulas import Linkage, Merge, MetricSpec, mutual_reachability

FEW_POINTS = 2048  # up to here a square matrix is kept; more come this way only if there is no compiler
_BLOCK_PAIRS = 1 << 16  # so that a block stays in the cache
_STRIP_ROWS = 128  # of the square matrix, that a thread fills at a time


class _BlockSearch(Search):
    @abstractmethod
    def _distances(self, slots: np.ndarray) -> np.ndarray:
        """A new array of shape (len(slots), m)."""

    def nearest(self, slots: np.ndarray, limits: np.ndarray | None = None) -> DistancesAndIndices:
        distances = np.empty(len(slots))
        neighbours = np.empty(len(slots), np.int32)
        is_removed = self.groups == REMOVED
        for part in slices(len(slots), _BLOCK_PAIRS // len(self.ids)):
            queries = slots[part]
            block = self._distances(queries)
            np.copyto(block, np.inf, where=self.groups == self.groups[queries, None])
            if is_removed.any():
                block += np.where(is_removed, np.inf, 0)
            distances[part], neighbours[part] = row_minima(block, self.ids[queries], self.ids)
        return distances, neighbours


class NumpyPointSearch(_BlockSearch, PointSearch):
    """Measures the distances anew for each query, in float64."""

    def __init__(
        self, points: np.ndarray, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> None:
        super().__init__(ids)
        self.points = points.astype(float)
        self.measure = measure
        self.adjustment = adjustment

    def replace(self, slots: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
        self.points[slots] = points
        if self.adjustment is not None:
            self.adjustment.values[slots] = values

    def _metric_distances(self, slots: np.ndarray) -> np.ndarray:
        return block_distances(self.points[slots], self.points, self.measure)

    def _distances(self, slots: np.ndarray) -> np.ndarray:
        block = self._metric_distances(slots)
        if self.adjustment is None:
            return block
        adjust, values = self.adjustment
        return adjust(block, values[slots, None], values)


class SquarePointSearch(NumpyPointSearch):
    """For few points: keeps the square matrix of their distances, before any adjustment."""

    waste = 0.6

    def __init__(
        self, points: np.ndarray, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> None:
        super().__init__(points, ids, measure, adjustment)
        self.square = np.empty((len(ids), len(ids)))

        def fill_strip(rows: slice) -> None:
            block = block_distances(self.points[rows], self.points[rows.start :], measure)
            self.square[rows, rows.start :] = block
            self.square[rows.start :, rows] = block.T

        parallel.run(fill_strip, slices(len(ids), _STRIP_ROWS))

    def replace(self, slots: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
        super().replace(slots, points, values)
        block = super()._metric_distances(slots)
        self.square[slots] = block
        self.square[:, slots] = block.T

    def _metric_distances(self, slots: np.ndarray) -> np.ndarray:
        return self.square[slots]


class NumpyMatrixSearch(_BlockSearch, MatrixSearch):
    def _between(self, row_ids: np.ndarray, column_ids: np.ndarray) -> np.ndarray:
        return self.matrix[condensed_place(np, row_ids, column_ids, self.n)]

    def _distances(self, slots: np.ndarray) -> np.ndarray:
        block = self._between(self.ids[slots, None], self.ids)
        has_cores = self.cores[0] >= 0
        return mutual_reachability(block, self.cores[slots, None], self.cores) if has_cores else block

    def merge(self, slots: np.ndarray, mates: np.ndarray, sizes: np.ndarray, linkage: Linkage) -> None:
        def update(
            p: np.ndarray, q: np.ndarray, d_ps: np.ndarray, d_qs: np.ndarray, n_s: np.ndarray
        ) -> np.ndarray:
            """d(p + q, s), for a cluster s that need not be in the matrix."""
            d_pq = self._between(p, q)
            return linkage.update(Merge(d_ps, d_qs, d_pq, sizes[p], sizes[q], n_s, *linkage.coefficients))

        def union_distances(p: np.ndarray, q: np.ndarray, s: np.ndarray) -> np.ndarray:
            """d(p + q, s)"""
            return update(p, q, self._between(p, s), self._between(q, s), sizes[s])

        ids = self.ids[slots]
        bystanders = self._bystanders(slots)
        for part in slices(len(slots), _BLOCK_PAIRS // len(self.ids)):
            p = ids[part, None]
            q = mates[part, None]
            self.matrix[condensed_place(np, p, bystanders, self.n)] = union_distances(p, q, bystanders)
            if len(slots) > 1:  # from p + q to both parts of each later union, and then to that union
                to_ids = union_distances(p, q, ids)
                to_mates = union_distances(p, q, mates)
                to_unions = update(ids, mates, to_ids, to_mates, sizes[p] + sizes[q])
                is_later = p < ids
                self.matrix[condensed_place(np, p, ids, self.n)[is_later]] = to_unions[is_later]
