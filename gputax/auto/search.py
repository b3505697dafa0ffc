"""Fits the candidates to a sample, and chooses among them."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gputax.auto.judge import PROOF, SUPPORT, Judge, Verdict
from gputax.auto.sample import Sample
from gputax.hierarchy import cut
from gputax.hierarchy.prominence import SpanningTreeClustering, default_min_samples
from gputax.partition.kmeans import KMeans
from gputax.partition.medoids import KMedoids
from gputax.partition.mixture import GaussianMixture
from gputax.partition.spectral import SpectralClustering
from gputax.progress import Tick

_ESTIMATORS = {"kmeans": KMeans, "kmedoids": KMedoids, "gmm": GaussianMixture, "spectral": SpectralClustering}
_LADDER = (2, 3, 5, 8, 12, 18, 27, 40, 60, 90, 135)  # the numbers of centres that are tried
_ROWS_PER_PIECE = 10  # on average, at least
_TREE_PIECES = 40
_MIXTURE_FEATURES = 50
_SPECTRAL_HANDICAP = 1
_REFUTING_RATIO = 1.5
_PURITY = 0.9
_CUT_FLOOR = 0.004  # shares of links cut that are under this are alike


class Recipe(NamedTuple):
    """A method with its settings, for any number of clusters."""

    method: str
    options: tuple[tuple[str, Any], ...] = ()


_TIED_MIXTURE = Recipe("gmm", (("covariance_type", "tied"),))
_FULL_MIXTURE = Recipe("gmm", (("covariance_type", "full"),))


@dataclass(eq=False)
class Candidate:
    """One method's groups on the sample."""

    recipe: Recipe
    estimator: Any
    pieces: np.ndarray  # (m,): the estimator's own labels
    verdict: Verdict  # on those
    owners: np.ndarray  # the group of each piece
    judge: Judge

    @cached_property
    def labels(self) -> np.ndarray:
        return self.owners[self.pieces]

    @property
    def n_groups(self) -> int:
        return int(self.owners.max()) + 1

    @cached_property
    def links_cut(self) -> float:
        return self.judge.links_cut(self.labels)

    @cached_property
    def log_likelihood(self) -> float:
        return self.judge.log_likelihood(self.labels)

    @cached_property
    def score(self) -> float:
        """Higher is better, among candidates with one number of groups."""
        handicap = _SPECTRAL_HANDICAP * (self.recipe.method == "spectral")
        return self.log_likelihood / 2 - math.log(self.links_cut + _CUT_FLOOR) - handicap

    def fitted_estimator(self) -> Any:
        """The estimator with this candidate's number of pieces. One tree serves every number."""
        if self.recipe.method != "mst":
            return self.estimator
        tree = copy(self.estimator)
        tree.n_clusters = tree.n_clusters_ = len(self.owners)
        tree.labels_ = self.pieces
        return tree


def one_centre(sample: Sample, backend: str) -> Any:
    """The model of one group."""
    if sample.metric != "precomputed":
        return KMeans(1, random_state=0, backend=backend).fit(sample.points)
    return KMedoids(1, metric="precomputed", random_state=0, backend=backend).fit(sample.data)


def _unrefuted(candidates: list[Candidate]) -> list[Candidate]:
    """Those whose groups straddle no border for which another has much more evidence."""
    return [each for each in candidates if not any(_refutes(other, each) for other in candidates)]


def _refutes(strong: Candidate, weak: Candidate) -> bool:
    if not strong.verdict.weakest > _REFUTING_RATIO * weak.verdict.weakest:
        return False
    cells = weak.labels * strong.n_groups + strong.labels
    table = np.bincount(cells, minlength=weak.n_groups * strong.n_groups).reshape(weak.n_groups, -1)
    return bool(table.max(axis=1).sum() < _PURITY * len(cells))


