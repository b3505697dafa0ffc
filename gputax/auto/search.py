"""Fits the candidates to a sample, and chooses among them. The procedure is our own.

With k given, every method is fitted once, and the best score wins. If its groups are not all apart, the
results of step 1 that have k groups compete too. Otherwise:

1. Cut the rows into ever more pieces by several methods, and join the pieces that nothing parts.
2. If no result has proof of a gap or a valley, there is one group.
3. Else the most detailed result sets k. Every method is fitted for that k, and the best score wins.

A *piece* is a cluster as a method gives it, and a *group* is one or more joined pieces. The *ladder* is the
rising numbers of pieces in step 1, and a *rung* is one of them.
"""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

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
_GAP_SEEKERS = ("mst", "spectral")  # their borders follow chance gaps too, so each of them needs proof

_LADDER = (2, 3, 5, 8, 12, 18, 27, 40, 60, 90, 135)  # the numbers of pieces that are tried
_ALWAYS_UP_TO = 12  # pieces
_PIECES_PER_GROUP = 3  # beyond that, the ladder ends at so many for each group of the best result
_MIN_ROWS_PER_PIECE = 10  # on average
_MAX_MIXTURE_PIECES = 5  # on the ladder, since mixtures are slow
_MAX_MIXTURE_FEATURES = 50

_CUT_FLOOR = 0.004  # shares of links cut that are under this are alike
_MAX_CORRECTED = 0.15  # of the rows
_MISFIT = 3  # in the log-likelihood of a row
_SPECTRAL_HANDICAP = 1  # it minimises the very cut that the score measures


class MethodSetting(NamedTuple):
    """A method with its options, for any number of clusters."""

    method: str
    options: tuple[tuple[str, Any], ...] = ()


_TIED_MIXTURE = MethodSetting("gmm", (("covariance_type", "tied"),))
_FULL_MIXTURE = MethodSetting("gmm", (("covariance_type", "full"),))


@dataclass(eq=False)
class Candidate:
    """One method's groups on the sample."""

    setting: MethodSetting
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
    def detail(self) -> float:
        """Ranks candidates with unlike numbers of groups.

        The entropy favours the finest, also among shapes that no Gaussian fits. The likelihood's penalty
        keeps groups in many features, such as topics, from falling into their many small lumps.
        """
        entropy = float(entr(np.bincount(self.labels) / len(self.labels)).sum())
        return 2 * entropy + self.log_likelihood + self._few_cuts / 3

    @cached_property
    def links_cut(self) -> float:
        return self.judge.links_cut(self.labels)

    @cached_property
    def log_likelihood(self) -> float:
        return self.judge.log_likelihood(self.labels)

    @cached_property
    def score(self) -> float:
        """Ranks candidates with equally many groups: they should cut few links, fit well and be apart."""
        share_apart = self.verdict.n_groups / self.n_groups
        handicap = _SPECTRAL_HANDICAP if self.setting.method == "spectral" else 0
        return self._few_cuts + self.log_likelihood / 2 + share_apart - handicap

    @property
    def _few_cuts(self) -> float:
        return -math.log(self.links_cut + _CUT_FLOOR)

    def is_corrected_by(self, other: "Candidate") -> bool:
        """Whether the few rows on which they differ fit far better in the other, which has as many groups.

        In the sparse tail of a long group, links lead to the wrong one, and the score would follow them.
        """
        k = self.n_groups
        shares = np.bincount(self.labels * k + other.labels, minlength=k * k).reshape(k, k) / len(self.labels)
        differing = 1 - min(shares.max(axis=0).sum(), shares.max(axis=1).sum())
        gain = other.log_likelihood - self.log_likelihood
        return bool(differing < _MAX_CORRECTED and gain > _MISFIT * max(differing, 1 / len(self.labels)))

    def fitted_estimator(self) -> Any:
        """The estimator with this candidate's number of pieces. One tree serves every number."""
        if self.setting.method != "mst":
            return self.estimator
        tree = copy(self.estimator)
        tree.n_clusters = tree.n_clusters_ = len(self.owners)
        tree.labels_ = self.pieces
        return tree


def _best(candidates: list[Candidate]) -> Candidate:
    """The one with the highest score, of those that no other corrects. All have equally many groups."""
    ranked = sorted(candidates, key=lambda each: -each.score)
    return next(each for each in ranked if not any(map(each.is_corrected_by, candidates)))


def one_centre(sample: Sample, backend: str) -> Any:
    """The model of one group."""
    if sample.metric != "precomputed":
        return KMeans(1, random_state=0, backend=backend).fit(sample.points)
    return KMedoids(1, metric="precomputed", random_state=0, backend=backend).fit(sample.data)


