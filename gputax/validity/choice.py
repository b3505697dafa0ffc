"""Chooses the number of clusters, among the fits whose clusters have valleys between them (see `valleys`).

Those are ranked by BIC, by the gap statistic (see `gap`) or by the silhouette. This combination and the
treatment of far rows are our own.
"""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gputax.backend import Job, as_host, choose_backend, entry_point
from gputax.checks import check_count
from gputax.data import ArrayLike, as_list, as_matrix, takes_mixed_columns, working_dtype
from gputax.estimator import Seed, random_generator
from gputax.hierarchy.estimators import TreeClustering
from gputax.hierarchy.trees import cut
from gputax.partition.kmeans import KMeans
from gputax.validity.far_rows import find_far_rows, find_outliers, is_unit_free
from gputax.validity.gap import N_REFERENCES, GapCurve, principal_scores, uniform_reference, within_share
from gputax.validity.pairs import silhouette_score
from gputax.validity.placing import as_points, has_coordinates
from gputax.validity.refitting import fit_labels, metric_of, metric_options_of, seeded_clone, through_pipeline
from gputax.validity.subsets import take_objects
from gputax.validity.valleys import CLEAR, MIN_GROUP_ROWS, STRONG, Joined, ValleyTest

_SAMPLE_ROWS = 2000  # for the silhouette, and for each table of noise
_VALLEY_ROWS = 10_000  # among which valleys are sought, if that takes no table of distances
_AS_CLEAR = 0.8  # a finer fit wins if its valleys have this share of the clarity of the best-ranked one
_SAME_GROUPS = 0.8  # the adjusted Rand index from which two labellings show the same groups
_TOTAL_CLUSTERS = 64  # roughly, over all the fits; the backend is chosen for this much work

CriteriaTable = dict[str, np.ndarray]


class Choice(NamedTuple):
    """The result of `choose_k`.

    Attributes
    ----------
    best_k : int
        The chosen number of clusters. 1 means that no fit shows groups with a valley between them.
    table : dict of str to ndarray
        Columns with one entry for each k that was tried. `gputax.plot.choice_of_k` draws them.

        - "k": the numbers of clusters, ascending.
        - "groups": how many groups are left when clusters with no valley between them are joined.
        - "evidence": of the weakest valley between those groups, roughly a z-score; NaN for one group.
        - "silhouette": the mean silhouette, or NaN for one cluster. Higher is better.
        - "bic", for a mixture: the Bayesian information criterion. Lower is better.
        - "within", for a Euclidean method: the share of the variance that is left within the clusters.
        - "gap" and "gap_error", for the same: the gap statistic and its standard error. Higher is better.
    reason : str
        Why this k was chosen, in a sentence or two.

    Examples
    --------
    >>> from gputax.validity import choose_k
    >>> X = [[centre + step] for centre in (0, 100) for step in range(10)]
    >>> choice = choose_k(X, k_range=[1, 2, 3])
    >>> choice.best_k, list(choice.table)
    (2, ['k', 'groups', 'evidence', 'silhouette', 'within', 'gap', 'gap_error'])
    """

    best_k: int
    table: CriteriaTable
    reason: str


