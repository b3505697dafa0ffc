"""Small weighted samples that stand for a large table."""

from dataclasses import replace

import numpy as np

from gputax.backend.moments import Array
from gputax.backend.table import Table

_GOLDEN = np.uint32(2654435769)  # 2^32 / phi: its multiples spread evenly modulo 2^32


def sample_size(k: int) -> int:
    return max(4096, 16 * k)


def subsample(table: Table, size: int, rng: np.random.Generator, importance: Array = None) -> Table:
    """About `size` rows, weighted so that sums over them estimate sums over the table, up to a factor.

    Half are drawn by weight and half by weight x importance. Each row has its own draw, so rounding in
    one row's importance cannot change which other rows are taken.
    """
    if len(table) <= size:
        return table
    backend, xp, weights = table.backend, table.backend.xp, table.weights
    total = 0.0 if importance is None else table.weighted_sum(importance)
    even = size / table.mass / (2 if total else 1)
    phase = rng.integers(1 << 32, dtype=np.uint32)
    found = {}

    def draw(rows: slice) -> None:
        chances = xp.full(rows.stop - rows.start, even)
        if total:
            chances += importance[rows].astype(np.float64) * (size / 2 / total)
        if weights is not None:
            chances *= weights[rows]
        draws = xp.arange(rows.start, rows.stop).astype(np.uint32) * _GOLDEN + phase
        taken = xp.flatnonzero(draws < chances * 2.0**32)
        found[rows.start] = taken + rows.start, xp.minimum(chances[taken], 1)

    backend.for_blocks(draw, len(table), 4)
    indices, chances = map(xp.concatenate, zip(*(found[start] for start in sorted(found)), strict=True))
    shares = (1 if weights is None else weights[indices]) / chances
    return replace(table, values=table.values[indices], weights=None).weighted(shares)


def balanced(table: Table, centres: np.ndarray, size: int) -> Table:
    """A subsample in which every centre's rows are well represented, however few they are."""
    if len(table) <= size:
        return table
    xp, k = table.backend.xp, len(centres)
    labels = table.assigned(centres).labels
    rarity = 1 / xp.maximum(xp.bincount(labels, minlength=k), 1).astype(table.dtype)
    return subsample(table, size, np.random.default_rng(0), rarity[labels])
