"""The CPU backend for jobs that repay a compiler. What it does not compile, it leaves to BLAS."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import Sweep
from gputax.backend.cpu import pool, tiles
from gputax.backend.cpu.bounded import BoundedSweep
from gputax.backend.cpu.compiler import block_width, parts
from gputax.backend.cpu.lanes import encoded
from gputax.backend.cpu.plain import PlainBackend
from gputax.backend.cpu.soft import CompiledSoftSweep
from gputax.backend.metrics import Measure
from gputax.backend.moments import Array, Form
from gputax.backend.rules import Rule

if TYPE_CHECKING:
    from gputax.backend.table import Table

_LONGEST_LIST = 64  # with more neighbours, sorting beats inserting


def _variant(measure: Measure, dtype: np.dtype) -> tuple[Any, ...]:
    return dtype, *map(encoded, measure.formulas())


def _operands(X: Array, Y: Array, measure: Measure) -> tuple[Any, ...]:
    weights = np.ones(X.shape[1]) if measure.weights is None else measure.weights
    return X, Y, weights.astype(X.dtype), measure.p


class CompiledBackend(PlainBackend):
    def pairwise(self, X: Array, Y: Array | None, measure: Measure, out: Array) -> None:
        others, (n, d), dtype = X if Y is None else Y, X.shape, X.dtype
        kernel, operands = tiles.pairwise_kernel(*_variant(measure, dtype)), _operands(X, others, measure)
        size, flat = tiles.tile_rows(d, dtype, min(len(others), 2048)), out.reshape(1, -1)

        def fill(part: tuple[slice, slice]) -> None:
            rows, columns = ((side.start, side.stop) for side in part)
            scratch = tiles.new_tile(d, size, dtype), np.empty((4, block_width(dtype)), dtype)
            kernel(*operands, rows, columns, Y is None, size, *scratch, flat)

        down = parts(n, len(others) * (d + 8), 128)
        across = parts(len(others), (d + 8) * (n + 16) // len(down), size, max(16 // len(down), 1))
        pool.run(fill, list(itertools.product(down, across)))

    def nearest(self, X: Array, Y: Array | None, measure: Measure, k: int = 1) -> tuple[Array, Array]:
        others, (n, d), dtype = X if Y is None else Y, X.shape, X.dtype
        if k > _LONGEST_LIST or n < block_width(dtype) or len(others) >= 1 << 31:
            return super().nearest(X, Y, measure, k)
        variant, operands = _variant(measure, dtype), _operands(X, others, measure)
        size = tiles.tile_rows(8 * d, dtype, 256)
        found, indices = np.empty((n, k), dtype), np.empty((n, k), np.int64)

        def search(rows: slice) -> None:
            span, scratch = (
                (rows.start, rows.stop),
                (tiles.new_tile(d, size, dtype), np.empty((1, size), dtype)),
            )
            if k == 1 and Y is not None:
                places = np.empty((1, size), np.int32)
                tiles.closest_kernel(*variant)(*operands, span, size, *scratch, places, found, indices)
            else:
                found[rows], indices[rows] = np.inf, 0
                tiles.neighbours_kernel(*variant)(*operands, span, size, Y is None, *scratch, found, indices)

        pool.run(search, parts(n, (len(others) + 8) * (d + 4), block_width(dtype), 256))
        return found, indices

    def hard_sweep(self, table: Table, k: int) -> Sweep:
        return BoundedSweep(table, k)

    def soft_sweep(self, table: Table, k: int, rule: Rule, form: Form) -> Sweep:
        return CompiledSoftSweep(table, k, rule, form)
