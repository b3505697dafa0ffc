"""Indices that look at every pair of objects: the silhouette and Dunn's index.

The silhouette is that of Rousseeuw (1987), as scikit-learn documents it. Dunn's index is that of Dunn (1974),
as R's clValid documents it.

Both are exact, and neither stores the distance matrix.
"""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gputax.backend import Array, as_host, entry_point
from gputax.checks import check_count
from gputax.data import ArrayLike, as_labels, as_matrix, open_distances, takes_mixed_columns
from gputax.validity.cluster_distances import own_and_other
from gputax.validity.groups import Groups, Label, is_noise
from gputax.validity.subsets import take_objects


@entry_point
def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    noise: Label | None = None,
    backend: str = "auto",
    **options: Any,
) -> Array:
    """Compute each object's silhouette: how well it sits in its cluster. Higher is better.

    Let a be an object's mean distance to the other members of its cluster, and b the least of its mean
    distances to the members of another cluster. Its silhouette is ``(b - a) / max(a, b)``. That is near 1
    deep inside a cluster, near 0 between two, and negative if another cluster would suit it better.

    The time grows as n^2, but no distance matrix is stored.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows or, if `metric` is "precomputed", a square or condensed matrix of their distances.
    labels : array-like of shape (n,)
        Each object's cluster. There must be at least 2 clusters.
    metric : str, default="euclidean"
        One of the metrics that `gputax.distance` defines, or "precomputed".
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.
    **options
        The metric's options; see `gputax.distance`.

    Returns
    -------
    float array of shape (n,)
        From -1 to 1, 0 for an object that is alone in its cluster, and NaN for noise. It is on the GPU if X
        is.

    References
    ----------
    Rousseeuw (1987), "Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis", as scikit-learn documents it.

    Examples
    --------
    >>> from gputax.validity import silhouette_samples
    >>> silhouette_samples([[0], [2], [10], [12]], [0, 0, 1, 1]).round(2).tolist()
    [0.82, 0.78, 0.78, 0.82]
    """
    with open_distances(X, metric, options, backend, passes=1) as source:
        groups = Groups.from_labels(labels, source.n, noise=noise)
        own_sum, nearest_mean = own_and_other(source, groups, extremes=False)
        n_fellows = groups.sizes[groups.codes] - 1
        own_mean = own_sum / np.maximum(n_fellows, 1)
        larger = np.maximum(own_mean, nearest_mean)
        is_defined = (n_fellows > 0) & (larger > 0)
        scores = np.divide(nearest_mean - own_mean, larger, out=np.zeros(source.n), where=is_defined)
        scores[groups.codes < 0] = np.nan
        return source.as_output(scores.astype(source.dtype))


@entry_point
def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    noise: Label | None = None,
    backend: str = "auto",
    **options: Any,
) -> float:
    """Compute the mean silhouette of the objects. Higher is better.

    An object's silhouette is ``(b - a) / max(a, b)``, of its mean distances a within its cluster and b to
    the nearest other cluster; see `silhouette_samples`. As a rule of thumb, a mean over 0.5 shows clear
    clusters, and one under 0.25 shows none.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows or, if `metric` is "precomputed", a matrix of their distances. It may be condensed only if
        there is no `sample_size`.
    labels : array-like of shape (n,)
        Each object's cluster. There must be at least 2 clusters.
    metric : str, default="euclidean"
        One of the metrics that `gputax.distance` defines, or "precomputed".
    sample_size : int, optional
        Use only this many objects, drawn without replacement, since the time grows as n^2. By default all.
    random_state : int or numpy.random.RandomState, optional
        The seed of that draw. It picks the same objects as in scikit-learn.
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.
    **options
        The metric's options; see `gputax.distance`.

    Returns
    -------
    float
        From -1 to 1.

    References
    ----------
    Rousseeuw (1987), "Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis", as scikit-learn documents it.

    Examples
    --------
    >>> from gputax.validity import silhouette_score
    >>> round(silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 2)
    0.8
    """
    if sample_size is not None:
        if not takes_mixed_columns(metric):
            X = as_matrix(X)
        groups = Groups.from_labels(labels, len(X), noise=noise)
        shuffled = check_random_state(random_state).permutation(groups.members)
        rows = shuffled[: check_count("sample_size", sample_size, 2)]
        X = take_objects(X, rows, metric)
        labels = groups.codes[rows]
        noise = None
    scores = as_host(silhouette_samples(X, labels, metric=metric, noise=noise, backend=backend, **options))
    is_member = ~is_noise(as_labels(labels, "labels"), noise)
    return float(scores[is_member].mean(dtype=float))


@entry_point
def dunn_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    noise: Label | None = None,
    backend: str = "auto",
    **options: Any,
) -> float:
    """Compute Dunn's index: the clusters' separation over their diameter. Higher is better.

    The separation is the least distance between two objects of different clusters, and the diameter is the
    greatest distance between two of the same cluster. Both are extremes, so one stray object can decide the
    index. The time grows as n^2, but no distance matrix is stored.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows or, if `metric` is "precomputed", a square or condensed matrix of their distances.
    labels : array-like of shape (n,)
        Each object's cluster. There must be at least 2 clusters.
    metric : str, default="euclidean"
        One of the metrics that `gputax.distance` defines, or "precomputed".
    noise : int or str, optional
        The label of rows to leave out, such as -1. By default every label is a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.
    **options
        The metric's options; see `gputax.distance`.

    Returns
    -------
    float
        It is 0 if two clusters share a point. Clusters that are distinct single points give infinity.

    References
    ----------
    Dunn (1974), as `dunn` in R's clValid documents it.

    Examples
    --------
    >>> from gputax.validity import dunn_score
    >>> dunn_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    4.0
    """
    with open_distances(X, metric, options, backend, passes=1) as source:
        groups = Groups.from_labels(labels, source.n, noise=noise)
        farthest_own, nearest_other = own_and_other(source, groups, extremes=True)
    separation = nearest_other[groups.order].min()
    diameter = farthest_own[groups.order].max()
    if separation == 0:
        return 0.0
    return float(separation / diameter) if diameter else np.inf
