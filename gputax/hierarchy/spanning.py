"""The minimum spanning tree by Boruvka's algorithm: each round joins every component to its nearest one.

fast_hdbscan's `boruvka.py` does the same over a k-d tree. Here the backend chooses the search, whose groups
are the components. A row searches again only if its neighbour has joined its component, and only if it may
still beat that component's shortest edge. Edges have one total order, so every backend gives the same tree.
All arrays are the backend's, until the sorted edges go to the host.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import Array, Backend, Neighbourhoods, as_host, tie_key
from gputax.data import DistanceSource
from gputax.hierarchy.core_distances import NeighbourLists, set_core_distances
from gputax.hierarchy.trees import find_roots
from gputax.progress import Tick

_SAMPLE_STRIDE = 32  # one row in so many searches first, to give the rest of its component a limit
_ID_BITS = 32


class SpanningTree(NamedTuple):
    """Shortest edge first. Equal edges are in the order of `tie_key`, and then of their lower row."""

    edges: np.ndarray  # (n - 1, 2) int64, the lower row first
    lengths: np.ndarray  # (n - 1,) float64
    rounds: np.ndarray  # (n - 1,): the round that found each edge, from 1
    core_distances: np.ndarray  # (n,) float64, by row


class _Edges(NamedTuple):
    starts: Array  # (n_edges,) int32: ids
    ends: Array  # (n_edges,) int32: ids
    distances: Array  # (n_edges,), in the search's unit
    rounds: Array  # (n_edges,) int32


class _Components:
    """The components so far, numbered from 0, and each slot's nearest slot outside its own.

    Where `neighbours` is -1 that slot is unknown, and `distances` holds a lower bound.
    """

    def __init__(self, backend: Backend, search: Neighbourhoods, lists: NeighbourLists | None) -> None:
        self.backend = backend
        self.search = search
        self.lists = lists
        self.n_components = m = len(search.ids)
        xp = backend.xp
        self.distances = xp.zeros(m, search.dtype)
        self.neighbours = xp.full(m, -1, np.int32)
        self._look_up()
        self._search_again(xp.flatnonzero(self.neighbours < 0), xp.full(m, np.inf, search.dtype))

    def shortest_edges(self) -> Array:
        """The slot from which each component has its shortest edge. Of the last two, only one gives it."""
        xp = self.backend.xp
        components = self.search.groups
        has_joined = components.take(self.neighbours) == components
        self.neighbours = xp.where(has_joined, -1, self.neighbours)
        self._look_up()
        is_unknown = self.neighbours < 0
        known = xp.flatnonzero(~is_unknown)
        shortest = xp.full(self.n_components, np.inf, self.distances.dtype)  # so far, by component
        self.backend.minimum_at(shortest, components[known], self.distances[known])
        n_edges = self.n_components
        if self.n_components == 2:  # both would find the same edge, so the larger does not look
            larger = 1 if 2 * int(components.sum()) > len(components) else 0
            shortest[larger] = -np.inf
            n_edges = 1

        # Only a slot whose lower bound is within its component's shortest edge can improve on that.
        queries = xp.flatnonzero(is_unknown & (self.distances <= shortest.take(components)))
        if self.n_components * _SAMPLE_STRIDE < len(components):
            self._search_again(queries[::_SAMPLE_STRIDE].copy(), shortest)
            may_improve = self.distances[queries] <= shortest.take(components[queries])
            queries = queries[may_improve & (self.neighbours[queries] < 0)]
        self._search_again(queries, shortest)

        slots = xp.flatnonzero((self.distances == shortest.take(components)) & (self.neighbours >= 0))
        return self._break_ties(slots) if len(slots) > n_edges else slots

    def join(self, slots: Array, round_number: int) -> _Edges:
        """Join components by the edges from these slots to their neighbours, at most one from each."""
        xp = self.backend.xp
        search = self.search
        own = search.groups[slots]
        chosen = search.groups.take(self.neighbours[slots])
        numbers = xp.arange(self.n_components, dtype=np.int32)
        parents = numbers.copy()
        parents[own] = chosen
        # Two that chose each other chose the same edge. The lower becomes a root, and drops its copy.
        is_root = (parents.take(chosen) == own) & (own < chosen)
        parents[own] = xp.where(is_root, own, chosen)
        slots = slots[xp.flatnonzero(~is_root)]

        roots = find_roots(parents)
        new_numbers = xp.cumsum(roots == numbers, dtype=np.int32) - 1  # valid at roots
        search.regroup(new_numbers.take(roots).take(search.groups))
        self.n_components -= len(slots)
        ends = search.ids.take(self.neighbours[slots])
        return _Edges(
            search.ids[slots], ends, self.distances[slots], xp.full(len(slots), round_number, np.int32)
        )

    def _look_up(self) -> None:
        """Consult the lists of the unknown slots, unless they are used up."""
        if self.lists is None:
            return
        slots = self.backend.xp.flatnonzero((self.neighbours < 0) & (self.distances < self.lists.horizons))
        if len(slots):
            self.distances[slots], self.neighbours[slots] = self.lists.nearest(slots)

    def _search_again(self, slots: Array, shortest: Array) -> None:
        """Search within each component's `shortest` edge, and lower that by what is found."""
        if not len(slots):
            return
        components = self.search.groups[slots]
        limits = shortest.take(components)
        distances, self.neighbours[slots] = self.search.nearest(slots, limits)
        self.distances[slots] = self.backend.xp.where(distances < np.inf, distances, limits)
        self.backend.minimum_at(shortest, components, distances)

    def _break_ties(self, slots: Array) -> Array:
        """Of each component's equally short edges, keep the one of least rank."""
        xp = self.backend.xp
        components = self.search.groups[slots]
        ranks = _tie_ranks(self.backend, self.search.ids[slots], self.search.ids.take(self.neighbours[slots]))
        least = xp.full(self.n_components, np.iinfo(np.int64).max, np.int64)
        self.backend.minimum_at(least, components, ranks)
        return slots[xp.flatnonzero(ranks == least.take(components))]


