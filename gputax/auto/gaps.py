"""Evidence that a gap or a valley parts two groups of any shape, from the rows' nearest neighbours alone.

Both tests are our own. Each gives the log of a likelihood ratio against one population. `touch_densely` is a
check on the test along a line, which knows nothing of the border.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

N_NEIGHBOURS = 128

# At lower ranks, a cut that follows the chance holes of one population would show a gap.
_GAP_RANKS = np.array([8, 12, 16, 24, 32, 48, 64])[:, None]
_GAP_FACTORS = np.array([2, 4, 8])
_SADDLE_COUNTS = np.array([2, 4, 8, 16, 32, 64])
_DENSE_SHARE = 0.25  # of a group's rows, which stand for its peak; the densest row alone is too noisy
_PEAK_ROWS = 400  # of a group, from which that share is found
_BALLS_PER_GROUP = 5
_MIN_BALL = 4  # rows
_MAX_BALL = 64  # rows
_BORDER_SHARE = 0.3  # of a ball's rows that are the other group's, if it lies on the border
_TOP_SHARE = 0.1  # of a group's rows, the densest, which stand for its inside
_DIP = 1.12  # times the radius inside, from which the border is sparser


class Neighbours(NamedTuple):
    """Each row's nearest others, nearest first."""

    distances: np.ndarray  # (n, m)
    indices: np.ndarray  # (n, m)


class Side(NamedTuple):
    """One of two groups, with the places at which the other appears among its rows' neighbours."""

    rows: np.ndarray  # (s,): the numbers of its rows
    border: np.ndarray  # (b,): of those that have a neighbour in the other group
    ranks: np.ndarray  # (b,): the place of the first such neighbour, from 0
    is_facing: np.ndarray  # (b,): whether no third group comes before it

    @classmethod
    def of(cls, neighbours: Neighbours, labels: np.ndarray, own: int, other: int) -> "Side":
        rows = np.flatnonzero(labels == own)
        seen = labels.take(neighbours.indices[rows])
        is_border = (seen == other).any(axis=1)
        seen = seen[is_border]
        ranks = (seen == other).argmax(axis=1)
        return cls(rows, rows[is_border], ranks, ranks == (seen != own).argmax(axis=1))


def gap_evidence(first: Side, second: Side, n_neighbours: int) -> float:
    """The evidence that a strip along the whole border is empty, however narrow and curved it is.

    Count the rows that have the other group among their r nearest. Within one population in d dimensions,
    that count grows as r^(1/d), so at most in proportion to r. Across a gap it starts late and grows faster.
    """
    log_ratios = np.minimum(_shortfall(first, n_neighbours), _shortfall(second, n_neighbours))
    return 2 * float(log_ratios.max())