@entry_point
def choose_k(
    X: ArrayLike,
    estimator: BaseEstimator | None = None,
    k_range: Iterable[int] = range(1, 11),
    *,
    random_state: Seed = 0,
    backend: str = "auto",
) -> Choice:
    """Choose the number of clusters, by fitting the estimator for each k and comparing the fits.

    Clusters count as groups only if a valley of low density lies between them. So a single population gets
    k = 1, whether it is normal, uniform, skewed, heavy-tailed or rounded. Among the fits in which every
    cluster is a group, the criterion depends on the estimator:

    - A mixture, which has a `bic` method, takes the lowest BIC.
    - Any other takes the highest mean silhouette.
    - Under the Euclidean metric, the gap statistic may raise that k, since the silhouette overlooks groups
      within groups. It is ``mean(log W*) - log W``, where W is the share of the variance that is left within
      the clusters, and W* is the same for uniform noise.

    A finer fit is preferred to that one if its valleys are about as clear.
    A method may cut up a large group before it finds a small one. If joining the pieces of such a fit gives
    more groups and a higher silhouette, their number is the result, and the reason names that fit.

    The estimator is fitted to all rows but outliers. Valleys are sought among at most 10,000, and the
    silhouette and the noise use 2,000.

    Rows that lie very far from the rest, such as those with -9999 for "missing", would take clusters of their
    own in any fit. If the data has groups, those clusters are added to k, as far as `k_range` allows.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The data, as the estimator takes it. A precomputed matrix of distances must be square.
    estimator : estimator, optional
        Any with `fit_predict` and the parameter `n_clusters`, or a mixture with `n_components`. By default
        `KMeans`. A `Pipeline` may end in one; the clusters are then judged on what its other steps put out.
        Only copies are fitted.
    k_range : iterable of int, default=range(1, 11)
        The numbers of clusters to try. Those from n upwards are skipped.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sample, the noise, and the fits of an estimator that has no seed of its own.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`. An estimator's own backend comes
        first, unless it is "auto".

    Returns
    -------
    Choice
        The `best_k`, the `table` of criteria for each k, and the `reason` in words.

    References
    ----------
    Tibshirani, Walther and Hastie (2001), on the gap statistic, as `clusGap` in R's cluster documents it.

    Examples
    --------
    >>> from gputax.validity import choose_k
    >>> X = [[centre + step] for centre in (0, 100, 200) for step in range(10)]
    >>> choose_k(X, k_range=range(1, 6)).best_k
    3
    """
    if estimator is None:
        estimator = KMeans()
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise TypeError(f"estimator must be an instance, such as gputax.KMeans(); got {estimator!r}.")
    rng = random_generator(random_state)
    estimator, X = through_pipeline(estimator, X, rng, backend)
    _k_parameter(estimator)  # refuses an estimator that has none
    metric = metric_of(estimator)
    if hasattr(estimator, "backend") and metric != "precomputed" and not takes_mixed_columns(metric):
        X, backend = _move_to_backend(X, backend if estimator.backend == "auto" else estimator.backend)
    ks = _usable_ks(k_range, len(X))

    far = find_far_rows(X, estimator, backend)
    if far is None or len(X) - len(far.rows) <= ks[0]:
        return _SearchOverK(estimator, ks, rng, backend).choose(X)

    n_far_clusters = far.n_simple_groups
    for rows in far.large_groups:
        group = take_objects(X, rows, metric)
        n_far_clusters += choose_k(group, estimator, random_state=rng, backend=backend).best_k

    bulk = take_objects(X, np.delete(np.arange(len(X)), far.rows), metric)
    bulk_ks = np.union1d(ks, ks[ks > n_far_clusters] - n_far_clusters)
    bulk_choice = _SearchOverK(estimator, bulk_ks[bulk_ks < len(bulk)], rng, backend).choose(bulk)
    has_groups = bulk_choice.best_k > 1 or far.largest >= MIN_GROUP_ROWS or ks[0] > 1
    return _add_far_clusters(bulk_choice, ks, len(far.rows), n_far_clusters, has_groups)


def _k_parameter(estimator: BaseEstimator) -> str:
    """The name of the parameter that sets the number of clusters."""
    if "n_clusters" in estimator.get_params():
        return "n_clusters"
    if hasattr(estimator, "bic"):
        return "n_components"
    raise ValueError(f"{type(estimator).__name__} takes no number of clusters.")


def _move_to_backend(X: ArrayLike, backend: str) -> tuple[ArrayLike, str]:
    """X where all the fits will run, so that it goes to a GPU only once, and that backend's name."""
    array = as_matrix(X)
    n, d = array.shape
    chosen = choose_backend(backend, Job.for_clusters(n, d, _TOTAL_CLUSTERS), array)
    with chosen.active():
        return chosen.asarray(array, working_dtype(array)), chosen.name


def _usable_ks(k_range: Iterable[int], n: int) -> np.ndarray:
    """The distinct ks under n, ascending. Even one row allows k = 1."""
    ks = {k for k in as_list(k_range, "k_range") if check_count("Each k", k) < max(n, 2)}
    if not ks:
        raise ValueError(f"k_range holds no k under the {n} rows.")
    return np.array(sorted(ks))


