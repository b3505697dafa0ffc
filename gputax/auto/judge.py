"""Judges any labelling of a sample: which of its groups are really apart, and how well it fits.

Two groups are apart if any of three tests says so: an empty strip along their border, a low saddle on it
(both in `gaps`), or a valley along the line between them (`validity.valleys`).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gputax.auto.gaps import (
    N_NEIGHBOURS,
    Neighbours,
    Side,
    ball_rank,
    gap_evidence,
    saddle_evidence,
    touch_densely,
)
from gputax.auto.likelihood import classification_likelihood
from gputax.backend import as_host
from gputax.distance import nearest
from gputax.validity.coordinates import label_free_coordinates, radii
from gputax.validity.valleys import CLEAR, MIN_GROUP_ROWS, STRONG, ValleyTest

# Evidence is measured in multiples of what proves that there are groups. For the two tests on neighbours,
# that is a log ratio which the cuts of uniform lines and rings, the hardest single populations, stay under.
# Both grow with the log of the number of rows, as chance has more places to leave a line thin or broken.
_STRONG_GAP = 5.2
_STRONG_GAP_PER_LOG_ROW = 1.3
_STRONG_SADDLE = 5
_MANY_ROWS = 400  # beyond which the trees find ever more of those places
_CURVE_HANDICAP = 1.5  # a saddle between curved groups may lie anywhere along them
PROOF = 1.0
SUPPORT = CLEAR / STRONG  # enough for one more pair, in data that is known to have groups
_AMPLE = 3.0  # more than this changes no decision

_CONTACT_RANKS = 32  # groups touch if a row of one is among this many neighbours of a row of the other
_N_CONTACTS = 3  # of each group, the closest ones, against which it is tested
_CORE_RANK = 2  # of the neighbour that gives a row's core distance
_ISLAND_RANKS = 6  # with fewer, chance gaps make many islands in a line
_LINK_RANKS = 10  # the neighbours to which a row counts as linked

# A group's shape is told by the share of its rows that lie more densely than its centre.
_HOLLOW = 0.9
_PEAKED = 0.2
_HOLLOW_RANK = 5  # of the neighbour that tells a hollow; a thin shape needs a low one


class Verdict(NamedTuple):
    """What is left of a labelling once the groups that nothing parts are joined."""

    owners: np.ndarray  # (k,): the joined group of each original one, from 0
    n_groups: int
    weakest: float  # the least evidence between two joined groups, up to _AMPLE; NaN for one group


class Judge:
    """Holds what is known of the rows without labels. Labellings have one entry for each row, from 0."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator, backend: str, whiten: bool = True) -> None:
        points, is_counted = label_free_coordinates(rows, rng)
        self._counted = np.flatnonzero(is_counted)
        self._points = points[is_counted]
        self._lines = ValleyTest(rows, rng, whiten=whiten)
        n = len(self._points)
        distances, indices = nearest(self._points, k=min(N_NEIGHBOURS, n - 1), backend=backend)
        self._neighbours = Neighbours(as_host(distances), as_host(indices))
        self._known: dict[tuple[int, int], float] = {}  # labellings often share groups

    def join(self, labels: np.ndarray, k: int, threshold: float) -> Verdict:
        """Join groups in contact whose evidence is under the threshold, until there are none.

        Those that meet most densely go first. So a group is whole before it is held against another, and
        does not lose a piece that is too small to show a gap.
        """
        labels = labels[self._counted].astype(np.min_scalar_type(k))
        sizes = np.bincount(labels, minlength=k)
        links = self._links(labels, k, _CONTACT_RANKS)
        links += links.T
        reaches = self._reaches(labels, k)
        owners = np.where(sizes > 0, np.arange(k), sizes.argmax())
        weighed: dict[tuple[int, int], float] = {}
        while True:
            weakest = _AMPLE
            for pair in _contacts(links, sizes, reaches):
                if pair not in weighed:
                    weighed[pair] = self._evidence(labels, *pair)
                weakest = min(weakest, weighed[pair])
                if weakest < threshold:
                    break
            else:
                break
            kept, gone = pair
            labels[labels == gone] = kept
            owners[owners == gone] = kept
            sizes[kept] += sizes[gone]
            links[kept] += links[gone]
            links[:, kept] += links[:, gone]
            links[gone] = links[:, gone] = 0
            reaches[kept] = reaches[:, kept] = np.minimum(reaches[kept], reaches[gone])
            weighed = {each: value for each, value in weighed.items() if not {kept, gone} & set(each)}
        names, owners = np.unique(owners, return_inverse=True)
        return Verdict(owners, len(names), weakest if len(names) > 1 else math.nan)

    def count_islands(self) -> int:
        """The number of sets of rows that no link between near neighbours joins."""
        ends = self._neighbours.indices[:, :_ISLAND_RANKS]
        n, n_ranks = ends.shape
        links = csr_array((np.ones(ends.size), ends.ravel(), np.arange(n + 1) * n_ranks), shape=(n, n))
        return connected_components(links, directed=False)[0]

    def links_cut(self, labels: np.ndarray) -> float:
        """The mean over the groups of the share of their links that leave them: the normalised cut / k."""
        k = int(labels.max()) + 1
        links = self._links(labels[self._counted], k, _LINK_RANKS)
        volumes = links.sum(axis=1)
        kept = np.divide(links.diagonal(), volumes, out=np.zeros(len(links)), where=volumes > 0)
        return float(1 - kept.mean())

    def log_likelihood(self, labels: np.ndarray) -> float:
        return classification_likelihood(self._points, labels[self._counted])

    def _links(self, labels: np.ndarray, k: int, n_ranks: int) -> np.ndarray:
        """(k, k): the weight of the links from each group to each. The r-th neighbour weighs 1 / r."""
        ends = labels.take(self._neighbours.indices[:, :n_ranks])
        weights = np.broadcast_to(1 / np.arange(1, ends.shape[1] + 1), ends.shape)
        cells = labels[:, None].astype(np.intp) * k + ends
        return np.bincount(cells.ravel(), weights.ravel(), k * k).reshape(k, k)

    def _reaches(self, labels: np.ndarray, k: int) -> np.ndarray:
        """(k, k): the least mutual reachability between two groups. It is small if they meet densely."""
        distances, indices = self._neighbours
        cores = distances[:, min(_CORE_RANK, distances.shape[1]) - 1]
        rows, ranks = np.nonzero(labels.take(indices[:, :_CONTACT_RANKS]) != labels[:, None])
        others = indices[rows, ranks]
        lengths = np.maximum(distances[rows, ranks], np.maximum(cores[rows], cores[others]))
        reaches = np.full((k, k), np.inf)
        np.minimum.at(reaches, (labels[rows], labels[others]), lengths)
        return np.minimum(reaches, reaches.T)

    def _evidence(self, labels: np.ndarray, first: int, second: int) -> float:
        """The strongest of three tests that two groups are apart, in multiples of proof."""
        first_rows = np.flatnonzero(labels == first)
        second_rows = np.flatnonzero(labels == second)
        if min(len(first_rows), len(second_rows)) < MIN_GROUP_ROWS:
            return 0
        key = hash(first_rows.tobytes()), hash(second_rows.tobytes())
        if key not in self._known:
            evidence = self._weigh(
                Side.of(self._neighbours, labels, first, second),
                Side.of(self._neighbours, labels, second, first),
                (self._counted[labels == other] for other in np.setdiff1d(labels, (first, second))),
            )
            # Among many groups, chance gives some a weak valley. So what falls short of proof needs a second.
            if SUPPORT <= evidence < PROOF and not self._are_two_peaks(first_rows, second_rows):
                evidence = 0
            self._known[key] = evidence
        return self._known[key]

    def _weigh(self, first: Side, second: Side, others: Iterable[np.ndarray]) -> float:
        n, n_neighbours = self._neighbours.indices.shape
        surcharge = max(math.log(n / _MANY_ROWS), 0)
        strong_gap = _STRONG_GAP + _STRONG_GAP_PER_LOG_ROW * math.log(n) + surcharge
        strong_saddle = _STRONG_SADDLE + surcharge
        gap = gap_evidence(first, second, n_neighbours) / strong_gap
        saddle = saddle_evidence(self._neighbours, first, second) / strong_saddle
        if self._is_hollow(first.rows) or self._is_hollow(second.rows):
            return max(gap, saddle / _CURVE_HANDICAP)  # between two arcs, a line would show a false valley
        evidence = max(gap, saddle)
        if evidence >= _AMPLE:
            return evidence
        line = self._lines.between(self._counted[first.rows], self._counted[second.rows], others) / STRONG
        if line <= max(evidence, SUPPORT):
            return evidence
        # Flat groups may be parts of one bent shape, so a valley between them must show on the border too.
        are_peaked = self._is_peaked(first.rows) and self._is_peaked(second.rows)
        if are_peaked or not touch_densely(self._points[first.rows], self._points[second.rows]):
            return line
        return evidence

    def _are_two_peaks(self, first_rows: np.ndarray, second_rows: np.ndarray) -> bool:
        """Whether each group has a peak, and two Gaussians describe them clearly better than one."""
        if not (self._is_peaked(first_rows) and self._is_peaked(second_rows)):
            return False
        points = self._points[np.concatenate([first_rows, second_rows])]
        labels = np.repeat([0, 1], [len(first_rows), len(second_rows)])
        gain = classification_likelihood(points, labels) - classification_likelihood(points, 0 * labels)
        return gain * len(points) > math.log(len(self._points))  # the search had about so many places to cut

    def _is_hollow(self, rows: np.ndarray) -> bool:
        return self._share_denser(rows, self._points[rows].mean(axis=0), _HOLLOW_RANK) > _HOLLOW

    def _is_peaked(self, rows: np.ndarray) -> bool:
        return self._share_denser(rows, np.median(self._points[rows], axis=0), ball_rank(len(rows))) < _PEAKED

    def _share_denser(self, rows: np.ndarray, centre: np.ndarray, rank: int) -> float:
        """The share of a group's rows whose neighbour of that rank is nearer than its centre's is."""
        place = min(rank, len(rows) - 1) - 1
        from_centre = np.partition(radii(self._points[rows] - centre), place)[place]
        return float((self._neighbours.distances[rows, place] < from_centre).mean())


def _contacts(links: np.ndarray, sizes: np.ndarray, reaches: np.ndarray) -> list[tuple[int, int]]:
    """Each group paired with those that have the most links to it, for each row of the smaller of the two.

    The pairs of least reach come first.
    """
    closeness = links / np.maximum(np.minimum.outer(sizes, sizes), 1)
    np.fill_diagonal(closeness, 0)
    is_close = np.zeros(links.shape, bool)
    closest = np.argsort(-closeness, axis=1, kind="stable")[:, :_N_CONTACTS]
    np.put_along_axis(is_close, closest, True, axis=1)
    pairs = np.argwhere(np.triu(is_close | is_close.T) & (closeness > 0))
    order = np.argsort(reaches[tuple(pairs.T)], kind="stable")
    return [(first, second) for first, second in pairs[order].tolist()]
