"""The CPU backend for jobs that repay a compiler. What it does not compile, it leaves to BLAS."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import FEW_ROWS, Sweep
from gputax.backend.cpu import distances, pool, spatial, statistics
from gputax.backend.cpu.bounded import BoundedSweep
from gputax.backend.cpu.compiler import aligned, block_width, parts
from gputax.backend.cpu.lanes import encoded
from gputax.backend.cpu.matrix_search import CompiledMatrixSearch
from gputax.backend.cpu.plain import PlainBackend
from gputax.backend.cpu.point_search import CompiledPointSearch
from gputax.backend.cpu.soft import CompiledSoftSweep
from gputax.backend.cpu.tiles import cached_rows
from gputax.backend.cpu.tree_search import TreeSearch
from gputax.backend.metrics import Measure
from gputax.backend.moments import Array, Form
from gputax.backend.rules import Rule
from gputax.backend.search import MatrixSearch, PointSearch, suits_tree

if TYPE_CHECKING:
    from gputax.backend.ranks import Ranks
    from gputax.backend.table import Table

_LONGEST_LIST = 64  # with more neighbours, sorting beats inserting


def _variant(measure: Measure, dtype: np.dtype) -> tuple[Any, ...]:
    return dtype, *map(encoded, measure.formulas())


def _operands(X: Array, Y: Array, measure: Measure) -> tuple[Any, ...]:
    weights = np.ones(X.shape[1]) if measure.weights is None else measure.weights
    return X, Y, weights.astype(X.dtype), measure.p


def _scratch(X: Array, tiles: int) -> tuple[np.ndarray, ...]:
    width = block_width(X.dtype)
    return (
        np.empty(width, np.intp),
        aligned((tiles * X.shape[1], width), X.dtype),
        np.empty((4, width), X.dtype),
    )


class CompiledBackend(PlainBackend):
    def pairwise(self, X: Array, Y: Array | None, measure: Measure, out: Array) -> None:
        others, (n, d), dtype = X if Y is None else Y, X.shape, X.dtype
        kernel, given = distances.pairwise_kernel(*_variant(measure, dtype)), _operands(X, others, measure)
        size, flat = cached_rows(d, dtype, min(len(others), 2048)), np.asarray(out).reshape(1, -1)

        def fill(sides: tuple[slice, slice]) -> None:
            part = *((side.start, side.stop) for side in sides), Y is None
            kernel(given, part, _scratch(X, size // block_width(dtype)), flat)

        down = parts(n, len(others) * (d + 8), 128)
        across = parts(len(others), (d + 8) * (n + 16) // len(down), size, max(16 // len(down), 1))
        pool.run(fill, list(itertools.product(down, across)))

    def nearest(self, X: Array, Y: Array | None, measure: Measure, k: int = 1) -> tuple[Array, Array]:
        if spatial.suits(len(X), X if Y is None else Y, measure, k):
            return spatial.nearest(X, Y, measure, k, self._nearest_in_full)
        return self._nearest_in_full(X, Y, measure, k)

    def _nearest_in_full(self, X: Array, Y: Array | None, measure: Measure, k: int) -> tuple[Array, Array]:
        others, (n, d), dtype, width = X if Y is None else Y, X.shape, X.dtype, block_width(X.dtype)
        if k > _LONGEST_LIST or n < width or len(others) >= 1 << 31:
            return super().nearest(X, Y, measure, k)
        single = k == 1 and Y is not None
        kernel = (distances.closest_kernel if single else distances.neighbours_kernel)(
            *_variant(measure, dtype)
        )
        given, found, indices = (
            _operands(X, others, measure),
            np.empty((n, k), dtype),
            np.empty((n, k), np.int64),
        )

        def search(rows: slice) -> None:
            if single:
                scratch = *_scratch(X, 1), np.empty((1, width), np.int32)
                kernel(given, (rows.start, rows.stop), scratch, found, indices)
            else:
                found[rows], indices[rows] = np.inf, 0
                kernel(given, ((rows.start, rows.stop), Y is None), _scratch(X, 1), found, indices)

        pool.run(search, parts(n, (len(others) + 8) * (d + 4), width, 128))
        return found, indices

    def hard_sweep(self, table: Table, k: int) -> Sweep:
        return BoundedSweep(table, k)

    def soft_sweep(self, table: Table, k: int, rule: Rule, form: Form) -> Sweep:
        return CompiledSoftSweep(table, k, rule, form)

    def point_search(
        self, points: Array, ids: np.ndarray, measure: Measure, sizes: np.ndarray | None
    ) -> PointSearch:
        return (TreeSearch if suits_tree(points, measure) else CompiledPointSearch)(
            points, ids, measure, sizes
        )

    def matrix_search(self, matrix: Array, n: int, ids: np.ndarray) -> MatrixSearch:
        return CompiledMatrixSearch(matrix, n, ids)

    def stress(self, block: Array, first: int, axes: Array, scale: float, exponent: float) -> Array:
        out, pulls = (
            np.empty((len(block), 3 + len(axes))),
            np.empty((1, block.shape[1] + block_width(block.dtype)), block.dtype),
        )
        statistics.stress_kernel(block.dtype)((block, axes, scale, exponent), first, pulls, out)
        return out

    def concordant_surplus(self, ranks: Ranks) -> np.ndarray:
        d, n = ranks.low.shape
        if n <= FEW_ROWS:
            return super().concordant_surplus(ranks)
        out, kernel = np.zeros((d, d)), statistics.kendall_kernel()
        pool.run(lambda x: kernel(tuple(ranks), x, np.empty(n + 1, np.int32), out), range(d - 1))
        return out + out.T

    def swap_costs(
        self, block: Array, labels: np.ndarray, first: np.ndarray, second: np.ndarray, k: int
    ) -> np.ndarray:
        if k == 1:
            return super().swap_costs(block, labels, first, second, k)
        out, kernel = (
            np.tile(np.bincount(labels, second - first, k), (len(block), 1)),
            statistics.swap_kernel(block.dtype),
        )
        given = labels, first, second.astype(block.dtype)[None]
        pool.run(
            lambda rows: kernel((block[rows], *given), out[rows]), parts(len(block), 16 * len(labels), 1)
        )
        return out