def _add_far_clusters(
    bulk_choice: Choice, ks: np.ndarray, n_far_rows: int, n_far_clusters: int, has_groups: bool
) -> Choice:
    """The choice for all rows: that for the bulk, plus the far clusters if there are groups and room."""
    far_rows = "1 far row" if n_far_rows == 1 else f"{n_far_rows:,} far rows"
    best_k = bulk_choice.best_k
    table = bulk_choice.table
    if has_groups and best_k + n_far_clusters in ks:
        best_k += n_far_clusters
        table = table | {name: table[name] + n_far_clusters for name in ("k", "groups")}
        reason = f"k = {best_k}: {n_far_clusters} for {far_rows}, and for the rest {bulk_choice.reason}"
    else:
        reason = f"{bulk_choice.reason} This leaves out {far_rows}, which would take {n_far_clusters} more."
    was_asked = np.isin(table["k"], ks)
    return Choice(best_k, {name: column[was_asked] for name, column in table.items()}, reason)


@dataclass(frozen=True)
class _SearchOverK:
    """Compares an estimator's fits for several k, on data without far rows."""

    estimator: BaseEstimator
    ks: np.ndarray  # ascending
    rng: np.random.Generator
    backend: str

    def choose(self, X: ArrayLike) -> Choice:
        outliers = find_outliers(X, self.estimator, self.backend)
        n = len(X) - len(outliers)
        if len(outliers) == 0 or n <= self.ks[-1]:
            return self._choose_among(X)
        choice = self._choose_among(take_objects(X, np.delete(np.arange(len(X)), outliers), self.metric))
        count = "1 outlier is" if len(outliers) == 1 else f"{len(outliers):,} outliers are"
        return choice._replace(reason=f"{choice.reason} {count} not counted.")

    @property
    def metric(self) -> str:
        return metric_of(self.estimator)

    def _choose_among(self, X: ArrayLike) -> Choice:
        options = metric_options_of(self.estimator)
        is_direct = has_coordinates(self.metric, options)
        n_rows = _VALLEY_ROWS if is_direct else _SAMPLE_ROWS
        rows = self.rng.permutation(len(X))[:n_rows]  # its first rows are the smaller sample
        sample = take_objects(X, rows[:_SAMPLE_ROWS], self.metric)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a wrong k often warns
            labellings, criteria, has_centres = self._fit_each(X, sample, rows)

        space = "seuclidean" if is_unit_free(self.estimator) else self.metric
        points = as_points(take_objects(X, rows, self.metric), space, options, self.backend)
        test = ValleyTest(points, self.rng, curved=not has_centres, whiten=is_direct)
        # The bar is high for showing that there are groups at all, and lower for each further one.
        sure = [test.join(labels) for labels in labellings]
        likely = list(sure)
        if any(joined.n_groups > 1 for joined in sure):
            likely = [test.join(labels, CLEAR) for labels in labellings]
        for index, joined in itertools.product(range(len(self.ks)), sure + likely):
            # A finer fit may draw the same borders a little better, and so vouch for this one.
            is_doubted = likely[index].n_groups < self.ks[index] == joined.n_groups
            if is_doubted and adjusted_rand_score(labellings[index], joined.labels) >= _SAME_GROUPS:
                likely[index] = joined
        table = {
            "k": self.ks,
            "groups": np.array([joined.n_groups for joined in likely]),
            "evidence": np.array([joined.weakest for joined in likely]),
        } | criteria
        if "within" in table:
            table |= self._gap_columns(table["within"], sample)

        choice = _best_fit(table)
        return self._with_joined_pieces(choice, sure, sample)

    def _fits(self, X: ArrayLike) -> Iterator[tuple[BaseEstimator, np.ndarray]]:
        """The fitted model and its labels, for each k. A tree is built once and then only cut."""
        parameter = _k_parameter(self.estimator)
        model = None
        for k in self.ks.tolist():
            if isinstance(model, TreeClustering):
                yield model, cut(model.linkage_matrix_, k)
            else:
                model = seeded_clone(self.estimator, self.rng, self.backend, **{parameter: k})
                yield model, fit_labels(model, X)

    def _fit_each(
        self, X: ArrayLike, sample: ArrayLike, rows: np.ndarray
    ) -> tuple[list[np.ndarray], CriteriaTable, bool]:
        """For each k, the labels of `rows` and the criteria; and whether the clusters lie around centres."""
        labellings = []
        columns: dict[str, list[float]] = defaultdict(list)
        for model, labels in self._fits(X):
            labellings.append(labels[rows])
            columns["silhouette"].append(self._silhouette(sample, labels[rows]))
            if hasattr(model, "bic"):
                columns["bic"].append(model.bic(X))
            elif self.metric == "euclidean":
                columns["within"].append(within_share(X, labels, self.backend))
        has_centres = any(hasattr(model, name) for name in ("cluster_centers_", "means_", "medoid_indices_"))
        return labellings, {name: np.array(values) for name, values in columns.items()}, has_centres

    def _silhouette(self, sample: ArrayLike, labels: np.ndarray) -> float:
        """The labels may go on past the sample."""
        labels = labels[: len(sample)]
        if len(np.unique(labels[labels >= 0])) < 2:
            return np.nan
        # KMeans learns the metric "within", so the nearest fixed one stands in.
        metric = "mahalanobis" if self.metric == "within" else self.metric
        options = metric_options_of(self.estimator)
        return silhouette_score(sample, labels, metric=metric, noise=-1, backend=self.backend, **options)

    def _gap_columns(self, shares: np.ndarray, sample: ArrayLike) -> CriteriaTable:
        scores = principal_scores(as_host(as_matrix(sample)))
        noise_shares = []
        for _ in range(N_REFERENCES):
            noise = uniform_reference(scores, self.rng)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                noise_shares.append(
                    [within_share(noise, labels, self.backend) for _, labels in self._fits(noise)]
                )
        curve = GapCurve.from_shares(shares, np.array(noise_shares))
        return {"gap": curve.gaps, "gap_error": curve.errors}

    def _with_joined_pieces(self, choice: Choice, fits: list[Joined], sample: ArrayLike) -> Choice:
        """The choice, unless joining the pieces of some fit gives more groups and a higher silhouette."""
        table = choice.table
        whole_ks = self.ks[table["groups"] == self.ks]
        is_backed = choice.best_k > 1 and choice.best_k in whole_ks
        best_score = table["silhouette"][self.ks == choice.best_k][0] if is_backed else -np.inf
        n_groups = choice.best_k if is_backed else 1
        for k, joined in zip(self.ks, fits, strict=True):
            if joined.n_groups <= n_groups or joined.n_groups in whole_ks or joined.n_groups not in self.ks:
                continue
            score = self._silhouette(sample, joined.labels)
            if score > best_score:
                best_score = score
                n_groups = joined.n_groups
                reason = (
                    f"k = {n_groups}: valleys part that many groups among the {k} clusters of a finer fit, "
                    f"but this method does not find them when asked for {n_groups}."
                )
                choice = Choice(n_groups, table, reason)
        return choice


