"""Each row's k nearest among many rows of few features, by SciPy's `KDTree`.

The tree orders equal distances in its own way, while every backend must give the first of equals. So we ask
it for one neighbour more than is needed, and sort ties by index. If the spare neighbour ties with the last
one, there may be more equals that the tree left out, and that row asks again for more spares. Where that
would be no quicker, it is searched by brute force.
"""

from collections.abc import Callable

import numpy as np

from gputax.backend.numba.simd import Matrix
from gputax.backend.runtime import parallel
from gputax.backend.runtime.indexing import slices
from gputax.formulas import METRICS, MetricSpec, squared_gap

NeighbourSearch = Callable[[Matrix, Matrix, MetricSpec, int], tuple[Matrix, Matrix]]

# Minkowski's p, by the term of each metric that orders neighbours as that norm does.
_NORMS = {squared_gap: 2, METRICS["cityblock"].term: 1, METRICS["chebyshev"].term: np.inf}
_MIN_QUERIES = 1024  # fewer do not repay building the tree
_MIN_ROWS_PER_ORTHANT = 1024  # the rows that a tree needs, to prune well, double with each feature
_MIN_ROWS_PER_NEIGHBOUR = 8
_ROWS_PER_SPARE = 512  # brute force measures so many rows in the time that the tree takes for a neighbour
_SPARE_GROWTH = 8
_MAX_FEATURES = 10
_LEAF_SIZE = 24
_PART_NEIGHBOURS = 1 << 15  # what a thread asks the tree for at a time
_MIN_PART_ROWS = 256


def suits(X: Matrix, Y: Matrix | None, measure: MetricSpec, k: int) -> bool:
    """Whether the tree knows the metric, and beats brute force."""
    m, d = X.shape if Y is None else Y.shape
    return (
        measure.metric.term in _NORMS
        and measure.weights is None
        and len(X) >= _MIN_QUERIES
        and m >= max(_MIN_ROWS_PER_ORTHANT << d, _MIN_ROWS_PER_NEIGHBOUR * k)
        and d <= _MAX_FEATURES
    )


def nearest(
    X: Matrix, Y: Matrix | None, measure: MetricSpec, k: int, brute_force: NeighbourSearch
) -> tuple[Matrix, Matrix]:
    """As `Backend.nearest`."""
    from scipy.spatial import KDTree

    others = X if Y is None else Y
    wanted = k + 1 if Y is None else k  # within X, a row also finds itself
    norm = _NORMS[measure.metric.term]
    tree = KDTree(others, leafsize=_LEAF_SIZE, balanced_tree=False, compact_nodes=False)
    all_distances = np.empty((len(X), k), X.dtype)
    all_indices = np.empty((len(X), k), np.int64)

    def search_with_spares(queries: Matrix, n_spare: int) -> tuple[Matrix, Matrix]:
        if n_spare * _ROWS_PER_SPARE > len(others):
            return brute_force(queries, others, measure, wanted)
        lengths, indices = tree.query(queries, wanted + n_spare, p=norm)
        distances = measure.metric.finish(lengths**2 if norm == 2 else lengths, 0, norm).astype(X.dtype)
        _sort_ties_by_index(distances, indices)

        open_ties = np.flatnonzero(distances[:, -1] == distances[:, wanted - 1])
        distances = distances[:, :wanted]
        indices = indices[:, :wanted]
        n_more = _SPARE_GROWTH * n_spare
        for some in slices(len(open_ties), max(_PART_NEIGHBOURS // n_more, _MIN_PART_ROWS)):
            tied = open_ties[some]
            distances[tied], indices[tied] = search_with_spares(queries[tied], n_more)
        return distances, indices

    def search(part: slice) -> None:
        # In the tree's own order, one query visits the leaves that the last one left in the cache.
        rows = tree.indices[part] if Y is None else np.arange(part.start, part.stop)
        distances, indices = search_with_spares(X[rows], 1)
        if Y is None:
            distances, indices = _without_own(distances, indices, rows)
        all_distances[rows] = distances
        all_indices[rows] = indices

    parallel.run(search, slices(len(X), max(_PART_NEIGHBOURS // wanted, _MIN_PART_ROWS)))
    return all_distances, all_indices


def _sort_ties_by_index(distances: Matrix, indices: Matrix) -> None:
    """Reorders `indices` in place. Each row of `distances` is sorted already."""
    tied = np.flatnonzero((distances[:, 1:] == distances[:, :-1]).any(axis=1))
    order = np.lexsort((indices[tied], distances[tied]))
    indices[tied] = np.take_along_axis(indices[tied], order, axis=1)


def _without_own(distances: Matrix, indices: Matrix, rows: np.ndarray) -> tuple[Matrix, Matrix]:
    """Drop one neighbour of each row: the row itself or, if its equals have crowded it out, the last."""
    kept = indices != rows[:, None]
    kept[:, -1] &= ~kept.all(axis=1)
    k = indices.shape[1] - 1
    return distances[kept].reshape(-1, k), indices[kept].reshape(-1, k)
