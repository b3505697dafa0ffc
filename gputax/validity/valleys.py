"""Tests whether a valley of low density lies between two groups, and joins the groups that have none.

The rows of two groups are projected on their discriminant, where one population shows one mode. The idea is
that of Tantrum, Murua and Stuetzle (2003), as `diptest.multi` in R's fpc documents it. We differ in this:

- In place of the dip, counts in windows are compared. Under one mode, no window is sparser than both one to
  its left and one to its right. Unlike the dip, this sees a small group beside a large one.
- In many features, a direction that is fitted to the labels makes a valley by itself. So it is sought among
  a few principal components, which know no labels, and each row is projected as if the fit had left it out.
- Rounded values are spread over the steps between them, since those steps are not gaps.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import xlogy

from gputax.validity.coordinates import ROWS_PER_AXIS, label_free_coordinates, radii

# Levels of evidence, set by simulating a uniform population, which is the hardest case of one mode.
STRONG = 2.6  # shows that there are groups, though tens of labellings were tried
CLEAR = 2.0  # enough for one more pair, in data that is known to have groups

MIN_GROUP_ROWS = 5  # fewer are outliers

_N_NEIGHBOURS = 3  # the nearest groups, against which each is tested
_FIT_ROWS = 500  # of each group, to which the direction is fitted
_OUTLYING = 4  # times a group's median radius, beyond which a row has no say in the direction
_DEPTH = 0.85  # a valley's density is under this share of the peaks'; uneven borders make shallower ones

# A peak's window lies between two of these quantiles of its group, and holds at least 40% of it.
_PEAK_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_PEAK_STARTS, _PEAK_STOPS = np.triu_indices(len(_PEAK_QUANTILES), 2)
# A valley's window lies between two of these edges. The groups' medians are at 0 and 1.
_EDGES = np.linspace(0, 1, 25)[1:-1]
_STARTS, _STOPS = np.triu_indices(len(_EDGES), 1)
_WIDTHS = _EDGES[_STOPS] - _EDGES[_STARTS]
# There is room for more narrow windows than wide ones, so chance alone favours them.
_HANDICAPS = -0.4 * np.log(_WIDTHS)


class Joined(NamedTuple):
    """The groups that valleys keep apart."""

    labels: np.ndarray  # (n,): from 0, and -1 for noise and outliers
    n_groups: int  # at least 1
    weakest: float  # the least evidence between two neighbours; NaN for one group


class _Group(NamedTuple):
    rows: np.ndarray  # their numbers
    centre: np.ndarray  # the median
    core: np.ndarray  # the positions in `rows` of those to which directions are fitted


class ValleyTest:
    """Weighs the evidence of valleys, for any labellings of these rows: an (n, d) array on the host.

    Evidence is a z-score less a handicap for the search. Compare it with `CLEAR` and `STRONG`.
    Valleys are sought along straight lines, so none is seen between groups that enclose each other.
    """

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self._points, self._is_counted = label_free_coordinates(rows, rng)
        self._known: dict[tuple[int, int], float] = {}  # labellings often share groups

    def between(self, first_rows: np.ndarray, second_rows: np.ndarray) -> float:
        """The evidence of a valley between two groups, which are given by their rows' numbers."""
        first = first_rows[self._is_counted[first_rows]]
        second = second_rows[self._is_counted[second_rows]]
        if min(len(first), len(second)) < MIN_GROUP_ROWS:
            return -math.inf
        return self._weigh(self._group(first), self._group(second))

    def evidence(self, labels: np.ndarray) -> np.ndarray:
        """(k, k): the evidence between neighbouring groups, and NaN for other pairs. -1 is left out."""
        groups = self._groups(labels)
        table = np.full((labels.max() + 1,) * 2, np.nan)
        for first, second in _neighbours(groups):
            table[first, second] = table[second, first] = self._weigh(groups[first], groups[second])
        return table

    def join(self, labels: np.ndarray, threshold: float = STRONG) -> Joined:
        """Join the nearest two groups whose evidence is under the threshold, until there are none.

        A joined group is tested anew. So the pieces of one population end in a test of all its rows.
        """
        groups = self._groups(labels)
        owners = np.full(labels.max() + 2, -1)  # of each label; the last is for -1
        owners[list(groups)] = list(groups)
        while True:
            weakest = math.inf
            for first, second in _neighbours(groups):
                weakest = min(weakest, self._weigh(groups[first], groups[second]))
                if weakest < threshold:
                    break
            else:
                break
            groups[first] = self._group(np.union1d(groups[first].rows, groups.pop(second).rows))
            owners[owners == second] = first

        numbers = np.where(owners < 0, -1, np.searchsorted(list(groups), owners))
        return Joined(numbers[labels], max(len(groups), 1), weakest if len(groups) > 1 else math.nan)

    def _groups(self, labels: np.ndarray) -> dict[int, _Group]:
        """By ascending label, those that are more than outliers."""
        rows = np.flatnonzero(self._is_counted & (labels >= 0))
        counted = labels[rows]
        large = np.flatnonzero(np.bincount(counted) >= MIN_GROUP_ROWS)
        return {label: self._group(rows[counted == label]) for label in large.tolist()}

    def _group(self, rows: np.ndarray) -> _Group:
        spaced = np.linspace(0, len(rows) - 1, min(len(rows), _FIT_ROWS)).astype(int)
        points = self._points[rows[spaced]]
        centre = np.median(points, axis=0)
        distances = radii(points - centre)
        return _Group(rows, centre, spaced[distances <= _OUTLYING * np.median(distances)])

    def _weigh(self, first: _Group, second: _Group) -> float:
        key = hash(first.rows.tobytes()), hash(second.rows.tobytes())
        if key not in self._known:
            self._known[key] = valley_evidence(*self._project(first, second))
        return self._known[key]

    def _project(self, first: _Group, second: _Group) -> list[np.ndarray]:
        """Each group's positions on the discriminant, which is the regression of -1 and 1 on the points."""
        points = self._points[np.concatenate([first.rows, second.rows])]
        core = np.concatenate([first.core, second.core + len(first.rows)])
        targets = np.where(core < len(first.rows), -1.0, 1.0)
        points -= points[core].mean(axis=0)
        fitted = points[core]

        variances, axes = np.linalg.eigh(fitted.T @ fitted)
        n_axes = max(len(core) // ROWS_PER_AXIS, 2)
        kept = np.flatnonzero(variances > 1e-14 * variances[-1])[-n_axes:]
        whitening = axes[:, kept] / np.sqrt(variances[kept])
        scores = fitted @ whitening  # orthonormal columns
        positions = points @ (whitening @ (targets @ scores)) + targets.mean()

        # Without its own row, a prediction is (prediction - leverage * target) / (1 - leverage).
        leverages = np.minimum(np.square(scores).sum(axis=1) + 1 / len(core), 0.99)
        positions[core] = (positions[core] - leverages * targets) / (1 - leverages)
        return np.split(positions, [len(first.rows)])


def _neighbours(groups: dict[int, _Group]) -> list[tuple[int, int]]:
    """The pairs of labels in which one group is among the other's nearest. The closest pair comes first."""
    labels = list(groups)
    if len(labels) < 2:
        return []
    centres = np.array([group.centre for group in groups.values()])
    distances = squareform(pdist(centres))
    np.fill_diagonal(distances, -1)
    is_near = np.zeros(distances.shape, bool)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1 : _N_NEIGHBOURS + 1]
    np.put_along_axis(is_near, nearest, True, axis=1)
    pairs = np.argwhere(np.triu(is_near | is_near.T))
    order = np.argsort(distances[tuple(pairs.T)], kind="stable")
    return [(labels[first], labels[second]) for first, second in pairs[order]]


