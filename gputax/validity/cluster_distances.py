"""Each object's distances to its own cluster and to the nearest other one, with no distance matrix.

The objects are sorted by cluster, so that in a block of the matrix's rows each cluster is one run of columns,
which one pass reduces to a sum or an extreme.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputax.backend import Array, Backend, fusable
from gputax.data import DistanceSource, MetricDistances
from gputax.formulas import MetricSpec
from gputax.validity.groups import Groups


class OwnAndOther(NamedTuple):
    """Two numbers for each object: those of the silhouette or, with `extremes`, of Dunn's index."""

    own: np.ndarray  # the sum of its distances within its cluster; or the greatest of them
    other: np.ndarray  # its least mean distance to another cluster; or its least distance to one


def own_and_other(source: DistanceSource, groups: Groups, extremes: bool) -> OwnAndOther:
    """The results are on the host, in the objects' original order. Those of noise are 0."""
    backend = source.backend
    if isinstance(source, MetricDistances):
        rows = source.operands.X.take(backend.xp.asarray(groups.order), axis=0)
        by_cluster = own_and_other_of_rows(backend, rows, source.operands.measure, groups.sizes, extremes)
    else:
        by_cluster = _reduce_blocks(backend, source.distance_rows(groups.order), groups.sizes, extremes)
    results = np.zeros((2, source.n))
    results[:, groups.order] = backend.to_host(by_cluster)
    return OwnAndOther(*results)


@fusable
def own_and_other_of_rows(
    backend: Backend, rows: Array, measure: MetricSpec, sizes: np.ndarray, extremes: bool
) -> Array:
    """`OwnAndOther` as a float64 array of shape (2, n), for rows that are sorted into clusters of `sizes`."""
    return _reduce_blocks(backend, lambda some: backend.distances(rows[some], rows, measure), sizes, extremes)


def _reduce_blocks(
    backend: Backend, distances_from: Callable[[slice], Array], sizes: np.ndarray, extremes: bool
) -> Array:
    xp = backend.xp
    n = int(sizes.sum())
    starts = xp.asarray((np.cumsum(sizes) - sizes).astype(np.int64))
    codes = xp.asarray(np.repeat(np.arange(len(sizes)), sizes))
    divisors = xp.asarray(sizes)
    results = xp.empty((2, n))

    def fill(rows: slice) -> None:
        distances = distances_from(rows)
        # Both tables have a row for each object, and a column for each cluster.
        if extremes:
            own_table = backend.group_reduce(distances, starts, "maximum")
            other_table = backend.group_reduce(distances, starts, "minimum")
        else:
            own_table = backend.group_reduce(distances, starts, "add").astype(float)
            other_table = own_table / divisors
        own_cells = (xp.arange(len(distances)), codes[rows])
        other_table[own_cells] = np.inf
        results[:, rows] = xp.stack([own_table[own_cells], other_table.min(axis=1)])

    for_distance_blocks(backend, fill, n, n)
    return results


def for_distance_blocks(backend: Backend, work: Callable[[slice], None], n_rows: int, n_columns: int) -> None:
    """Call `work` on each block of the rows of a distance matrix."""
    # Blocks of a few rows are slow, so a long row is counted as shorter than it is. A block then keeps
    # 96 rows, as long as that takes no more than 16 times the scratch space.
    row_width = min(n_columns, max(backend.scratch // 96, n_columns // 16))
    backend.for_blocks(work, n_rows, row_width)
