"""The CPU backend for jobs that repay a compiler. What it does not compile, it leaves to NumPy and BLAS."""

import numpy as np

from gputax.backend.numba import distances, neighbours, spatial
from gputax.backend.numba.fused import FUSED_KERNELS
from gputax.backend.numba.matrix_search import NumbaMatrixSearch
from gputax.backend.numba.neighbourhoods import PacketNeighbourhoods
from gputax.backend.numba.point_search import NumbaPointSearch
from gputax.backend.numba.soft import NumbaSoftPass
from gputax.backend.numba.tree_search import TreeSearch
from gputax.backend.numba.yinyang import YinyangPass
from gputax.backend.numpy.backend import NumpyBackend
from gputax.backend.passes.assignment import AssignmentPass
from gputax.backend.passes.moments import CovarianceType
from gputax.backend.passes.neighbourhoods import Neighbourhoods
from gputax.backend.passes.samples import Samples
from gputax.backend.passes.search import MatrixSearch, PairAdjustment, PointSearch, suits_tree
from gputax.backend.runtime.arrays import Array
from gputax.formulas import MembershipRule, MetricSpec


class NumbaBackend(NumpyBackend):
    compiles_kernels = True
    fused_kernels = FUSED_KERNELS

    def pairwise(self, X: Array, Y: Array | None, measure: MetricSpec, out: Array) -> None:
        distances.fill_pairwise(X, Y, measure, out)

    def nearest(self, X: Array, Y: Array | None, measure: MetricSpec, k: int = 1) -> tuple[Array, Array]:
        if spatial.suits(X, Y, measure, k):
            return spatial.nearest(X, Y, measure, k, self._nearest_by_brute_force)
        return self._nearest_by_brute_force(X, Y, measure, k)

    def _nearest_by_brute_force(
        self, X: Array, Y: Array | None, measure: MetricSpec, k: int
    ) -> tuple[Array, Array]:
        if neighbours.suits(X, Y, k):
            return neighbours.nearest(X, Y, measure, k)
        return super().nearest(X, Y, measure, k)

    def hard_pass(self, samples: Samples, k: int) -> AssignmentPass:
        return YinyangPass(self, samples, k)

    def soft_pass(
        self, samples: Samples, k: int, rule: MembershipRule, covariance_type: CovarianceType
    ) -> AssignmentPass:
        return NumbaSoftPass(self, samples, k, rule, covariance_type)

    def point_search(
        self, points: Array, ids: np.ndarray, measure: MetricSpec, adjustment: PairAdjustment | None
    ) -> PointSearch:
        if suits_tree(points, measure):
            return TreeSearch(points, ids, measure, adjustment)
        return NumbaPointSearch(points, ids, measure, adjustment)

    def point_neighbourhoods(self, points: Array, ids: Array, measure: MetricSpec) -> Neighbourhoods:
        return PacketNeighbourhoods(self, points, ids, measure)

    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch:
        return NumbaMatrixSearch(matrix, n, ids)
