"""The CuPy backend: chooses the kernels for each pass from the shape of the job."""

import warnings
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend.cuda import device, distances, programs, search_programs, sums
from gputax.backend.cuda.device import launch_threads, xp
from gputax.backend.cuda.fused import FUSED_KERNELS
from gputax.backend.cuda.grid import VECTOR_BYTES, WARP_SIZE
from gputax.backend.cuda.narrow import NarrowPass
from gputax.backend.cuda.neighbourhoods import TiledNeighbourhoods, TreeNeighbourhoods
from gputax.backend.cuda.prefetch import PinnedPrefetcher
from gputax.backend.cuda.programs import RuleCode
from gputax.backend.cuda.search import CudaMatrixSearch, CudaPointSearch
from gputax.backend.cuda.tiled_hard import TiledHardPass
from gputax.backend.cuda.tiled_soft import TiledSoftPass
from gputax.backend.cuda.transfer import convert, upload
from gputax.backend.passes.assignment import AssignmentPass
from gputax.backend.passes.moments import CovarianceType, Moments
from gputax.backend.passes.neighbourhoods import Neighbourhoods
from gputax.backend.passes.protocol import Backend, Reduction
from gputax.backend.passes.samples import Samples
from gputax.backend.passes.search import MatrixSearch, PairAdjustment, PointSearch, suits_tree
from gputax.backend.runtime import memory
from gputax.backend.runtime.arrays import Array, as_host
from gputax.backend.runtime.compilation import can_compile
from gputax.backend.runtime.indexing import slices
from gputax.backend.runtime.prefetch import Prefetcher
from gputax.checks import in_one_line
from gputax.formulas import MembershipRule, MetricSpec

_BUDGET_FRACTION = 0.85  # of the card's free memory
_EIGH_MATRICES = 5  # the input, the eigenvectors, and cuSOLVER's workspace
_REDUCTION_CODES = {"add": 0, "minimum": 1, "maximum": 2}  # as in kernels/groups.cuh

# Of a float32 that is viewed as an int32.
_MAGNITUDE_BITS = 0x7FFFFFFF
_MIN_NORMAL_BITS = 1 << 23


