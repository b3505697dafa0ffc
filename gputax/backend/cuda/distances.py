"""Launches `kernels/distances.cuh` and `kernels/neighbours.cuh`: distance matrices and nearest rows."""

import numpy as np

from gputax.backend.cuda import programs
from gputax.backend.cuda.device import launch, launch_threads, multiprocessors, xp
from gputax.backend.cuda.grid import BLOCK_SIDE, BLOCK_SIZE, WARP_SIZE
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import ceil_div, slices
from gputax.formulas import MetricSpec

CONDENSED = 0  # as a stride: the output is SciPy's condensed matrix
MAX_NEIGHBOURS = WARP_SIZE  # each lane of a warp holds one

_BLOCKS_PER_MULTIPROCESSOR = 32  # of `closest`, at most; beyond that a block takes several tiles of rows
_MAX_COLUMNS_PER_ROW = 16  # `closest` spreads only the rows of X over the card, so they must not be few
_MAX_COLUMNS = (1 << 31) - 256  # it counts columns in int32, up to the end of the last tile


def pairwise(X: Array, Y: Array, measure: MetricSpec, out: Array, stride: int) -> None:
    """Fill `out`, whose rows are `stride` elements apart, with the distances from X's rows to Y's."""
    n = len(X)
    m, d = Y.shape
    program = programs.distances(X.dtype, measure, m)
    tiles = ceil_div(n, BLOCK_SIDE * program.DOWN) * ceil_div(m, BLOCK_SIDE * program.ACROSS)
    weights = feature_weights(measure, X.dtype)
    launch(program, "pairwise", tiles, BLOCK_SIZE, X, n, Y, m, d, weights, measure.p, out, stride)


def suits_closest(X: Array, Y: Array) -> bool:
    """Whether `closest` is the way to each row's one nearest, rather than `neighbours`."""
    return len(Y) <= min(_MAX_COLUMNS_PER_ROW * len(X), _MAX_COLUMNS)


def closest(
    X: Array,
    Y: Array,
    measure: MetricSpec,
    labels: Array,
    least: Array | None = None,
    subset: Array | None = None,
    subset_size: Array | None = None,
) -> None:
    """Write the index of each row's nearest row of Y to `labels`, and its distance to `least`.

    With a `subset`, only the rows `subset[: subset_size[0]]` of X are done. Both arrays are on the device.
    """
    n = len(X)
    m, d = Y.shape
    program = programs.distances(X.dtype, measure, m)
    tiles_down = ceil_div(n, BLOCK_SIDE * program.DOWN)
    blocks = min(tiles_down, _BLOCKS_PER_MULTIPROCESSOR * multiprocessors())
    weights = feature_weights(measure, X.dtype)
    p = measure.p
    launch(
        program, "closest", blocks, BLOCK_SIZE, X, n, Y, m, d, weights, p, subset, subset_size, least, labels
    )


def neighbours(X: Array, Y: Array | None, measure: MetricSpec, k: int, scratch: int) -> tuple[Array, Array]:
    """As `Backend.nearest`, for k up to MAX_NEIGHBOURS.

    The distance matrix is made in blocks of at most `scratch` elements, and each is merged into the lists.
    """
    others = X if Y is None else Y
    n = len(X)
    program = programs.from_file("neighbours", X.dtype)
    distances = xp.empty((n, k), X.dtype)
    indices = xp.empty((n, k), np.int64)

    # A block takes all the rows, unless that makes it over four times as tall as it is wide.
    least_width = int(scratch**0.5) // 2
    block_width = min(len(others), max(scratch // n, least_width))
    block_height = scratch // block_width
    block = xp.empty(min(block_height, n) * block_width, X.dtype)

    for rows in slices(n, block_height):
        height = rows.stop - rows.start
        self_column = rows.start if Y is None else len(others)  # beyond the last column, none is skipped
        for columns in slices(len(others), block_width):
            width = columns.stop - columns.start
            pairwise(X[rows], others[columns], measure, block, stride=width)
            launch_threads(
                program,
                "keep_nearest",
                WARP_SIZE * height,
                block,
                height,
                width,
                columns.start,
                self_column,
                k,
                distances[rows],
                indices[rows],
            )
    return distances, indices


def feature_weights(measure: MetricSpec, dtype: np.dtype) -> Array | None:
    return None if measure.weights is None else xp.asarray(measure.weights.astype(dtype))
