"""Indices that compare the clusters' spread with the distances between their means.

They are those of Calinski and Harabasz (1974) and of Davies and Bouldin (1979), as scikit-learn documents
them. Where a denominator is 0, ours give the limit, infinity.
"""

import numpy as np

from gputax.backend import NUMPY_BACKEND, entry_point, slices
from gputax.data import ArrayLike
from gputax.validity.groups import Label
from gputax.validity.spread import open_spread

_SAME_MEAN = 1e-14  # means nearer than this share of their radii differ only by rounding


@entry_point
def calinski_harabasz_score(
    X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, backend: str = "auto"
) -> float:
    """Compute the Calinski-Harabasz index: the variance between clusters over that within. Higher is better.

    For n rows in k clusters it is ``(B / (k - 1)) / (W / (n - k))``. W sums each row's squared distance to
    its cluster's mean, and B sums, for each row, the squared distance of that mean to the grand mean.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows.
    labels : array-like of shape (n,)
        Each row's cluster. There must be from 2 to n - 1 clusters.
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.

    Returns
    -------
    float
        It is 0 if all clusters have the same mean. Clusters that are distinct single points give infinity.

    References
    ----------
    Calinski and Harabasz (1974), "A dendrite method for cluster analysis", as scikit-learn documents it.

    Examples
    --------
    >>> from gputax.validity import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    with open_spread(X, labels, backend, noise=noise) as spread:
        squares = spread.sums_of_squares()
    if not squares.between.any():
        return 0.0
    return float(spread.variance_ratio(squares.between.sum(), squares.within.sum()))


@entry_point
def davies_bouldin_score(
    X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, backend: str = "auto"
) -> float:
    """Compute the Davies-Bouldin index: how much each cluster overlaps its closest rival. Lower is better.

    Let r[i] be the mean distance of cluster i's rows to their mean c[i]. The index is the mean, over the
    clusters i, of the greatest ``(r[i] + r[j]) / |c[i] - c[j]|`` among the other clusters j.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows.
    labels : array-like of shape (n,)
        Each row's cluster. There must be at least 2 clusters.
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.

    Returns
    -------
    float
        At least 0. It is infinite if two clusters have the same mean.

    References
    ----------
    Davies and Bouldin (1979), "A cluster separation measure", as scikit-learn documents it.

    Examples
    --------
    >>> from gputax.validity import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    with open_spread(X, labels, backend, noise=noise) as spread:
        radii = spread.radii()
    k = spread.k
    worst_ratios = np.empty(k)
    for clusters in slices(k, NUMPY_BACKEND.scratch // k):
        separations = spread.distances_between_means(clusters)
        radius_sums = radii[clusters, None] + radii
        are_apart = separations > _SAME_MEAN * radius_sums
        ratios = np.divide(radius_sums, separations, out=np.full_like(radius_sums, np.inf), where=are_apart)
        ratios.flat[clusters.start :: k + 1] = 0  # each cluster against itself
        worst_ratios[clusters] = ratios.max(axis=1)
    return float(worst_ratios.mean())