class CudaBackend(Backend):
    name = "cupy"
    xp = xp
    scratch = 1 << 24
    shares_host_memory = False
    compiles_kernels = True
    fused_kernels = FUSED_KERNELS
    tree_from = 1 << 16  # points; fewer are searched in full sooner than a tree is built
    eigh_from = 256  # rows; a smaller matrix is not worth loading cuSOLVER for

    def __init__(self, resident: Array | None) -> None:
        """It works on the card that holds `resident`, or else on the current one."""
        self.card = xp.cuda.runtime.getDevice() if resident is None else resident.device.id

    # Arrays and memory

    def asarray(self, array: Array, dtype: DTypeLike) -> Array:
        is_here = self.holds(array)
        if is_here and array.dtype == dtype and _suits_vector_loads(array):
            return array
        dtype = np.dtype(dtype)
        self.require_memory(array.size * dtype.itemsize, f"A {dtype} copy of the data")
        if isinstance(array, np.ndarray):
            return upload(array, dtype)
        if is_here:
            return convert(array, dtype)
        return self.asarray(xp.asarray(array), dtype)  # from another card

    def to_host(self, array: Array) -> np.ndarray:
        return as_host(array)

    def holds(self, array: object) -> bool:
        return isinstance(array, xp.ndarray) and array.device.id == self.card

    def with_subnormals(self, values: Array) -> Array:
        """CuPy takes float32 subnormals for zero, so they are found by their bits, and kept in float64."""
        if values.dtype != np.float32:
            return values
        for rows in slices(len(values), self.scratch // values.shape[1]):
            magnitudes = values[rows].view(np.int32) & _MAGNITUDE_BITS
            if ((magnitudes > 0) & (magnitudes < _MIN_NORMAL_BITS)).any():
                return self.asarray(values, np.float64)
        return values

    def require_memory(self, size: float, what: str) -> None:
        device.require(size, what)

    def budget(self) -> float:
        return memory.budget(device.free_memory, _BUDGET_FRACTION)

    def prefetcher(self, size: int, dtype: np.dtype) -> Prefetcher:
        return PinnedPrefetcher(size, dtype)

    # Running

    def active(self) -> AbstractContextManager[object]:
        return xp.cuda.Device(self.card)

    def wait(self) -> None:
        device.wait(self.card)

    def release(self) -> None:
        device.release(self.card)

    # Passes over rows

    def column_range(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        return sums.column_range(values)

    def scatter(self, samples: Samples, covariance_type: CovarianceType, precise: bool = False) -> Moments:
        # All rows make one cluster, whose centre is the pivot.
        moments = sums.MomentSums(samples.dtype, covariance_type, len(samples), samples.d, 1, precise)
        weighted_memberships = None if samples.weights is None else samples.weights[:, None]
        moments.add(samples.values, weighted_memberships, centres=xp.asarray(samples.pivot[None]))
        return Moments(moments.total().get()[None], samples.d)

    def hard_pass(self, samples: Samples, k: int) -> AssignmentPass:
        program = programs.narrow(samples.dtype, None, CovarianceType.IDENTITY, k, samples.d)
        if program is None:
            return TiledHardPass(self, samples, k)
        return NarrowPass(self, samples, k, CovarianceType.IDENTITY, program, m_minus_one=0)

    def soft_pass(
        self, samples: Samples, k: int, rule: MembershipRule, covariance_type: CovarianceType
    ) -> AssignmentPass:
        program = programs.narrow(samples.dtype, RuleCode.from_rule(rule), covariance_type, k, samples.d)
        if program is None:
            return TiledSoftPass(self, samples, k, rule, covariance_type)
        return NarrowPass(self, samples, k, covariance_type, program, rule.m_minus_one)

    # Passes over pairs of rows

    def pairwise(self, X: Array, Y: Array | None, measure: MetricSpec, out: Array) -> None:
        if Y is None:
            distances.pairwise(X, X, measure, out, stride=distances.CONDENSED)
        else:
            distances.pairwise(X, Y, measure, out, stride=len(Y))

    def k_smallest(self, distances: Array, k: int) -> Array:
        return xp.argsort(distances, axis=1, kind="stable")[:, :k]

    def nearest(self, X: Array, Y: Array | None, measure: MetricSpec, k: int = 1) -> tuple[Array, Array]:
        if k > distances.MAX_NEIGHBOURS:
            return super().nearest(X, Y, measure, k)
        if k > 1 or Y is None or not distances.suits_closest(X, Y):
            return distances.neighbours(X, Y, measure, k, self.scratch)
        least = xp.empty((len(X), 1), X.dtype)
        labels = xp.empty((len(X), 1), np.int32)
        distances.closest(X, Y, measure, labels, least)
        return least, labels.astype(np.int64)

    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch:
        if len(points) < self.tree_from or not suits_tree(points, measure) or not can_compile():
            return CudaPointSearch(points, ids, measure, adjustment)
        from gputax.backend.cuda.tree_search import CudaTreeSearch

        return CudaTreeSearch(points.get(), ids, measure, adjustment)

    def point_neighbourhoods(self, points: Array, ids: Array, measure: MetricSpec) -> Neighbourhoods:
        if len(points) < self.tree_from or not suits_tree(points, measure):
            return TiledNeighbourhoods(self, points, ids, measure)
        return TreeNeighbourhoods(self, points, ids, measure)

    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch:
        return CudaMatrixSearch(matrix, n, ids)

    def group_reduce(self, block: Array, starts: Array, how: Reduction) -> Array:
        block = self.asarray(block, block.dtype)
        rows, n = block.shape
        groups = len(starts)
        out = xp.empty((rows, groups), block.dtype)
        program = programs.from_file("groups", block.dtype, HOW=_REDUCTION_CODES[how])
        launch_threads(program, "reduce_groups", WARP_SIZE * out.size, block, rows, n, starts, groups, out)
        return out

    def minimum_at(self, target: Array, places: Array, values: Array) -> None:
        if len(values):
            word = f"i{target.itemsize}"
            program = search_programs.scatter(target.itemsize)
            launch_threads(
                program, "minimum_at", len(values), target.view(word), places, values.view(word), len(values)
            )

    # Linear algebra and images

    def eigh(self, matrix: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        if len(matrix) < self.eigh_from:
            return super().eigh(matrix, count)
        what = f"The eigendecomposition of {len(matrix):,} features"
        self.require_memory(_EIGH_MATRICES * matrix.nbytes, what)
        try:
            values, vectors = device.eigh(upload(matrix, np.float64))
        except (ImportError, np.linalg.LinAlgError) as error:
            message = f"cuSOLVER failed, so the CPU finds the eigenvalues ({in_one_line(error)})."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return super().eigh(matrix, count)
        count = count or len(matrix)
        return values[-count:].get(), vectors[:, -count:].get()

    def connected_components(self, mask: Array) -> Array:
        return device.label_regions(mask)


def _suits_vector_loads(array: Array) -> bool:
    return array.flags.c_contiguous and array.data.ptr % VECTOR_BYTES == 0
