"""Density-based clustering validation (DBCV) of Moulavi et al. (2014), as `dbcv` in R's dbscan documents it.

What we do differently: no distance matrix is stored, and copies of a row count once. Mutual reachability ties
most edges, and the index depends on which of them a tree takes. Here the edge to the denser row wins, so the
order of the rows does not matter. `hierarchy.spanning` breaks ties by row number, and so cannot serve.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gputax.backend import entry_point
from gputax.checks import check_count
from gputax.data import ArrayLike, DistanceSource, MetricDistances, open_distances
from gputax.validity.cluster_distances import for_distance_blocks
from gputax.validity.groups import Groups, Label

MIN_CLUSTER_SIZE = 3  # the tree of fewer rows has no inner one


class _Objects(NamedTuple):
    ids: np.ndarray  # (m,)
    cores: np.ndarray  # (m,): their core distances, in the source's unit


@entry_point
def dbcv_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    noise: Label | None = -1,
    n_features: int | None = None,
    backend: str = "auto",
    **options: Any,
) -> float:
    """Compute the DBCV index: how much denser clusters are than the gaps between them. Higher is better.

    Unlike the silhouette, it does not favour round clusters. An object's core distance is
    ``mean(r^-d)^(-1/d)``, over its distances r to the rest of its cluster, for d features. Two objects are
    taken to be at least as far apart as either's core distance. Under that distance each cluster has a
    minimum spanning tree, whose leaves are set aside. The longest edge that remains is the cluster's
    sparseness a, and its least distance to what remains of another cluster is its separation b.

    The index is the mean, over all objects, of their cluster's ``(b - a) / max(a, b)``. Noise scores 0, and
    so does a cluster of under 3 objects, so leaving objects out has a price. Copies within a cluster count
    once for a and b. The time grows as n^2, but no distance matrix is stored.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows or, if `metric` is "precomputed", a square or condensed matrix of their distances.
    labels : array-like of shape (n,)
        Each object's cluster. There must be at least 2 clusters of 3 or more objects.
    metric : str, default="euclidean"
        One of the metrics that `gputax.distance` defines, or "precomputed". The authors' own program uses
        "sqeuclidean".
    noise : int, str or None, default=-1
        The label of noise. With None, every label is a cluster.
    n_features : int, optional
        The d of the core distances. By default the number of columns; precomputed distances need it.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Whether to compute on the CPU or the GPU; see `gputax.validity`.
    **options
        The metric's options; see `gputax.distance`.

    Returns
    -------
    float
        From -1 to 1. It is positive if clusters are, on the whole, parted by gaps that are sparser than they.

    References
    ----------
    Moulavi, Jaskowiak, Campello, Zimek and Sander (2014), "Density-based clustering validation", as `dbcv` in
    R's dbscan documents it.

    Examples
    --------
    Two long lines score well, though their silhouette is poor.

    >>> from gputax.validity import dbcv_score, silhouette_score
    >>> X = [[x, y] for y in (0, 20) for x in range(100)]
    >>> lines = [0] * 100 + [1] * 100
    >>> round(dbcv_score(X, lines), 1), round(silhouette_score(X, lines), 1)
    (0.7, 0.2)
    """
    with open_distances(X, metric, options, backend) as source:
        groups = Groups.from_labels(labels, source.n, noise=noise)
        d = _count_features(source, n_features)
        clusters = [ids for ids in np.split(groups.order, groups.starts[1:]) if len(ids) >= MIN_CLUSTER_SIZE]
        if len(clusters) < 2:
            raise ValueError(
                f"At least 2 clusters of {MIN_CLUSTER_SIZE} or more objects are needed, but the labels name "
                f"only {len(clusters)}."
            )
        sparseness = np.empty(len(clusters))
        interiors = []
        for cluster, ids in enumerate(clusters):
            interior, sparseness[cluster] = _interior(source, _densest_first(source, ids, d))
            interiors.append(interior)
        separation = _separations(source, interiors)
    larger = np.maximum(separation, sparseness)
    scores = (separation - sparseness) / np.where(larger > 0, larger, 1)
    return float(scores @ [len(ids) for ids in clusters] / source.n)


def _count_features(source: DistanceSource, n_features: int | None) -> int:
    if n_features is not None:
        return check_count("n_features", n_features)
    if not isinstance(source, MetricDistances):
        raise ValueError("With precomputed distances, pass n_features: the dimension of the objects' space.")
    return source.operands.source.d


def _densest_first(source: DistanceSource, ids: np.ndarray, d: int) -> _Objects:
    """The distinct objects of a cluster, by ascending core distance."""
    if len(ids) == 1:
        return _Objects(ids, np.zeros(1))
    backend = source.backend
    xp = backend.xp
    distances_from = source.distance_rows(ids)
    places = xp.arange(len(ids))
    cores = xp.empty(len(ids))
    is_copy = xp.empty(len(ids), bool)

    def fill(rows: slice) -> None:
        distances = distances_from(rows)
        is_zero = distances == 0
        is_copy[rows] = (is_zero & (places < places[rows][:, None])).any(axis=1)
        # Relative to the least distance the terms are at most 1, so no number of features overflows them.
        xp.copyto(distances, np.finfo(distances.dtype).max, where=is_zero)
        least = distances.min(axis=1, keepdims=True)
        sums = ((least / distances) ** d).sum(axis=1, dtype=float)
        cores[rows] = least[:, 0] * ((len(ids) - 1) / sums) ** (1 / d)

    for_distance_blocks(backend, fill, len(ids), len(ids))
    copies = np.flatnonzero(backend.to_host(is_copy))
    if len(copies):
        return _densest_first(source, np.delete(ids, copies), d)
    host_cores = backend.to_host(cores)
    order = np.argsort(host_cores, kind="stable")
    return _Objects(ids[order], host_cores[order])


def _interior(source: DistanceSource, objects: _Objects) -> tuple[_Objects, float]:
    """The objects that are no leaves of their tree, and the longest edge between two of them.

    If there is no such object, or no such edge, then all count.
    """
    edges, lengths = _spanning_tree(source, objects)
    is_inner = np.bincount(edges.ravel(), minlength=len(objects.ids)) > 1
    inner_lengths = lengths[is_inner[edges].all(axis=1)]
    sparseness = inner_lengths.max() if len(inner_lengths) else lengths.max(initial=0)
    if not is_inner.any():
        return objects, sparseness
    return _Objects(objects.ids[is_inner], objects.cores[is_inner]), sparseness


def _spanning_tree(source: DistanceSource, objects: _Objects) -> tuple[np.ndarray, np.ndarray]:
    """Boruvka's edges, as places in `objects`, and their lengths. Equal edges rank by their places."""
    m = len(objects.ids)
    edges = np.empty((0, 2), np.intp)
    lengths = np.empty(0)
    components = np.arange(m)
    while len(edges) < m - 1:
        queries = np.flatnonzero(components != np.bincount(components).argmax())  # the largest may wait
        reaches, neighbours = _nearest_outside(source, objects, components, queries)
        pairs = np.sort(np.column_stack([queries, neighbours]), axis=1)
        order = np.lexsort((pairs[:, 1], pairs[:, 0], reaches))
        chosen = order[np.unique(components[queries][order], return_index=True)[1]]  # each component's least
        chosen = chosen[np.unique(pairs[chosen], axis=0, return_index=True)[1]]  # two may choose one edge
        edges = np.concatenate([edges, pairs[chosen]])
        lengths = np.concatenate([lengths, reaches[chosen]])
        _, components = connected_components(
            coo_array((np.ones(len(edges)), edges.T), (m, m)), directed=False
        )
    return edges, lengths


