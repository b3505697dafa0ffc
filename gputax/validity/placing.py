"""Places objects under any metric as Euclidean points, among which `valleys` can look."""

from typing import Any

import numpy as np

from gputax.backend import NUMPY_BACKEND, as_host
from gputax.data import ArrayLike, as_matrix, open_distances, unit_rows, z_scores
from gputax.projection.initial_map import classical_scaling
from gputax.validity.coordinates import MAX_AXES
from gputax.validity.far_rows import is_unbounded

_ANGULAR_METRICS = ("cosine", "correlation")
_UNIT_FREE_METRICS = ("mahalanobis", "seuclidean", "within")


def has_coordinates(metric: str, options: dict[str, Any]) -> bool:
    """Whether the rows themselves serve as points, so that no table of distances is needed."""
    return not options and (is_unbounded(metric) or metric in _ANGULAR_METRICS + _UNIT_FREE_METRICS)


def as_points(X: ArrayLike, metric: str, options: dict[str, Any], backend: str) -> np.ndarray:
    """(n, any), on the host."""
    if not has_coordinates(metric, options):
        with open_distances(X, metric, options, backend, passes=1) as source:
            ids = np.arange(source.n)
            unit = float(source.distance_rows(ids[:1])(slice(None)).max()) or 1.0
            return classical_scaling(source, ids, MAX_AXES, unit, np.random.default_rng(0))
    rows = as_host(as_matrix(X)).astype(float)
    if metric in _ANGULAR_METRICS:
        return unit_rows(NUMPY_BACKEND, rows, centred=metric == "correlation")[0]
    if metric in _UNIT_FREE_METRICS:
        return z_scores(rows, rows.mean(axis=0), rows.std(axis=0))
    return rows
