"""Checks of the searches and merges behind trees and density methods, against SciPy's distances."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from gputax.backend import NO_GROUP, REMOVED, Array, DistancesAndIndices, Neighbourhoods, PairAdjustment
from gputax.formulas import LINKAGES, SQEUCLIDEAN, AdjustmentRule, mutual_reachability, ward_distance
from gputax.selfcheck.distances import some_rows
from gputax.selfcheck.trials import Case, Setting, Trial, relative_error, share_wrong

_GROUP_SIZE = 3
_MERGING_PAIRS = 50
_NEIGHBOURS = 20


class _AdjustmentCheck(NamedTuple):
    rule: AdjustmentRule
    reference: AdjustmentRule  # the same, written another way
    draw_values: Callable[[np.ndarray, np.random.Generator], np.ndarray]  # one for each row of X


def _draw_sizes(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(1, 9, len(X)).astype(float)


def _draw_core_distances(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About as large as a point's squared distance to its nearest, so that any of the three may decide."""
    to_nearest = np.sort(cdist(X[:9], X, "sqeuclidean"), axis=1)[:, 1]
    return rng.uniform(0, 2 * np.median(to_nearest), len(X))


_WARD = _AdjustmentCheck(
    ward_distance, lambda distance, own, other: distance * 2 / (1 / own + 1 / other), _draw_sizes
)
_REACHABILITY = _AdjustmentCheck(
    mutual_reachability, lambda distance, own, other: distance.clip(own).clip(other), _draw_core_distances
)


def _search_error(result: DistancesAndIndices, judged: np.ndarray | slice, expected: np.ndarray) -> float:
    """How far the distances, and those of the slots that were found, are from the least.

    `expected` runs from the judged queries to every slot, and is infinite for those that may not be found.
    """
    distances, neighbours = result
    least = expected.min(axis=1)
    to_neighbours = expected[np.arange(len(expected)), neighbours[judged]]
    return max(relative_error(distances[judged], least), relative_error(to_neighbours, least))