def _best_fit(table: CriteriaTable) -> Choice:
    """The best of the fits in which every cluster is a group."""
    ks = table["k"]
    is_whole = (table["groups"] == ks) & (ks > 1)
    if is_whole.any():
        index, criterion = _rank(table, is_whole)
        reason = f"valleys part all its clusters, and of such fits it has {criterion}"
        # Evidence grows with the root of a group's rows, of which there are about n / k.
        clarity = table["evidence"] * np.sqrt(ks)
        is_as_clear = is_whole & (table["evidence"] >= STRONG) & (clarity >= _AS_CLEAR * clarity[index])
        if is_as_clear[index + 1 :].any():
            coarse_k = ks[index]
            index = int(np.flatnonzero(is_as_clear)[-1])
            reason = f"its valleys are about as clear as those of k = {coarse_k}, which has {criterion}"
        if ks[index] == ks[-1]:
            reason += "; it is the largest k tried"
    elif ks[0] == 1:
        index = 0
        reason = f"no k up to {ks[-1]} gives clusters with a valley of low density between them"
    else:
        index, criterion = _rank(table, ks > 1)
        reason = f"it has {criterion}, but no k that was tried has valleys between all its clusters"
    return Choice(int(ks[index]), table, f"k = {ks[index]}: {reason}.")


def _rank(table: CriteriaTable, is_allowed: np.ndarray) -> tuple[int, str]:
    """The index of the best fit among those allowed, and what it has that makes it so."""
    if "bic" in table:
        return int(np.where(is_allowed, table["bic"], np.inf).argmin()), "the lowest BIC"
    silhouettes = np.nan_to_num(table["silhouette"], nan=-1)
    index = int(np.where(is_allowed, silhouettes, -np.inf).argmax())
    if "gap" in table:
        finer = GapCurve(table["gap"], table["gap_error"]).best_index(is_allowed)
        if finer > index:
            return (
                finer,
                f"the fewest clusters with about the highest gap statistic ({table['gap'][finer]:.2f})",
            )
    return index, f"the highest silhouette ({silhouettes[index]:.2f})"
