"""Finds the rows that lie far from the rest under an estimator's metric, such as those with a no-data code.

A single one would decide every criterion, so `choose_k` and `stability` treat them apart. This is our own
method; `gputax.data.bulk` defines "far".
"""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from gputax.backend import Job, as_host
from gputax.data import ArrayLike, Bulk, as_matrix, find_bulk, find_bulk_of_distances, open_dense
from gputax.distance import cdist, nearest
from gputax.formulas import METRICS
from gputax.partition import gaussians
from gputax.partition.far_groups import group_far_rows
from gputax.validity.refitting import metric_of
from gputax.validity.subsets import take_objects
from gputax.validity.valleys import MIN_GROUP_ROWS

_SMALL_GROUP = 30  # up to this many rows are too few to look for clusters among
_PROBES = 16  # objects of a precomputed matrix, among which the most central is sought
_OUTLYING = 3  # times the radius that holds 90% of the rows, beyond which a row may be an outlier
_SAMPLE_ROWS = 2000  # that give the centre, and of the outlying ones, among which company is sought


class FarRows(NamedTuple):
    """The far rows, which fall into groups that lie far from each other too."""

    rows: np.ndarray  # the numbers of all of them, ascending
    n_simple_groups: int  # groups that are one cluster each, since they are small or share a far value
    large_groups: list[np.ndarray]  # the rows of each other group, which may hold several clusters
    largest: int  # the number of rows in the largest group


def find_far_rows(X: ArrayLike, estimator: BaseEstimator, backend: str) -> FarRows | None:
    """None if there are none, or if X is not a table of numbers, which is for the estimator to judge."""
    metric = metric_of(estimator)
    unit_free = is_unit_free(estimator)
    try:
        if metric == "precomputed":
            return _far_in_distances(X)
        if unit_free or is_unbounded(metric):
            return _far_in_features(X, unit_free, backend)
    except (TypeError, ValueError):
        pass
    return None


def find_outliers(X: ArrayLike, estimator: BaseEstimator, backend: str) -> np.ndarray:
    """The numbers of the rows that lie well outside the rest, with too little company to be a group.

    They are less extreme than far rows, but each would still draw a cluster to itself.
    """
    metric = metric_of(estimator)
    if metric != "precomputed" and not is_unbounded(metric):
        return np.empty(0, int)
    array = as_matrix(X)
    sample = as_host(array[:: len(array) // _SAMPLE_ROWS + 1])
    if metric == "precomputed":
        radii = sample[np.median(sample, axis=1).argmin()]
    else:
        radii = as_host(cdist(array, np.median(sample, axis=0)[None], backend=backend))[:, 0]
    core = np.quantile(radii, 0.9)
    outlying = np.flatnonzero(radii > _OUTLYING * core)
    if len(outlying) < MIN_GROUP_ROWS:
        return outlying

    company = outlying[:: len(outlying) // _SAMPLE_ROWS + 1]
    rows = as_host(take_objects(array, outlying, metric))
    if metric == "precomputed":
        reaches = np.sort(rows, axis=1)[:, MIN_GROUP_ROWS - 1]
    else:
        distances, _ = nearest(rows, take_objects(array, company, metric), MIN_GROUP_ROWS, backend=backend)
        reaches = as_host(distances)[:, -1]
    return outlying[reaches > 2 * core]


def is_unit_free(estimator: BaseEstimator) -> bool:
    """Whether the estimator measures each feature on its own scale."""
    if hasattr(estimator, "covariance_type"):
        return gaussians.is_unit_free(estimator.covariance_type)
    return metric_of(estimator) in ("mahalanobis", "seuclidean", "within")


def is_unbounded(metric: object) -> bool:
    """Whether distances grow with the scale of the data. Under cosine, say, no row can be far."""
    return isinstance(metric, str) and metric in METRICS and METRICS[metric].degree > 0


def _far_in_distances(X: ArrayLike) -> FarRows | None:
    """An object's one feature is taken to be its distance from a central object."""
    matrix = as_matrix(X)
    step = len(matrix) // _PROBES + 1
    radii, bulk = find_bulk_of_distances(as_host(matrix[::step]))
    if bulk is None:
        return None
    rows = np.flatnonzero(bulk.far_cells(radii))
    return _sort_into_groups(rows, radii[rows], bulk)


def _far_in_features(X: ArrayLike, unit_free: bool, backend: str) -> FarRows | None:
    array = as_matrix(X)
    with open_dense(array, backend, Job(len(array), 0, array.size)) as dataset:
        bulk = find_bulk(dataset, unit_free)
        if bulk is None:
            return None
        rows = np.flatnonzero(dataset.backend.to_host(bulk.far_rows(dataset)))
        values = dataset.take_rows(rows).astype(float)
    return _sort_into_groups(rows, values, bulk)


def _sort_into_groups(rows: np.ndarray, values: np.ndarray, bulk: Bulk) -> FarRows:
    """`rows` are the numbers of the far rows, and `values` their features."""
    groups = group_far_rows(values, bulk)
    large_groups = []
    for group in np.flatnonzero(np.bincount(groups) > _SMALL_GROUP):
        members = values[groups == group]
        is_shared = (members == members[0]).all(axis=0)
        is_no_data_code = is_shared & bulk.far_cells(members[0])
        if not is_no_data_code.any():
            large_groups.append(rows[groups == group])
    n_groups = int(groups.max()) + 1
    return FarRows(rows, n_groups - len(large_groups), large_groups, int(np.bincount(groups).max()))
