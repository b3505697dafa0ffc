"""The CPU backend that waits for no compiler: blocked NumPy, SciPy and BLAS under the thread pool."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend.numpy import columns
from gputax.backend.numpy.assignment import NumpyHardPass, NumpySoftPass
from gputax.backend.numpy.distances import block_distances, condensed_distances
from gputax.backend.numpy.neighbourhoods import NumpyNeighbourhoods
from gputax.backend.numpy.search import FEW_POINTS, NumpyMatrixSearch, NumpyPointSearch, SquarePointSearch
from gputax.backend.passes.assignment import AssignmentPass
from gputax.backend.passes.moments import CovarianceType, Moments
from gputax.backend.passes.neighbourhoods import Neighbourhoods
from gputax.backend.passes.protocol import Backend, Reduction
from gputax.backend.passes.samples import Samples
from gputax.backend.passes.search import MatrixSearch, PairAdjustment, PointSearch
from gputax.backend.runtime import linalg, parallel
from gputax.backend.runtime.arrays import Array, as_host
from gputax.backend.runtime.indexing import condensed_row_start, slices
from gputax.formulas import MembershipRule, MetricSpec

_ONE_CALL = 1 << 22  # terms of distances; fewer do not repay threads


class NumpyBackend(Backend):
    name = "numpy"
    xp = np
    scratch = 1 << 18
    shares_host_memory = True
    compiles_kernels = False

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def asarray(self, array: Array, dtype: DTypeLike) -> np.ndarray:
        array = as_host(array)
        if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
            return array
        out = self.empty(array.shape, dtype, f"A {np.dtype(dtype)} copy of the data")
        row_size = max(out[:1].size, 1)
        parallel.run(
            lambda rows: np.copyto(out[rows], array[rows]), slices(len(out), self.scratch // row_size)
        )
        return out

    def for_blocks(self, work: Callable[[slice], None], n: int, width: int) -> None:
        blocks = slices(n, self.scratch // width)
        with parallel.single_threaded_blas(len(blocks) > 1):
            parallel.run(work, blocks)

    def column_range(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        return columns.column_range(values, self.scratch)

    def scatter(self, samples: Samples, covariance_type: CovarianceType, precise: bool = False) -> Moments:
        return columns.scatter(samples, covariance_type, precise, self.scratch)

    def cross_products(self, left: Array, right: Array) -> Array:
        return linalg.cross_products(left, right)

    def pairwise(self, X: Array, Y: Array | None, measure: MetricSpec, out: Array) -> None:
        if Y is None:
            self._pairwise_condensed(X, measure, out)
            return

        def fill(rows: slice) -> None:
            out[rows] = block_distances(X[rows], Y, measure)

        parallel.run(fill, slices(len(X), self.scratch // (2 * len(Y))))

    def _pairwise_condensed(self, X: np.ndarray, measure: MetricSpec, out: np.ndarray) -> None:
        n = len(X)
        whole = condensed_distances(X, measure) if n * X.size < _ONE_CALL else None
        if whole is not None:
            out[...] = whole
            return

        def fill(rows: slice) -> None:
            block = block_distances(X[rows], X[rows.start :], measure)
            above_diagonal = block[np.arange(block.shape[1]) > np.arange(len(block))[:, None]]
            start = condensed_row_start(rows.start, n)
            out[start : start + len(above_diagonal)] = above_diagonal

        parallel.run(fill, slices(n, min(self.scratch // (2 * n), 64)))

    def k_smallest(self, distances: Array, k: int) -> Array:
        if k == 1:
            return distances.argmin(axis=1)[:, None]
        # All values up to each row's kth least are sorted, so that ties go to the first columns.
        kth = np.partition(distances, k - 1, axis=1)[:, k - 1, None]
        rows, places = np.divmod(np.flatnonzero(distances <= kth), distances.shape[1])
        order = np.lexsort((distances[rows, places], rows))
        row_starts = np.searchsorted(rows, np.arange(len(distances)))
        return places[order][row_starts[:, None] + np.arange(k)]

    def hard_pass(self, samples: Samples, k: int) -> AssignmentPass:
        return NumpyHardPass(self, samples, k)

    def soft_pass(
        self, samples: Samples, k: int, rule: MembershipRule, covariance_type: CovarianceType
    ) -> AssignmentPass:
        return NumpySoftPass(self, samples, k, rule, covariance_type)

    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch:
        search = SquarePointSearch if len(points) <= FEW_POINTS else NumpyPointSearch
        return search(points, ids, measure, adjustment)

    def point_neighbourhoods(self, points: Array, ids: Array, measure: MetricSpec) -> Neighbourhoods:
        return NumpyNeighbourhoods(self, points, ids, measure)

    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch:
        return NumpyMatrixSearch(matrix, n, ids)

    def group_reduce(self, block: Array, starts: Array, how: Reduction) -> Array:
        return getattr(np, how).reduceat(block, starts, axis=1)

    def connected_components(self, mask: Array) -> Array:
        from scipy.ndimage import label

        return label(mask)[0]
