"""Tests whether a valley of low density lies between two groups, and joins the groups that have none.

The rows of two groups are projected on their discriminant, where one population shows one mode. The idea is
that of Tantrum, Murua and Stuetzle (2003), as `diptest.multi` in R's fpc documents it. We differ in this:

- In place of the dip, counts in windows are compared. Under one mode, no window is sparser than both one to
  its left and one to its right. Unlike the dip, this sees a small group beside a large one.
- In many features, a direction that is fitted to the labels makes a valley by itself. So it is sought among
  a few principal components, which know no labels, and each row is projected as if the fit had left it out.
- Rows of other groups count too, if they lie in a corridor along the line.
- Rounded values are spread over the steps between them, since those steps are not gaps.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import xlogy

from gputax.distance import nearest
from gputax.validity.coordinates import ROWS_PER_AXIS, label_free_coordinates, radii

# Levels of evidence, set by simulating a uniform population, which is the hardest case of one mode.
STRONG = 2.8  # shows that there are groups, though tens of labellings were tried
CLEAR = 1.7  # enough for one more pair, in data that is known to have groups

MIN_GROUP_ROWS = 5  # fewer are outliers
_MIN_TINY_GROUP_ROWS = 3  # or fewer than this, in a table so small that they are a tenth of it

_N_NEIGHBOURS = 3  # the nearest groups, against which each is tested
_FIT_ROWS = 500  # of each group, to which the direction is fitted
_LENDER_ROWS = 2000  # among which a row without a group finds its nearest
_OUTLYING = 4  # times a group's median radius, beyond which a row has no say in the direction
_CLOSEST_ROWS = 40  # of each of two curved groups, which are few enough to lie nearly straight
_CLOSEST_HANDICAP = 1.0  # for a second try, at a border that was drawn where rows happen to be sparse
_WALL = 0.4  # of the way from the line between two groups to the centre of a third
_BENT = 2.5  # the mean of the distances from the line over their deviation; for a solid band it is 1.7
_DEPTH = 0.75  # a valley's density is under this share of the peaks'; uneven borders make shallower ones

# A peak's window lies between two of these quantiles of its group, and holds at least 60% of it.
_PEAK_QUANTILES = np.array([0.1, 0.2, 0.5, 0.8, 0.9])
_PEAK_STARTS = np.array([0, 0, 1, 1])
_PEAK_STOPS = np.array([3, 4, 3, 4])
# A valley's window lies between two of these edges. The groups' medians are at 0 and 1.
_EDGES = np.linspace(0, 1, 25)[1:-1]
_STARTS, _STOPS = np.triu_indices(len(_EDGES), 1)
_WIDTHS = _EDGES[_STOPS] - _EDGES[_STARTS]
# There is room for more narrow windows than wide ones, so chance alone favours them.
_HANDICAPS = -0.6 * np.log(_WIDTHS / _WIDTHS.max())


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
    Valleys are sought along straight lines, so none is seen between groups that enclose each other. If the
    groups may be `curved`, the rows around their closest points are tested too. Coordinates that are only
    fitted to distances are bent in their minor axes, so those must not `whiten`.
    """

    def __init__(
        self, rows: np.ndarray, rng: np.random.Generator, *, curved: bool = False, whiten: bool = True
    ) -> None:
        self._curved = curved
        self._ridge = 0.0 if whiten else 1.0  # times the greatest variance
        self._points, self._is_counted = label_free_coordinates(rows, rng)
        is_on_small_sphere = rows.shape[1] in (2, 3) and np.allclose(np.hypot.reduce(rows, axis=1), 1)
        self._unit_vectors = rows if is_on_small_sphere else None
        self._min_rows = np.clip(self._is_counted.sum() // 10, _MIN_TINY_GROUP_ROWS, MIN_GROUP_ROWS)
        # Labellings often share groups, so these are kept by the hashes of their rows.
        self._summaries: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._known: dict[tuple[int, int], float] = {}

    def between(
        self, first_rows: np.ndarray, second_rows: np.ndarray, others: Iterable[np.ndarray] = ()
    ) -> float:
        """The evidence of a valley between two groups, which are given by their rows' numbers.

        Name the rows of all `others` too. Without them, two pieces of one population may show a waist.
        """
        first = first_rows[self._is_counted[first_rows]]
        second = second_rows[self._is_counted[second_rows]]
        if min(len(first), len(second)) < self._min_rows:
            return -math.inf
        return self._weigh(self._group(first), self._group(second), map(self._group, others))

    def evidence(self, labels: np.ndarray) -> np.ndarray:
        """(k, k): the evidence between neighbouring groups, and NaN for other pairs."""
        groups = self._groups(labels)
        table = np.full((labels.max() + 1,) * 2, np.nan)
        for first, second in _neighbours(groups):
            table[first, second] = table[second, first] = self._weigh(
                groups[first], groups[second], groups.values()
            )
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
                weakest = min(weakest, self._weigh(groups[first], groups[second], groups.values()))
                if weakest < threshold:
                    break
            else:
                break
            groups[first] = self._group(np.union1d(groups[first].rows, groups.pop(second).rows))
            owners[owners == second] = first

        numbers = np.where(owners < 0, -1, np.searchsorted(list(groups), owners))
        return Joined(numbers[labels], max(len(groups), 1), weakest if len(groups) > 1 else math.nan)

    def _groups(self, labels: np.ndarray) -> dict[int, _Group]:
        """By ascending label, those that are more than outliers.

        Noise and outliers are lent to the group of their nearest row. Leaving them out would make gaps.
        """
        rows = np.flatnonzero(self._is_counted)
        labels = labels[rows]
        large = np.flatnonzero(np.bincount(labels[labels >= 0]) >= self._min_rows)
        is_loose = ~np.isin(labels, large)
        if len(large) and is_loose.any():
            members = np.flatnonzero(~is_loose)
            members = members[_spaced(len(members), _LENDER_ROWS)]
            _, closest = nearest(self._points[rows[is_loose]], self._points[rows[members]], backend="numpy")
            labels[is_loose] = labels[members[closest[:, 0]]]
        return {label: self._group(rows[labels == label]) for label in large.tolist()}

    def _group(self, rows: np.ndarray) -> _Group:
        key = hash(rows.tobytes())
        if key not in self._summaries:
            spaced = _spaced(len(rows), _FIT_ROWS)
            points = self._points[rows[spaced]]
            centre = np.median(points, axis=0)
            distances = radii(points - centre)
            self._summaries[key] = centre, spaced[distances <= _OUTLYING * np.median(distances)]
        return _Group(rows, *self._summaries[key])

    def _weigh(self, first: _Group, second: _Group, groups: Iterable[_Group]) -> float:
        """The other `groups` only guide the search, so a pair keeps its first result when they change."""
        key = hash(first.rows.tobytes()), hash(second.rows.tobytes())
        if key not in self._known:
            positions = self._project(first, second)
            is_inside = self._corridor(first, second, groups)
            evidence = self._weigh_within(is_inside, positions, first, second)
            if evidence >= CLEAR and self._is_bent(first, second):
                evidence = min(evidence, self._weigh_closest(first, second))
            if self._curved and evidence < STRONG:
                evidence = max(evidence, self._weigh_closest(first, second) - _CLOSEST_HANDICAP)
            self._known[key] = evidence
        return self._known[key]

    def _weigh_within(
        self, is_inside: np.ndarray, positions: np.ndarray, first: _Group, second: _Group
    ) -> float:
        """The evidence among the rows of a mask, whichever group they are from."""
        left = positions[first.rows[is_inside[first.rows]]]
        right = positions[second.rows[is_inside[second.rows]]]
        if min(len(left), len(right)) < _MIN_TINY_GROUP_ROWS:
            return -math.inf
        return valley_evidence(positions[is_inside & self._is_counted], left, right)

    def _corridor(self, first: _Group, second: _Group, groups: Iterable[_Group]) -> np.ndarray:
        """A mask of the rows between walls that run along the line, each short of another group's centre.

        Two groups alone are no fair sample: the others take most rows from where the two meet, which leaves
        a waist. But any convex part of a population with a log-concave density has one mode.
        """
        others = [group for group in groups if group is not first and group is not second]
        is_member = np.zeros(len(self._points), bool)
        for group in (first, second, *others):
            is_member[group.rows] = True
        if not others:
            return is_member
        start = first.centre
        stop = second.centre
        along, across = _along_and_across(np.array([group.centre for group in others]), start, stop)
        is_beside = (abs(along - 0.5) < 0.75) & (radii(across) > np.linalg.norm(stop - start) / 4)
        across = across[is_beside]
        limits = across @ start + _WALL * radii(across) ** 2
        return is_member & (across @ self._points.T <= limits[:, None]).all(axis=0)

    def _is_bent(self, first: _Group, second: _Group) -> bool:
        """Whether many rows link the groups in a bow or a ring, whose ends look dense along a line."""
        if min(len(first.rows), len(second.rows)) < _CLOSEST_ROWS or self._unit_vectors is not None:
            return False
        points = self._points[np.concatenate([first.rows[first.core], second.rows[second.core]])]
        along, across = _along_and_across(points, first.centre, second.centre)
        middle = across[abs(along - 0.5) < 0.2]
        if len(middle) < len(points) / 10:
            return False
        sideways = abs(middle @ np.linalg.svd(middle, full_matrices=False)[2][0])
        return bool(sideways.mean() > _BENT * sideways.std())

    def _weigh_closest(self, first: _Group, second: _Group) -> float:
        """The evidence within a ball about the place where two groups come closest."""
        if min(len(first.rows), len(second.rows)) < _CLOSEST_ROWS:
            return -math.inf
        first_core = self._points[first.rows[first.core]]
        second_core = self._points[second.rows[second.core]]
        i, j = divmod(int(cdist(first_core, second_core, "sqeuclidean").argmin()), len(second_core))
        middle = (first_core[i] + second_core[j]) / 2
        distances = radii(self._points - middle)
        evidence = -math.inf
        for n_rows in (_CLOSEST_ROWS // 2, _CLOSEST_ROWS):
            radius = max(np.sort(distances[group.rows])[n_rows - 1] for group in (first, second))
            is_inside = distances <= radius
            parts = [self._group(group.rows[is_inside[group.rows]]) for group in (first, second)]
            evidence = max(evidence, self._weigh_within(is_inside, self._project(*parts), *parts))
        return evidence

    def _project(self, first: _Group, second: _Group) -> np.ndarray:
        """All rows' positions on the discriminant, which is the regression of -1 and 1 on the two groups."""
        if self._unit_vectors is not None:
            return _longitudes(self._unit_vectors, first.rows, second.rows)
        core = np.concatenate([first.rows[first.core], second.rows[second.core]])
        targets = np.repeat([-1.0, 1.0], [len(first.core), len(second.core)])
        mean = self._points[core].mean(axis=0)
        fitted = self._points[core] - mean

        variances, axes = np.linalg.eigh(fitted.T @ fitted)
        n_axes = max(len(core) // ROWS_PER_AXIS, 2)
        kept = np.flatnonzero(variances > 1e-14 * variances[-1])[-n_axes:]
        whitening = axes[:, kept] / np.sqrt(variances[kept] + self._ridge * variances[-1])
        scores = fitted @ whitening
        direction = whitening @ (targets @ scores)
        positions = self._points @ direction - mean @ direction + targets.mean()

        # Without its own row, a prediction is (prediction - leverage * target) / (1 - leverage).
        leverages = np.minimum(np.square(scores).sum(axis=1) + 1 / len(core), 0.99)
        positions[core] = (positions[core] - leverages * targets) / (1 - leverages)
        return positions


def _spaced(n: int, limit: int) -> np.ndarray:
    """At most `limit` evenly spaced numbers under n."""
    return np.linspace(0, n - 1, min(n, limit)).astype(int)


def _along_and_across(
    points: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's place along the line from start (0) to stop (1), and its offset from that line."""
    line = stop - start
    along = (points - start) @ line / (line @ line or 1)
    return along, points - start - along[:, None] * line


def _longitudes(unit_vectors: np.ndarray, first_rows: np.ndarray, second_rows: np.ndarray) -> np.ndarray:
    """The angles along the great circle through the means of two groups.

    A circle or a sphere is hollow, so along a straight line even a uniform one may show a valley.
    """
    start = unit_vectors[first_rows].mean(axis=0)
    stop = unit_vectors[second_rows].mean(axis=0)
    axes, triangle = np.linalg.qr(np.column_stack([stop - start, stop + start]))
    axes *= np.copysign(1, triangle.diagonal())
    return np.arctan2(*(unit_vectors @ axes).T)


def _neighbours(groups: dict[int, _Group]) -> list[tuple[int, int]]:
    """The pairs of labels in which one group is among the other's nearest. The closest pair comes first."""
    labels = list(groups)
    if len(labels) < 2:
        return []
    centres = np.array([group.centre for group in groups.values()])
    distances = squareform(pdist(centres))
    np.fill_diagonal(distances, -1)
    is_near = np.zeros(distances.shape, bool)
    closest = np.argsort(distances, axis=1, kind="stable")[:, 1 : _N_NEIGHBOURS + 1]
    np.put_along_axis(is_near, closest, True, axis=1)
    pairs = np.argwhere(np.triu(is_near | is_near.T))
    order = np.argsort(distances[tuple(pairs.T)], kind="stable")
    return [(labels[first], labels[second]) for first, second in pairs[order]]


def valley_evidence(positions: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """The evidence that the density dips between two groups among the positions on a line.

    The groups only place the windows. Every position counts in them, whichever group it is from.
    """
    left_edges = _peak_edges(left)
    right_edges = _peak_edges(right)
    start = left_edges[len(left_edges) // 2]
    length = right_edges[len(right_edges) // 2] - start
    if not length > 0:
        return -math.inf
    positions = np.sort((positions - start) / length)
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

    Each is the root of the likelihood ratio statistic for two Poisson counts, or 0 for a shallow valley.
    """
    starts = peak_edges[_PEAK_STARTS, None]
    stops = peak_edges[_PEAK_STOPS, None]
    # Both ends of a peak's window are rows, so one of them is not counted.
    peak_counts = np.searchsorted(positions, stops, "right") - np.searchsorted(positions, starts) - 1
    peak_widths = np.maximum(stops - starts, _EDGES[0])  # so that a few ties are not infinitely dense
    totals = np.maximum(peak_counts + valley_counts, 1)
    expected = totals * peak_widths / (peak_widths + _WIDTHS)
    log_ratios = xlogy(peak_counts, peak_counts / expected)
    log_ratios += xlogy(valley_counts, valley_counts / (totals - expected))
    is_deep = valley_counts / _WIDTHS < _DEPTH * peak_counts / peak_widths
    return np.sqrt(2 * abs(log_ratios)) * is_deep
