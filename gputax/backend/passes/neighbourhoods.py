"""The passes behind spanning trees and density methods: what lies near each of m objects that never move.

Objects have slots, ids and groups, as in `search.py`, but here every array is the backend's, so that a method
can stay on the device. The classes in this file define the passes by blocks of the distance matrix, and by
the backend's `Search`. A backend overrides those that it can fuse.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend.passes.search import REMOVED, MatrixSearch, PairAdjustment, PointSearch, Search
from gputax.backend.runtime.arrays import Array, as_host
from gputax.backend.runtime.indexing import condensed_start
from gputax.formulas import MetricSpec, mutual_reachability

NO_GROUP = np.iinfo(np.int32).max  # the least of no groups


class Passes(Protocol):
    """What these definitions use of a `Backend`."""

    @property
    def xp(self) -> ModuleType: ...
    def asarray(self, array: Array, dtype: DTypeLike) -> Array: ...
    def for_blocks(self, work: Callable[[slice], None], n: int, width: int) -> None: ...
    def distances(self, X: Array, Y: Array, measure: MetricSpec) -> Array: ...
    def k_smallest(self, distances: Array, k: int) -> Array: ...
    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch: ...
    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch: ...


class Neighbourhoods(ABC):
    """An object lies in its own neighbourhood, and so does one at exactly the radius.

    The `slots` of a pass are int64, and ascend. There is at least one.
    """

    is_local = False  # whether a query looks at few objects; if not, it pays to remember what it found
    spare_neighbours = 11  # how many more it pays to list with `k_nearest`, to spare calls of `nearest`
    has_quick_lists = False  # whether that pays even if `k_nearest` is not needed otherwise

    def __init__(self, backend: Passes, ids: Array, dtype: np.dtype) -> None:
        self.backend = backend
        self.dtype = dtype  # of the distances
        self.ids = backend.asarray(ids, np.int32)  # (m,), by slot
        self.groups = backend.xp.arange(len(ids), dtype=np.int32)  # (m,), by slot
        self.cores = backend.xp.zeros(len(ids), dtype)  # (m,), by slot

    def regroup(self, groups: Array) -> None:
        """Give every slot a group, or REMOVED, as int32."""
        self.groups = groups

    def set_cores(self, cores: Array) -> None:
        """Make `nearest` go by mutual reachability. This must come before its first call."""
        self.cores = cores

    def nearest(self, slots: Array, limits: Array) -> tuple[Array, Array]:
        """As `Search.nearest`, but no slot may be removed. The slots that it finds are int32."""
        search = self._search
        search.regroup(slice(None), as_host(self.groups))
        distances, neighbours = search.nearest(as_host(slots), as_host(limits))
        return self.backend.asarray(distances, self.dtype), self.backend.asarray(neighbours, np.int32)

    def k_nearest(self, slots: Array, k: int, radius: float = math.inf) -> tuple[Array, Array]:
        """The distances to the k nearest of each of these slots, ascending, and their slots as int32.

        Groups do not matter, and ties go any way. A distance beyond the radius may be given as any other such
        distance, with any slot.
        """
        xp = self.backend.xp
        distances = xp.empty((len(slots), k), self.dtype)
        neighbours = xp.empty((len(slots), k), np.int32)

        def fill(part: slice) -> None:
            block = self._distances(slots[part], slice(None))
            columns = self.backend.k_smallest(block, k)
            neighbours[part] = columns
            distances[part] = xp.take_along_axis(block, columns, axis=1)

        self.backend.for_blocks(fill, len(slots), len(self.ids))
        return distances, neighbours

    def weight_within(self, slots: Array, radius: float, weights: Array, enough: float) -> Array:
        """The sum of the (m,) float64 `weights` in each neighbourhood. It may stop once it has `enough`."""
        sums = self.backend.xp.empty(len(slots))

        def fill(part: slice) -> None:
            is_near = self._distances(slots[part], slice(None)) <= radius
            sums[part] = (is_near * weights).sum(axis=1)

        self.backend.for_blocks(fill, len(slots), len(self.ids))
        return sums

    def least_group_within(self, slots: Array, radius: float) -> Array:
        """The least group in each neighbourhood, but for the slot's own; or else NO_GROUP.

        The slots may be removed ones, but some other slot must not be.
        """
        xp = self.backend.xp
        targets = xp.flatnonzero(self.groups != REMOVED)
        their_groups = self.groups[targets]
        least = xp.empty(len(slots), np.int32)

        def fill(part: slice) -> None:
            is_near = self._distances(slots[part], targets) <= radius
            is_foreign = their_groups != self.groups[slots[part]][:, None]
            least[part] = xp.where(is_near & is_foreign, their_groups, NO_GROUP).min(axis=1)

        self.backend.for_blocks(fill, len(slots), len(targets))
        return least

    @cached_property
    def _search(self) -> Search:
        cores = as_host(self.cores)
        return self._new_search(as_host(self.ids), cores if cores.any() else None)

    @abstractmethod
    def _new_search(self, ids: np.ndarray, cores: np.ndarray | None) -> Search:
        """It must keep the order of the slots."""

    @abstractmethod
    def _distances(self, slots: Array, others: Array | slice) -> Array:
        """A block of the distance matrix."""


class PointNeighbourhoods(Neighbourhoods):
    def __init__(self, backend: Passes, points: Array, ids: Array, measure: MetricSpec) -> None:
        super().__init__(backend, ids, points.dtype)
        self.points = points  # (m, d), by slot
        self.measure = measure

    def _new_search(self, ids: np.ndarray, cores: np.ndarray | None) -> Search:
        adjustment = None if cores is None else PairAdjustment(mutual_reachability, cores.astype(float))
        return self.backend.point_search(self.points, ids, self.measure, adjustment)

    def _distances(self, slots: Array, others: Array | slice) -> Array:
        return self.backend.distances(self.points[slots], self.points[others], self.measure)


class MatrixNeighbourhoods(Neighbourhoods):
    """Among some of the n objects of a condensed matrix."""

    def __init__(self, backend: Passes, matrix: Array, n: int, ids: Array) -> None:
        super().__init__(backend, ids, matrix.dtype)
        self.matrix = matrix
        self.n = n
        self.row_starts = condensed_start(self.ids.astype(np.int64), n)  # by slot

    def _new_search(self, ids: np.ndarray, cores: np.ndarray | None) -> Search:
        search = self.backend.matrix_search(self.matrix, self.n, ids)
        if cores is not None:
            search.set_cores(cores)
        return search

    def _distances(self, slots: Array, others: Array | slice) -> Array:
        rows = self.ids[slots][:, None]
        columns = self.ids[others]
        in_own_row = self.row_starts[slots][:, None] + columns
        in_their_rows = self.row_starts[others] + rows
        block = self.matrix.take(self.backend.xp.where(rows < columns, in_own_row, in_their_rows))
        block *= rows != columns  # the diagonal is not stored
        return block
