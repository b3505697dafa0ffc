"""The hard sweep with distance bounds, which skips most centres once they move little.

The centres are cut into groups. Each row keeps, per group, a lower bound on its distance to the group's
centres other than its own. A bound falls by the group's largest move, and a group is searched only if its
bound does not exceed the distance to the row's own centre. Margins cover rounding, so labels are exact.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gputax.backend.base import Sweep
from gputax.backend.cpu import pool
from gputax.backend.cpu.compiler import (
    Kernel,
    aligned,
    block_width,
    parts,
    power_of_two,
    register_width,
    round_up,
)
from gputax.backend.cpu.lanes import (
    bits,
    column,
    counting,
    filled,
    fma,
    lane,
    lowest,
    maximum,
    minimum,
    put,
    ragged,
    row,
    sqrt,
    total,
    where,
    widened,
)
from gputax.backend.cpu.tiles import Matrix
from gputax.backend.metrics import SQUARED
from gputax.backend.moments import Assignment, Clusters, Moments

if TYPE_CHECKING:
    from gputax.backend.table import Table

_MOST_GROUPS = 16


@cache
def _kernel(dtype: np.dtype, piece: int, width: int, groups: int) -> Kernel:
    """`piece` features, or `width` centres, go along the lanes."""
    shrink = 1 - 2 * float(np.finfo(dtype).eps)

    def bounded(
        X: Matrix,
        weights: Any,
        centres: Matrix,
        panels: Matrix,
        moves: Matrix,
        margin: float,
        rows: Any,
        lists: Matrix,
        best: Matrix,
        labels: Any,
        bounds: Matrix,
        sums: Matrix,
        mass: Any,
    ) -> float:
        d, size = X.shape[1], lists.shape[1] - 4
        span = len(panels) // d // groups * width  # centres in a group
        cost = filled(sums, 0, 1, piece)
        for start in range(rows[0], rows[1], size):
            stop, doubtful = min(start + size, rows[1]), 0
            for i in range(start, stop):
                own, squares = labels[np.uintp(i)], filled(X, 0, 1, piece)
                for f in range(0, d, piece):
                    gap = ragged(X, i, f, d - f, piece) - row(centres, own, f, piece)
                    squares = fma(gap, gap, squares)
                bound = (row(bounds, i, 0, groups) - row(moves, 0, 0, groups)) * shrink
                put(bounds, i, 0, bound)
                near = bits(bound <= sqrt(total(squares)))
                lists[0, np.uintp(doubtful)], lists[1, np.uintp(doubtful)] = i, near
                doubtful += near != 0

            for place in range(doubtful):
                best[0, place] = np.inf
                if groups > 1:
                    lists[1, place] |= 1 << np.uint32(labels[lists[0, place]]) // np.uint32(span)
            for group in range(groups):
                count = 0
                for place in range(doubtful):
                    lists[2, np.uintp(count)] = place
                    count += lists[1, place] >> group & 1
                for extra in range(3 if count else 0):
                    lists[2, count + extra] = lists[2, count - 1]
                for q in range(0, count, 4):
                    places = (
                        np.uintp(lists[2, q]),
                        np.uintp(lists[2, q + 1]),
                        np.uintp(lists[2, q + 2]),
                        np.uintp(lists[2, q + 3]),
                    )
                    chosen = (
                        lists[0, places[0]],
                        lists[0, places[1]],
                        lists[0, places[2]],
                        lists[0, places[3]],
                    )
                    first = second = filled(X, np.inf, 4, width)
                    index = filled(labels, 0, 4, width)
                    for j in range(group * span, (group + 1) * span, width):
                        energy, top = filled(X, 0, 4, width), j // width * d
                        for f in range(d):
                            gaps = column(X, chosen, f) - row(panels, top + f, 0, width)
                            energy = fma(gaps, gaps, energy)
                        index = where(energy < first, counting(width) + j, index)
                        first, second = minimum(energy, first), minimum(maximum(energy, first), second)
                    least = lowest(first)
                    winner = lowest(where(first == least, index, 1 << 30))
                    near_bound = sqrt(least) * margin
                    next_bound = sqrt(lowest(where(index == winner, second, first))) * margin
                    for r in range(4):
                        at, k = places[r], np.uintp(chosen[r])
                        bounds[k, group] = lane(near_bound, r)
                        if groups == 1 or lane(least, r) < best[0, at]:
                            best[0, at], best[1, at], labels[k] = (
                                lane(least, r),
                                lane(next_bound, r),
                                lane(winner, r),
                            )
            for place in range(doubtful):
                k = np.uintp(lists[0, place])
                bounds[k, 0 if groups == 1 else np.uint32(labels[k]) // np.uint32(span)] = best[1, place]

            for i in range(start, stop):
                own, weight = labels[np.uintp(i)], weights[np.uintp(i)] if len(weights) else 1.0
                mass[np.uintp(own)] += weight
                for f in range(0, d, piece):
                    offset = widened(ragged(X, i, f, d - f, piece)) - widened(row(centres, own, f, piece))
                    pulled = offset * weight
                    put(sums, own, f, row(sums, own, f, piece) + pulled)
                    cost = fma(pulled, offset, cost)
        return lane(total(cost), 0)

    return Kernel(bounded, 5)


class BoundedSweep(Sweep):
    def __init__(self, table: Table, k: int) -> None:
        self.table, dtype, d = table, table.dtype, table.d
        self.piece = min(max(power_of_two(d), 4), max(register_width(dtype), 4))
        self.width = min(max(power_of_two(k), 8), block_width(dtype))
        panels = -(-k // self.width)
        # The bounds take at most half the memory of the rows.
        self.groups = min(power_of_two(panels), power_of_two(max(d // 2, 1) + 1) // 2, _MOST_GROUPS)
        self.slots = round_up(panels, self.groups) * self.width
        self.kernel = _kernel(dtype, self.piece, self.width, self.groups)
        self.chunk = min(max((1 << 18) // (d * dtype.itemsize), 64), 1024)
        self.parts = parts(len(table), (k // 4 + 16) * (d + 4), 64, min(max(len(table) // (8 * k), 2), 64))
        self.last: np.ndarray | None = None

    def moments(self, clusters: Clusters) -> Moments:
        table, centres = self.table, clusters.centres
        (k, d), dtype = centres.shape, table.dtype
        if self.last is None:
            table.backend.require(len(table) * (4 + self.groups * dtype.itemsize), "The state of k-means")
            self.labels, self.bounds = (
                np.zeros(len(table), np.int32),
                np.zeros((len(table), self.groups), dtype),
            )
            self.last = centres
        slack = (d + 8) * float(np.finfo(dtype).eps)
        moves = np.zeros(self.slots)
        moves[:k] = np.linalg.norm(np.subtract(centres, self.last, dtype=float), axis=1) * (1 + slack)
        moves = moves.reshape(1, self.groups, -1).max(axis=2).astype(dtype)
        self.last = centres.copy()

        padded = aligned((k, round_up(d, self.piece)), dtype)
        padded[:, :d] = centres
        panels = aligned((self.slots // self.width, d, self.width), dtype)
        panels[...] = (
            np.concatenate([centres, np.full((self.slots - k, d), np.inf)]).reshape(-1, self.width, d).mT
        )
        weights = np.empty(0, dtype) if table.weights is None else table.weights
        given = table.values, weights, padded, panels.reshape(-1, self.width), moves, max(1 - 2 * slack, 0.0)

        def work(rows: slice) -> Moments:
            scratch = np.empty((3, self.chunk + 4), np.intp), np.empty((2, self.chunk), dtype)
            sums, mass = np.zeros(padded.shape), np.zeros(k)
            cost = self.kernel(
                *given, (rows.start, rows.stop), *scratch, self.labels, self.bounds, sums, mass
            )
            return Moments(np.concatenate([mass[:, None], sums[:, :d]], axis=1), d, cost)

        return pool.total(work, self.parts, 8 * centres.size)

    def assign(self, clusters: Clusters, *, costs: bool = False, memberships: bool = False) -> Assignment:
        if self.last is None:  # one search needs no bounds
            squares, indices = self.table.backend.nearest(self.table.values, clusters.centres, SQUARED)
            return Assignment(indices[:, 0].astype(np.int32), self.table.weighted_sum(squares[:, 0]))
        cost = self.moments(clusters).cost
        return Assignment(self.labels.copy(), cost)
