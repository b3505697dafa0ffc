"""The scatter matrices T = W + B, and the criteria of a clustering that are built on them.

trace(W) and trace(W^-1 B) are those of Friedman and Rubin (1967), as R's NbClust documents them.

W is never inverted. All criteria but trace(W) follow from the eigenvalues of T^-1 W, which are taken only in
the directions in which the data varies. So constant and dependent columns do no harm.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import entry_point, memory
from gputax.data import ArrayLike, DenseDataset, inverse_root
from gputax.validity.groups import Label
from gputax.validity.spread import open_spread

_BYTES_PER_ENTRY = 64  # eight float64 matrices of d x d


class Scatter(NamedTuple):
    """The result of `scatter`: the scatter matrices, divided by n, and four criteria.

    The last three criteria do not change under any invertible linear map of the features.

    Attributes
    ----------
    within : float64 ndarray of shape (d, d)
        W, the covariance of the rows about their clusters' means.
    between : float64 ndarray of shape (d, d)
        B, the covariance of those means about the grand mean, weighted by the clusters' sizes.
    total : float64 ndarray of shape (d, d)
        T = W + B, the covariance of all the rows.
    trace_within : float
        The trace of W, which is k-means' inertia over n. Lower is better.
    determinant_ratio : float
        det(W) / det(T), or Wilks' lambda, from 0 to 1. Lower is better. It is 0 if, in some direction, the
        clusters differ but have no spread.
    trace_within_inv_between : float
        The trace of W^-1 B. Higher is better. It is infinite where `determinant_ratio` is 0 for that reason.
    trace_total_inv_within : float
        The trace of T^-1 W, from 0 to d. Lower is better.

    Examples
    --------
    >>> from gputax.validity import scatter
    >>> result = scatter([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> round(result.determinant_ratio, 3), round(result.trace_within_inv_between, 3)
    (0.038, 25.0)
    """

    within: np.ndarray
    between: np.ndarray
    total: np.ndarray
    trace_within: float
    determinant_ratio: float
    trace_within_inv_between: float
    trace_total_inv_within: float


@entry_point
def scatter(X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, backend: str = "auto") -> Scatter:
    """Split the covariance of the rows into its parts within and between the clusters.

    The total scatter T is the sum of W, that of the rows about their clusters' means, and B, that of the
    means. A good clustering has a small W beside T, which the criteria in `Scatter` measure in four ways.
    Those that need an inverse or a determinant ignore constant and linearly dependent columns.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows.
    labels : array-like of shape (n,)
        Each row's cluster. One cluster is enough.
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.

    Returns
    -------
    Scatter
        W, B and T as NumPy arrays, each divided by n, and the criteria.

    References
    ----------
    Friedman and Rubin (1967), as R's NbClust documents it.

    Examples
    --------
    >>> from gputax.validity import scatter
    >>> result = scatter([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> result.within.tolist(), result.between.tolist(), result.total.tolist()
    ([[1.0]], [[25.0]], [[26.0]])
    """
    with open_spread(X, labels, backend, min_clusters=1, noise=noise) as spread:
        dataset = spread.dataset
        memory.require(_BYTES_PER_ENTRY * dataset.d**2, f"The scatter of {dataset.d:,} features")
        products = sum(
            dataset.backend.cross_products(block.residuals, block.residuals) for block in spread.blocks()
        )
        within = dataset.backend.to_host(products) / spread.n
    between = (spread.offsets.T * spread.groups.sizes) @ spread.offsets / spread.n
    total = within + between

    eigenvalues = _relative_eigenvalues(within, total, dataset)
    with np.errstate(divide="ignore"):
        between_over_within = 1 / eigenvalues - 1  # the eigenvalues of W^-1 B = W^-1 T - I
    return Scatter(
        within=within,
        between=between,
        total=total,
        trace_within=float(np.trace(within)),
        determinant_ratio=float(eigenvalues.prod()),
        trace_within_inv_between=float(between_over_within.sum()),
        trace_total_inv_within=float(eigenvalues.sum()),
    )


def _relative_eigenvalues(within: np.ndarray, total: np.ndarray, dataset: DenseDataset) -> np.ndarray:
    """The eigenvalues of T^-1 W. Each is the share of one direction's variance that lies within clusters."""
    whitening = inverse_root(total, [dataset])
    whitening = whitening[:, whitening.any(axis=0)]  # only the directions in which the data varies
    eigenvalues = np.clip(np.linalg.eigvalsh(whitening.T @ within @ whitening), 0, 1)
    rounding_error = 8 * dataset.d * np.finfo(float).eps * eigenvalues.max(initial=0)
    eigenvalues[eigenvalues < rounding_error] = 0
    return eigenvalues
