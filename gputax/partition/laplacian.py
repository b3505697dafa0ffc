"""The lowest eigenvectors of a connected graph's Laplacian, by SciPy's LOBPCG with multigrid.

The problem is L x = value * volumes * x, with L = degrees - weights. A block of vectors finds repeated
eigenvalues, which Lanczos can miss. The preconditioner is a W-cycle of unsmoothed aggregation. It keeps the
iterations few on long, thin graphs, and a coarse graph never has more links than the fine one, whereas a
factorisation fills in when the data has many dimensions.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import lobpcg

from gputax.backend import linalg, memory
from gputax.progress import Tick

_DENSE_NODES = 300  # up to here LAPACK is quicker
_DENSE_NODES_PER_VECTOR = 12
_TOLERANCE = 0.02  # of a residual, relative to the greatest eigenvalue sought
_LEAST_RESIDUAL = 1e-13  # rounding allows no less
_ROUND_ITERATIONS = 20
_MAX_ROUNDS = 25
_BLOCKS_HELD = 16  # by LOBPCG and the cycle
_BAND_WIDTH = 128  # up to here a graph is factorised, as a chain is at once
_JACOBI_WEIGHT = 0.8
_OVERCORRECTION = 1.6  # a step function has too much energy, so its correction falls short; under 2 is safe


class LaplacianModes(NamedTuple):
    values: np.ndarray  # (count,), ascending from 0
    vectors: np.ndarray  # (m, count); the first is constant, and all have the same x^T diag(volumes) x
    converged: bool


def lowest_eigenpairs(
    weights: sparse.csr_array, volumes: np.ndarray, count: int, tick: Tick
) -> LaplacianModes:
    """The `count` lowest. They depend on the graph alone: the random start has a fixed seed."""
    m = len(volumes)
    if count == 1:
        return LaplacianModes(np.zeros(1), np.ones((m, 1)), True)
    roots = np.sqrt(volumes)[:, None]
    constant = roots / np.linalg.norm(roots)
    what = f"Finding {count:,} eigenvectors of a graph of {m:,} rows"
    converged = True
    if m <= max(_DENSE_NODES, _DENSE_NODES_PER_VECTOR * count):
        memory.require(3 * 8 * m * m, what)
        values, vectors = linalg.eigh(-_normalized_laplacian(weights, volumes).toarray(), count)
        values = -values[-2::-1]
        vectors = vectors[:, -2::-1]
    else:
        memory.require(8 * m * (_BLOCKS_HELD * count + _BAND_WIDTH), what)
        order = reverse_cuthill_mckee(weights, symmetric_mode=True)  # neighbours then share cache lines
        values, vectors, converged = _iterate(weights[order][:, order], volumes[order], count - 1, tick)
        vectors = vectors[np.argsort(order)]
    return LaplacianModes(np.append(0, values), np.hstack([constant, vectors]) / roots, converged)


def _laplacian(weights: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(weights.sum(axis=1), format="csr") - weights


def _normalized_laplacian(weights: sparse.csr_array, volumes: np.ndarray) -> sparse.csr_array:
    scaling = sparse.diags_array(volumes**-0.5, format="csr")
    return scaling @ _laplacian(weights) @ scaling


def _iterate(weights: sparse.csr_array, volumes: np.ndarray, count: int, tick: Tick) -> LaplacianModes:
    """Eigenpairs of the normalized Laplacian, but for its null vector.

    SciPy's tolerance is absolute, and the eigenvalues may be 0.1 or 1e-10. So it is called in rounds, each
    with a tolerance from the last one's estimates.
    """
    rng = np.random.default_rng(0)
    matrix = _normalized_laplacian(weights, volumes)
    multigrid = _Multigrid(weights, rng)
    roots = np.sqrt(volumes)[:, None]

    def precondition(residuals: np.ndarray) -> np.ndarray:
        tick(1)
        return roots * multigrid.solve(np.multiply(roots, residuals, order="C"))

    vectors = rng.standard_normal((len(volumes), count))
    tolerance = np.inf
    for _ in range(_MAX_ROUNDS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of rounds that end early; the residuals are checked below
            values, vectors = lobpcg(
                matrix,
                vectors,
                M=precondition,
                Y=roots,
                tol=_LEAST_RESIDUAL if tolerance == np.inf else tolerance / 2,
                maxiter=3 if tolerance == np.inf else _ROUND_ITERATIONS,
                largest=False,
            )
        tolerance = max(_TOLERANCE * values.max(), _LEAST_RESIDUAL)
        if np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() <= tolerance:
            return LaplacianModes(values, vectors, True)
    return LaplacianModes(values, vectors, False)


class _Multigrid:
    """Solves L x = b roughly, by a symmetric, positive operator. Linked nodes should have near numbers."""

    def __init__(self, weights: sparse.csr_array, rng: np.random.Generator) -> None:
        m = weights.shape[0]
        self.laplacian = _laplacian(weights)
        self.coarse = None
        lower = sparse.tril(self.laplacian, format="coo")
        offsets = lower.row - lower.col
        width = 1 + offsets.max(initial=0)
        if width <= _BAND_WIDTH:
            band = np.zeros((width, m), order="F")
            band[offsets, lower.col] = lower.data
            # L is singular. Tying one node down makes it regular, and only adds a constant to x.
            band[0, 0] += max(band[0].max(), 1)
            self.factor = cholesky_banded(band, overwrite_ab=True, lower=True)
            return
        self.steps = _JACOBI_WEIGHT / self.laplacian.diagonal()[:, None]
        self.members = sparse.eye_array(m, format="csr")  # (aggregates, m)
        while weights.shape[0] > m // 6:
            members = _aggregates(weights, rng)
            self.members = members @ self.members
            weights = members @ weights @ members.T
            weights = weights - sparse.diags_array(weights.diagonal(), format="csr")
        self.spread = _OVERCORRECTION * self.members.T.tocsr()
        self.coarse = _Multigrid(weights, rng)

    def solve(self, b: np.ndarray) -> np.ndarray:
        if self.coarse is None:
            return cho_solve_banded((self.factor, True), b, check_finite=False)
        x = self.steps * b
        coarse_b = self.members @ (b - self.laplacian @ x)
        correction = self.coarse.solve(coarse_b)
        if self.coarse.coarse is not None:
            correction += self.coarse.solve(coarse_b - self.coarse.laplacian @ correction)
        x += self.spread @ correction
        x += self.steps * (b - self.laplacian @ x)
        return x


def _aggregates(weights: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Join each node to the neighbour that it is most strongly linked to. Gives (aggregates, m) ones.

    Random factors break ties and steady trends, along which a whole chain would become one aggregate.
    """
    m = weights.shape[0]
    appeal = rng.uniform(1, 2, m) / np.sqrt(weights.sum(axis=1))
    strengths = weights.data * appeal[weights.indices]
    greatest = np.maximum.reduceat(strengths, weights.indptr[:-1])
    places = np.flatnonzero(strengths == np.repeat(greatest, np.diff(weights.indptr)))
    mates = weights.indices[places[np.searchsorted(places, weights.indptr[:-1])]]
    pointers = np.arange(m + 1, dtype=mates.dtype)
    _, labels = connected_components(
        sparse.csr_array((np.ones(m), mates, pointers), shape=(m, m)), directed=False
    )
    return sparse.csr_array((np.ones(m), labels, pointers)).T.tocsr()
