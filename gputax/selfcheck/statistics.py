"""Checks of the passes of Sammon's map, k-medoids, cluster quality, Kendall's tau and regions."""

from functools import partial
from typing import get_args

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from gputax.backend import Array, Reduction
from gputax.formulas import METRICS, MetricSpec
from gputax.partition.swaps import swap_costs
from gputax.projection.sammon import stress_sums
from gputax.selfcheck.distances import some_rows
from gputax.selfcheck.trials import Case, Setting, Trial, relative_error, share_wrong
from gputax.similarity.kendall import concordant_surplus
from gputax.similarity.ranks import rank_columns
from gputax.validity.cluster_distances import own_and_other_of_rows


def _block(setting: Setting) -> tuple[np.ndarray, np.ndarray, str]:
    """Some rows, and the distances from the first 200 to all."""
    X = setting.blobs(setting.rows(5000), 5)
    return X, cdist(X[:200], X).astype(X.dtype), f"200 x {len(X):,}"


def _stress(setting: Setting) -> Trial:
    X, block, shape = _block(setting)
    points = X[:, :2] - 100
    gaps = points[:200, None].astype(float) - points
    mapped = np.linalg.norm(gaps, axis=2)
    given = block.astype(float)
    weights = 1 / np.where(given > 0, given, np.inf)
    slopes = weights * (1 - given / np.where(mapped > 0, mapped, np.inf))
    terms = (
        weights,
        weights * (given - mapped) ** 2,
        weights * given**2,
        *(slopes * gaps.transpose(2, 0, 1)),
    )
    right = np.column_stack([each.sum(axis=1) for each in terms])
    distances = setting.put(block)
    axes = setting.put(points.T)
    return Trial(
        shape,
        lambda: stress_sums(setting.backend, distances, 0, axes, 1.0, -1.0),
        lambda found: max(map(relative_error, setting.get(found).T, right.T)),
    )


def _swaps(setting: Setting) -> Trial:
    _, block, shape = _block(setting)
    to_medoids = block[:5].astype(float)
    first, second = np.sort(to_medoids, axis=0)[:2]
    labels = to_medoids.argmin(axis=0)
    without = [np.where(labels == medoid, second, first) for medoid in range(5)]
    changes = np.column_stack([(np.minimum(block, rest) - first).sum(axis=1) for rest in without])
    distances = setting.put(block)
    return Trial(
        f"{shape}, k = 5",
        lambda: swap_costs(setting.backend, distances, labels, first, second, 5),
        lambda found: relative_error(found, changes, first.sum()),
    )


def _groups(how: Reduction, setting: Setting) -> Trial:
    _, block, shape = _block(setting)
    starts = np.array([0, 1, 40, 171], np.int64)
    right = np.column_stack(
        [getattr(np, how).reduce(run, 1, float) for run in np.split(block, starts[1:], 1)]
    )
    distances = setting.put(block)
    firsts = setting.put(starts)
    return Trial(
        shape,
        lambda: setting.backend.group_reduce(distances, firsts, how),
        lambda found: relative_error(setting.get(found), right),
    )


def _own_and_other(extremes: bool, setting: Setting) -> Trial:
    X = setting.blobs(setting.rows(3000), 5)
    sizes = np.array([1, 130, len(X) - 131])
    codes = np.repeat(np.arange(3), sizes)
    judged = some_rows(len(X))
    runs = np.split(cdist(X[judged], X), np.cumsum(sizes)[:-1], axis=1)
    own_table = np.column_stack([run.max(axis=1) if extremes else run.sum(axis=1) for run in runs])
    other_table = np.column_stack([run.min(axis=1) if extremes else run.mean(axis=1) for run in runs])
    is_own = codes[judged, None] == np.arange(3)
    right = [own_table[is_own], np.where(is_own, np.inf, other_table).min(axis=1)]
    rows = setting.put(X)
    measure = MetricSpec(METRICS["euclidean"])
    return Trial(
        f"{len(X):,} x 5, k = 3",
        lambda: own_and_other_of_rows(setting.backend, rows, measure, sizes, extremes),
        lambda found: max(map(relative_error, setting.get(found)[:, judged], right)),
    )


def _kendall(n: int, setting: Setting) -> Trial:
    X = (setting.blobs(n, 6) * 8).round()
    values = setting.put(X)
    signs = np.sign(X[:, None] - X, dtype=float).reshape(-1, 6)
    pairs = np.triu_indices(6, 1)
    return Trial(
        f"{n} x 6",
        lambda: concordant_surplus(setting.backend, rank_columns(setting.backend, values)),
        lambda found: share_wrong(found[pairs], (signs.T @ signs)[pairs] / 2),
    )


def _regions(setting: Setting) -> Trial:
    mask = setting.rng.random((setting.rows(1000), 1000)) < 0.5
    right, count = ndimage.label(mask)
    given = setting.put(mask)

    def error(found: Array) -> float:
        """The regions may be numbered in any order."""
        labels = setting.get(found).astype(np.int64)
        counts = np.array([len(np.unique(each)) for each in (labels, labels * (count + 1) + right)])
        return max(share_wrong(labels > 0, mask), share_wrong(counts, np.full(2, count + 1)))

    return Trial(f"{len(mask):,} x 1,000 pixels", lambda: setting.backend.connected_components(given), error)


CASES = [
    Case("stress", _stress),
    Case("swaps of medoids", _swaps),
    *(Case(f"groups, {how}", partial(_groups, how)) for how in get_args(Reduction)),
    Case("distances to clusters, sums", partial(_own_and_other, False)),
    Case("distances to clusters, extremes", partial(_own_and_other, True)),
    Case("Kendall's tau, few rows", partial(_kendall, 201), ("float32",)),
    Case("Kendall's tau", partial(_kendall, 701), ("float32",)),
    Case("regions", _regions, ("bool",)),
]
