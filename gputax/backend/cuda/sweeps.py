"""The sweeps on CUDA: one fused kernel for few features, tiles for many."""

from abc import abstractmethod
from typing import Any

import numpy as np

from gputax.backend.base import DEADBAND, Sweep, slices
from gputax.backend.cuda import distances, programs
from gputax.backend.cuda.device import launch, launch_threads, multiprocessors, xp
from gputax.backend.cuda.programs import Program, RuleCode
from gputax.backend.cuda.screen import Screen
from gputax.backend.cuda.sums import MomentSums, folded
from gputax.backend.metrics import SQUARED
from gputax.backend.moments import Array, Assignment, Clusters, Form, Moments, Progress
from gputax.backend.rules import Rule
from gputax.backend.table import Table

_QUEUED_WORK = 1 << 39  # multiply-adds that are queued at once; Ctrl-C waits for them


def _rows(array: Array | None, rows: slice) -> Array | None:
    return None if array is None else array[rows]


class _DeviceSweep(Sweep):
    def __init__(self, table: Table, k: int, form: Form = Form.ROUND) -> None:
        self.table, self.k, self.form, self.steps = table, k, form, 0

    @abstractmethod
    def _sums(self, clusters: Clusters) -> tuple[Array, Array | None]:
        """The moments, flat, and what sums to the cost. They and the clusters are on the device."""

    @abstractmethod
    def _fill(self, clusters: Clusters, result: Assignment) -> None: ...

    def _uploaded(self, clusters: Clusters) -> Clusters:
        backend, dtype = self.table.backend, self.table.dtype
        return Clusters(*(None if part is None else backend.take(part, dtype) for part in clusters))  # type: ignore[arg-type]

    def moments(self, clusters: Clusters) -> Moments:
        sums, costs = self._sums(self._uploaded(clusters))
        return Moments(
            sums.get().reshape(self.k, -1), self.table.d, 0.0 if costs is None else float(costs.sum())
        )

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        result = Assignment.empty(self.table, self.k, True, memberships)
        self._fill(self._uploaded(clusters), result)
        return result._replace(
            cost=self.table.weighted_sum(result.costs), costs=result.costs if costs else None
        )

    def advance(self, centres: np.ndarray, steps: int, threshold: float, spherical: bool) -> Progress:
        """Several steps are queued at once. Those after the last one change nothing, but take their time."""
        program, (k, d) = programs.plain("advance", centres.dtype), centres.shape
        moving, status = self._uploaded(Clusters(centres)), xp.zeros(3 + k)
        for _ in range(
            min(steps, max(self.steps // 4, 2), 16, _QUEUED_WORK // (len(self.table) * k * d) + 1)
        ):
            sums, _ = self._sums(moving)
            launch_threads(program, "move", 32 * k, sums, k, d, spherical, DEADBAND, moving.centres, status)
            launch(program, "judge", 1, 32, k, float(threshold), status)
        found = status.get()
        self.steps += int(found[1])
        return Progress(
            self.table.backend.to_host(moving.centres), int(found[1]), float(found[2]), found[3:] < 0
        )


class NarrowSweep(_DeviceSweep):
    def __init__(self, table: Table, k: int, form: Form, program: Program, excess: float) -> None:
        super().__init__(table, k, form)
        self.program, self.excess, n = program, float(excess), len(table)
        # A thread sums at most 512 rows in the table's dtype.
        self.blocks = max(min(-(-n // 1024), 8 * multiprocessors()), -(-n // (128 * 512)))
        self.partial = xp.zeros((self.blocks, k * form.sums_per_cluster(table.d) + 1))

    def _sums(self, clusters: Clusters) -> tuple[Array, Array]:
        rows = self.table.values, len(self.table), self.table.weights
        launch(self.program, "narrow_moments", self.blocks, 128, *rows, *clusters, self.excess, self.partial)
        sums = folded(self.partial)
        return sums[:-1], sums[-1:]

    def _fill(self, clusters: Clusters, result: Assignment) -> None:
        rows, outputs = (
            (self.table.values, len(self.table)),
            (result.labels, result.costs, result.memberships),
        )
        launch(self.program, "narrow_assign", self.blocks, 128, *rows, *clusters, self.excess, *outputs)


class TiledHardSweep(_DeviceSweep):
    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, k)
        self.program, self.screen = (
            programs.tally(table.dtype),
            Screen(table, k) if Screen.suits(table, k) else None,
        )
        self.tallies: Any = None

    def _label(self, centres: Array, labels: Array) -> None:
        if self.screen:
            self.screen.label(centres, labels)
        else:
            distances.closest(self.table.values, centres, SQUARED, labels)

    def _start(self) -> None:
        table, k, (n, d) = self.table, self.k, self.table.values.shape
        bits = min(61 - n.bit_length(), 52)  # weights are under 2, and n terms must fit in 63 bits
        exponents = np.frexp(np.concatenate([[1], np.maximum(-table.low, table.high)]))[1]
        replicas = min(max(4096 // (k * (1 + d)), 1), 32)  # so that few atomics meet at one address
        self.format = xp.asarray(np.ldexp(1.0, np.minimum(bits - exponents, 1000))), 2.0**bits, k, replicas
        table.backend.require(8 * n + 8 * (self.program.WORDS + 1) * k * (1 + d), "The state of k-means")
        self.tallies = xp.zeros((replicas, self.program.WORDS, k, 1 + d), np.uint64)
        self.labels, self.counted, self.sums = (
            xp.empty(n, np.int32),
            xp.full(n, -1, np.int32),
            xp.empty(k * (1 + d)),
        )

    def _sums(self, clusters: Clusters) -> tuple[Array, None]:
        if self.tallies is None:
            self._start()
        X, (n, d), centres = self.table.values, self.table.values.shape, clusters.centres
        self._label(centres, self.labels)
        state = self.labels, self.counted, self.tallies
        launch_threads(self.program, "transfer", n, X, n, d, self.table.weights, *self.format, *state)
        launch_threads(
            self.program, "collect", self.sums.size, self.tallies, d, *self.format, centres, self.sums
        )
        return self.sums, None

    def _fill(self, clusters: Clusters, result: Assignment) -> None:
        X = self.table.values
        self._label(clusters.centres, result.labels)
        launch_threads(
            self.program, "own_costs", 8 * len(X), X, *X.shape, clusters.centres, result.labels, result.costs
        )


class TiledSoftSweep(_DeviceSweep):
    """Blocks of rows pass through one table of energies, whose size does not grow with the data."""

    def __init__(self, table: Table, k: int, rule: Rule, form: Form) -> None:
        super().__init__(table, k, form)
        self.program, self.excess = programs.shares(table.dtype, RuleCode.of(rule)), float(rule.excess)
        stride = -(-k // 4) * 4
        self.blocks = slices(len(table), max(table.backend.scratch // 4 // stride // 128, 1) * 128)
        self.energies = xp.zeros((self.blocks[0].stop, stride), table.dtype)

    def _share(self, rows: slice, clusters: Clusters, *outputs: Array | None) -> None:
        X, out, k = self.table.values[rows], self.energies, self.k
        (n, d), stride = X.shape, out.shape[1]
        if self.form == Form.ROUND:
            distances.pairwise(X, clusters.centres, SQUARED, out, stride)
        else:
            program = programs.energies(X.dtype, self.form, k, d)
            tiles = -(-n // (16 * program.DOWN)) * -(
                -k // (16 if self.form == Form.FULL else 16 * program.ACROSS)
            )
            launch(program, "energies", tiles, 256, X, n, d, *clusters, k, out, stride)
        launch_threads(
            self.program,
            "share",
            8 * n,
            out,
            n,
            k,
            stride,
            _rows(self.table.weights, rows),
            self.excess,
            *outputs,
        )

    def _sums(self, clusters: Clusters) -> tuple[Array, Array]:
        table, height = self.table, len(self.energies)
        sums, costs = MomentSums(table.dtype, self.form, height, table.d, self.k), xp.zeros(height)
        for rows in self.blocks:
            self._share(rows, clusters, costs, None, None, None)
            sums.add(table.values[rows], self.energies, clusters.centres)
        return sums.total(), costs

    def _fill(self, clusters: Clusters, result: Assignment) -> None:
        for rows in self.blocks:
            self._share(
                rows, clusters, None, result.labels[rows], result.costs[rows], _rows(result.memberships, rows)
            )