def valley_evidence(left: np.ndarray, right: np.ndarray) -> float:
    """The evidence that the density dips between two groups of positions on a line.

    The groups only place the windows. Every position counts in them, whichever group it is from.
    """
    left_edges = _peak_edges(left)
    right_edges = _peak_edges(right)
    start = left_edges[len(left_edges) // 2]
    length = right_edges[len(right_edges) // 2] - start
    if not length > 0:
        return -math.inf
    positions = np.sort((np.concatenate([left, right]) - start) / length)
    n_below = np.searchsorted(positions, _EDGES)
    counts = n_below[_STOPS] - n_below[_STARTS]

    left_edges = (left_edges - start) / length
    left_scores = _contrasts(positions, left_edges, counts)
    left_scores[left_edges[_PEAK_STOPS, None] > _EDGES[_STARTS]] = -np.inf  # the windows overlap
    right_edges = (right_edges - start) / length
    right_scores = _contrasts(positions, right_edges, counts)
    right_scores[right_edges[_PEAK_STARTS, None] < _EDGES[_STOPS]] = -np.inf
    return float((np.minimum(left_scores.max(axis=0), right_scores.max(axis=0)) - _HANDICAPS).max())


def _peak_edges(positions: np.ndarray) -> np.ndarray:
    return np.sort(positions)[np.rint(_PEAK_QUANTILES * (len(positions) - 1)).astype(int)]


def _contrasts(positions: np.ndarray, peak_edges: np.ndarray, valley_counts: np.ndarray) -> np.ndarray:
    """(peak windows, valley windows): z-scores by which the first is denser than the second.

    Each is the signed root of the likelihood ratio statistic for two Poisson counts.
    """
    starts = peak_edges[_PEAK_STARTS, None]
    stops = peak_edges[_PEAK_STOPS, None]
    # Both ends of a peak's window are rows, so one of them is not counted.
    peak_counts = np.searchsorted(positions, stops, "right") - np.searchsorted(positions, starts) - 1
    peak_widths = np.maximum(stops - starts, _EDGES[0])  # so that a few ties are not infinitely dense
    totals = np.maximum(peak_counts + valley_counts, 1)
    expected = totals * peak_widths / (peak_widths + _DEPTH * _WIDTHS)
    log_ratios = xlogy(peak_counts, peak_counts / expected)
    log_ratios += xlogy(valley_counts, valley_counts / (totals - expected))
    return np.copysign(np.sqrt(2 * abs(log_ratios)), peak_counts - expected)
