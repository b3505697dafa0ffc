"""Core distances, and the lists of nearest neighbours from which they come.

Where a search has to look at most rows, one pass lists a few more neighbours than the core distances need.
Those lists then answer most of the questions of Boruvka's algorithm.
"""

import numpy as np

from gputax.backend import Array, Backend, Neighbourhoods, slices, tie_key
from gputax.formulas import mutual_reachability

_TEMPORARIES = 4  # tables that a look at the lists holds at a time
_MAX_LIST_LENGTH = 128  # longer lists would take much more memory than the rows
_MIN_BLOCK = 1 << 22  # entries of lists that are not kept; a block must have work for all threads


class NeighbourLists:
    """Each slot's k nearest slots."""

    def __init__(self, backend: Backend, search: Neighbourhoods, distances: Array, neighbours: Array) -> None:
        self.backend = backend
        self.search = search
        self.distances = distances  # (m, k)
        self.neighbours = neighbours  # (m, k)
        self.horizons = distances[:, -1].copy()  # (m,): no slot that is left out is nearer

    def nearest(self, slots: Array) -> tuple[Array, Array]:
        """As `Neighbourhoods.nearest`; or else a lower bound and -1, where a list does not settle it."""
        xp = self.backend.xp
        least = xp.empty(len(slots), self.search.dtype)
        winners = xp.empty(len(slots), np.int32)

        def fill(part: slice) -> None:
            least[part], winners[part] = self._best_listed(slots[part])

        self.backend.for_blocks(fill, len(slots), _TEMPORARIES * self.neighbours.shape[1])
        horizons = self.horizons[slots]
        return xp.minimum(least, horizons), xp.where(least < horizons, winners, -1)

    def _best_listed(self, slots: Array) -> tuple[Array, Array]:
        """The tables here are (k, len(slots)), since NumPy reduces long rows much quicker than short ones."""
        xp = self.backend.xp
        search = self.search
        candidates = self.neighbours.take(slots, axis=0).T.astype(np.intp, order="C")
        distances = self.distances.take(slots, axis=0).T.copy()
        distances = mutual_reachability(distances, search.cores[slots], search.cores.take(candidates))
        distances = xp.where(search.groups.take(candidates) != search.groups[slots], distances, np.inf)
        least = distances.min(axis=0)
        keys = tie_key(search.ids[slots], search.ids.take(candidates))
        least_keys = xp.where(distances == least, keys, np.iinfo(np.int32).max).min(axis=0)
        return least, (candidates * (keys == least_keys)).max(axis=0)


def set_core_distances(
    backend: Backend, search: Neighbourhoods, counts: Array | None, min_samples: int
) -> NeighbourLists | None:
    """Give the search its core distances. Returns the lists, if they are worth keeping.

    A slot stands for `counts` equal rows, or for one if that is None.
    """
    if min_samples == 1 and not search.has_quick_lists:
        return None
    xp = backend.xp
    m = len(search.ids)
    slots = xp.arange(m)
    length = min(min_samples + search.spare_neighbours, m)
    if search.spare_neighbours and length <= _MAX_LIST_LENGTH:
        distances, neighbours = search.k_nearest(slots, length)
        search.set_cores(_least_radii(backend, distances, neighbours, counts, min_samples))
        return NeighbourLists(backend, search, distances, neighbours)

    k = min(min_samples, m)
    cores = xp.empty(m, search.dtype)
    for part in slices(m, max(backend.scratch, _MIN_BLOCK) // k):
        distances, neighbours = search.k_nearest(slots[part], k)
        cores[part] = _least_radii(backend, distances, neighbours, counts, min_samples)
    search.set_cores(cores)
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