def _shortfall(side: Side, n_neighbours: int) -> np.ndarray:
    """(ranks, factors): by how much too few rows reach the other group within r, of those that do in f r."""
    wide_ranks = _GAP_RANKS * _GAP_FACTORS
    near = np.searchsorted(np.sort(side.ranks), _GAP_RANKS)
    wide = np.searchsorted(np.sort(side.ranks[side.is_facing]), wide_ranks)
    # Even where two parts of a line meet in a point, r / 4 rows of each have the other among their r nearest.
    wide = np.maximum(wide, np.minimum(wide_ranks // 4, len(side.rows)))
    # Past the group's size the count leaps, since even the rows at its far end have run out of fellows.
    size = len(side.rows)
    chances = 1 / np.where(wide_ranks < size, _GAP_FACTORS, np.maximum(_GAP_FACTORS, 2 * size / _GAP_RANKS))
    log_ratios = _binomial_log_ratio(np.minimum(near, wide), wide, chances)
    is_deep = 2 * near < wide * chances  # uneven density alone makes shallower shortfalls
    return np.where(is_deep & (wide_ranks <= n_neighbours), log_ratios, 0)


def saddle_evidence(neighbours: Neighbours, first: Side, second: Side) -> float:
    """The evidence that even the densest place on the border is sparser than the inside of both groups.

    Take the least radius at which balls of c rows link the two groups, as under HDBSCAN's mutual
    reachability. Then count the rows in a ball of that radius inside each group. Counts need no dimension.
    """
    distances = neighbours.distances
    counts = _SADDLE_COUNTS[distances.shape[1] > _SADDLE_COUNTS]
    rows = np.concatenate([first.border, second.border])
    if not len(counts):
        return 0
    ranks = np.concatenate([first.ranks, second.ranks])
    lengths = distances[rows, ranks]
    partners = neighbours.indices[rows, ranks]
    reaches = np.maximum(distances[rows[:, None], counts - 1], distances[partners[:, None], counts - 1])
    reaches = np.maximum(reaches, lengths[:, None])
    radii = reaches.min(axis=0)
    counts = np.maximum(counts, ranks[reaches.argmin(axis=0)] + 1)  # a ball must reach across its link

    inside = np.minimum(
        *(np.searchsorted(_peak_radii(distances, side.rows), radii) for side in (first, second))
    )
    return float(_binomial_log_ratio(counts, np.maximum(counts + inside, 1), 0.5).max())


def touch_densely(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two groups of points meet somewhere at nearly the density of their insides.

    The two halves of a ring do, although a line through both shows a valley. Densities are taken in the
    plane of the discriminant and the longest axis across it, since in many dimensions all look alike.
    """
    step = min(len(first), len(second)) // _PEAK_ROWS + 1
    groups = first[::step], second[::step]
    offsets = np.concatenate([group - group.mean(axis=0) for group in groups])
    scatter = offsets.T @ offsets
    if len(scatter) == 1 or not scatter.any():
        return False
    scatter += 1e-9 * scatter.trace() * np.eye(len(scatter))
    shift = groups[1].mean(axis=0) - groups[0].mean(axis=0)
    along = np.linalg.solve(scatter, shift)
    if not shift @ along > 0:
        return True
    along /= np.linalg.norm(along)
    flatten = np.eye(len(along)) - np.outer(along, along)
    across = np.linalg.eigh(flatten @ scatter @ flatten)[1][:, -1]
    axes = np.column_stack([along, across])
    axes /= np.sqrt(np.diag(axes.T @ scatter @ axes))  # so that the groups are round in the plane
    plane = np.concatenate(groups) @ axes

    is_first = np.arange(len(plane)) < len(groups[0])
    rank = ball_rank(min(map(len, groups)))
    distances, indices = KDTree(plane).query(plane, rank + 1)
    radii = distances[:, -1]
    is_border = (is_first[indices] != is_first[:, None]).mean(axis=1) >= _BORDER_SHARE
    inside = np.sqrt(np.quantile(radii[is_first], _TOP_SHARE) * np.quantile(radii[~is_first], _TOP_SHARE))
    return bool(radii[is_border].min(initial=np.inf) < _DIP * inside)


def ball_rank(n_rows: int) -> int:
    """The neighbour whose distance gives a smooth density in a group of that size."""
    return min(max(n_rows // _BALLS_PER_GROUP, _MIN_BALL), _MAX_BALL)


def _peak_radii(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The radii of balls that hold 1, 2, ... neighbours, where the group is dense."""
    spaced = distances[rows[:: len(rows) // _PEAK_ROWS + 1]]
    return np.sort(spaced, axis=0)[int(_DENSE_SHARE * len(spaced))]


def _binomial_log_ratio(hits: np.ndarray, trials: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    """The evidence that hits are rarer than `chance`; 0 where they are not."""
    expected = trials * chance
    misses = trials - hits
    log_ratios = xlogy(hits, hits / expected) + xlogy(misses, misses / (trials - expected))
    return np.where(hits < expected, log_ratios, 0)