class Search:
    """`tried` gathers every candidate, in order."""

    def __init__(self, sample: Sample, rng: np.random.Generator, backend: str, tick: Tick) -> None:
        self.sample = sample
        self.backend = backend
        self.tick = tick
        self.seed = int(rng.integers(1 << 31))
        self.judge = Judge(sample.points, rng, backend)
        self.originals = sample.originals
        self.tried: list[Candidate] = []
        self._trees: dict[Recipe, Any] = {}

    def with_count(self, k: int) -> Candidate:
        """The best candidate with exactly k groups."""
        candidates = [self._fit(recipe, k, joins=False) for recipe in self._recipes(k)]
        complete = [each for each in candidates if len(np.unique(each.pieces)) == k]
        return max(complete, key=lambda each: each.score)

    def without_count(self) -> Candidate | None:
        """The best candidate whose groups are all apart, or None if nothing proves that there are groups."""
        candidates = list(self._explore())
        proved = [each for each in candidates if self._is_proved(each)]
        if not proved:
            return None
        proved = _unrefuted(proved)
        finest = max(proved, key=lambda each: each.log_likelihood)
        k = finest.n_groups
        rivals = [self._fit(recipe, k, joins=True) for recipe in self._recipes(k)]
        return max(
            [finest, *(each for each in _unrefuted(rivals + proved) if each.n_groups == k)],
            key=lambda each: each.score,
        )

    def _is_proved(self, candidate: Candidate) -> bool:
        return (
            candidate.n_groups > 1
            and self.judge.join(candidate.labels, candidate.n_groups, PROOF).n_groups > 1
        )

    def _explore(self) -> Iterator[Candidate]:
        """Each family cuts the rows into more pieces than it finds groups, and those are joined again."""
        most = max(min(len(self.sample.ids) // _ROWS_PER_PIECE, len(np.unique(self.originals))), 2)
        found = 1
        for k in _LADDER:
            if k > most or k > max(3 * found, 12):
                break
            candidate = self._fit(self._centres, k, joins=True)
            found = max(found, candidate.n_groups)
            yield candidate
            if k <= 5 and _FULL_MIXTURE in self._recipes(k):
                yield self._fit(_FULL_MIXTURE, k, joins=True)
        for k in sorted({min(k, most) for k in (2, 4, 10, _TREE_PIECES)}):
            for recipe in self._tree_recipes(k):
                yield self._fit(recipe, k, joins=True)

    @property
    def _centres(self) -> Recipe:
        return Recipe("kmedoids" if self.sample.metric == "precomputed" else "kmeans")

    def _tree_recipes(self, k: int) -> list[Recipe]:
        """Wide neighbourhoods resist noise, and the plain tree follows thin curves."""
        sizes = dict.fromkeys([default_min_samples(len(self.sample.ids), k), 1])
        return [Recipe("mst", (("min_samples", size),)) for size in sizes]

    def _recipes(self, k: int) -> list[Recipe]:
        """The simplest come first, and win ties."""
        recipes = [self._centres]
        if self.sample.metric == "euclidean" and self.sample.data.shape[1] <= _MIXTURE_FEATURES:
            recipes += [_TIED_MIXTURE, _FULL_MIXTURE]
        return [*recipes, *self._tree_recipes(k), Recipe("spectral")]

    def _fit(self, recipe: Recipe, k: int, joins: bool) -> Candidate:
        for each in self.tried:
            if (each.recipe, len(each.owners)) == (recipe, k):
                return each
        estimator, pieces = self._pieces(recipe, k)
        pieces = pieces[self.originals]  # `predict` cannot part the copies of a row
        verdict = self.judge.join(
            pieces, k, SUPPORT if recipe.method in ("kmeans", "kmedoids", "gmm") else PROOF
        )
        owners = verdict.owners if joins else np.arange(k)
        self.tried.append(Candidate(recipe, estimator, pieces, verdict, owners, self.judge))
        self.tick(1)
        return self.tried[-1]

    def _pieces(self, recipe: Recipe, k: int) -> tuple[Any, np.ndarray]:
        options = dict(recipe.options) | {"backend": self.backend}
        if recipe.method != "gmm":
            options["metric"] = self.sample.metric
        if recipe.method != "mst":
            estimator = _ESTIMATORS[recipe.method](k, random_state=self.seed, **options)
            return estimator, estimator.fit(self.sample.data).labels_
        if recipe not in self._trees:
            self._trees[recipe] = SpanningTreeClustering(k, **options).fit(self.sample.data)
        return self._trees[recipe], cut(self._trees[recipe].linkage_matrix_, k)
