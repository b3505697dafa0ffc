"""What every backend offers: memory, arrays, and the fused passes that all methods are written against."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend.passes.assignment import Assignment, AssignmentPass
from gputax.backend.passes.fusion import HasFusedKernels
from gputax.backend.passes.moments import CovarianceType, Moments
from gputax.backend.passes.neighbourhoods import MatrixNeighbourhoods, Neighbourhoods, PointNeighbourhoods
from gputax.backend.passes.samples import Samples
from gputax.backend.passes.search import MatrixSearch, PairAdjustment, PointSearch
from gputax.backend.runtime import linalg, memory
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import slices
from gputax.backend.runtime.prefetch import Prefetcher
from gputax.formulas import MembershipRule, MetricSpec

Reduction = Literal["add", "minimum", "maximum"]


class Backend(HasFusedKernels, ABC):
    """Rows and per-row results are arrays of `xp`; whatever is per cluster or per feature is NumPy."""

    name: str  # as in an estimator's `backend_`
    xp: ModuleType  # NumPy or CuPy
    scratch: int  # elements of temporary arrays that one block of rows may use
    shares_host_memory: bool  # whether its arrays are the host's, so that results need no download
    compiles_kernels: bool  # if not, each pass costs many NumPy calls, however few rows it has

    # Arrays and memory

    @abstractmethod
    def asarray(self, array: Array, dtype: DTypeLike) -> Array:
        """`array` as the passes need it (here, aligned, C-contiguous), copied only if it must be."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    def holds(self, array: object) -> bool:
        """Whether the array lies where the passes can read and write it."""
        return isinstance(array, np.ndarray)

    def with_subnormals(self, values: Array) -> Array:
        """The values in a dtype in which this backend tells even the smallest from zero."""
        return values

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike, what: str) -> Array:
        """A new array. If it does not fit, the MemoryError calls it `what`."""
        self.require_memory(math.prod(shape) * np.dtype(dtype).itemsize, what)
        return self.xp.empty(shape, dtype)

    def empty_assignment(self, samples: Samples, k: int, costs: bool, memberships: bool) -> Assignment:
        """The arrays that `AssignmentPass.assign` fills."""
        n = len(samples)
        what = f"The table of {n:,} x {k:,} memberships"
        return Assignment(
            labels=self.xp.empty(n, np.int32),
            cost=0.0,
            costs=self.xp.empty(n, samples.dtype) if costs else None,
            memberships=self.empty((n, k), samples.dtype, what) if memberships else None,
        )

    def require_memory(self, size: float, what: str) -> None:
        """Raise MemoryError unless `size` more bytes fit."""
        memory.require(size, what)

    def budget(self) -> float:
        """Bytes that a job may hold here."""
        return memory.budget()

    def prefetcher(self, size: int, dtype: np.dtype) -> Prefetcher:
        """Brings blocks of at most `size` elements here, ahead of their use."""
        return Prefetcher(self.asarray, dtype)

    # Running

    def active(self) -> AbstractContextManager[object]:
        """The context in which the passes must run."""
        return nullcontext()

    def wait(self) -> None:
        """Returns once the work that was queued is done."""

    def release(self) -> None:
        """Gives memory that is cached but unused back to other libraries."""

    def for_blocks(self, work: Callable[[slice], None], n: int, width: int) -> None:
        """Call `work` on blocks of the n rows, each of which takes `width` elements of scratch."""
        for rows in slices(n, self.scratch // width):
            work(rows)

    # Passes over rows

    @abstractmethod
    def column_range(self, values: Array) -> tuple[np.ndarray, np.ndarray]:
        """Each column's least and greatest value. One of them is not finite if any value is not."""

    @abstractmethod
    def scatter(self, samples: Samples, covariance_type: CovarianceType, precise: bool = False) -> Moments:
        """Moments of all rows about the pivot. `precise` multiplies in float64."""

    @abstractmethod
    def hard_pass(self, samples: Samples, k: int) -> AssignmentPass:
        """Each row belongs to the nearest of k centres alone."""

    @abstractmethod
    def soft_pass(
        self, samples: Samples, k: int, rule: MembershipRule, covariance_type: CovarianceType
    ) -> AssignmentPass:
        """Each row is shared among k clusters by the rule."""

    def project(self, values: Array, origin: np.ndarray, matrix: np.ndarray) -> Array:
        """(values - origin) @ matrix. The part of `origin` that the dtype cannot hold is taken off last."""
        dtype = values.dtype
        rounded = origin.astype(dtype)
        centre = self.asarray(rounded, dtype)
        axes = self.asarray(matrix, dtype)
        remainder = self.asarray((origin - rounded) @ matrix, dtype)
        out = self.empty((len(values), matrix.shape[1]), dtype, "The projection")

        def fill(rows: slice) -> None:
            block = out[rows]
            self.xp.matmul(values[rows] - centre, axes, out=block)
            block -= remainder

        self.for_blocks(fill, len(values), min(values.shape[1], self.scratch // 256))
        return out

    # Passes over pairs of rows

    @abstractmethod
    def pairwise(self, X: Array, Y: Array | None, measure: MetricSpec, out: Array) -> None:
        """Fill the contiguous `out` with distances; condensed ones within X if Y is None."""

    def distances(self, X: Array, Y: Array, measure: MetricSpec) -> Array:
        out = self.empty((len(X), len(Y)), X.dtype, "The distance matrix")
        self.pairwise(X, Y, measure, out)
        return out

    @abstractmethod
    def k_smallest(self, distances: Array, k: int) -> Array:
        """The columns of each row's k least values, ascending; of equal values the first."""

    def nearest(self, X: Array, Y: Array | None, measure: MetricSpec, k: int = 1) -> tuple[Array, Array]:
        """Distances and int64 indices of each row's k nearest rows of Y, or of the rest of X.

        The index that goes with an infinite distance means nothing.
        """
        xp = self.xp
        others = X if Y is None else Y
        found = xp.empty((len(X), k), X.dtype)
        indices = xp.empty((len(X), k), np.int64)

        def search(rows: slice) -> None:
            block = self.distances(X[rows], others, measure)
            if Y is None:
                block.reshape(-1)[rows.start :: len(X) + 1] = np.inf  # each row's distance to itself
            indices[rows] = self.k_smallest(block, k)
            found[rows] = xp.take_along_axis(block, indices[rows], axis=1)

        self.for_blocks(search, len(X), len(others))
        return found, indices

    @abstractmethod
    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch:
        """It may overwrite `points` and `adjustment`, and may put the ids in an order of its own."""

    @abstractmethod
    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch:
        """A search among some of the n objects of a condensed matrix."""

    def point_neighbourhoods(self, points: Array, ids: Array, measure: MetricSpec) -> Neighbourhoods:
        """It only reads `points`, and may put the ids in an order of its own."""
        return PointNeighbourhoods(self, points, ids, measure)

    def matrix_neighbourhoods(self, matrix: Array, n: int, ids: Array) -> Neighbourhoods:
        """Among some of the n objects of a condensed matrix."""
        return MatrixNeighbourhoods(self, matrix, n, ids)

    @abstractmethod
    def group_reduce(self, block: Array, starts: Array, how: Reduction) -> Array:
        """As `ufunc.reduceat` along each row: over runs of columns, none empty, from each start."""

    def minimum_at(self, target: Array, places: Array, values: Array) -> None:
        """As `numpy.minimum.at`, for int32 places, and values of the target's dtype that are not negative."""
        np.minimum.at(target, places, values)

    # Linear algebra and images

    def cross_products(self, left: Array, right: Array) -> Array:
        """left.T @ right. It is quicker if they are one object."""
        return left.T @ right

    def eigh(self, matrix: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """As `numpy.linalg.eigh`, or its last `count` pairs. Errors are relative to the largest value."""
        return linalg.eigh(matrix, count)

    @abstractmethod
    def connected_components(self, mask: Array) -> Array:
        """Numbers, from 1, the regions of true elements that touch by a side; the rest are 0."""
