"""Agglomeration under a connectivity constraint: only clusters that a link of the user's graph joins may
merge.

The definitions are scikit-learn's. Ward's cost comes from the clusters' centres, and single, complete and
average linkage see only the lengths of links. This file reads and completes the graph; `linked_merging.py`
merges.
"""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from gputax.backend import as_host, condensed_place, memory, slices
from gputax.data import DistanceSource, MetricDistances, PrecomputedDistances, as_array
from gputax.formulas import LINKAGES, Linkage
from gputax.hierarchy.agglomeration import check_euclidean
from gputax.hierarchy.linked_merging import BYTES_PER_LINK, RULES, merge_linked
from gputax.partition.graph import bridges, shortest_exits

_ALL_PAIRS_UP_TO = 32  # components; more are joined by a spanning tree
_BLOCK_NUMBERS = 1 << 18


def agglomerate_linked(source: DistanceSource, linkage: Linkage, connectivity: Any) -> tuple[np.ndarray, int]:
    """The linkage matrix, in the order of the merges, and the number of components that the graph had."""
    rule = next((name for name in RULES if LINKAGES[name] is linkage), None)
    if rule is None:
        raise ValueError(
            "A Lance-Williams formula needs the distances between all clusters, so with connectivity the "
            f"linkage must be one of {', '.join(map(repr, RULES))}."
        )
    centres = _centres(source) if linkage.uses_centres else np.empty((0, 0))
    graph = _read_graph(connectivity(_as_given(source)) if callable(connectivity) else connectivity, source.n)
    links = np.column_stack(graph.nonzero())
    n_components, components = connected_components(graph, directed=False)
    if n_components > 1:
        warnings.warn(
            f"The connectivity graph has {n_components:,} components, so their nearest rows were linked.",
            stacklevel=2,
        )
        links = np.concatenate([links, _links_between(source, components)])
    memory.require(BYTES_PER_LINK * len(links), f"A tree on {len(links):,} links")
    lengths = np.empty(len(links)) if linkage.uses_centres else _lengths(source, links)
    Z = merge_linked(source.n, links, lengths, centres, rule)
    Z[:, 2] = source.to_user_units(np.sqrt(Z[:, 2]) if linkage.uses_centres else Z[:, 2])
    return Z, n_components


def _as_given(source: DistanceSource) -> np.ndarray:
    """What a callable gets: the rows, or the square matrix of dissimilarities, on the host."""
    if isinstance(source, MetricDistances):
        return source.operands.source.take_rows(np.arange(source.n))
    assert isinstance(source, PrecomputedDistances)
    return squareform(source.backend.to_host(source.matrix))


def _read_graph(connectivity: Any, n: int) -> sparse.csr_array:
    """Each link once, below the diagonal. Any entry but 0 is a link, in both directions."""
    if hasattr(connectivity, "tocoo"):
        matrix = connectivity if sparse.issparse(connectivity) else connectivity.get()  # CuPy's
    else:
        matrix = as_host(as_array(connectivity, "connectivity"))
    if matrix.shape != (n, n):
        raise ValueError(f"connectivity must have shape ({n}, {n}), but its shape is {matrix.shape}.")
    entries = sparse.coo_array(matrix if sparse.issparse(matrix) else matrix != 0)
    if not np.isfinite(entries.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError("connectivity contains NaN or infinity.")
    is_link = (entries.data != 0) & (entries.row != entries.col)
    rows = entries.row[is_link]
    columns = entries.col[is_link]
    below = (np.maximum(rows, columns), np.minimum(rows, columns))
    return sparse.csr_array((np.ones(len(rows), bool), below), shape=(n, n))


def _links_between(source: DistanceSource, components: np.ndarray) -> np.ndarray:
    """The closest pair of rows of every two components, as (links, 2)."""
    sizes = np.bincount(components)
    if len(sizes) > _ALL_PAIRS_UP_TO:
        found = [bridges(source, np.arange(source.n), components)]
    else:
        found = []
        for smaller, larger in combinations(np.argsort(sizes, kind="stable"), 2):
            search = source.search(np.flatnonzero((components == smaller) | (components == larger)))
            search.regroup(slice(None), components[search.ids])
            slots = np.flatnonzero(search.groups == smaller)
            found.append(shortest_exits(search, slots, search.groups[slots]))
    return np.concatenate([np.column_stack([links.starts, links.ends]) for links in found])


def _centres(source: DistanceSource) -> np.ndarray:
    """A float64 copy of the rows, in which the metric is the plain Euclidean one."""
    if not isinstance(source, MetricDistances):
        raise ValueError(
            "With connectivity, Ward, centroid and median linkage need the rows, not precomputed distances."
        )
    check_euclidean(source)
    rows = source.backend.to_host(source.operands.X)
    memory.require(8 * rows.size, "A float64 copy of the data")
    return rows * np.sqrt(source.operands.measure.weights_or_ones(rows.shape[1], np.dtype(float)))


def _lengths(source: DistanceSource, links: np.ndarray) -> np.ndarray:
    """The distance between the ends of each link, in the source's unit."""
    if isinstance(source, PrecomputedDistances):
        places = condensed_place(np, links[:, 0], links[:, 1], source.n)
        return source.backend.to_host(source.matrix[source.backend.xp.asarray(places)]).astype(float)
    assert isinstance(source, MetricDistances)
    rows = source.backend.to_host(source.operands.X)
    measure = source.operands.measure
    metric = measure.metric
    weights = measure.weights_or_ones(rows.shape[1], np.dtype(float))
    lengths = np.empty(len(links))
    for some in slices(len(links), max(_BLOCK_NUMBERS // len(weights), 1024)):
        starts, ends = (np.array(rows[ids].T, float, order="C") for ids in links[some].T)
        total = (np.zeros(starts.shape[1]), np.zeros(starts.shape[1]))
        with np.errstate(divide="ignore", over="ignore"):
            for x, y, weight in zip(starts, ends, weights, strict=True):
                total = metric.combine(total, metric.term(x, y, weight), measure.p)
            lengths[some] = metric.finish(*total, measure.p)
    return lengths
