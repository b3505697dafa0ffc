"""Agglomerative clustering: the two nearest clusters merge, until one is left. This file chooses how.

- A small table without ties goes to SciPy's `linkage`.
- Single linkage is read off the minimum spanning tree (`spanning.py`).
- Ward, centroid and median linkage of rows search among the clusters' centres, and need no matrix.
- All else updates a condensed matrix by the Lance-Williams formula.

The last two share the algorithms of `merging.py`.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np

from gputax.checks import check_choice
from gputax.data import DistanceSource, MetricDistances, as_parameter
from gputax.formulas import LINKAGES, METRICS, Linkage
from gputax.hierarchy.clusters import CentroidClusters, MatrixClusters
from gputax.hierarchy.merging import Merges, merge_all
from gputax.hierarchy.spanning import spanning_tree
from gputax.hierarchy.trees import from_edges
from gputax.progress import Tick

LinkageMethod: TypeAlias = str | Sequence[float] | np.ndarray  # a name, or four Lance-Williams coefficients

SCIPY_FROM = 16  # objects; fewer do not show whether distances tie
_SCIPY_UP_TO = 2048  # objects
_SCIPY_METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
_SCIPY_MAX_TIED = 1 / 16  # of a sample of the distances; with more, heights would most likely tie too
_WIDE_MIN_FEATURES = 64
_WIDE_MAX_ROWS = 4096


def parse_linkage(method: LinkageMethod, beta: float) -> Linkage:
    """The linkage that the user's arguments stand for. Only "flexible" uses `beta`."""
    if not isinstance(method, str):
        coefficients = as_parameter(method, "The Lance-Williams coefficients", (4,))
        return Linkage.from_coefficients(*coefficients.tolist())
    check_choice("The linkage", method, [*LINKAGES, "flexible"])
    if method != "flexible":
        return LINKAGES[method]
    if not (isinstance(beta, Real) and -1 <= float(beta) < 1):
        raise ValueError(f"beta must be at least -1 and under 1; got {beta!r}.")
    alpha = (1 - float(beta)) / 2
    return Linkage.from_coefficients(alpha, alpha, float(beta), 0.0)


def needs_matrix(linkage: Linkage) -> bool:
    """Whether a tree of many rows takes the matrix of all their distances."""
    return linkage is not LINKAGES["single"] and not linkage.uses_centres


def agglomerate(
    source: DistanceSource, linkage: Linkage, tick: Tick, weights: np.ndarray | None = None
) -> np.ndarray:
    """The linkage matrix. An object with a weight counts as a cluster of that size."""
    if linkage.uses_centres and isinstance(source, MetricDistances):
        check_euclidean(source)
    scipy_may_be_quicker = source.backend.shares_host_memory and not source.backend.compiles_kernels
    if weights is None and scipy_may_be_quicker:
        Z = _try_scipy(source, linkage)
        if Z is not None:
            tick(len(Z))
            return Z
    if linkage is LINKAGES["single"]:
        tree = spanning_tree(source, tick)
        return from_edges(tree.edges, tree.lengths)

    sizes = np.ones(source.n) if weights is None else weights.astype(float)
    if linkage.uses_centres and isinstance(source, MetricDistances) and not _is_wide(source):
        merges = _merge_centres(source, linkage, sizes, tick)
    else:
        merges = merge_all(MatrixClusters(source, linkage, sizes), tick)
    return from_edges(merges.pairs, merges.heights)


def check_euclidean(source: MetricDistances) -> None:
    takes_root = source.operands.measure.metric.finish is METRICS["euclidean"].finish
    if not (source.by_squares and takes_root):
        raise ValueError(
            "Ward, centroid and median linkage are defined for Euclidean distances only: use the metric "
            '"euclidean", "seuclidean" or "mahalanobis", or another linkage.'
        )


def _is_wide(source: MetricDistances) -> bool:
    """With many features and few rows, a matrix is updated sooner than the centres are searched."""
    rows = source.operands.X
    return rows.shape[1] >= _WIDE_MIN_FEATURES and source.n <= _WIDE_MAX_ROWS and rows.dtype == np.float64


def _merge_centres(source: MetricDistances, linkage: Linkage, sizes: np.ndarray, tick: Tick) -> Merges:
    """Equal rows merge first, at height 0, since a search among many of them takes quadratic time."""
    distinct_ids, duplicates = source.distinct()
    originals, copies = duplicates.T
    np.add.at(sizes, originals, sizes[copies])
    sizes[copies] = 0
    tick(len(duplicates))
    zeros = np.zeros(len(duplicates))
    if len(distinct_ids) == 1:
        return Merges(duplicates, zeros)
    pairs, heights = merge_all(CentroidClusters(source, linkage, sizes), tick)
    return Merges(np.concatenate([duplicates, pairs]), np.concatenate([zeros, heights]))


def _try_scipy(source: DistanceSource, linkage: Linkage) -> np.ndarray | None:
    """A small tree is quickest in SciPy's compiled loop. Its rule for ties differs, so ties give None."""
    from scipy.cluster import hierarchy

    method = next((name for name in _SCIPY_METHODS if LINKAGES[name] is linkage), None)
    if method is None or not SCIPY_FROM <= source.n <= _SCIPY_UP_TO:
        return None
    if not isinstance(source, MetricDistances) or _has_many_ties(source):
        return None
    matrix = np.empty(math.comb(source.n, 2))
    source.backend.pairwise(source.operands.X, None, source.operands.measure, matrix)
    Z = hierarchy.linkage(matrix, method)
    height_steps = np.diff(np.sort(Z[:, 2]), prepend=0)
    if not height_steps.all():  # two heights tie, or one is 0
        return None
    Z[:, 2] = source.to_user_units(Z[:, 2])
    return Z


def _has_many_ties(source: MetricDistances) -> bool:
    """Judged by the distances from the first two rows to the rest."""
    rows = source.operands.X
    sample = np.sort(source.backend.distances(rows[:2], rows[2:], source.searched), axis=None)
    n_tied = int(np.count_nonzero(sample[1:] == sample[:-1]))
    return n_tied > _SCIPY_MAX_TIED * len(sample)
