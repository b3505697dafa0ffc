"""Whether clusters survive other samples (`stability`) and other algorithms (`agreement`).

Stability is the cluster-wise Jaccard index of Hennig (2007), as `clusterboot` in R's fpc documents it. Here a
row that is drawn twice is clustered twice but compared once. The method "addition" and the treatment of far
rows are our own.

Whole clusterings are compared by the adjusted Rand index of Hubert and Arabie (1985), from scikit-learn.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from gputax.backend import Array, array_module, as_host, device_context, entry_point
from gputax.checks import check_choice, check_count
from gputax.data import ArrayLike, as_matrix, takes_mixed_columns
from gputax.distance import nearest
from gputax.estimator import Seed, random_generator
from gputax.validity.far_rows import find_far_rows
from gputax.validity.groups import Groups, Label, is_noise
from gputax.validity.refitting import fit_labels, metric_of, seeded_clone
from gputax.validity.subsets import take_objects

_SUBSAMPLE_SHARE = 0.8  # of the rows, which "subsample" keeps
_ADDITION_SHARE = 0.25  # new rows for each old one, which "addition" makes up


class Stability(NamedTuple):
    """The result of `stability`. For both indices, higher is better.

    Attributes
    ----------
    jaccard : float64 ndarray of shape (k,)
        Each cluster's mean Jaccard index with its best match, from 0 to 1, by ascending label. From 0.75 a
        cluster is stable, and under 0.6 it is not to be trusted. It is NaN if no row of it was ever drawn.
    ari : float
        The mean adjusted Rand index between the original clustering and the new ones: 1 if they are the
        same, and about 0 if they agree only by chance.
    labels : ndarray of shape (n,)
        The original clustering: the labels that were passed, or else those of a fit to all of X.

    Examples
    --------
    >>> from gputax import KMeans
    >>> from gputax.validity import stability
    >>> X = [[centre + step] for centre in (0, 100) for step in range(10)]
    >>> result = stability(KMeans(2), X, "subsample", n_repeats=3)
    >>> result.ari, result.labels.shape
    (1.0, (20,))
    """

    jaccard: np.ndarray
    ari: float
    labels: np.ndarray


@entry_point
def stability(
    estimator: BaseEstimator,
    X: ArrayLike,
    method: str = "bootstrap",
    *,
    labels: ArrayLike = None,
    noise: Label | None = None,
    n_repeats: int = 20,
    random_state: Seed = 0,
    backend: str = "auto",
) -> Stability:
    """Measure how well each cluster comes back when the data is resampled. Higher is better.

    The estimator is fitted to altered copies of X, and each result is compared with the clusters of X on the
    rows that both have. An original cluster A scores the Jaccard index of its best match among the new
    clusters B: the number of rows in both A and B over the number in either. The whole clustering scores the
    adjusted Rand index. Both are averaged over the repeats.

    Rows that lie very far from the rest, and are few or share a code for "missing", are put into every sample
    once, so that they keep their own clusters.

    Parameters
    ----------
    estimator : estimator
        Any with `fit_predict`. Only copies of it are fitted.
    X : array-like of shape (n, d)
        The data, as the estimator takes it. A precomputed matrix of distances must be square.
    method : {"bootstrap", "subsample", "addition"}, default="bootstrap"
        How the data is altered. "bootstrap" draws n rows with replacement. "subsample" keeps a random 80% of
        them. "addition" keeps all, and adds n / 4 artificial rows, each as far from an old row as that row's
        nearest neighbour is; it does not work under the metrics "precomputed" and "gower".
    labels : array-like of shape (n,), optional
        The clusters of X, if they are known already. By default the estimator is fitted to X.
    noise : int or str, optional
        The label of noise, such as -1. It then has no Jaccard index and is no cluster's match, and the Rand
        index leaves out the rows that either clustering calls noise. Prefer "subsample" for a density method,
        to which a row that is drawn twice looks dense.
    n_repeats : int, default=20
        The number of altered copies.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws, and the fits of an estimator that has no seed of its own.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`. An estimator's own backend comes
        first, unless it is "auto".

    Returns
    -------
    Stability
        Each cluster's `jaccard` index, the `ari` of the whole, and the original `labels`.

    References
    ----------
    Hennig (2007), "Cluster-wise assessment of cluster stability", as `clusterboot` in R's fpc documents it.

    Examples
    --------
    >>> from gputax import KMeans
    >>> from gputax.validity import stability
    >>> X = [[centre + step] for centre in (0, 100) for step in range(10)]
    >>> stability(KMeans(2), X, n_repeats=5).jaccard.tolist()
    [1.0, 1.0]
    """
    check_choice("method", method, ("bootstrap", "subsample", "addition"))
    rng = random_generator(random_state)
    metric = metric_of(estimator)
    if method == "addition" and (metric == "precomputed" or takes_mixed_columns(metric)):
        raise ValueError(
            f'Nearby rows cannot be made up under the metric {metric!r}. Use "bootstrap" or "subsample".'
        )
    if labels is None:
        labels = fit_labels(seeded_clone(estimator, rng, backend), X)
    else:
        groups = Groups.from_labels(labels, len(X), min_clusters=1)
        labels = groups.names[groups.codes]
    groups = Groups.from_labels(labels, len(labels), min_clusters=1, noise=noise)

    resampler = _Resampler(X, len(labels), method, estimator, backend)
    jaccard_sums = np.zeros(len(groups.names))
    times_drawn = np.zeros(len(groups.names))
    rand_indices = []
    for _ in range(check_count("n_repeats", n_repeats)):
        sample = resampler.draw(rng)
        sample_labels = fit_labels(seeded_clone(estimator, rng, backend), sample.data)

        shared_rows, first_copies = np.unique(sample.rows, return_index=True)
        before = groups.codes[shared_rows]
        after = _as_codes(sample_labels[first_copies], noise)
        drawn_clusters = np.unique(before[before >= 0])
        jaccard_sums[drawn_clusters] += _best_jaccard(before, after)
        times_drawn[drawn_clusters] += 1
        rand_indices.append(_rand_index(before, after))

    jaccard = jaccard_sums / np.where(times_drawn > 0, times_drawn, np.nan)
    return Stability(jaccard, float(np.mean(rand_indices)), labels)


@entry_point
def agreement(
    estimators: Iterable[BaseEstimator],
    X: ArrayLike,
    *,
    noise: Label | None = None,
    random_state: Seed = 0,
    backend: str = "auto",
) -> np.ndarray:
    """Measure how alike the clusters are that several estimators find. Higher means more alike.

    Clusters that different algorithms agree on are less likely to be an artefact of one. Each two
    clusterings get their adjusted Rand index, ``(R - E) / (1 - E)``. R is the share of the pairs of rows that
    both put together or both put apart, and E is its expected value for random clusters of the same sizes.

    Parameters
    ----------
    estimators : iterable or dict of m estimators
        Any with `fit_predict`. Only copies of them are fitted. A dict's keys are ignored.
    X : array-like of shape (n, d)
        The data, as the estimators take it.
    noise : int or str, optional
        The label of noise, such as -1. Two clusterings are then compared on the rows that neither calls
        noise, and score 0 if there are no two such rows.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the estimators that have no seed of their own.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        The backend of the estimators whose own is "auto"; see `gputax.validity`.

    Returns
    -------
    float64 ndarray of shape (m, m)
        Element (i, j) compares estimators i and j: 1 for the same clusters, and about 0 for chance.

    References
    ----------
    Hubert and Arabie (1985), "Comparing partitions", as scikit-learn's `adjusted_rand_score` documents it.

    Examples
    --------
    >>> from gputax import AgglomerativeClustering, KMeans
    >>> from gputax.validity import agreement
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> agreement([KMeans(2), AgglomerativeClustering(2), KMeans(1)], X).tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    rng = random_generator(random_state)
    if isinstance(estimators, Mapping):
        estimators = estimators.values()
    clusterings = [fit_labels(seeded_clone(model, rng, backend), X) for model in estimators]
    return pairwise_rand_indices(clusterings, noise)


def pairwise_rand_indices(clusterings: list[np.ndarray], noise: Label | None = None) -> np.ndarray:
    """The adjusted Rand index of each two arrays of labels."""
    codes = [_as_codes(labels, noise) for labels in clusterings]
    indices = np.eye(len(codes))
    for i, j in itertools.combinations(range(len(codes)), 2):
        indices[i, j] = indices[j, i] = _rand_index(codes[i], codes[j])
    return indices


def _as_codes(labels: np.ndarray, noise: Label | None) -> np.ndarray:
    """Clusters are numbered from 0, and noise is -1."""
    return np.where(is_noise(labels, noise), -1, np.unique(labels, return_inverse=True)[1])


def _rand_index(codes: np.ndarray, other_codes: np.ndarray) -> float:
    in_both = (codes >= 0) & (other_codes >= 0)
    return adjusted_rand_score(codes[in_both], other_codes[in_both]) if in_both.sum() > 1 else 0.0


def _best_jaccard(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each cluster in `before`, by ascending code, its greatest Jaccard index with one in `after`."""
    intersections = contingency_matrix(before, after)
    unions = intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
    indices = (intersections / unions)[np.unique(before) >= 0]
    return indices[:, np.unique(after) >= 0].max(axis=1, initial=0)


class _Resample(NamedTuple):
    data: ArrayLike  # what the estimator is fitted to
    rows: np.ndarray  # the rows of X with which `data` starts; made-up rows follow them


class _Resampler:
    """Draws altered copies of the n objects of X, by one of `stability`'s methods."""

    def __init__(self, X: ArrayLike, n: int, method: str, estimator: BaseEstimator, backend: str) -> None:
        self.X = X
        self.n = n
        self.method = method
        self.metric = metric_of(estimator)
        if method == "addition":
            distances, _ = nearest(X, backend=backend)
            self.neighbour_distances = as_host(distances)  # (n, 1)
        self.fixed_rows = _rows_to_keep(X, estimator, backend)  # in every sample once
        self.free_rows = np.delete(np.arange(n), self.fixed_rows)

    def draw(self, rng: np.random.Generator) -> _Resample:
        if self.method == "addition":
            array = as_matrix(self.X)
            with device_context(array):
                return _Resample(self._add_nearby_rows(array, rng), np.arange(self.n))
        n_free = len(self.free_rows)
        if self.method == "bootstrap":
            drawn = rng.integers(n_free, size=n_free)
        else:
            drawn = rng.permutation(n_free)[: round(_SUBSAMPLE_SHARE * n_free)]
        rows = np.sort(np.concatenate([self.free_rows[drawn], self.fixed_rows]))
        return _Resample(take_objects(self.X, rows, self.metric), rows)

    def _add_nearby_rows(self, array: Array, rng: np.random.Generator) -> Array:
        """The rows, and then new ones, each of which is a random row moved by its neighbour's distance.

        It moves towards or away from another random row, so that each feature moves on its own scale.
        """
        xp = array_module(array)
        dtype = self.neighbour_distances.dtype
        n_free = len(self.free_rows)
        n_new = max(round(_ADDITION_SHARE * n_free), 1)
        parents = self.free_rows[rng.integers(n_free, size=n_new)]
        targets = self.free_rows[rng.integers(n_free, size=n_new)]
        signs = rng.choice([-1, 1], (n_new, 1)).astype(dtype)

        origins = array[parents].astype(dtype)
        directions = array[targets] - origins
        lengths = xp.einsum("if,if->i", directions, directions)[:, None] ** 0.5
        directions /= xp.where(lengths == 0, 1, lengths)
        moves = directions * xp.asarray(self.neighbour_distances[parents] * signs)
        return xp.concatenate([array.astype(dtype, copy=False), origins + moves])


def _rows_to_keep(X: ArrayLike, estimator: BaseEstimator, backend: str) -> np.ndarray:
    """The far rows that a sample must not miss, or their cluster would be spent on splitting another."""
    far = find_far_rows(X, estimator, backend)
    if far is None:
        return np.zeros(0, int)
    rows = far.rows
    for group in far.large_groups:  # these have enough rows to be drawn like the bulk
        rows = np.setdiff1d(rows, group)
    return rows
