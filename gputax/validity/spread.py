"""The spread of rows about their clusters' means, and its description: one-way ANOVA and the profile.

Sums are taken in float64 about a member of each cluster, not about the origin. So data far from the origin
loses no digits, and a cluster of equal rows has a spread of exactly 0.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from gputax.backend import NUMPY_BACKEND, Array, Job, Reduction, entry_point, slices
from gputax.data import ArrayLike, DenseDataset, as_matrix, open_dense
from gputax.formulas import METRICS, MetricSpec
from gputax.validity.groups import Groups, Label
from gputax.validity.subsets import take_objects

_EUCLIDEAN = MetricSpec(METRICS["euclidean"])
_IDENTITIES = {"add": 0.0, "minimum": np.inf, "maximum": -np.inf}  # what each reduction starts from
_TEMPORARIES = 4  # arrays of a block's size that are alive at once
_MIN_BLOCK_ROWS = 256


class ResidualBlock(NamedTuple):
    """Some rows, cluster by cluster."""

    rows: np.ndarray  # (b,): their numbers
    codes: np.ndarray  # (b,): their clusters, ascending
    residuals: Array  # (b, d) float64: each row less its cluster's mean


class SumsOfSquares(NamedTuple):
    """Both are 0 for a feature that is constant up to rounding."""

    between: np.ndarray  # (d,): sum over the clusters of size * (mean - grand mean)^2
    within: np.ndarray  # (k, d): sum over a cluster's rows of (x - mean)^2


class Spread:
    """n rows in k clusters, with the clusters' means. The dataset lacks the noise of `groups`."""

    means: np.ndarray  # (k, d)
    offsets: np.ndarray  # (k, d): the means less the grand mean

    def __init__(self, dataset: DenseDataset, groups: Groups) -> None:
        self.dataset = dataset
        self.groups = groups.without_noise()
        self.is_member = groups.codes >= 0  # by the caller's rows
        self.n = len(dataset)
        self.k = len(groups.sizes)

        # A mean is kept in two parts, anchor + shift, where the anchor is the cluster's first row. While
        # the shifts are 0, the residuals are about the anchors, and their means are the true shifts.
        self._anchors = dataset.take_rows(self.groups.order[groups.starts]).astype(float)
        self._shifts = np.zeros((self.k, dataset.d))
        self._shifts = self.reduce("add") / groups.sizes[:, None]

        self.means = self._anchors + self._shifts
        means_from_first_anchor = self._anchors - self._anchors[0] + self._shifts
        self.offsets = means_from_first_anchor - groups.sizes @ means_from_first_anchor / self.n

    def blocks(self) -> Iterator[ResidualBlock]:
        backend = self.dataset.backend
        xp = backend.xp
        anchors = xp.asarray(self._anchors)
        shifts = xp.asarray(self._shifts)
        block_rows = max(backend.scratch // _TEMPORARIES // self.dataset.d, _MIN_BLOCK_ROWS)
        for part in slices(self.n, block_rows):
            rows = self.groups.order[part]
            codes = self.groups.codes[rows]
            clusters = xp.asarray(codes)
            residuals = self.dataset.values.take(xp.asarray(rows), axis=0) - anchors.take(clusters, axis=0)
            residuals -= shifts.take(clusters, axis=0)
            yield ResidualBlock(rows, codes, residuals)

    def reduce(self, how: Reduction, transform: Callable[[Array], Array] | None = None) -> np.ndarray:
        """(k, columns): each cluster's sum, minimum or maximum of its residuals, or of their transform."""
        backend = self.dataset.backend
        combine = getattr(np, how)
        totals = None
        for _, codes, residuals in self.blocks():
            starts = np.flatnonzero(np.diff(codes, prepend=-1)).astype(np.int64)
            terms = residuals if transform is None else transform(residuals)
            block_totals = backend.to_host(backend.group_reduce(terms.T, backend.xp.asarray(starts), how)).T
            del terms  # before the next block is made
            if totals is None:
                totals = np.full((self.k, block_totals.shape[1]), _IDENTITIES[how])
            clusters = codes[starts]
            totals[clusters] = combine(totals[clusters], block_totals)
        assert totals is not None
        return totals

    def sums_of_squares(self) -> SumsOfSquares:
        varies = ~self.dataset.constant
        between = self.groups.sizes @ self.offsets**2
        within = self.reduce("add", lambda residuals: residuals * residuals)
        return SumsOfSquares(between * varies, within * varies)

    def radii(self) -> np.ndarray:
        """(k,): the mean distance of each cluster's rows to its mean."""
        sums = self.reduce("add", lambda residuals: self._norms(residuals)[:, None])
        return sums[:, 0] / self.groups.sizes

    def row_distances(self) -> np.ndarray:
        """(n,): each row's distance to its cluster's mean."""
        distances = np.empty(self.n)
        for block in self.blocks():
            distances[block.rows] = self.dataset.backend.to_host(self._norms(block.residuals))
        return distances

    def distances_between_means(self, clusters: slice = slice(None)) -> np.ndarray:
        """The distances from the means of these clusters to all k means."""
        return NUMPY_BACKEND.distances(self.offsets[clusters], self.offsets, _EUCLIDEAN)

    def variance_ratio(self, between: np.ndarray, within: np.ndarray) -> np.ndarray:
        """F = (between / (k - 1)) / (within / (n - k)), of sums of squares.

        It is infinite where distinct means have no spread about them, and NaN where nothing varies.
        """
        if self.k == self.n:
            raise ValueError(
                "Every row is a cluster of its own, so there is no spread within clusters to compare with."
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return between * (self.n - self.k) / (within * (self.k - 1))

    def _norms(self, residuals: Array) -> Array:
        return self.dataset.backend.xp.einsum("if,if->i", residuals, residuals) ** 0.5


@contextmanager
def open_spread(
    X: ArrayLike, labels: ArrayLike, backend: str, min_clusters: int = 2, noise: Label | None = None
) -> Iterator[Spread]:
    """Check the rows and their labels, which must name at least `min_clusters` clusters, and open them."""
    array = as_matrix(X)
    groups = Groups.from_labels(labels, len(array), min_clusters, noise)
    if len(groups.order) < len(array):  # noise must not set the ranges by which rounding is judged
        array = take_objects(array, groups.members, "euclidean")
    with open_dense(array, backend, Job(len(array), 0, array.size)) as dataset:
        yield Spread(dataset.promote_if_overflow(), groups)


class Anova(NamedTuple):
    """The result of `anova`: how much the clusters differ in each of the d features.

    Attributes
    ----------
    f : float64 ndarray of shape (d,)
        The F ratio, ``(between_ss / (k - 1)) / (within_ss / (n - k))``. It is NaN for a constant feature,
        and infinite for one that varies only between the clusters.
    p : float64 ndarray of shape (d,)
        The tail of the F distribution beyond `f`. It is no test if the clusters were fitted to these
        features, since they were then chosen to differ.
    between_ss : float64 ndarray of shape (d,)
        The sum, over the rows, of the squared difference between their cluster's mean and the grand mean.
    within_ss : float64 ndarray of shape (d,)
        The sum, over the rows, of their squared difference from their cluster's mean.

    Examples
    --------
    >>> from gputax.validity import anova
    >>> result = anova([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> result.between_ss.tolist(), result.within_ss.tolist()
    ([100.0], [4.0])
    """

    f: np.ndarray
    p: np.ndarray
    between_ss: np.ndarray
    within_ss: np.ndarray


@entry_point
def anova(X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, backend: str = "auto") -> Anova:
    """Find the features in which the clusters differ, by a one-way analysis of variance of each.

    A feature's F is its variance between the clusters over its variance within them, as in SciPy's
    `f_oneway`. The higher it is, the better that feature parts the clusters.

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
    Anova
        Each feature's `f`, `p` and sums of squares. `p` only describes: the clusters were chosen to differ.

    Examples
    --------
    >>> from gputax.validity import anova
    >>> X = [[0, 1], [2, 5], [10, 5], [12, 1]]
    >>> anova(X, [0, 0, 1, 1]).f.tolist()
    [50.0, 0.0]
    """
    with open_spread(X, labels, backend, noise=noise) as spread:
        squares = spread.sums_of_squares()
    return _anova_from_squares(spread, squares)


def _anova_from_squares(spread: Spread, squares: SumsOfSquares) -> Anova:
    within = squares.within.sum(axis=0)
    f = spread.variance_ratio(squares.between, within)
    p = fdtrc(spread.k - 1, spread.n - spread.k, f)
    return Anova(f, p, squares.between, within)


class Profile(NamedTuple):
    """The result of `profile`: a description of k clusters of n rows with d features.

    The clusters are in the order of `clusters`, and all distances are Euclidean.

    Attributes
    ----------
    clusters : ndarray of shape (k,)
        The distinct labels, ascending.
    sizes : int ndarray of shape (k,)
        The number of rows in each cluster.
    means : float64 ndarray of shape (k, d)
        Each cluster's mean.
    deviations : float64 ndarray of shape (k, d)
        Its sample standard deviations (with size - 1), or NaN if it has one row.
    minima, maxima : float64 ndarray of shape (k, d)
        Its least and greatest value of each feature, up to rounding.
    within : float64 ndarray of shape (k,)
        The mean distance of its rows to its mean.
    between : float64 ndarray of shape (k, k)
        The distances between the clusters' means.
    distances : float64 ndarray of shape (n,)
        Each row's distance to its cluster's mean, or NaN for noise.
    members : list of k int ndarrays
        Each cluster's row numbers, from the nearest to its mean to the farthest.
    reduced : float ndarray of shape (k, d)
        The reduced data matrix: for each cluster, the row of X that is nearest to its mean.
    anova : Anova or None
        The analysis of variance, or None if k is 1 or n.

    Examples
    --------
    >>> from gputax.validity import profile
    >>> result = profile([[0], [1], [5], [20]], ["a", "a", "a", "b"])
    >>> result.members[0].tolist(), result.reduced.tolist()
    ([1, 0, 2], [[1.0], [20.0]])
    """

    clusters: np.ndarray
    sizes: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    minima: np.ndarray
    maxima: np.ndarray
    within: np.ndarray
    between: np.ndarray
    distances: np.ndarray
    members: list[np.ndarray]
    reduced: np.ndarray
    anova: Anova | None


@entry_point
def profile(X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, backend: str = "auto") -> Profile:
    """Describe each cluster: its size, its features' statistics, its distances and its typical members.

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
    Profile
        The description, in NumPy arrays even if X is on a GPU.

    Examples
    --------
    >>> from gputax.validity import profile
    >>> result = profile([[0], [1], [5], [20]], ["a", "a", "a", "b"])
    >>> result.clusters.tolist(), result.sizes.tolist(), result.means.tolist()
    (['a', 'b'], [3, 1], [[2.0], [20.0]])
    """
    with open_spread(X, labels, backend, min_clusters=1, noise=noise) as spread:
        groups = spread.groups
        squares = spread.sums_of_squares()
        distances = spread.row_distances()
        typical_first = np.lexsort((distances, groups.codes))  # by cluster, then by distance
        degrees_of_freedom = np.where(groups.sizes > 1, groups.sizes - 1, np.nan)
        members = np.flatnonzero(spread.is_member)
        distances_with_noise = np.full(len(spread.is_member), np.nan)
        distances_with_noise[members] = distances
        return Profile(
            clusters=groups.names,
            sizes=groups.sizes,
            means=spread.means,
            deviations=np.sqrt(squares.within / degrees_of_freedom[:, None]),
            minima=spread.means + spread.reduce("minimum"),
            maxima=spread.means + spread.reduce("maximum"),
            within=np.bincount(groups.codes, distances) / groups.sizes,
            between=spread.distances_between_means(),
            distances=distances_with_noise,
            members=np.split(members[typical_first], groups.starts[1:]),
            reduced=spread.dataset.take_rows(typical_first[groups.starts]),
            anova=_anova_from_squares(spread, squares) if 1 < spread.k < spread.n else None,
        )
