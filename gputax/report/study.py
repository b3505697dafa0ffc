"""The computations of a report. Each is made on first use, and what is quadratic runs on a sample."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator

from gputax import distance, hierarchy, similarity, validity
from gputax.data import (
    NOISE,
    ArrayLike,
    by_first_appearance,
    column_moments,
    inverse_or_zero,
    is_constant,
    takes_mixed_columns,
    z_scores,
)
from gputax.hierarchy.dendrite import DendriteClustering
from gputax.methods import DENSITIES, TREES, Recipe
from gputax.projection.pca import PCA
from gputax.similarity.pleiades import CorrelationPleiades
from gputax.tables import DataTable
from gputax.tables.preparation import Preparation, column_medians, fill_gaps
from gputax.validity.dbcv import MIN_CLUSTER_SIZE
from gputax.validity.resampling import pairwise_rand_indices
from gputax.validity.subsets import take_objects

MAX_COMPONENTS = 40
_N_RESAMPLES = 20  # for the groups' stability
_N_SLOW_RESAMPLES = 3
_MAX_GROUPS = 500
_MAX_CORRELATION_COLUMNS = 200

# The most rows that each computation takes.
_MATRIX_ROWS = 500  # for the matrices that are written out in full
_DENDRITE_ROWS = 400  # for a drawing that can still be read
_PAIR_ROWS = 5000  # for one pass over all pairs
_LINEAR_REFIT_ROWS = 10_000  # for many fits of a method that takes linear time
_QUADRATIC_REFIT_ROWS = 2000  # for fits of any other
# A sample of a wide table is cut down to this many cells, but not to fewer rows than this.
_SAMPLE_CELLS = 2_000_000
_MIN_SAMPLE_ROWS = 1000

# The search for the number of groups.
_USUAL_MAX_K = 10
_WIDER_MAX_K = 40  # if the best k is one of the last two of the usual range
_ROWS_PER_GROUP = 4  # the search goes beyond the usual range only as far as leaves this many

_SAME_GROUPS = 0.8  # an adjusted Rand index

_ANY_SHAPE_METHODS = ("single", "dendrite", "mst", "spectral", "auto", *DENSITIES)
_LINEAR_METHODS = ("kmeans", "fcm", "gmm")
_RIVALS = {"kmeans": "k-means", "ward": "Ward", "average": "average linkage", "kmedoids": "k-medoids"}
_EUCLIDEAN_RIVALS = ("kmeans", "ward")


class SampleTree(NamedTuple):
    method: str
    rows: np.ndarray  # its leaves
    linkage_matrix: np.ndarray


class MethodAgreement(NamedTuple):
    rows: np.ndarray  # that were clustered
    methods: list[str]  # the reported one first
    rand_indices: np.ndarray  # adjusted, between each two methods


@dataclass
class Study:
    """A table, a method that clusters it, and all that the report says of the two.

    The table's n rows come in three forms: `raw` has the numbers in their own units, `data` is what the
    method takes, and `points` is `data` as plain numbers. A name that ends in "rows" holds row numbers.
    """

    table: DataTable
    preparation: Preparation  # what made `data` of the table
    data: ArrayLike
    recipe: Recipe
    asked: int | str  # the number of groups, or "auto"

    def __post_init__(self) -> None:
        self.n, self.d = self.table.values.shape
        self.metric = self.recipe.options.get("metric", "euclidean")
        self.backend = self.recipe.backend
        self.is_by_density = self.recipe.method in DENSITIES
        if self.n < 4:
            raise ValueError(f"A report needs at least 4 rows, but there are {self.n}.")
        if self.asked != "auto" and int(self.asked) > min(_MAX_GROUPS, self.n - 1):
            raise ValueError(
                f"A report takes fewer groups than rows, and at most {_MAX_GROUPS}. Use gputax cluster."
            )
        medians = self.preparation.medians
        if medians is None:  # the method takes empty cells, but means and plots do not
            medians = column_medians(self.table.values, self.table.columns)
        self.raw = fill_gaps(self.table.values, medians)
        self.is_constant = is_constant(self.raw.min(axis=0), self.raw.max(axis=0), self.raw.dtype)  # (d,)
        if self.is_constant.all():
            raise ValueError("All rows have the same numbers, so there is nothing to report.")

    @cached_property
    def points(self) -> np.ndarray:
        """(n, d): for what is Euclidean, such as means and components. Under gower, z-scores of `raw`."""
        if not takes_mixed_columns(self.metric):
            return self.data
        mean, deviation = column_moments(self.raw)
        return z_scores(self.raw, mean, deviation)

    def ids(self, rows: np.ndarray) -> list[str]:
        """The names of these rows."""
        return [self.table.ids[row] for row in rows.tolist()]

    def subset(self, rows: np.ndarray) -> ArrayLike:
        """These rows of `data`. They must ascend."""
        return self.data if len(rows) == self.n else take_objects(self.data, rows, self.metric)

    # Samples

    def sample_note(self, rows: np.ndarray) -> str:
        """A sentence to append, with its leading space, if these rows are only a sample."""
        if len(rows) == self.n:
            return ""
        return f" Sampled: {len(rows):,} of the {self.n:,} rows, drawn at random."

    @cached_property
    def choice_rows(self) -> np.ndarray:
        """On which k is chosen, before there are any groups."""
        return np.sort(self._shuffled_rows[: self._refit_size()])

    @cached_property
    def stability_rows(self) -> np.ndarray:
        """A density method takes all, since its settings mean something else among fewer."""
        return np.arange(self.n) if self.is_by_density else self._sample(self._refit_size())

    @cached_property
    def pair_rows(self) -> np.ndarray:
        """For the silhouettes and the dendrogram."""
        return self._sample(self._limit_by_width(_PAIR_ROWS))

    @cached_property
    def dendrite_rows(self) -> np.ndarray:
        return self._sample(_DENDRITE_ROWS)

    @cached_property
    def matrix_rows(self) -> np.ndarray:
        """For `distances` and `similarities`, group by group."""
        rows = self._sample(_MATRIX_ROWS)
        return rows[np.argsort(self.labels[rows], kind="stable")]

    @cached_property
    def _shuffled_rows(self) -> np.ndarray:
        return np.random.default_rng(self.recipe.seed).permutation(self.n)

    def _sample(self, size: int) -> np.ndarray:
        """Random rows, ascending. For each group that they would miss, one of its rows replaces another."""
        rows = self._shuffled_rows[:size]
        _, first_positions = np.unique(self.labels[self._shuffled_rows], return_index=True)
        one_per_group = self._shuffled_rows[first_positions]
        missed = one_per_group[~np.isin(one_per_group, rows)]
        spare_positions = np.flatnonzero(~np.isin(rows, one_per_group))
        replaced = spare_positions[::-1][: len(missed)]
        return np.sort(np.append(np.delete(rows, replaced), missed))

    def _refit_size(self) -> int:
        is_linear = self.recipe.method in _LINEAR_METHODS
        return self._limit_by_width(_LINEAR_REFIT_ROWS if is_linear else _QUADRATIC_REFIT_ROWS)

    def _limit_by_width(self, n_rows: int) -> int:
        return min(n_rows, max(_SAMPLE_CELLS // self.d, _MIN_SAMPLE_ROWS))

    # The number of groups

    @cached_property
    def choice(self) -> validity.Choice:
        return self._choose_k(self.recipe, self.subset(self.choice_rows))

    @cached_property
    def kmeans_best_k(self) -> int:
        """A second opinion, since a method may miss groups or make them up."""
        if self.recipe.method == "kmeans":
            return self.choice.best_k
        kmeans = self.recipe._replace(method="kmeans", options={})
        return self._choose_k(kmeans, self.points[self.choice_rows]).best_k

    @property
    def has_structure(self) -> bool:
        if self.recipe.method == "auto":
            return self.automatic_choice.n_clusters_ > 1
        return self.choice.best_k > 1 or self.kmeans_best_k > 1 or self.automatic_choice.n_clusters_ > 1

    @property
    def misses_groups(self) -> bool:
        """Whether the best k was counted in a finer fit, since the method's fit for that k cuts elsewhere."""
        if self.recipe.method == "auto" or self.choice.best_k == 1:
            return False
        table = self.choice.table
        return bool((table["groups"][table["k"] == self.choice.best_k] < self.choice.best_k).any())

    @cached_property
    def suggested_k(self) -> int:
        """The method's best k. If that is 1, the automatic choice may still vouch for the reported groups."""
        if self.recipe.method == "auto":
            return self.automatic_choice.n_clusters_
        if self.choice.best_k == 1 and self.k > 1:
            agreement = pairwise_rand_indices([self.labels, self.automatic_choice.labels_])[0, 1]
            if self.automatic_choice.n_clusters_ == self.k and agreement >= _SAME_GROUPS:
                return self.k
        return self.choice.best_k

    def _choose_k(self, recipe: Recipe, data: ArrayLike) -> validity.Choice:
        """Try the usual range, or up to just past the k that was asked for, and widen it if that is short."""

        def choose_up_to(max_k: int) -> validity.Choice:
            return validity.choose_k(
                data, recipe.estimator(1), _ks_up_to(max_k), random_state=recipe.seed, backend=self.backend
            )

        sensible_max_k = self.n // _ROWS_PER_GROUP
        max_k = _USUAL_MAX_K
        if self.asked != "auto":
            max_k = max(max_k, min(int(self.asked) + 2, sensible_max_k))
        choice = choose_up_to(max_k)

        wider_max_k = min(_WIDER_MAX_K, sensible_max_k)
        if choice.best_k >= _USUAL_MAX_K - 1 and wider_max_k > max_k:
            return choose_up_to(wider_max_k)
        return choice

    @cached_property
    def automatic_choice(self) -> BaseEstimator:
        """An `AutoClustering` that was free to choose k. It also sees groups that are not round."""
        if self.recipe.method == "auto" and self.asked == "auto":
            return self.model
        recipe = self.recipe._replace(method="auto", options={"metric": self.metric})
        return recipe.estimator("auto").fit(self.data)

    # The groups

    @cached_property
    def model(self) -> BaseEstimator:
        """The reported fit, to all rows."""
        k = self.asked
        if k == "auto" and not self.recipe.chooses_k:
            k = self.choice.best_k
        return self.recipe.estimator(k, self.data.shape).fit(self.data)

    @cached_property
    def labels(self) -> np.ndarray:
        """(n,): each row's group, numbered from 0 by first appearance, or NOISE."""
        labels = by_first_appearance(self.model.labels_)
        if labels.max() >= _MAX_GROUPS:
            remedy = "Use gputax cluster, or ask for larger groups" if self.is_by_density else "Pass -k"
            raise ValueError(
                f"The method found {labels.max() + 1:,} groups; a report takes {_MAX_GROUPS}. {remedy}."
            )
        return labels

    @cached_property
    def k(self) -> int:
        """It is 0 if all rows are noise, and then there is no `profile`."""
        return int(self.labels.max()) + 1

    @cached_property
    def n_noise(self) -> int:
        return int(np.count_nonzero(self.labels == NOISE))

    @cached_property
    def profile(self) -> validity.Profile:
        """In the units that the method saw."""
        return validity.profile(self.points, self.labels, noise=NOISE, backend=self.backend)

    @cached_property
    def raw_profile(self) -> validity.Profile:
        """In the columns' own units."""
        return validity.profile(self.raw, self.labels, noise=NOISE, backend=self.backend)

    @cached_property
    def typical_rows(self) -> np.ndarray:
        """(k,): each group's row nearest to its centre."""
        return np.array([members[0] for members in self.profile.members])

    @cached_property
    def silhouettes(self) -> np.ndarray:
        """Of `pair_rows`; NaN for noise."""
        rows = self.pair_rows
        return validity.silhouette_samples(
            self.subset(rows), self.labels[rows], metric=self.metric, noise=NOISE, backend=self.backend
        )

    @cached_property
    def dbcv(self) -> float | None:
        """Of the groups within `pair_rows`, for a method that finds any shape. None if they are too small."""
        rows = self.pair_rows[self.labels[self.pair_rows] != NOISE]
        labels = self.labels[rows]
        if (
            self.recipe.method not in _ANY_SHAPE_METHODS
            or (np.bincount(labels) >= MIN_CLUSTER_SIZE).sum() < 2
        ):
            return None
        return validity.dbcv_score(
            self.subset(rows), labels, metric=self.metric, n_features=self.d, backend=self.backend
        )

    @property
    def resampling(self) -> str:
        """A method of `validity.stability`. To one that goes by density, a row drawn twice looks dense."""
        return "subsample" if self.recipe.method in ("mst", "spectral", "auto", *DENSITIES) else "bootstrap"

    @property
    def n_resamples(self) -> int:
        is_slow = self.recipe.method == "auto" or len(self.stability_rows) > _LINEAR_REFIT_ROWS
        return _N_SLOW_RESAMPLES if is_slow else _N_RESAMPLES

    @cached_property
    def stability(self) -> validity.Stability:
        """On `stability_rows`."""
        rows = self.stability_rows
        with warnings.catch_warnings(action="ignore"):  # a resample may lack distinct rows
            return validity.stability(
                self.recipe.estimator(self.k),
                self.subset(rows),
                self.resampling,
                labels=self.labels[rows],
                noise=NOISE,
                n_repeats=self.n_resamples,
                random_state=self.recipe.seed,
                backend=self.backend,
            )

    @cached_property
    def agreement(self) -> MethodAgreement:
        """The reported groups beside those that other methods find for the same k, without the noise."""
        rows = self._sample(_QUADRATIC_REFIT_ROWS)
        rows = rows[self.labels[rows] != NOISE]
        clusterings = {f"{self.recipe.method} (reported)": self.labels[rows]}
        for name, rival in self._rivals().items():
            with warnings.catch_warnings(action="ignore"):  # they would not be about the reported method
                estimator = rival.estimator(self.k, (len(rows), self.d))
                clusterings[name] = estimator.fit(self.subset(rows)).labels_
        return MethodAgreement(rows, list(clusterings), pairwise_rand_indices(list(clusterings.values())))

    def _rivals(self) -> dict[str, Recipe]:
        """The other methods that can work under the report's metric, by the names that it shows."""
        rivals = {}
        for method, name in _RIVALS.items():
            is_euclidean_only = method in _EUCLIDEAN_RIVALS
            if method == self.recipe.method or (is_euclidean_only and self.metric != "euclidean"):
                continue
            options = {"linkage": method} if method in TREES else {}
            if not is_euclidean_only:
                options["metric"] = self.metric
            rivals[name] = self.recipe._replace(method=method, options=options)
        return rivals

    # The columns

    @cached_property
    def explained_shares(self) -> np.ndarray:
        """(d,): the share of each column's variance that lies between the groups."""
        anova = self.raw_profile.anova if self.k else None
        if anova is None:
            return np.zeros(self.d)
        return anova.between_ss * inverse_or_zero(anova.between_ss + anova.within_ss)

    @cached_property
    def columns_by_explained_share(self) -> np.ndarray:
        """(d,): the columns' positions, from the one in which the groups differ most."""
        return np.argsort(-self.explained_shares, kind="stable")

    @cached_property
    def correlation_columns(self) -> np.ndarray:
        """The positions of the columns that vary; of too many, those in which the groups differ most."""
        ranked = self.columns_by_explained_share
        varying = ranked[~self.is_constant[ranked]]
        return np.sort(varying[:_MAX_CORRELATION_COLUMNS])

    @cached_property
    def correlation(self) -> similarity.Correlation:
        return similarity.correlation(self._correlation_frame, backend=self.backend)

    @cached_property
    def pleiades(self) -> CorrelationPleiades:
        return CorrelationPleiades(backend=self.backend).fit(self._correlation_frame)

    @cached_property
    def _correlation_frame(self) -> ArrayLike:
        """`correlation_columns` with their names, and with their empty cells left empty."""
        import pandas as pd

        names = [self.table.columns[column] for column in self.correlation_columns]
        return pd.DataFrame(self.table.values[:, self.correlation_columns], columns=names)

    @cached_property
    def pca(self) -> PCA:
        n_components = min(self.n - 1, self.d, MAX_COMPONENTS)
        return PCA(n_components, backend=self.backend).fit(self.points)

    # Pairs of rows

    @cached_property
    def distances(self) -> np.ndarray:
        """The square matrix for `matrix_rows`."""
        data = take_objects(self.data, self.matrix_rows, self.metric)
        return squareform(distance.pdist(data, self.metric, backend=self.backend))

    @cached_property
    def similarities(self) -> np.ndarray:
        """The square matrix for `matrix_rows`: simple matching of which quartiles each value exceeds."""
        values = self.raw[self.matrix_rows][:, ~self.is_constant]
        bits = similarity.binarize(values, "quantiles", backend=self.backend)
        return similarity.binary(bits, backend=self.backend)

    @cached_property
    def tree(self) -> SampleTree:
        """The method's own tree of all rows if it builds one, and else a tree of `pair_rows`."""
        if self.recipe.method in TREES and self.recipe.method != "mst":  # whose heights are no distances
            return SampleTree(self.recipe.method, np.arange(self.n), self.model.linkage_matrix_)
        method = "ward" if self.metric == "euclidean" else "average"
        data = self.subset(self.pair_rows)
        linkage_matrix = hierarchy.linkage(data, method, self.metric, backend=self.backend)
        return SampleTree(method, self.pair_rows, linkage_matrix)

    @cached_property
    def dendrite(self) -> DendriteClustering:
        """Of `dendrite_rows`."""
        estimator = DendriteClustering(metric=self.metric, backend=self.backend)
        return estimator.fit(self.subset(self.dendrite_rows))


def _ks_up_to(max_k: int) -> list[int]:
    """Every k, or in a long range the usual ones and then 16 on a logarithmic scale."""
    if max_k <= _WIDER_MAX_K:
        return list(range(1, max_k + 1))
    spaced = np.geomspace(_USUAL_MAX_K, max_k, 16).round().astype(int)
    return np.union1d(np.arange(1, _USUAL_MAX_K + 1), spaced).tolist()
