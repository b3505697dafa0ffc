"""Judges any labelling of a sample: which of its groups are really apart, and how well it fits."""

import math
from typing import NamedTuple

import numpy as np

from gputax.auto.gaps import N_NEIGHBOURS, Neighbours, Side, gap_evidence, saddle_evidence, touch_densely
from gputax.backend import as_host
from gputax.distance import nearest
from gputax.validity.coordinates import label_free_coordinates, radii
from gputax.validity.valleys import CLEAR, MIN_GROUP_ROWS, STRONG, ValleyTest

# Evidence is measured in multiples of what proves that there are groups. For the two tests on neighbours,
# these are log ratios that the cuts of uniform lines and rings, the hardest single populations, stay under.
_STRONG_GAP = 4
_STRONG_SADDLE = 5
PROOF = 1.0
SUPPORT = CLEAR / STRONG  # enough for one more pair, in data that is known to have groups
_AMPLE = 3.0  # more than this changes no decision

_CONTACT_RANKS = 32  # groups touch if a row of one is among this many neighbours of a row of the other
_N_CONTACTS = 3  # of each group, the closest ones, against which it is tested
_LINK_RANKS = 10  # the neighbours to which a row counts as linked
_CENTRE_RANK = 5
_CURVE_HANDICAP = 1.5
_NO_EVIDENCE = 0.25


class Verdict(NamedTuple):
    """What is left of a labelling once the groups that nothing parts are joined."""

    owners: np.ndarray  # (k,): the joined group of each original one, from 0
    n_groups: int
    weakest: float  # the least evidence between two joined groups; NaN for one group


