"""The graph that links each object to its nearest neighbours, and the shortest links between its components.

Neighbours are searched for on the source's backend. The graph lies on the host, as a SciPy sparse array.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from gputax.backend import Array, Search, memory, slices
from gputax.data import DistanceSource, MetricDistances

_DECAY = 4.0  # a link as long as the reach weighs exp(-_DECAY)
_LONGEST = 2**0.5  # link, in reaches
_BYTES_PER_LINK = 96  # at the peak, while the graph is made symmetric
_FLOAT32_FROM = 4096  # rows
_FLOAT32_FEATURES = 6  # with fewer, a k-d tree soon takes over
_RESOLVED = 1e-4  # a gap between numbers under 1 of which float32 keeps three digits
_SCOUT_STEP = 32  # one object in so many searches first, to bound the search of the others


class NeighbourGraph(NamedTuple):
    """A graph with one node for each distinct object."""

    weights: sparse.csr_array  # (m, m), symmetric, with an empty diagonal
    volumes: np.ndarray  # (m,): each node's degree, or more if it stands for copies
    ids: np.ndarray  # (m,): the first object of each node
    nodes: np.ndarray  # (n,): the node of each object
    n_neighbors: int

    def split_by(self, parts: np.ndarray) -> "NeighbourGraph":
        """This graph without the links between nodes of different `parts`."""
        weights = self.weights.copy()
        weights.data[np.repeat(parts, np.diff(weights.indptr)) != parts[weights.indices]] = 0
        weights.eliminate_zeros()
        return self._replace(weights=weights)


class Links(NamedTuple):
    starts: np.ndarray  # ids
    ends: np.ndarray
    lengths: np.ndarray


def neighbour_graph(source: DistanceSource, n_neighbors: int) -> NeighbourGraph:
    """Link each distinct object to its `n_neighbors` nearest, or to all others if there are fewer."""
    memory.require(
        source.n * min(n_neighbors, source.n) * _BYTES_PER_LINK,
        f"The graph of {source.n:,} rows with {n_neighbors:,} neighbours each",
    )
    ids, copies = source.distinct()
    originals = np.arange(source.n)
    originals[copies[:, 1]] = copies[:, 0]
    distances, neighbours = _nearest(source, ids, n_neighbors)

    # Copies that `distinct` cannot see, as in a precomputed matrix, show now.
    twins = _first_twins(distances, neighbours)
    if (twins != np.arange(len(ids))).any():
        originals = ids[twins][np.searchsorted(ids, originals)]
        ids = np.unique(originals)
        distances, neighbours = _nearest(source, ids, n_neighbors)
    nodes = np.searchsorted(ids, originals)
    return NeighbourGraph(*link_weights(distances, neighbours, np.bincount(nodes)), ids, nodes, n_neighbors)


def link_weights(
    distances: np.ndarray, neighbours: np.ndarray, counts: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """The `weights` and `volumes` of nodes with these (m, k) neighbours, each node being `counts` objects.

    A node's reach is the distance to its farthest neighbour. A link is measured in the lesser reach of its
    two ends, so the unit does not matter, and a dense group stands apart from sparse surroundings.
    """
    m, k = neighbours.shape
    reaches = distances.max(axis=1, initial=0)
    scales = np.minimum(reaches[:, None], reaches[neighbours])
    is_link = distances / _LONGEST <= scales
    ratios = np.divide(distances, scales, out=np.ones((m, k)), where=is_link & (distances != scales))
    kernel = np.exp(-_DECAY * ratios**2) * is_link
    # A link to a node is a link to each of its copies.
    links = (kernel * counts[neighbours]).ravel()
    directed = sparse.csr_array((links, neighbours.ravel(), k * np.arange(m + 1)), shape=(m, m))
    directed.sort_indices()
    weights = directed + directed.T  # the sum stores no zeros
    degrees_alone = kernel.sum(axis=1) + np.bincount(neighbours.ravel(), kernel.ravel(), m)
    return weights, np.maximum(weights.sum(axis=1), counts * degrees_alone)


def _nearest(source: DistanceSource, ids: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of these objects, the distances to the k nearest of the others, and their places in `ids`."""
    backend = source.backend
    xp = backend.xp
    m = len(ids)
    k = min(k, m - 1)
    distances = np.empty((m, k))
    neighbours = np.empty((m, k), np.int64)
    if k == 0:
        return distances, neighbours
    if isinstance(source, MetricDistances):
        rows = source.operands.X.take(xp.asarray(ids), axis=0)
        return _nearest_rows(source, rows, k)
    distance_rows = source.distance_rows(ids)
    for some in slices(m, backend.scratch // m):
        block = distance_rows(some)
        places = xp.arange(len(block))
        block[places, places + some.start] = np.inf
        columns = backend.k_smallest(block, k)
        distances[some] = backend.to_host(block[places[:, None], columns])
        neighbours[some] = backend.to_host(columns)
    return distances, neighbours


def _nearest_rows(source: MetricDistances, rows: Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances may be in any unit. A long search tries float32, which is twice as quick, or more on a
    GPU."""
    backend = source.backend
    measure = source.operands.measure
    m, d = rows.shape
    is_long = m >= _FLOAT32_FROM and d >= _FLOAT32_FEATURES
    if is_long and rows.dtype == np.float64 and source.by_squares and measure.weights is None:
        low, high = backend.column_range(rows)
        scaled = (rows - backend.xp.asarray(low)) / float((high - low).max() or 1)  # within 0 and 1
        rounded = backend.asarray(scaled, np.float32)
        distances, neighbours = map(backend.to_host, backend.nearest(rounded, None, measure, k))
        if distances[:, -1].min() >= measure.metric.finish(d * _RESOLVED**2, 0, measure.p):
            return distances, neighbours
    distances, neighbours = map(backend.to_host, backend.nearest(rows, None, measure, k))
    return distances, neighbours


def _first_twins(distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """For each object, the first that is at distance 0 from it and equally far from its neighbours."""
    own = np.arange(len(distances))
    if not distances.size:
        return own
    nearest = neighbours[:, 0]
    is_twin = (distances[:, 0] == 0) & (nearest < own)
    is_twin[is_twin] = (distances[is_twin] == distances[nearest[is_twin]]).all(axis=1)
    return np.where(is_twin, nearest, own)


def shortest_exits(search: Search, slots: np.ndarray, sets: np.ndarray) -> Links:
    """For each of the `sets` that these slots are in, its shortest link to another group of the search."""
    limits = np.full(sets.max() + 1, np.inf)
    np.minimum.at(limits, sets[::_SCOUT_STEP], search.nearest(slots[::_SCOUT_STEP])[0])
    lengths, found = search.nearest(slots, 1.001 * limits[sets])
    starts = search.ids[slots]
    order = np.lexsort((starts, lengths, sets))
    best = order[np.unique(sets[order], return_index=True)[1]]
    return Links(starts[best], search.ids[found[best]], lengths[best])


def bridges(source: DistanceSource, ids: np.ndarray, components: np.ndarray) -> Links:
    """The links of least total length that connect the components of these objects, shortest first.

    This is Boruvka's algorithm. The largest group never searches, since the others find it.
    """
    component_of = np.zeros(source.n, np.intp)
    component_of[ids] = np.unique(components, return_inverse=True)[1]
    count = component_of.max() + 1
    search = source.search(ids)
    groups = component_of[search.ids]
    rounds = []
    while True:
        search.regroup(slice(None), groups)
        slots = np.flatnonzero(groups != np.bincount(groups).argmax())
        rounds.append(shortest_exits(search, slots, groups[slots]))
        links = Links(*map(np.concatenate, zip(*rounds, strict=True)))
        tree = _spanning_forest(component_of[links.starts], component_of[links.ends], links.lengths, count)
        n_groups, merged = connected_components(tree, directed=False)
        if n_groups == 1:
            kept = np.argsort(links.lengths, kind="stable")[np.sort(tree.data).astype(np.intp) - 1]
            return Links(links.starts[kept], links.ends[kept], source.lengths(links.lengths[kept]))
        groups = merged[component_of[search.ids]]


def _spanning_forest(
    starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, count: int
) -> sparse.csr_array:
    """Equal lengths may close circles, which this opens. The entries are the links' ranks, from 1."""
    order = np.argsort(lengths, kind="stable")
    pairs = (starts[order].astype(np.int32), ends[order].astype(np.int32))
    ranks = sparse.csr_array((1.0 + np.arange(len(order)), pairs), shape=(count, count))
    return minimum_spanning_tree(ranks)
