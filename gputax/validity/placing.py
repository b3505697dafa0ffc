"""Places objects under any metric as Euclidean points, among which `valleys` can look."""

from typing import Any, NamedTuple

import numpy as np

from gputax.backend import NUMPY_BACKEND, as_host
from gputax.data import (
    ArrayLike,
    DistanceSource,
    MetricDistances,
    as_matrix,
    open_distances,
    unit_rows,
    z_scores,
)
from gputax.formulas import MISSING
from gputax.projection.initial_map import classical_scaling
from gputax.validity.coordinates import MAX_AXES
from gputax.validity.far_rows import is_unbounded

_ANGULAR_METRICS = ("cosine", "correlation")
_UNIT_FREE_METRICS = ("mahalanobis", "seuclidean", "within")


class Placement(NamedTuple):
    points: np.ndarray  # (n, any), on the host
    is_fitted: bool  # to distances; then its minor axes are bent, and must not be blown up


def place(source: DistanceSource, ids: np.ndarray) -> Placement:
    """Points for these objects: their own rows where those serve, and else by classical scaling."""
    backend = source.backend
    if isinstance(source, MetricDistances) and source.operands.measure.weights is None:
        metric = source.operands.measure.metric
        rows = backend.to_host(source.operands.X.take(backend.xp.asarray(ids), axis=0)).astype(float)
        if source.coding is not None:
            return Placement(_gower_points(rows), is_fitted=False)
        are_bits = bool(np.isin(rows, (0, 1)).all())
        if metric.degree or metric.prepare or are_bits:
            return Placement(rows, is_fitted=False)
    unit = float(source.distance_rows(ids[:1], ids)(slice(None)).max())
    if not unit:
        return Placement(np.zeros((len(ids), 1)), is_fitted=False)
    return Placement(classical_scaling(source, ids, MAX_AXES, unit, np.random.default_rng(0)), is_fitted=True)


def _gower_points(codes: np.ndarray) -> np.ndarray:
    """A column from 0 to 1 for each coded one. In those, the steps between categories are seen as steps."""
    points = np.zeros_like(codes)
    rng = np.random.default_rng(0)
    for column, out in zip(codes.T, points.T, strict=True):
        is_known = column != MISSING
        known = column[is_known]
        if not len(known):
            continue
        if known.max() > 1:  # unordered categories; with the commonest first, their counts have no valley
            _, places, counts = np.unique(known, return_inverse=True, return_counts=True)
            known = np.argsort(np.argsort(-counts, kind="stable"))[places] / max(len(counts) - 1, 1)
        out[is_known] = known
        out[~is_known] = rng.choice(known, len(out) - len(known))  # any one value would make a peak
    return points


def has_coordinates(metric: str, options: dict[str, Any]) -> bool:
    """Whether the rows themselves serve as points, so that no table of distances is needed."""
    return not options and (is_unbounded(metric) or metric in _ANGULAR_METRICS + _UNIT_FREE_METRICS)


def as_points(X: ArrayLike, metric: str, options: dict[str, Any], backend: str) -> np.ndarray:
    """(n, any), on the host."""
    if not has_coordinates(metric, options):
        with open_distances(X, metric, options, backend, passes=1) as source:
            return place(source, np.arange(source.n)).points
    rows = as_host(as_matrix(X)).astype(float)
    if metric in _ANGULAR_METRICS:
        return unit_rows(NUMPY_BACKEND, rows, centred=metric == "correlation")[0]
    if metric in _UNIT_FREE_METRICS:
        return z_scores(rows, rows.mean(axis=0), rows.std(axis=0))
    return rows