def _point_trial(n: int, d: int, check: _AdjustmentCheck | None, setting: Setting) -> Trial:
    """Every eighth point searches. The backend chooses from n and d whether to build a k-d tree."""
    X = setting.blobs(setting.rows(n), d)
    adjustment = None
    if check is not None:
        values = check.draw_values(X, setting.rng)
        adjustment = PairAdjustment(check.rule, values.copy())
    search = setting.backend.point_search(setting.put(X.copy()), np.arange(len(X)), SQEUCLIDEAN, adjustment)
    ids = search.ids
    search.regroup(slice(None), ids // _GROUP_SIZE)

    queries = np.arange(0, len(X), 8)
    judged = some_rows(len(queries))[::4]
    judged_ids = ids[queries[judged]]
    expected = cdist(X[judged_ids], X[ids], "sqeuclidean")
    if check is not None:
        expected = check.reference(expected, values[judged_ids, None], values[ids])
    expected[judged_ids[:, None] // _GROUP_SIZE == ids // _GROUP_SIZE] = np.inf
    return Trial(
        f"{len(queries):,} in {len(X):,} x {d}",
        lambda: search.nearest(queries),
        lambda result: _search_error(result, judged, expected),
    )


def _matrix_trial(setting: Setting) -> Trial:
    """Objects 0 and 1, 2 and 3, and so on merge under average linkage. Then all that are left search."""
    n = setting.rows(1500)
    condensed = pdist(setting.blobs(n, 5)).astype(setting.dtype)
    matrix = setting.put(condensed)
    ids = 2 * np.arange(_MERGING_PAIRS)
    mates = ids + 1
    remaining = np.delete(np.arange(n), mates)

    expected = squareform(condensed).astype(float)
    expected[ids] = (expected[ids] + expected[mates]) / 2
    expected[:, ids] = (expected[:, ids] + expected[:, mates]) / 2
    expected[:, mates] = np.inf
    np.fill_diagonal(expected, np.inf)

    def run() -> DistancesAndIndices:
        search = setting.backend.matrix_search(matrix.copy(), n, np.arange(n))
        search.regroup(mates, REMOVED)
        search.merge(ids, mates, np.ones(n), LINKAGES["average"])
        return search.nearest(remaining)

    return Trial(
        f"{n:,} objects", run, lambda result: _search_error(result, slice(None), expected[remaining])
    )


def _neighbourhoods(n: int, d: int, setting: Setting) -> tuple[Neighbourhoods, np.ndarray, np.ndarray]:
    """With some of their slots, and the distances from those to all. Whole numbers make these exact."""
    X = np.round(8 * setting.blobs(setting.rows(n), d))
    search = setting.backend.point_neighbourhoods(setting.put(X), np.arange(len(X)), SQEUCLIDEAN)
    points = X[setting.get(search.ids)]
    slots = np.unique(some_rows(len(X)))
    return search, slots, cdist(points[slots], points, "sqeuclidean")


def _k_nearest_trial(n: int, d: int, setting: Setting) -> Trial:
    search, slots, expected = _neighbourhoods(n, d, setting)
    least = np.sort(expected, axis=1)[:, :_NEIGHBOURS]

    def error(result: tuple[Array, Array]) -> float:
        distances, neighbours = map(setting.get, result)
        to_neighbours = np.take_along_axis(expected, neighbours, axis=1)
        return max(share_wrong(distances, least), share_wrong(to_neighbours, least))

    shape = f"{len(slots):,} in {len(search.ids):,} x {d}"
    return Trial(shape, lambda: search.k_nearest(setting.put(slots), _NEIGHBOURS), error)


def _radius_trial(n: int, d: int, setting: Setting) -> Trial:
    """The weight and the least other group within a radius on which some pairs lie."""
    search, slots, expected = _neighbourhoods(n, d, setting)
    m = len(search.ids)
    radius = float(np.median(np.sort(expected, axis=1)[:, _NEIGHBOURS]))
    weights = setting.rng.integers(4, size=m).astype(float)
    groups = setting.rng.integers(REMOVED, m // _GROUP_SIZE, m, np.int32)
    search.regroup(setting.put(groups))
    is_near = expected <= radius
    is_found = is_near & (groups != groups[slots, None]) & (groups != REMOVED)
    least = np.where(is_found, groups, NO_GROUP).min(axis=1)

    def run() -> tuple[Array, Array]:
        queries = setting.put(slots)
        sums = search.weight_within(queries, radius, setting.put(weights), np.inf)
        return sums, search.least_group_within(queries, radius)

    def error(result: tuple[Array, Array]) -> float:
        sums, found = map(setting.get, result)
        return max(share_wrong(sums, is_near @ weights), share_wrong(found, least))

    return Trial(f"{len(slots):,} in {m:,} x {d}", run, error)


def _scatter_trial(setting: Setting) -> Trial:
    n = setting.rows(100_000)
    places = setting.rng.integers(n // 8, size=n, dtype=np.int32)
    values = setting.rng.uniform(size=n).astype(setting.dtype)
    expected = np.ones(n // 8, setting.dtype)
    np.minimum.at(expected, places, values)

    def run() -> Array:
        least = setting.put(np.ones_like(expected))
        setting.backend.minimum_at(least, setting.put(places), setting.put(values))
        return least

    return Trial(f"{n:,} values", run, lambda least: share_wrong(setting.get(least), expected))


CASES = [
    Case("search among points", partial(_point_trial, 4_000, 12, None)),
    Case("search among points, Ward", partial(_point_trial, 4_000, 12, _WARD)),
    Case("search among points, HDBSCAN", partial(_point_trial, 4_000, 12, _REACHABILITY)),
    Case("search in a k-d tree", partial(_point_trial, 70_000, 3, None)),
    Case("search in a k-d tree, Ward", partial(_point_trial, 70_000, 3, _WARD)),
    Case("search in a k-d tree, HDBSCAN", partial(_point_trial, 70_000, 3, _REACHABILITY)),
    Case("merge and search in a matrix", _matrix_trial),
    Case("k nearest among points", partial(_k_nearest_trial, 4_000, 16)),
    Case("k nearest in a k-d tree", partial(_k_nearest_trial, 70_000, 3)),
    Case("within a radius", partial(_radius_trial, 4_000, 9)),
    Case("within a radius in a k-d tree", partial(_radius_trial, 70_000, 3)),
    Case("scattered minima", _scatter_trial),
]
