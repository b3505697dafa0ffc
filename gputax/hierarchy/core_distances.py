"""Core distances, and the lists of nearest neighbours from which they come.

Where a search has to look at most rows, one pass lists a few more neighbours than the core distances need.
Those lists then answer most of the questions of Boruvka's algorithm.
"""

import numpy as np

from gputax.backend import Array, Backend, Neighbourhoods, slices, tie_key
from gputax.formulas import mutual_reachability

_SPARE_NEIGHBOURS = 11
_MAX_LIST_LENGTH = 128  # longer lists would take much more memory than the rows
_BLOCK_SCRATCHES = 16  # the size of a block of lists that are not kept


class NeighbourLists:
    """Each slot's nearest slots, with their distances as `Neighbourhoods.nearest` measures them."""

    def __init__(self, neighbourhoods: Neighbourhoods, distances: Array, neighbours: Array) -> None:
        self.neighbourhoods = neighbourhoods
        self.neighbours = neighbours  # (m, k)
        self.horizons = distances[:, -1].copy()  # (m,): no slot that is left out is nearer
        cores = neighbourhoods.cores
        if cores is not None:
            distances = mutual_reachability(distances, cores[:, None], cores[neighbours])
        self.distances = distances  # (m, k)

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        """As `Neighbourhoods.nearest`; or else a lower bound and -1, where a list does not settle it."""
        xp = self.neighbourhoods.backend.xp
        ids = self.neighbourhoods.ids
        groups = self.neighbourhoods.groups
        candidates = self.neighbours[slots]
        is_foreign = groups.take(candidates) != groups[slots][:, None]
        distances = xp.where(is_foreign, self.distances[slots], np.inf)
        least = distances.min(axis=1)
        keys = tie_key(ids[slots][:, None], ids.take(candidates))
        columns = xp.where(distances == least[:, None], keys, np.iinfo(np.int32).max).argmin(axis=1)
        winners = xp.take_along_axis(candidates, columns[:, None], axis=1)[:, 0]
        horizons = self.horizons[slots]
        return xp.minimum(least, horizons), xp.where(least < horizons, winners, -1)


def set_core_distances(
    backend: Backend, neighbourhoods: Neighbourhoods, counts: Array | None, min_samples: int
) -> NeighbourLists | None:
    """Give the neighbourhoods their core distances. Returns the lists, if they are worth keeping.

    A slot stands for `counts` equal rows, or for one if that is None.
    """
    xp = backend.xp
    m = len(neighbourhoods.ids)
    slots = xp.arange(m)
    length = min(min_samples + _SPARE_NEIGHBOURS, m)
    if neighbourhoods.has_quick_lists and not neighbourhoods.is_local and length <= _MAX_LIST_LENGTH:
        distances, neighbours = neighbourhoods.k_nearest(slots, length)
        if min_samples > 1:
            neighbourhoods.set_cores(_least_radii(backend, distances, neighbours, counts, min_samples))
        return NeighbourLists(neighbourhoods, distances, neighbours)

    if min_samples > 1:
        k = min(min_samples, m)
        cores = xp.empty(m, neighbourhoods.dtype)
        for part in slices(m, _BLOCK_SCRATCHES * backend.scratch // k):
            distances, neighbours = neighbourhoods.k_nearest(slots[part], k)
            cores[part] = _least_radii(backend, distances, neighbours, counts, min_samples)
        neighbourhoods.set_cores(cores)
    return None


def _least_radii(
    backend: Backend, distances: Array, neighbours: Array, counts: Array | None, min_samples: int
) -> Array:
    """The distance at which each list reaches `min_samples` rows."""
    if counts is None:
        return distances[:, min_samples - 1].copy()
    xp = backend.xp
    n_too_near = (xp.cumsum(counts.take(neighbours), axis=1) < min_samples).sum(axis=1)
    return xp.take_along_axis(distances, n_too_near[:, None], axis=1)[:, 0]
