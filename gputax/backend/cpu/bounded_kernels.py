"""The kernels of the bounded sweep, whose method `bounded.py` explains."""

from functools import cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gputax.backend.cpu.compiler import Kernel, Matrix, block_width, inlined
from gputax.backend.cpu.lanes import (
    bits,
    column,
    converted,
    filled,
    fma,
    lane,
    maximum,
    minimum,
    paired,
    prefetch,
    put,
    ragged,
    row,
    split,
    sqrt,
    total,
    where,
)
from gputax.backend.cpu.tiles import at, four, gather, squared_gaps

STRIDE = 64  # rows whose bounds are tested at once
_AHEAD = 8  # rows
# What a search finds for a row: the least energy, and bounds on the two least distances.
_ENERGY, _FIRST_LOW, _SECOND_LOW, _FIRST_HIGH = range(4)


@cache
def loosen_kernel(dtype: np.dtype) -> Kernel:
    eps = float(np.finfo(dtype).eps)

    def loosen(given: Any, start: int, stop: int, state: Any, listed: Any) -> int:
        """Loosen the bounds by the centres' moves, and list the rows whose label they no longer prove."""
        (moves, drifts), (labels, upper, lower), count = given, state, 0
        for first in range(start, stop, STRIDE):
            for i in range(first, first + STRIDE):
                upper[0, at(i)] += moves[np.uint32(labels[at(i)])]
            reach, floor = row(upper, 0, first, STRIDE) * (1 + 2 * eps), filled(upper, np.inf, 1, STRIDE)
            put(upper, 0, first, reach)
            for group in range(len(lower)):
                bound = (row(lower, group, first, STRIDE) - drifts[group]) * (1 - 2 * eps)
                put(lower, group, first, bound)
                floor = minimum(bound, floor)
            hits = bits(floor <= reach) & ~np.uint64(0) >> np.uint64(max(first + STRIDE - stop, 0))
            while hits:
                listed[at(count)] = first + np.intp(trailing_zeros(hits))
                hits &= hits - np.uint64(1)
                count += 1
        return count

    return Kernel(loosen)


@inlined
def _fetch(X: Matrix, i: int) -> None:
    """Listed rows are scattered, so the processor cannot foresee them."""
    for f in range(0, min(X.shape[1], 256), 16):
        prefetch(X, i, f)
    prefetch(X, i, X.shape[1] - 1)


@inlined
def _own_square(X: Matrix, i: int, centres: Matrix, j: int, like: Matrix, piece: int) -> Any:
    """|X[i] - centres[j]|^2, in the dtype of `like`."""
    d, squares = X.shape[1], filled(like, 0, 1, piece)
    for f in range(0, d, piece):
        gap = converted(ragged(X, i, f, d - f, piece), like) - converted(
            ragged(centres, j, f, d - f, piece), like
        )
        squares = fma(gap, gap, squares)
    return lane(total(squares), 0)


@inlined
def _add_exactly(sums: Matrix, j: int, f: int, term: Any) -> None:
    """Row 2j + 1 keeps what row 2j rounds off (Knuth's two-sum), so a term can be taken out again whole."""
    before = row(sums, 2 * j, f, 4)
    after = before + term
    seen = after - before
    put(sums, 2 * j, f, after)
    put(sums, 2 * j + 1, f, row(sums, 2 * j + 1, f, 4) + ((before - (after - seen)) + (term - seen)))


@cache
def move_kernel(dtype: np.dtype) -> Kernel:
    def move(given: Any, listed: Any, labels: Any, counted: Any, sums: Matrix) -> None:
        """Move the listed rows' sums from the cluster they are counted in to that of their label.

        A cluster's sums are its mass, its number of rows with weight, two spare places and its features.
        """
        X, weights, units = given
        d, nowhere, count = X.shape[1], len(sums) // 2, 0
        for place in range(len(listed)):
            listed[at(count)] = listed[place]
            count += labels[at(listed[place])] != counted[at(listed[place])]
        for place in range(count):
            _fetch(X, listed[min(place + _AHEAD, count - 1)])
            i = at(listed[place])
            weight = np.float64(weights[i]) if len(weights) else 1.0
            head = fma(row(units, 0, 0, 4), weight, row(units, 1, 0, 4) * (weight != 0))
            for j, sign in ((labels[i], 1.0), (counted[i], -1.0)):
                if j != nowhere:
                    _add_exactly(sums, j, 0, head * sign)
                    for f in range(0, d, 4):
                        _add_exactly(
                            sums, j, 4 + f, converted(ragged(X, i, f, d - f, 4), sums) * (sign * weight)
                        )
            counted[i] = labels[i]

    return Kernel(move)


@cache
def cost_kernel(dtype: np.dtype) -> Kernel:
    def cost(given: Any, start: int, stop: int, labels: Any, squares: Any) -> float:
        (X, weights, centres), result = given, 0.0
        for i in range(start, stop):
            square = _own_square(X, i, centres, labels[at(i)], centres, 4)
            if len(squares):
                squares[at(i)] = square
            result += square * weights[at(i)] if len(weights) else square
        return result

    return Kernel(cost)


