"""Small weighted samples that stand for a large table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gputax.backend.inputs import as_host
from gputax.backend.moments import Array
from gputax.backend.rows import AnyRows, Rows
from gputax.backend.table import Table

_GOLDEN = np.uint32(2654435769)  # 2^32 / phi: its multiples spread evenly modulo 2^32


def sample_size(k: int) -> int:
    return max(4096, 16 * k)


def subsample(
    rows: Rows, size: int, rng: np.random.Generator, importance: Callable[[Table], Array] | None = None
) -> Table:
    """About `size` rows, weighted so that sums over them estimate sums over the table, up to a factor.

    Half are drawn by weight and half by weight x importance. Each row has its own draw, so neither the
    blocks nor rounding in one row's importance can change which other rows are taken.
    """
    if len(rows) <= size:
        return rows.gathered()
    total = 0.0
    if importance:
        rows = rows.mapped(lambda block: replace(block, marks=importance(block)), moves=False)
        total = rows.total(lambda block: block.weighted_sum(block.marks))
    rates = size / rows.mass / (2 if total else 1), total and size / 2 / total
    phase = rng.integers(1 << 32, dtype=np.uint32)
    values, shares = map(
        np.concatenate, zip(*rows.each(lambda block: _drawn(block, *rates, phase)), strict=True)
    )
    return Table(
        rows.backend, rows.backend.take(values, rows.dtype), rows.low, rows.high, rows.result_dtype
    ).weighted(shares)


def _drawn(table: Table, even: float, by_mark: float, phase: np.uint32) -> tuple[np.ndarray, np.ndarray]:
    backend, xp, weights = table.backend, table.backend.xp, table.weights
    found = {}

    def draw(rows: slice) -> None:
        chances = xp.full(rows.stop - rows.start, even)
        if by_mark:
            chances += table.marks[rows].astype(np.float64) * by_mark
        if weights is not None:
            chances *= weights[rows]
        draws = (
            xp.arange(table.start + rows.start, table.start + rows.stop).astype(np.uint32) * _GOLDEN + phase
        )
        taken = xp.flatnonzero(draws < chances * 2.0**32)
        found[rows.start] = taken + rows.start, xp.minimum(chances[taken], 1)

    backend.for_blocks(draw, len(table), 4)
    indices, chances = map(xp.concatenate, zip(*(found[start] for start in sorted(found)), strict=True))
    shares = (1 if weights is None else weights[indices]) / chances
    return backend.to_host(table.values[indices]), backend.to_host(shares)


def marked_by_nearest(rows: AnyRows, centres: np.ndarray) -> AnyRows:
    """The rows, each marked with its nearest centre. Resident ones are searched only once."""
    return rows.mapped(lambda block: replace(block, marks=block.assigned(centres).labels), moves=False)


def balanced(rows: Rows, centres: np.ndarray, size: int) -> Table:
    """A subsample in which every centre's rows are well represented, however few they are."""
    if len(rows) <= size:
        return rows.gathered()
    rows, k = marked_by_nearest(rows, centres), len(centres)
    sizes = rows.total(lambda block: as_host(block.backend.xp.bincount(block.marks, minlength=k)))
    rarity = 1 / np.maximum(sizes, 1).astype(rows.dtype)
    return subsample(
        rows, size, np.random.default_rng(0), lambda block: block.backend.xp.asarray(rarity)[block.marks]
    )