class Judge:
    """Holds what is known of the rows without labels. Labellings have one entry for each row, from 0."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator, backend: str) -> None:
        points, is_counted = label_free_coordinates(rows, rng)
        self._counted = np.flatnonzero(is_counted)
        self._points = points[is_counted]
        self._lines = ValleyTest(rows, rng)
        n = len(self._points)
        distances, indices = nearest(self._points, k=min(N_NEIGHBOURS, n - 1), backend=backend)
        self._neighbours = Neighbours(as_host(distances), as_host(indices))
        self._known: dict[tuple[bytes, bytes], float] = {}  # labellings often share groups

    def join(self, labels: np.ndarray, k: int, threshold: float) -> Verdict:
        """Join the two groups in closest contact whose evidence is under the threshold, until none are."""
        labels = labels[self._counted].astype(np.min_scalar_type(k))
        sizes = np.bincount(labels, minlength=k)
        links = self._links(labels, k, _CONTACT_RANKS)
        links += links.T
        owners = np.where(sizes > 0, np.arange(k), sizes.argmax())
        weighed: dict[tuple[int, int], float] = {}
        while True:
            weakest = math.inf
            for pair in _contacts(links, sizes):
                if pair not in weighed:
                    weighed[pair] = self._evidence(labels, *pair)
                if weighed[pair] < weakest:
                    weakest = weighed[pair]
                    kept, gone = pair
                if weakest < _NO_EVIDENCE:
                    break
            if weakest >= threshold:
                break
            labels[labels == gone] = kept
            owners[owners == gone] = kept
            sizes[kept] += sizes[gone]
            links[kept] += links[gone]
            links[:, kept] += links[:, gone]
            links[gone] = links[:, gone] = 0
            weighed = {each: value for each, value in weighed.items() if not {kept, gone} & set(each)}
        names, owners = np.unique(owners, return_inverse=True)
        return Verdict(owners, len(names), weakest if len(names) > 1 else math.nan)

    def links_cut(self, labels: np.ndarray) -> float:
        """The mean over the groups of the share of their links that leave them: the normalised cut / k."""
        k = int(labels.max()) + 1
        links = self._links(labels[self._counted], k, _LINK_RANKS)
        volumes = links.sum(axis=1)
        kept = np.divide(links.diagonal(), volumes, out=np.zeros(len(links)), where=volumes > 0)
        return float(1 - kept.mean())

    def log_likelihood(self, labels: np.ndarray) -> float:
        """Of a row and its label, if each group is a Gaussian; up to a constant, and less Akaike's penalty.

        The groups have one covariance or their own, whichever is better.
        """
        labels = labels[self._counted]
        n, d = self._points.shape
        names, sizes = np.unique(labels, return_counts=True)
        groups = (self._points[labels == name] for name in names)
        scatters = np.array([each.T @ each for each in (group - group.mean(axis=0) for group in groups)])
        pooled = scatters.sum(axis=0) / n + 1e-9 * self._points.var(axis=0).mean() * np.eye(d)
        shared = -n * (np.linalg.slogdet(pooled)[1] + d) / 2

        # d + 1 rows of the pooled covariance keep a small group from being flat.
        covariances = (scatters + (d + 1) * pooled) / (sizes + d + 1)[:, None, None]
        squares = np.linalg.solve(covariances, scatters).trace(axis1=1, axis2=2).sum()
        own = -(sizes @ np.linalg.slogdet(covariances)[1] + squares) / 2
        own -= (len(sizes) - 1) * d * (d + 1) / 2
        return float(max(shared, own) + sizes @ np.log(sizes / n) - len(sizes) * (d + 1)) / n

    def _links(self, labels: np.ndarray, k: int, n_ranks: int) -> np.ndarray:
        """(k, k): the weight of the links from each group to each. The r-th neighbour weighs 1 / r."""
        ends = labels.take(self._neighbours.indices[:, :n_ranks])
        weights = np.broadcast_to(1 / np.arange(1, ends.shape[1] + 1), ends.shape)
        cells = labels[:, None].astype(np.intp) * k + ends
        return np.bincount(cells.ravel(), weights.ravel(), k * k).reshape(k, k)

    def _evidence(self, labels: np.ndarray, first: int, second: int) -> float:
        """The strongest of three tests that two groups are apart, in multiples of proof."""
        first_rows = np.flatnonzero(labels == first)
        second_rows = np.flatnonzero(labels == second)
        if min(len(first_rows), len(second_rows)) < MIN_GROUP_ROWS:
            return 0
        key = first_rows.tobytes(), second_rows.tobytes()
        if key not in self._known:
            sides = (
                Side.of(self._neighbours, labels, first, second),
                Side.of(self._neighbours, labels, second, first),
            )
            # The more rows, the wider the widest gap that chance leaves in a line.
            strong_gap = _STRONG_GAP + math.log(len(labels))
            gap = gap_evidence(*sides, self._neighbours.indices.shape[1]) / strong_gap
            evidence = max(gap, saddle_evidence(self._neighbours, *sides) / _STRONG_SADDLE)
            if not (self._is_solid(first_rows) and self._is_solid(second_rows)):
                evidence /= _CURVE_HANDICAP
            elif evidence < _AMPLE:
                line = self._lines.between(self._counted[first_rows], self._counted[second_rows]) / STRONG
                if line > max(evidence, SUPPORT) and not touch_densely(
                    self._points[first_rows], self._points[second_rows]
                ):
                    evidence = line
            self._known[key] = evidence
        return self._known[key]

    def _is_solid(self, rows: np.ndarray) -> bool:
        """Whether the group's centre lies amid its rows. Between two arcs, a line shows a false valley."""
        points = self._points[rows]
        rank = min(_CENTRE_RANK, len(rows) - 1) - 1
        from_centre = np.partition(radii(points - points.mean(axis=0)), rank)[rank]
        from_rows = np.sort(self._neighbours.distances[rows, rank])
        return bool(from_centre <= from_rows[int(0.9 * len(rows))])


def _contacts(links: np.ndarray, sizes: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of groups that touch, those with the most links for each row of the smaller first."""
    closeness = links / np.maximum(np.minimum.outer(sizes, sizes), 1)
    np.fill_diagonal(closeness, 0)
    is_close = np.zeros(links.shape, bool)
    closest = np.argsort(-closeness, axis=1, kind="stable")[:, :_N_CONTACTS]
    np.put_along_axis(is_close, closest, True, axis=1)
    pairs = np.argwhere(np.triu(is_close | is_close.T) & (closeness > 0))
    order = np.argsort(-closeness[tuple(pairs.T)], kind="stable")
    return [(first, second) for first, second in pairs[order].tolist()]
