"""Distance kernels. One side is turned into a tile, features by rows, and runs along the lanes."""

from functools import cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gputax.backend.cpu.compiler import Kernel, aligned, block_width, inlined, round_up
from gputax.backend.cpu.lanes import bits, column, evaluate, filled, lane, minimum, put, row, split, where

Matrix = np.ndarray


def tile_rows(width: int, dtype: Any, most: int) -> int:
    """How many rows of this width make a tile that stays in the cache."""
    return round_up(min(max((1 << 17) // (width * np.dtype(dtype).itemsize), 1), most), block_width(dtype))


def new_tile(height: int, rows: int, dtype: Any) -> Matrix:
    """The spare cache line keeps a column from falling into one set of the cache."""
    return aligned((height, rows + 64 // np.dtype(dtype).itemsize), dtype)


@inlined
def transpose(X: Matrix, start: int, count: int, tile: Matrix) -> None:
    for first in range(0, count, 64):
        for f in range(X.shape[1]):
            for i in range(first, min(first + 64, count)):
                tile[np.uintp(f), np.uintp(i)] = X[np.uintp(start + i), np.uintp(f)]


@inlined
def four(first: int, stop: int) -> tuple[int, int, int, int]:
    """Four rows from `first` on; the last one repeats if they run out."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inlined
def measured(
    step: str, finish: str, width: int, X: Matrix, rows: Any, tile: Matrix, at: int, w: Any, p: float
) -> Any:
    """Distances from four rows of X to the tile's columns from `at` on."""
    a = b = filled(X, 0, 4, width)
    for f in range(X.shape[1]):
        a, b = evaluate(step, a, b, column(X, rows, f), row(tile, f, at, width), w[f], p)
    return evaluate(finish, a, b, p)[0]


@cache
def pairwise_kernel(dtype: np.dtype, step: str, finish: str) -> Kernel:
    width = block_width(dtype)

    def pairwise(
        X: Matrix,
        Y: Matrix,
        w: Any,
        p: float,
        rows: Any,
        columns: Any,
        condensed: bool,
        size: int,
        tile: Matrix,
        spare: Matrix,
        out: Matrix,
    ) -> None:
        """Fill a rectangle of the matrix. `out` is one long row."""
        m = len(Y)
        for start in range(max(columns[0], rows[0] + 1) if condensed else columns[0], columns[1], size):
            count = min(size, columns[1] - start)
            transpose(Y, start, count, tile)
            for first in range(rows[0], min(rows[1], start + count) if condensed else rows[1], 4):
                chosen = four(first, rows[1])
                for at in range(0, count, width):
                    found, j = measured(step, finish, width, X, chosen, tile, at, w, p), start + at
                    whole = at + width <= count and (j > first + 3 or not condensed)
                    if not whole:
                        put(spare, 0, 0, found)
                    for r in range(4):
                        i = chosen[r]
                        origin = i * m + j - ((i + 1) * (i + 2) // 2 if condensed else 0)
                        if whole:
                            put(out, 0, origin, split(found)[r])
                        else:
                            for c in range(max(i + 1 - j, 0) if condensed else 0, min(width, count - at)):
                                out[0, origin + c] = spare[r, c]

    return Kernel(pairwise, 3)


@cache
def closest_kernel(dtype: np.dtype, step: str, finish: str) -> Kernel:
    """The one nearest row. It keeps the best so far in registers."""
    width = block_width(dtype)

    def closest(
        X: Matrix,
        Y: Matrix,
        w: Any,
        p: float,
        rows: Any,
        size: int,
        tile: Matrix,
        spare: Matrix,
        places: Matrix,
        found: Matrix,
        indices: Matrix,
    ) -> None:
        for start in range(rows[0], rows[1], size):
            count = min(size, rows[1] - start)
            transpose(X, start, count, tile)
            for at in range(0, count, width):
                best, index = filled(X, np.inf, 1, width), filled(places, 0, 1, width)
                for j in range(0, len(Y), 4):
                    distances = split(measured(step, finish, width, Y, four(j, len(Y)), tile, at, w, p))
                    for r in range(4):
                        best, index = minimum(distances[r], best), where(distances[r] < best, j + r, index)
                put(spare, 0, at, best)
                put(places, 0, at, index)
            for i in range(count):
                found[np.uintp(start + i), 0], indices[np.uintp(start + i), 0] = spare[0, i], places[0, i]

    return Kernel(closest, 3)


@cache
def neighbours_kernel(dtype: np.dtype, step: str, finish: str) -> Kernel:
    """The k nearest rows. A distance under a row's k-th best is inserted into its sorted list."""
    width = block_width(dtype)

    def neighbours(
        X: Matrix,
        Y: Matrix,
        w: Any,
        p: float,
        rows: Any,
        size: int,
        skip_own: bool,
        tile: Matrix,
        worst: Matrix,
        found: Matrix,
        indices: Matrix,
    ) -> None:
        last = found.shape[1] - 1
        for start in range(rows[0], rows[1], size):
            count = min(size, rows[1] - start)
            transpose(X, start, count, tile)
            for i in range(worst.shape[1]):
                worst[0, i] = np.inf if i < count else -np.inf
            for j in range(0, len(Y), 4):
                for at in range(0, count, width):
                    block = measured(step, finish, width, Y, four(j, len(Y)), tile, at, w, p)
                    distances = split(block)
                    nearest = minimum(
                        minimum(distances[0], distances[1]), minimum(distances[2], distances[3])
                    )
                    hits = bits(nearest < row(worst, 0, at, width))
                    while hits:
                        c = np.intp(trailing_zeros(hits))
                        hits &= hits - np.uint64(1)
                        i = start + at + c
                        for r in range(min(4, len(Y) - j)):
                            distance, place = lane(block, r * width + c), last
                            if distance < found[i, last] and not (skip_own and i == j + r):
                                while place and found[i, place - 1] > distance:
                                    found[i, place], indices[i, place] = (
                                        found[i, place - 1],
                                        indices[i, place - 1],
                                    )
                                    place -= 1
                                found[i, place], indices[i, place] = distance, j + r
                        worst[0, at + c] = found[i, last]

    return Kernel(neighbours, 3)
