"""k-means on rows that arrive in batches. What came before is only its centres, with their masses."""

from typing import NamedTuple

import numpy as np

from gputax.backend.moments import Clusters
from gputax.backend.preparation import unit_rows
from gputax.backend.rows import Rows
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.partition import seeding
from gputax.partition.descent import Descent
from gputax.partition.relocation import relocated
from gputax.progress import silent

_SURPRISE = 1.5  # a batch whose rows cost so much more than earlier ones may hold new clusters


class Seen(NamedTuple):
    masses: np.ndarray  # in the caller's weights
    cost: float


def absorbed(
    batch: Rows, centres: np.ndarray, seen: Seen, rng: np.random.Generator | None, spherical: bool
) -> tuple[np.ndarray, Seen]:
    """Each centre becomes the mean of all rows that it has had. With `rng`, it may first be relocated."""
    batch, k = batch.squarable(centres), len(centres)
    sweep, unit, clusters = batch.sweep(k), batch.weight_unit, Clusters(centres.astype(batch.dtype))
    moments, cost = sweep.moments(clusters), sweep.assign(clusters).cost
    if rng and cost / batch.mass > _SURPRISE * seen.cost / seen.masses.sum():
        moved, merged = _relocated(batch, centres, seen, rng, spherical)
        anew = Clusters(moved.astype(batch.dtype))
        if (new_cost := sweep.assign(anew).cost) * unit + merged.cost - seen.cost < cost * unit / _SURPRISE:
            centres, clusters, seen = merged.means, anew, Seen(merged.masses, merged.cost)
            moments, cost = sweep.moments(anew), new_cost
    added = moments.mass * unit
    masses = seen.masses + added
    moved = (
        centres
        + (clusters.centres + moments.means() - centres) * (added / np.maximum(masses, 1e-300))[:, None]
    )
    return unit_rows(PLAIN, moved)[0] if spherical else moved, Seen(masses, seen.cost + cost * unit)


class _Merged(NamedTuple):
    masses: np.ndarray
    cost: float
    means: np.ndarray


def _relocated(
    batch: Rows, centres: np.ndarray, seen: Seen, rng: np.random.Generator, spherical: bool
) -> tuple[np.ndarray, _Merged]:
    """Centres for the old ones and the batch together, and how the old ones fall among them."""
    pool = seeding.pool_for(batch, k := len(centres), rng)
    weights = seeding.host_weights(pool)
    rows = np.concatenate([centres, pool.backend.to_host(pool.values)], dtype=float)
    both = Table.of(rows, PLAIN).weighted(
        np.append(seen.masses, weights * batch.mass * batch.weight_unit / weights.sum())
    )
    moved = Descent(30, 1e-4, silent, spherical).run(both, relocated(both, k, rng, spherical)).centres
    old = Table.of(centres.astype(float), PLAIN).weighted(seen.masses)
    moments, cost = old.sweep(k).moments(Clusters(moved)), old.assigned(moved).cost
    return moved, _Merged(
        moments.mass * old.weight_unit, seen.cost + cost * old.weight_unit, moved + moments.means()
    )
