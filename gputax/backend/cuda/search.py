"""The searches on CUDA, by brute force: among points, and in a condensed matrix.

Few queries would leave the card idle, so each query's slots are cut into splits. A kernel finds the nearest
in each split, and the host takes the best of those.
"""

import numpy as np

from gputax.backend.cuda import programs, search_programs
from gputax.backend.cuda.device import launch, launch_threads, multiprocessors, xp
from gputax.backend.cuda.grid import BLOCK_SIDE, BLOCK_SIZE, WARP_SIZE
from gputax.backend.cuda.transfer import upload
from gputax.backend.passes.search import (
    DistancesAndIndices,
    MatrixSearch,
    PairAdjustment,
    PointSearch,
    Search,
    row_minima,
)
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import ceil_div
from gputax.formulas import Linkage, MetricSpec

_BLOCKS_PER_MULTIPROCESSOR = 4  # so many keep it busy in the search among points
_WARPS_PER_MULTIPROCESSOR = 128  # and so many in a matrix
_MIN_SLOTS_PER_WARP = 128


class _DeviceSearch(Search):
    """Keeps copies of the ids and groups on the device."""

    def _upload_slots(self) -> None:
        self.device_ids = upload(self.ids)
        self.device_groups = upload(self.groups)

    def regroup(self, slots: np.ndarray | slice, groups: np.ndarray | int) -> None:
        super().regroup(slots, groups)
        new_groups = upload(self.groups[slots])
        device_slots = slots if isinstance(slots, slice) else upload(slots)
        self.device_groups[device_slots] = new_groups

    def _best_of_splits(
        self, slots: np.ndarray, split_distances: Array, split_neighbours: Array
    ) -> DistancesAndIndices:
        """Reduce a kernel's (n_queries, n_splits) results to one for each query."""
        candidates = split_neighbours.get()
        distances, splits = row_minima(split_distances.get(), self.ids[slots], self.ids[candidates])
        neighbours = candidates[np.arange(len(slots)), splits]
        return distances, np.where(splits < 0, -1, neighbours)


class CudaPointSearch(_DeviceSearch, PointSearch):
    def __init__(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> None:
        super().__init__(ids)
        self._upload_slots()
        dtype = points.dtype
        rule = None if adjustment is None else adjustment.rule
        self.program = search_programs.point_search(dtype, measure, rule)
        self.points = points
        self.values: Array = None if adjustment is None else upload(adjustment.values, dtype)
        self.weights = None if measure.weights is None else upload(measure.weights, dtype)
        self.p = measure.p

    def replace(self, slots: np.ndarray, points: Array, values: np.ndarray) -> None:
        device_slots = upload(slots)
        self.points[device_slots] = points
        if self.values is not None:
            self.values[device_slots] = upload(values, self.values.dtype)

    def nearest(self, slots: np.ndarray, limits: np.ndarray | None = None) -> DistancesAndIndices:
        m, d = self.points.shape
        n_queries = len(slots)
        query_tiles = ceil_div(n_queries, BLOCK_SIDE * self.program.DOWN)
        point_tiles = ceil_div(m, BLOCK_SIDE * self.program.ACROSS)
        n_splits = min(ceil_div(_BLOCKS_PER_MULTIPROCESSOR * multiprocessors(), query_tiles), point_tiles)
        distances = xp.empty((n_queries, n_splits), self.points.dtype)
        neighbours = xp.empty((n_queries, n_splits), np.int32)
        launch(
            self.program,
            "search_points",
            query_tiles * n_splits,
            BLOCK_SIZE,
            self.points,
            m,
            d,
            self.weights,
            self.p,
            self.device_ids,
            self.device_groups,
            self.values,
            upload(slots),
            n_queries,
            n_splits,
            distances,
            neighbours,
        )
        return self._best_of_splits(slots, distances, neighbours)


class CudaMatrixSearch(_DeviceSearch, MatrixSearch):
    def __init__(self, matrix: Array, n: int, ids: np.ndarray) -> None:
        super().__init__(matrix, n, ids)
        self._upload_slots()
        self.device_cores: Array = None

    def set_cores(self, cores: np.ndarray) -> None:
        self.device_cores = upload(cores, self.matrix.dtype)

    def nearest(self, slots: np.ndarray, limits: np.ndarray | None = None) -> DistancesAndIndices:
        m = len(self.ids)
        n_queries = len(slots)
        wanted_splits = ceil_div(_WARPS_PER_MULTIPROCESSOR * multiprocessors(), n_queries)
        n_splits = min(wanted_splits, ceil_div(m, _MIN_SLOTS_PER_WARP))
        distances = xp.empty((n_queries, n_splits), self.matrix.dtype)
        neighbours = xp.empty((n_queries, n_splits), np.int32)
        launch_threads(
            programs.from_file("matrix_search", self.matrix.dtype),
            "search_matrix",
            WARP_SIZE * n_queries * n_splits,
            self.matrix,
            self.n,
            self.device_ids,
            self.device_groups,
            self.device_cores,
            m,
            upload(slots),
            n_queries,
            n_splits,
            distances,
            neighbours,
        )
        return self._best_of_splits(slots, distances, neighbours)

    def merge(self, slots: np.ndarray, mates: np.ndarray, sizes: np.ndarray, linkage: Linkage) -> None:
        m = len(self.ids)
        n_pairs = len(slots)
        launch_threads(
            search_programs.merge(self.matrix.dtype, linkage.update),
            "merge",
            n_pairs * m,
            self.matrix,
            self.n,
            self.device_ids,
            self.device_groups,
            m,
            upload(slots),
            n_pairs,
            upload(self._mates_by_slot(slots, mates)),
            upload(sizes, self.matrix.dtype),
            *linkage.coefficients,
        )
