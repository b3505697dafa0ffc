"""The minimum spanning tree by Boruvka's algorithm: each round joins every component to its nearest one.

fast_hdbscan's `boruvka.py` does the same over a k-d tree. Here the backend chooses the search, whose groups
are the components. A row searches again only if its neighbour has joined its component, and only if it may
still beat that component's shortest edge. Edges have one total order, so every backend gives the same tree.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import Search, as_host, tie_key
from gputax.data import DistanceSource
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


class _EdgeBatch(NamedTuple):
    starts: np.ndarray  # (n_edges,): ids
    ends: np.ndarray  # (n_edges,): ids
    distances: np.ndarray  # (n_edges,), in the search's unit
    round_number: int


class _Components:
    """The components so far, numbered from 0, and each slot's nearest slot outside its own.

    Where `neighbours` is -1 that slot is unknown, and `distances` holds a lower bound.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self.n_components = len(search.ids)
        search.regroup(slice(None), np.arange(self.n_components))
        self.distances, self.neighbours = search.nearest(np.arange(self.n_components))

    def shortest_edges(self) -> np.ndarray:
        """The slot from which each component has its shortest edge. Of the last two, only one gives it."""
        components = self.search.groups
        is_unknown = (self.neighbours < 0) | (components.take(self.neighbours) == components)
        self.neighbours[is_unknown] = -1
        known = np.flatnonzero(~is_unknown)
        shortest = np.full(self.n_components, np.inf, self.distances.dtype)  # so far, by component
        np.minimum.at(shortest, components[known], self.distances[known])
        n_edges = self.n_components
        if self.n_components == 2:  # both would find the same edge, so the larger does not look
            larger = 1 if 2 * components.sum() > len(components) else 0
            shortest[larger] = -np.inf
            n_edges = 1

        # Only a slot whose lower bound is within its component's shortest edge can improve on that.
        queries = np.flatnonzero(is_unknown & (self.distances <= shortest.take(components)))
        if self.n_components * _SAMPLE_STRIDE < len(components):
            self._search_again(queries[::_SAMPLE_STRIDE], shortest)
            may_improve = self.distances[queries] <= shortest[components[queries]]
            queries = queries[may_improve & (self.neighbours[queries] < 0)]
        self._search_again(queries, shortest)

        slots = np.flatnonzero((self.distances == shortest.take(components)) & (self.neighbours >= 0))
        return self._break_ties(slots) if len(slots) > n_edges else slots

    def join(self, slots: np.ndarray, round_number: int) -> _EdgeBatch:
        """Join components by the edges from these slots to their neighbours, at most one from each."""
        search = self.search
        own = search.groups[slots]
        chosen = search.groups[self.neighbours[slots]]
        parents = np.arange(self.n_components, dtype=np.int32)
        parents[own] = chosen
        # Two that chose each other chose the same edge. The lower becomes a root, and drops its copy.
        is_root = (parents[chosen] == own) & (own < chosen)
        parents[own[is_root]] = own[is_root]
        slots = slots[~is_root]

        roots = find_roots(parents)
        new_numbers = np.cumsum(roots == np.arange(self.n_components), dtype=np.int32) - 1  # valid at roots
        search.regroup(slice(None), new_numbers.take(roots).take(search.groups))
        self.n_components = int(new_numbers[-1]) + 1
        ends = search.ids[self.neighbours[slots]]
        return _EdgeBatch(search.ids[slots], ends, self.distances[slots], round_number)

    def _search_again(self, slots: np.ndarray, shortest: np.ndarray) -> None:
        """Search within each component's `shortest` edge, and lower that by what is found."""
        if not len(slots):
            return
        components = self.search.groups[slots]
        limits = shortest[components]
        distances, self.neighbours[slots] = self.search.nearest(slots, limits)
        self.distances[slots] = np.where(distances < np.inf, distances, limits)
        np.minimum.at(shortest, components, distances)

    def _break_ties(self, slots: np.ndarray) -> np.ndarray:
        """Of each component's equally short edges, keep the least by `tie_key` and then by lower row."""
        components = self.search.groups[slots]
        starts = self.search.ids[slots].astype(np.int64)
        ends = self.search.ids[self.neighbours[slots]]
        ranks = (tie_key(starts, ends) << _ID_BITS) | np.minimum(starts, ends)
        least = np.full(self.n_components, np.iinfo(np.int64).max)
        np.minimum.at(least, components, ranks)
        return slots[ranks == least[components]]


def spanning_tree(source: DistanceSource, tick: Tick, min_samples: int = 1) -> SpanningTree:
    """The tree under mutual reachability: an edge is no shorter than the core distance of either of its rows.

    A row's core distance is the least radius that holds `min_samples` rows, itself included. So with 1 the
    distances are the source's own. `min_samples` must not exceed the number of rows.
    """
    # Copies stay out of the search. Their edges to their originals belong to the first round.
    distinct_ids, duplicates = source.distinct()
    originals, copies = duplicates.T
    neighbourhoods = source.neighbourhoods(distinct_ids)
    slot_cores = None
    cores = np.zeros(source.n, neighbourhoods.dtype)
    if min_samples > 1:
        counts = source.backend.asarray(1 + np.bincount(originals, minlength=source.n), np.int32)
        slot_cores = neighbourhoods.core_distances(counts[neighbourhoods.ids], min_samples)
        cores[as_host(neighbourhoods.ids)] = as_host(slot_cores)
        cores[copies] = cores[originals]
    batches = [_EdgeBatch(originals, copies, cores[copies], 1)]

    components = _Components(neighbourhoods.search(slot_cores))
    round_number = 1
    while components.n_components > 1:
        if round_number == 1:  # every row knows its nearest, but for an original that is its copy
            slots = np.flatnonzero(~np.isin(components.search.ids, originals))
        else:
            slots = components.shortest_edges()
        batch = components.join(slots, round_number)
        batches.append(batch)
        tick(len(batch.distances))
        round_number += 1
    tick(len(duplicates))
    return _sort_edges(source, batches, cores)


def _sort_edges(source: DistanceSource, batches: list[_EdgeBatch], cores: np.ndarray) -> SpanningTree:
    starts = np.concatenate([batch.starts for batch in batches])
    ends = np.concatenate([batch.ends for batch in batches])
    distances = np.concatenate([batch.distances for batch in batches])
    rounds = np.repeat([batch.round_number for batch in batches], [len(batch.starts) for batch in batches])
    lower = np.minimum(starts, ends)

    # A sort by three keys is slow, so only the edges that tie get one.
    order = np.argsort(distances)
    equals_next = np.flatnonzero(np.diff(distances[order]) == 0)
    if len(equals_next):
        places = np.union1d(equals_next, equals_next + 1)
        tied = order[places]
        order[places] = tied[np.lexsort((lower[tied], tie_key(starts[tied], ends[tied]), distances[tied]))]
    edges = np.column_stack([lower, np.maximum(starts, ends)]).take(order, axis=0).astype(np.int64)
    return SpanningTree(edges, source.lengths(distances[order]), rounds[order], source.lengths(cores))