class CandidateSearch:
    """`tried` gathers every candidate, in order."""

    def __init__(self, sample: Sample, rng: np.random.Generator, backend: str, tick: Tick) -> None:
        self.sample = sample
        self.backend = backend
        self.tick = tick
        self.seed = int(rng.integers(1 << 31))
        self.judge = Judge(sample.points, rng, backend, whiten=not sample.is_fitted)
        self.tried: list[Candidate] = []
        self._most_pieces = max(min(len(sample.ids) // _MIN_ROWS_PER_PIECE, len(sample.distinct())), 2)
        self._trees: dict[MethodSetting, Any] = {}

    def with_count(self, k: int) -> Candidate:
        """The best candidate with exactly k groups."""
        candidates = [self._fit(setting, k, joins=False) for setting in self._settings(k)]
        complete = [each for each in candidates if len(np.unique(each.pieces)) == k]
        best = _best(complete)
        if best.verdict.n_groups == k:
            return best
        # Noise or lumps may use up the k pieces, which finer fits can afford.
        joined = [each for each in self._climb_ladder() if each.verdict.n_groups == each.n_groups == k]
        return _best([best, *joined])

    def without_count(self) -> Candidate | None:
        """The best candidate whose groups are all apart, or None if nothing proves that there are groups."""
        proved = [each for each in self._climb_ladder() if self._is_proved(each)]
        if not proved:
            return None
        best = max(proved, key=lambda each: each.detail)
        for step in (1, -1):  # the best number of centres may lie between the ladder's rungs
            while 2 <= best.n_groups + step <= self._most_pieces:
                neighbour = self._fit(self._centres, best.n_groups + step)
                if neighbour.detail <= best.detail or not self._is_proved(neighbour):
                    break
                best = neighbour
        k = best.n_groups
        rivals = [self._fit(setting, k) for setting in self._settings(k)]
        return _best([each for each in (*rivals, *proved, best) if each.n_groups == k])

    def _is_proved(self, candidate: Candidate) -> bool:
        k = candidate.n_groups
        return k > 1 and self.judge.join(candidate.labels, k, PROOF).n_groups > 1

    def _climb_ladder(self) -> Iterator[Candidate]:
        n_found = 1
        for k in _LADDER:
            if k > min(self._most_pieces, max(_PIECES_PER_GROUP * n_found, _ALWAYS_UP_TO)):
                break
            yield from self._fit_rung(k)
            n_found = max(self.tried, key=lambda each: each.detail).n_groups
        # Where there are many small groups, a few large pieces show no gap between them.
        n_islands = min(self.judge.count_islands(), _LADDER[-1], len(self.sample.distinct()))
        if n_islands > max(n_found, _ALWAYS_UP_TO):
            yield from self._fit_rung(n_islands)

    def _fit_rung(self, k: int) -> list[Candidate]:
        mixtures = self._mixtures[-1:] if k <= _MAX_MIXTURE_PIECES else []
        return [self._fit(each, k) for each in (self._centres, *mixtures, *self._tree_settings(k))]

    def _settings(self, k: int) -> list[MethodSetting]:
        """The simplest come first, and win ties."""
        return [self._centres, *self._mixtures, *self._tree_settings(k), MethodSetting("spectral")]

    @property
    def _centres(self) -> MethodSetting:
        return MethodSetting("kmedoids" if self.sample.metric == "precomputed" else "kmeans")

    @property
    def _mixtures(self) -> list[MethodSetting]:
        suits = self.sample.metric == "euclidean" and self.sample.data.shape[1] <= _MAX_MIXTURE_FEATURES
        return [_TIED_MIXTURE, _FULL_MIXTURE] if suits else []

    def _tree_settings(self, k: int) -> list[MethodSetting]:
        """Wide neighbourhoods resist noise, and the plain tree follows thin curves."""
        sizes = dict.fromkeys([default_min_samples(len(self.sample.ids), k), 1])
        return [MethodSetting("mst", (("min_samples", size),)) for size in sizes]

    def _fit(self, setting: MethodSetting, k: int, joins: bool = True) -> Candidate:
        for each in self.tried:
            if (each.setting, len(each.owners)) == (setting, k):
                return each
        estimator, pieces = self._pieces(setting, k)
        pieces = pieces[self.sample.originals]  # `predict` cannot part the copies of a row
        verdict = self.judge.join(pieces, k, PROOF if setting.method in _GAP_SEEKERS else SUPPORT)
        owners = verdict.owners if joins else np.arange(k)
        self.tried.append(Candidate(setting, estimator, pieces, verdict, owners, self.judge))
        self.tick(1)
        return self.tried[-1]

    def _pieces(self, setting: MethodSetting, k: int) -> tuple[Any, np.ndarray]:
        options: dict[str, Any] = dict(setting.options, backend=self.backend)
        if setting.method != "gmm":
            options["metric"] = self.sample.metric
        if setting.method != "mst":
            estimator = _ESTIMATORS[setting.method](k, random_state=self.seed, **options)
            return estimator, estimator.fit(self.sample.data).labels_
        if setting not in self._trees:
            self._trees[setting] = SpanningTreeClustering(k, **options).fit(self.sample.data)
        return self._trees[setting], cut(self._trees[setting].linkage_matrix_, k)