def spanning_tree(source: DistanceSource, tick: Tick, min_samples: int = 1) -> SpanningTree:
    """The tree under mutual reachability: an edge is no shorter than the core distance of either of its rows.

    A row's core distance is the least radius that holds `min_samples` rows, itself included. So with 1 the
    distances are the source's own. `min_samples` must not exceed the number of rows.
    """
    backend = source.backend
    xp = backend.xp
    # Copies stay out of the search. Their edges to their originals belong to the first round.
    distinct_ids, duplicates = source.distinct()
    originals = backend.asarray(duplicates[:, 0], np.int32)
    copies = backend.asarray(duplicates[:, 1], np.int32)
    search = source.neighbourhoods(distinct_ids)
    counts = None
    if len(copies):
        counts = 1 + xp.bincount(originals, minlength=source.n).take(search.ids)

    lists = set_core_distances(backend, search, counts, min_samples)
    cores = xp.zeros(source.n, search.dtype)
    cores[search.ids] = search.cores
    cores[copies] = cores[originals]
    batches = [_Edges(originals, copies, cores[copies], xp.full(len(copies), 1, np.int32))]

    components = _Components(backend, search, lists)
    while components.n_components > 1:
        if len(batches) > 1:
            slots = components.shortest_edges()
        elif counts is None:  # every row knows its nearest
            slots = xp.arange(source.n)
        else:  # but for an original, that is its copy
            slots = xp.flatnonzero(counts == 1)
        batches.append(components.join(slots, round_number=len(batches)))
        tick(len(batches[-1].starts))
    tick(len(copies))

    edges = _Edges(*(xp.concatenate(parts) for parts in zip(*batches, strict=True)))
    order = _edge_order(backend, edges)
    pairs = xp.stack([xp.minimum(edges.starts, edges.ends), xp.maximum(edges.starts, edges.ends)], axis=1)
    return SpanningTree(
        edges=as_host(pairs.take(order, axis=0)).astype(np.int64),
        lengths=source.lengths(as_host(edges.distances[order])),
        rounds=as_host(edges.rounds[order]).astype(np.int64),
        core_distances=source.lengths(as_host(cores)),
    )


def _tie_ranks(backend: Backend, starts: Array, ends: Array) -> Array:
    """Numbers that order equal edges: by `tie_key`, and then by the lower row."""
    return (tie_key(starts, ends).astype(np.int64) << _ID_BITS) | backend.xp.minimum(starts, ends)


def _edge_order(backend: Backend, edges: _Edges) -> Array:
    """By distance, and then by rank. A sort by two keys is slow, so only the edges that tie get a second."""
    xp = backend.xp
    order = xp.argsort(edges.distances)
    ascending = edges.distances[order]
    is_repeat = xp.zeros(len(order) + 1, bool)  # whether an edge equals the one before it
    is_repeat[1:-1] = ascending[1:] == ascending[:-1]
    places = xp.flatnonzero(is_repeat[:-1] | is_repeat[1:])
    if len(places):
        tied = order[places]
        runs = xp.cumsum(~is_repeat[places], dtype=np.int64)
        by_rank = xp.argsort(_tie_ranks(backend, edges.starts[tied], edges.ends[tied]))
        by_run = xp.sort((runs[by_rank] << _ID_BITS) | xp.arange(len(tied))) & ((1 << _ID_BITS) - 1)
        order[places] = tied[by_rank[by_run]]
    return order
