"""The passes that density methods are built on: what lies near each of m objects that never move.

Objects have slots, ids and groups, as in `search.py`, but here every array is the backend's. The classes in
this file define the passes by blocks of the distance matrix. A backend overrides those that it can fuse.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend.passes.search import REMOVED, MatrixSearch, PairAdjustment, PointSearch, Search
from gputax.backend.runtime.arrays import Array, as_host
from gputax.backend.runtime.indexing import condensed_place
from gputax.formulas import MetricSpec, mutual_reachability

NO_GROUP = np.iinfo(np.int32).max  # the least of no groups


class _Passes(Protocol):
    """What these definitions use of a `Backend`."""

    xp: ModuleType

    def asarray(self, array: Array, dtype: DTypeLike) -> Array: ...
    def for_blocks(self, work: Callable[[slice], None], n: int, width: int) -> None: ...
    def distances(self, X: Array, Y: Array, measure: MetricSpec) -> Array: ...
    def k_smallest(self, distances: Array, k: int) -> Array: ...
    def nearest(self, X: Array, Y: Array | None, measure: MetricSpec, k: int = 1) -> tuple[Array, Array]: ...
    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch: ...
    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch: ...


class Neighbourhoods(ABC):
    """An object lies in its own neighbourhood, and so does one at exactly the radius."""

    def __init__(self, backend: _Passes, ids: Array, dtype: np.dtype) -> None:
        self.backend = backend
        self.ids = backend.asarray(ids, np.int32)  # (m,), by slot
        self.dtype = dtype  # of the distances

    @abstractmethod
    def search(self, cores: Array | None) -> Search:
        """A search among the objects; under mutual reachability, if each slot has a core distance."""

    @abstractmethod
    def _distances(self, slots: Array | slice) -> Array:
        """From these slots to all."""

    def _k_nearest(self, slots: slice, k: int) -> tuple[Array, Array]:
        """The distances to the k nearest of each of these slots, ascending, and their slots."""
        block = self._distances(slots)
        neighbours = self.backend.k_smallest(block, k)
        return self.backend.xp.take_along_axis(block, neighbours, axis=1), neighbours

    def _k_nearest_scratch(self, k: int) -> int:
        """The elements that `_k_nearest` takes for each slot."""
        return len(self.ids)

    def core_distances(self, counts: Array, k: int) -> Array:
        """The least radius about each slot that holds k rows. A slot stands for `counts` (int32) rows."""
        xp = self.backend.xp
        m = len(self.ids)
        cores = xp.empty(m, self.dtype)

        def fill(slots: slice) -> None:
            distances, neighbours = self._k_nearest(slots, min(k, m))
            n_too_near = (xp.cumsum(counts[neighbours], axis=1) < k).sum(axis=1)
            cores[slots] = xp.take_along_axis(distances, n_too_near[:, None], axis=1)[:, 0]

        self.backend.for_blocks(fill, m, self._k_nearest_scratch(k))
        return cores

    def weight_within(self, radius: float, weights: Array, enough: float) -> Array:
        """The sum of the float64 `weights` in each slot's neighbourhood. A sum may stop at `enough`."""
        m = len(self.ids)
        sums = self.backend.xp.empty(m)

        def fill(slots: slice) -> None:
            sums[slots] = ((self._distances(slots) <= radius) * weights).sum(axis=1)

        self.backend.for_blocks(fill, m, m)
        return sums

    def least_group_within(self, radius: float, groups: Array, slots: Array) -> Array:
        """The least group in the neighbourhood of each of these slots, but for its own; or else NO_GROUP.

        `groups` is (m,) int32, and may hold REMOVED. `slots` is int64, and ascends.
        """
        xp = self.backend.xp
        findable = xp.where(groups == REMOVED, NO_GROUP, groups)
        least = xp.empty(len(slots), np.int32)

        def fill(part: slice) -> None:
            queries = slots[part]
            is_found = (self._distances(queries) <= radius) & (groups != groups[queries][:, None])
            least[part] = xp.where(is_found, findable, NO_GROUP).min(axis=1)

        self.backend.for_blocks(fill, len(slots), len(groups))
        return least


class PointNeighbourhoods(Neighbourhoods):
    def __init__(self, backend: _Passes, points: Array, ids: Array, measure: MetricSpec) -> None:
        super().__init__(backend, ids, points.dtype)
        self.points = points  # (m, d), by slot
        self.measure = measure

    def search(self, cores: Array | None) -> Search:
        adjustment = None
        if cores is not None:
            adjustment = PairAdjustment(mutual_reachability, as_host(cores).astype(float))
        return self.backend.point_search(self.points, as_host(self.ids), self.measure, adjustment)

    def _distances(self, slots: Array | slice) -> Array:
        return self.backend.distances(self.points[slots], self.points, self.measure)

    def _k_nearest(self, slots: slice, k: int) -> tuple[Array, Array]:
        return self.backend.nearest(self.points[slots], self.points, self.measure, k)

    def _k_nearest_scratch(self, k: int) -> int:
        return k


class MatrixNeighbourhoods(Neighbourhoods):
    """Among some of the n objects of a condensed matrix."""

    def __init__(self, backend: _Passes, matrix: Array, n: int, ids: Array) -> None:
        super().__init__(backend, ids, matrix.dtype)
        self.matrix = matrix
        self.n = n

    def search(self, cores: Array | None) -> Search:
        search = self.backend.matrix_search(self.matrix, self.n, as_host(self.ids))
        if cores is not None:
            search.set_cores(as_host(cores))
        return search

    def _distances(self, slots: Array | slice) -> Array:
        columns = self.ids.astype(np.int64)
        rows = columns[slots][:, None]
        distances = self.matrix[condensed_place(self.backend.xp, rows, columns, self.n)]
        return distances * (rows != columns)  # the diagonal is not stored