@cache
def search_kernel(dtype: np.dtype, screened: bool, grouped: bool) -> Kernel:
    width = block_width(dtype)

    def search(given: Any, listed: Any, state: Any, scratch: Any, left: Any) -> int:
        """Give the listed rows new labels and bounds. Those still in doubt go into `left`."""
        X, centres, pairs, sizes, centre_pairs, centre_terms, span, slack, screen_slack = given
        (labels, upper, lower), (queue, slots, masks, champions, best, tile, found, winners) = state, scratch
        k, doubtful = len(centres), 0
        for begin in range(0, len(listed), len(masks)):
            count = min(len(masks), len(listed) - begin)
            if grouped:  # which groups each row must search
                for slot in range(count):
                    i, mask, square = at(listed[begin + slot]), 0, np.inf
                    home = np.uint32(min(labels[i], k - 1)) // np.uint32(span)
                    if screened and labels[i] < k:
                        _fetch(X, listed[min(begin + slot + _AHEAD, len(listed) - 1)])
                        _fetch(pairs, i)
                        square = _own_square(X, i, centres, labels[i], X, width)
                        upper[0, i] = np.sqrt(square) * (1 + slack)
                    for group in range(len(lower)):
                        mask |= (lower[at(group), i] <= upper[0, i]) << (group & 63)
                    masks[slot], best[_ENERGY, slot] = mask if screened else mask | 1 << home, np.inf
                    if not masks[slot] >> home & 1:  # its own centre stands for its group
                        champions[slot], best[_ENERGY, slot], best[_SECOND_LOW, slot] = (
                            labels[i],
                            square,
                            lower[home, i],
                        )
                        best[_FIRST_HIGH, slot], lower[home, i] = upper[0, i], np.sqrt(square) * (1 - slack)

            for group in range(len(lower)):
                low, high, size = group * span, min((group + 1) * span, k), 0
                for slot in range(count):
                    queue[at(size)] = listed[at(begin + slot)]
                    if grouped:
                        slots[at(size)] = slot
                    size += masks[slot] >> group & 1 if grouped else 1
                for extra in range(size, size + width if size else 0):
                    queue[extra] = queue[size - 1]

                for q in range(0, size, width):
                    first = second = filled(X, np.inf, 1, width)
                    index = filled(winners, low, 1, width)
                    gather(pairs if screened else X, queue, q, tile, 0)
                    if screened:
                        for c in range(width):
                            if not grouped:
                                prefetch(pairs, queue[at(min(q + c + 2 * width, size))], 0)
                            found[0, c], found[1, c] = (
                                sizes[at(queue[at(q + c)]), 0],
                                sizes[at(queue[at(q + c)]), 1],
                            )
                    for j in range(low, high, 4):
                        chosen = four(j, k)
                        if screened:  # (1 - slack) |c|^2 - 2 x.c
                            dots = filled(pairs, 0, 4, width)
                            for f in range(len(tile)):
                                dots = dots + paired(column(centre_pairs, chosen, f), row(tile, f, 0, width))
                            scaled = converted(dots, X) * row(found, 1, 0, width)
                            energies = fma(
                                scaled, column(centre_terms, chosen, 1), column(centre_terms, chosen, 0)
                            )
                        else:
                            energies = squared_gaps(centres, chosen, tile, 0, width)
                        parts = split(energies)
                        for r in range(4):
                            if j + r < high:
                                index = where(parts[r] < first, j + r, index)
                                first, second = (
                                    minimum(parts[r], first),
                                    minimum(maximum(parts[r], first), second),
                                )

                    put(winners, 0, 0, index)
                    most = first
                    if screened:
                        for c in range(width):
                            found[2, c] = centre_terms[np.uint32(winners[0, c]), 0]
                        own = row(found, 0, 0, width) * (1 - screen_slack)
                        first, second = first + own, second + own
                        most = fma(
                            own + row(found, 2, 0, width), 2 * screen_slack / (1 - screen_slack), first
                        )
                    put(found, _SECOND_LOW, 0, sqrt(maximum(second, 0)) * (1 - slack))
                    put(found, _FIRST_HIGH, 0, sqrt(maximum(most, 0)) * (1 + slack))
                    if grouped:
                        put(found, _ENERGY, 0, first)
                        put(found, _FIRST_LOW, 0, sqrt(maximum(first, 0)) * (1 - slack))
                    for c in range(min(width, size - q)):
                        i = at(queue[at(q + c)])
                        if grouped:
                            lower[group, i], place = found[_FIRST_LOW, c], at(slots[at(q + c)])
                            # A loser goes to the spare last slot: a branch here would often be mispredicted.
                            target = place if found[_ENERGY, c] < best[_ENERGY, place] else at(len(masks))
                            champions[target], best[_ENERGY, target] = winners[0, c], found[_ENERGY, c]
                            best[_SECOND_LOW, target], best[_FIRST_HIGH, target] = (
                                found[_SECOND_LOW, c],
                                found[_FIRST_HIGH, c],
                            )
                        else:
                            labels[i], lower[0, i], upper[0, i] = (
                                winners[0, c],
                                found[_SECOND_LOW, c],
                                found[_FIRST_HIGH, c],
                            )
                            if screened:
                                left[at(doubtful)] = i
                                doubtful += found[_SECOND_LOW, c] <= found[_FIRST_HIGH, c]

            if grouped:
                for slot in range(count):
                    i, near = at(listed[begin + slot]), False
                    labels[i] = champions[slot]
                    lower[np.uint32(labels[i]) // np.uint32(span), i] = best[_SECOND_LOW, slot]
                    upper[0, i] = best[_FIRST_HIGH, slot]
                    if screened:
                        for group in range(len(lower)):
                            near |= lower[group, i] <= upper[0, i]
                        left[at(doubtful)] = i
                        doubtful += near
        return doubtful

    return Kernel(search)
