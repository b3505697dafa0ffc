"""DBSCAN's clusters (Ester, Kriegel, Sander and Xu, 1996), as scikit-learn documents them.

No neighbourhood is stored whole, so memory does not depend on the radius. Three steps find the clusters:

1. A row is a core if its neighbourhood has enough weight. The sum stops as soon as it has.
2. Cores join by rounds of hooking: each links its group to the least other group within the radius. One that
   sees no other group never will, and drops out.
3. Every other row takes the least cluster among the cores within the radius.

Where a search has to look at most rows, each row first lists a few neighbours. If that list holds its whole
neighbourhood, the row never searches again.
"""

from typing import NamedTuple

import numpy as np

from gputax.backend import NO_GROUP, REMOVED, Array, Backend, Neighbourhoods
from gputax.data import NOISE
from gputax.hierarchy.trees import find_roots
from gputax.progress import Tick

_LIST_LENGTH = 24


class _Pairs(NamedTuple):
    """Slots that are known to lie within the radius of each other."""

    starts: Array  # (n_pairs,) int32
    ends: Array  # (n_pairs,) int32
    is_partial: Array  # (m,): whether a slot may have more neighbours than the pairs that start at it
    weights: Array  # (m,): the weight at the ends of each slot's pairs


def reachable_clusters(
    backend: Backend, search: Neighbourhoods, radius: float, weights: Array, min_weight: float, tick: Tick
) -> tuple[Array, Array]:
    """Each row's label, and whether it is a core. `weights` is by row, in float64.

    Clusters are numbered in the order of their first cores.
    """
    xp = backend.xp
    m = len(search.ids)
    weights = weights.take(search.ids)
    pairs = _listed_pairs(backend, search, radius, weights)
    is_core = _find_cores(backend, search, radius, pairs, weights, min_weight)
    tick(1)
    labels = xp.full(m, NOISE, np.int32)
    cores = xp.flatnonzero(is_core)
    if len(cores):
        roots = _join_cores(backend, search, radius, pairs, is_core, tick)
        labels[cores] = _number_by_first_row(backend, roots[cores], search.ids[cores], m)
        labels = _with_borders(backend, search, radius, pairs, labels)

    slots = xp.empty(m, np.int32)  # by row
    slots[search.ids] = xp.arange(m, dtype=np.int32)
    return labels.take(slots), is_core.take(slots)


def _listed_pairs(backend: Backend, search: Neighbourhoods, radius: float, weights: Array) -> _Pairs:
    xp = backend.xp
    m = len(search.ids)
    if search.is_local:
        return _Pairs(xp.empty(0, np.int32), xp.empty(0, np.int32), xp.full(m, True), xp.zeros(m))
    length = min(_LIST_LENGTH, m)
    distances, neighbours = search.k_nearest(xp.arange(m), length, radius)
    is_near = distances <= radius
    places = xp.flatnonzero(is_near)
    return _Pairs(
        starts=(places // length).astype(np.int32),
        ends=neighbours.take(places),
        is_partial=is_near[:, -1],
        weights=(is_near * weights.take(neighbours)).sum(axis=1),
    )


def _find_cores(
    backend: Backend, search: Neighbourhoods, radius: float, pairs: _Pairs, weights: Array, min_weight: float
) -> Array:
    xp = backend.xp
    enough = min_weight if float(weights.min()) >= 0 else np.inf  # a negative weight may undo any sum
    sums = pairs.weights.copy()
    doubtful = xp.flatnonzero(pairs.is_partial & (sums < enough))
    if len(doubtful):
        sums[doubtful] = search.weight_within(doubtful, radius, weights, enough)
    return sums >= min_weight


def _join_cores(
    backend: Backend, search: Neighbourhoods, radius: float, pairs: _Pairs, is_core: Array, tick: Tick
) -> Array:
    """For each slot, the least slot that it is connected to by way of cores."""
    xp = backend.xp
    joins_cores = xp.flatnonzero(is_core.take(pairs.starts) & is_core.take(pairs.ends))
    roots = xp.arange(len(is_core), dtype=np.int32)
    roots = _unite(backend, roots, pairs.starts[joins_cores], pairs.ends[joins_cores])

    active = xp.flatnonzero(is_core & pairs.is_partial)
    while len(active):
        # The largest group need not search: any group that touches it will find it.
        own = roots[active]
        is_waiting = own == xp.bincount(own).argmax()
        queries = active[xp.flatnonzero(~is_waiting)]
        if not len(queries):
            break
        groups = xp.full(len(roots), REMOVED, np.int32)
        groups[active] = own
        search.regroup(groups)
        others = search.least_group_within(queries, radius)
        has_other = others != NO_GROUP
        groups[queries] = xp.where(has_other, groups[queries], REMOVED)
        active = xp.flatnonzero(groups != REMOVED)
        linked = xp.flatnonzero(has_other)
        roots = _unite(backend, roots, roots[queries[linked]], others[linked])
        tick(1)
    return roots


def _unite(backend: Backend, roots: Array, starts: Array, ends: Array) -> Array:
    """The roots once these pairs of slots are joined. Each round hooks a root to its least neighbour."""
    xp = backend.xp
    while len(starts):
        parents = roots.copy()
        starts = roots.take(starts)
        ends = roots.take(ends)
        backend.minimum_at(parents, xp.maximum(starts, ends), xp.minimum(starts, ends))
        roots = find_roots(parents)
        apart = xp.flatnonzero(roots.take(starts) != roots.take(ends))
        starts = starts[apart]
        ends = ends[apart]
    return roots


def _number_by_first_row(backend: Backend, groups: Array, ids: Array, m: int) -> Array:
    """The groups of the rows `ids`, renumbered from 0 in the order of their least ids."""
    xp = backend.xp
    least_ids = xp.full(m, m, np.int32)
    backend.minimum_at(least_ids, groups, ids)
    first_rows = least_ids.take(groups)
    is_first = xp.zeros(m, bool)
    is_first[ids] = ids == first_rows
    return xp.cumsum(is_first, dtype=np.int32).take(first_rows) - 1


def _with_borders(
    backend: Backend, search: Neighbourhoods, radius: float, pairs: _Pairs, core_labels: Array
) -> Array:
    """The labels of all slots, given those of the cores."""
    xp = backend.xp
    is_core = core_labels != NOISE
    least = xp.where(is_core, core_labels, NO_GROUP)
    backend.minimum_at(least, pairs.starts, least.take(pairs.ends))
    doubtful = xp.flatnonzero(pairs.is_partial & ~is_core)
    if len(doubtful):
        search.regroup(xp.where(is_core, core_labels, REMOVED))
        least[doubtful] = search.least_group_within(doubtful, radius)
    return xp.where(least == NO_GROUP, NOISE, least)
