"""The soft sweep, compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import Sweep
from gputax.backend.cpu import pool
from gputax.backend.cpu.compiler import aligned, block_width, parts, round_up
from gputax.backend.cpu.lanes import encoded
from gputax.backend.cpu.soft_kernel import kernel
from gputax.backend.cpu.tiles import SCREENED_FROM, cached_rows, expansion
from gputax.backend.moments import Assignment, Clusters, Form, Moments
from gputax.backend.rules import Rule

if TYPE_CHECKING:
    from gputax.backend.table import Table


class CompiledSoftSweep(Sweep):
    def __init__(self, table: Table, k: int, rule: Rule, form: Form) -> None:
        self.table, self.k, self.excess, self.form = table, k, float(rule.excess), form
        n, d, dtype = len(table), table.d, table.dtype
        self.wide = form == Form.ROUND and d >= max(SCREENED_FROM, block_width(dtype) // 4)
        self.kernel = kernel(dtype, *map(encoded, rule.formulas()), int(form), self.wide)
        self.size = max(cached_rows(k + d, dtype, 512), (256 if form else 128) if k + d < 4096 else 0)
        self.parts = parts(n, k * (form.sums_per_cluster(d) + 8) // 2, self.size)

    def moments(self, clusters: Clusters) -> Moments:
        return self._sweep(clusters, Assignment(None, 0))

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        result = Assignment.empty(self.table, self.k, costs, memberships)
        return result._replace(cost=self._sweep(clusters, result).cost)

    def _model(self, clusters: Clusters) -> list[np.ndarray]:
        (centres, factors, offsets), d = clusters, self.table.d
        if factors is None or offsets is None:
            factors, offsets = expansion(centres, self.table.pivot)
        elif self.form == Form.FULL:  # whole blocks of four rows
            factors = np.concatenate([factors, np.zeros((self.k, -d % 4, d), factors.dtype)], axis=1).reshape(
                -1, d
            )
        return [np.ascontiguousarray(each) for each in (centres, factors, offsets.reshape(-1, 1))]

    def _sweep(self, clusters: Clusters, result: Assignment) -> Moments:
        table, k, form = self.table, self.k, self.form
        d, dtype, slots, width = table.d, table.dtype, round_up(k, 4), block_width(table.dtype)
        tiles, strips = self.size // width, -(-d // width) * self.wide

        def present(array: Any, ndim: int, kind: Any = dtype) -> np.ndarray:
            return np.empty((0,) * ndim, kind) if array is None else array

        given = (
            table.values,
            present(table.weights, 1)[None],
            table.pivot[None],
            *self._model(clusters),
            self.excess,
        )
        outputs = (
            present(result.labels, 1, np.int32),
            present(result.costs, 1),
            present(result.memberships, 2),
        )

        def work(rows: slice) -> Moments:
            heights = tiles * d, tiles * slots, max(d, 4 * tiles), strips * self.size, 2
            blocks = [aligned((height, width), dtype) for height in heights]
            blocks[-1][1] = np.arange(width)
            scratch = np.empty(width, np.intp), *blocks, np.empty((1, width), np.int32)
            sums = np.zeros((slots, 1 + d))
            # Round clusters have no second moments; that array takes what is summed about the pivot.
            more = np.zeros(((slots, 1 + round_up(d, width)), (slots, d), (slots * round_up(d, 4), d))[form])
            cost = self.kernel(given, (rows.start, rows.stop), scratch, (sums, more), outputs)
            if form != Form.ROUND:
                return Moments(
                    np.concatenate([sums, more.reshape(slots, -1)[:, : d**form]], axis=1)[:k], d, cost
                )
            sums[:k, 1:] -= more[:k, :1] * np.subtract(clusters.centres, table.pivot, dtype=float)
            sums[:, 1:] += more[:, 1 : 1 + d]
            return Moments(sums[:k], d, cost)

        return pool.total(work, self.parts, 8 * k * form.sums_per_cluster(d))
