"""The soft sweep, compiled. A tile of rows runs along the lanes, from its energies to its moments."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import Sweep
from gputax.backend.cpu import pool
from gputax.backend.cpu.compiler import Kernel, block_width, inlined, parts, round_up
from gputax.backend.cpu.lanes import (
    block,
    column,
    encoded,
    evaluate,
    filled,
    fma,
    lane,
    minimum,
    put,
    row,
    split,
    total,
    where,
    widened,
)
from gputax.backend.cpu.tiles import Matrix, four, new_tile, tile_rows, transpose
from gputax.backend.moments import Assignment, Clusters, Form, Moments
from gputax.backend.rules import Rule

if TYPE_CHECKING:
    from gputax.backend.table import Table

_WEIGHT, _COST = range(2)  # the rows of the per-row scratch


@inlined
def _add_down(sums: Matrix, i: int, j: int, lanes: Any) -> None:
    put(sums, i, j, block(sums, i, j, 1) + widened(total(lanes)))


@cache
def _kernel(dtype: np.dtype, pair: str, per_row: str, form: int) -> Kernel:
    width, diagonal, full = block_width(dtype), form == Form.DIAGONAL, form == Form.FULL
    faint = float(np.finfo(dtype).tiny) ** 0.75  # smaller pulls would give slow subnormal products

    def soft(
        X: Matrix,
        weights: Any,
        centres: Matrix,
        factors: Matrix,
        offsets: Matrix,
        m: float,
        rows: Any,
        size: int,
        tile: Matrix,
        table: Matrix,
        pulled: Matrix,
        spare: Matrix,
        places: Matrix,
        sums: Matrix,
        squares: Matrix,
        labels: Any,
        costs: Any,
        memberships: Matrix,
    ) -> float:
        """With labels to fill it assigns; without, it sums. `table` holds energies, then shares or pulls."""
        (k, d), assigning = centres.shape, len(labels) > 0
        depth = (d + 3) // 4 * 4  # rows of a full factor
        cost = filled(sums, 0, 1, width)
        for start in range(rows[0], rows[1], size):
            count = min(size, rows[1] - start)
            transpose(X, start, count, tile)
            for i in range(size):
                spare[_WEIGHT, i] = 0 if i >= count else weights[np.uintp(start + i)] if len(weights) else 1
                for f in range(d if i >= count else 0):
                    tile[f, i] = tile[f, 0]

            for j in range(0, k, 1 if full else 4):
                for at in range(0, count, width):
                    if full:
                        energy = filled(X, offsets[j, 0], 1, width)
                        for a in range(0, d, 4):
                            white, top = filled(X, 0, 4, width), j * depth + a
                            for f in range(min(a + 4, d)):
                                gap = row(tile, f, at, width) - centres[j, f]
                                white = fma(column(factors, (top, top + 1, top + 2, top + 3), f), gap, white)
                            for part in split(white):
                                energy = fma(part, part, energy)
                        put(table, j, at, energy)
                    else:
                        energies, chosen = filled(X, 0, 4, width), four(j, k)
                        for f in range(d):
                            gaps = row(tile, f, at, width) - column(centres, chosen, f)
                            if diagonal:
                                gaps = gaps * column(factors, chosen, f)
                            energies = fma(gaps, gaps, energies)
                        put(table, j, at, energies + column(offsets, chosen, 0) if diagonal else energies)

            for at in range(0, count, width):
                least, index = row(table, 0, at, width), filled(places, 0, 1, width)
                for j in range(1, k):
                    energy = row(table, j, at, width)
                    least, index = minimum(energy, least), where(energy < least, j, index)
                shares = filled(X, 0, 1, width)
                for j in range(k):
                    share, pull = evaluate(pair, row(table, j, at, width), least, m)
                    shares = shares + share
                    put(table, j, at, share if assigning else where(pull < faint, 0, pull))
                factor, row_cost = evaluate(per_row, least, shares, m)
                weight = row(spare, _WEIGHT, at, width)
                cost = fma(widened(row_cost), widened(weight), cost)
                if assigning:
                    put(places, 0, at, index)
                    put(spare, _COST, at, row_cost)
                for j in range(k if len(memberships) or not assigning else 0):
                    held = row(table, j, at, width)
                    put(table, j, at, held / shares if assigning else held * (factor * weight))

            if assigning:
                for i in range(count):
                    labels[start + i] = places[0, i]
                    if len(costs):
                        costs[start + i] = spare[_COST, i]
                    for j in range(k if len(memberships) else 0):
                        memberships[start + i, j] = table[j, i]
                continue

            for j in range(0, k, 4):
                mass, chosen = filled(X, 0, 4, width), four(j, k)
                for at in range(0, count, width):
                    mass = mass + block(table, j, at, width)
                _add_down(sums, j, 0, mass)
                for f in range(d):
                    first = second = filled(X, 0, 4, width)
                    centre = column(centres, chosen, f)
                    for at in range(0, count, width):
                        pulls, gaps = block(table, j, at, width), row(tile, f, at, width) - centre
                        first = fma(pulls, gaps, first)
                        if diagonal:
                            second = fma(pulls * gaps, gaps, second)
                    _add_down(sums, j, 1 + f, first)
                    if diagonal:
                        _add_down(squares, j, f, second)

            if full:
                for j in range(k):
                    for a in range(0, d, 4):
                        for r in range(min(4, d - a)):
                            for at in range(0, count, width):
                                gap = row(tile, a + r, at, width) - centres[j, a + r]
                                put(pulled, r, at, gap * row(table, j, at, width))
                        for f in range(min(a + 4, d)):
                            second, middle = filled(X, 0, 4, width), centres[j, f]
                            for at in range(0, count, width):
                                second = fma(
                                    block(pulled, 0, at, width), row(tile, f, at, width) - middle, second
                                )
                            _add_down(squares, j * depth + a, f, second)
        return lane(total(cost), 0)

    return Kernel(soft, 5)


class CompiledSoftSweep(Sweep):
    def __init__(self, table: Table, k: int, rule: Rule, form: Form) -> None:
        self.table, self.k, self.m, self.form = table, k, float(rule.m), form
        n, d, dtype = len(table), table.d, table.dtype
        self.kernel = _kernel(dtype, *map(encoded, rule.formulas()), int(form))
        self.size = max(tile_rows(k + d, dtype, 512), 256 if k + d < 4096 else 0)
        self.parts = parts(n, k * (form.sums_per_cluster(d) + 8), self.size)

    def moments(self, clusters: Clusters) -> Moments:
        return self._sweep(clusters, Assignment(None, 0))

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        result = Assignment.empty(self.table, self.k, costs, memberships)
        return result._replace(cost=self._sweep(clusters, result).cost)

    def _sweep(self, clusters: Clusters, result: Assignment) -> Moments:
        table, k, form, size = self.table, self.k, self.form, self.size
        d, dtype, slots = table.d, table.dtype, round_up(k, 4)
        depth = round_up(d, 4) if form == Form.FULL else 1

        def present(array: Any, ndim: int, kind: Any = dtype) -> np.ndarray:
            return np.empty((0,) * ndim, kind) if array is None else array

        centres, factors, offsets = clusters
        if form == Form.FULL:
            factors = np.concatenate([factors, np.zeros((k, depth - d, d), dtype)], axis=1).reshape(-1, d)
        model = centres, present(factors, 2), present(offsets, 1).reshape(-1, 1)
        given = table.values, present(table.weights, 1), *map(np.ascontiguousarray, model), self.m
        outputs = (
            present(result.labels, 1, np.int32),
            present(result.costs, 1),
            present(result.memberships, 2),
        )

        def work(rows: slice) -> Moments:
            scratch = [new_tile(height, size, dtype) for height in (d, slots, 4, 2)]
            sums, squares = np.zeros((slots, 1 + d)), np.zeros((slots * depth if form else 0, d))
            places = np.empty((1, size), np.int32)
            cost = self.kernel(
                *given, (rows.start, rows.stop), size, *scratch, places, sums, squares, *outputs
            )
            second = squares.reshape(slots, -1)[:k, : d**form]
            return Moments(np.concatenate([sums[:k], second], axis=1), d, cost)

        return pool.total(work, self.parts, 8 * k * form.sums_per_cluster(d))