def _separations(source: DistanceSource, interiors: list[_Objects]) -> np.ndarray:
    """Each cluster's least mutual reachability to another."""
    objects = _Objects(*map(np.concatenate, zip(*interiors, strict=True)))
    sizes = np.array([len(interior.ids) for interior in interiors])
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    reaches, _ = _nearest_outside(source, objects, clusters, np.arange(len(clusters)))
    return np.minimum.reduceat(reaches, np.cumsum(sizes) - sizes)


def _nearest_outside(
    source: DistanceSource, objects: _Objects, groups: np.ndarray, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's least mutual reachability to another group, and the first place at which it is found."""
    backend = source.backend
    xp = backend.xp
    distances_from = source.distance_rows(objects.ids[queries], objects.ids)
    cores = xp.asarray(objects.cores)
    own_cores = xp.asarray(objects.cores[queries, None])
    all_groups = xp.asarray(groups)
    own_groups = xp.asarray(groups[queries, None])
    reaches = xp.empty(len(queries))
    neighbours = xp.empty(len(queries), np.int64)

    def fill(rows: slice) -> None:
        block = xp.maximum(distances_from(rows), cores)
        xp.maximum(block, own_cores[rows], out=block)
        xp.copyto(block, np.inf, where=own_groups[rows] == all_groups)
        neighbours[rows] = block.argmin(axis=1)
        reaches[rows] = block.min(axis=1)

    for_distance_blocks(backend, fill, len(queries), len(groups))
    return backend.to_host(reaches), backend.to_host(neighbours)
