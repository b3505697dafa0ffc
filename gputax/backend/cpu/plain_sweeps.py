"""The sweeps in NumPy. Blocks are computed in float64, with the rows along the last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import Sweep, slices
from gputax.backend.cpu import pool
from gputax.backend.cpu.plain_distances import squared_distances
from gputax.backend.moments import Assignment, Clusters, Form, Moments
from gputax.backend.rules import Rule

if TYPE_CHECKING:
    from gputax.backend.table import Table

_BLOCK = 1 << 18  # elements in a block's largest temporary


class _BlockSweep(Sweep):
    def __init__(self, table: Table, width: int) -> None:
        self.table = table
        self.blocks = slices(len(table), max(_BLOCK // width, 16))

    def _total(self, work: Callable[[slice], Any]) -> Any:
        with pool.single_threaded_blas(len(self.blocks) > 1):
            return pool.total(work, self.blocks, _BLOCK)

    def _weights(self, rows: slice) -> Any:
        return 1.0 if self.table.weights is None else self.table.weights[rows]


class PlainHardSweep(_BlockSweep):
    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, max(k, table.d))

    def _gaps(self, rows: slice, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre, and the row less that centre."""
        block = self.table.values[rows]
        labels = squared_distances(block, centres).argmin(axis=1)
        return labels, block - centres.take(labels, axis=0)

    def moments(self, clusters: Clusters) -> Moments:
        centres = clusters.centres.astype(float)

        def work(rows: slice) -> Moments:
            labels, gaps = self._gaps(rows, centres)
            members = np.zeros((len(centres), len(labels)))
            members[labels, np.arange(len(labels))] = self._weights(rows)
            return Moments(
                np.concatenate([members.sum(axis=1)[:, None], members @ gaps], axis=1), self.table.d
            )

        return self._total(work)

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        centres = clusters.centres.astype(float)
        result = Assignment.empty(self.table, len(centres), costs, False)

        def work(rows: slice) -> float:
            result.labels[rows], gaps = self._gaps(rows, centres)
            squares = np.einsum("if,if->i", gaps, gaps)
            if costs:
                result.costs[rows] = squares
            return float((squares * self._weights(rows)).sum())

        return result._replace(cost=self._total(work))


class PlainSoftSweep(_BlockSweep):
    def __init__(self, table: Table, k: int, rule: Rule, form: Form) -> None:
        super().__init__(table, max(k, table.d) if form == Form.ROUND else k * table.d)
        self.rule, self.form = rule, form

    def _energies(self, rows: slice, clusters: Clusters) -> tuple[np.ndarray, Any]:
        """Energies (k x rows) and, for clusters with a shape, the gaps (k x d x rows)."""
        block, (centres, factors, offsets) = self.table.values[rows], clusters
        if factors is None or offsets is None:
            return squared_distances(centres, block), None
        gaps = np.ascontiguousarray(block.T, float) - centres[:, :, None]
        white = factors @ gaps if self.form == Form.FULL else factors[:, :, None] * gaps
        return np.einsum("jfi,jfi->ji", white, white) + offsets[:, None], gaps

    def _share(self, energies: np.ndarray) -> tuple[np.ndarray, ...]:
        least = energies.min(axis=0)
        with np.errstate(invalid="ignore"):  # 0 / 0 for a row on a centre, which the rule discards
            shares, pulls = self.rule.pair(energies, least, self.rule.excess)
        total = shares.sum(axis=0)
        return shares, total, pulls, *self.rule.row(least, total, self.rule.excess)

    def moments(self, clusters: Clusters) -> Moments:
        def work(rows: slice) -> Moments:
            energies, gaps = self._energies(rows, clusters)
            _, _, pulls, factor, cost = self._share(energies)
            pulls *= factor * self._weights(rows)
            mass = pulls.sum(axis=1)[:, None]
            if gaps is None:
                pivot = self.table.pivot.astype(float)
                sums = [pulls @ (self.table.values[rows] - pivot) - mass * (clusters.centres - pivot)]
            else:
                pulled = gaps * pulls[:, None, :]
                second = (
                    pulled @ gaps.mT if self.form == Form.FULL else np.einsum("jfi,jfi->jf", pulled, gaps)
                )
                sums = [pulled.sum(axis=2), second.reshape(len(mass), -1)]
            total = float((cost * self._weights(rows)).sum())
            return Moments(np.concatenate([mass, *sums], axis=1), self.table.d, total)

        return self._total(work)

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        result = Assignment.empty(self.table, len(clusters.centres), costs, memberships)

        def work(rows: slice) -> float:
            energies, _ = self._energies(rows, clusters)
            shares, total, _, _, cost = self._share(energies)
            result.labels[rows] = energies.argmin(axis=0)
            if costs:
                result.costs[rows] = cost
            if memberships:
                result.memberships[rows] = (shares / total).T
            return float((cost * self._weights(rows)).sum())

        return result._replace(cost=self._total(work))
