"""Fused kernels that replace the `fusable` steps of single methods. Each has the name of its definition."""

import numpy as np

from gputax.backend.cuda import programs
from gputax.backend.cuda.device import launch, launch_threads, xp
from gputax.backend.cuda.distances import feature_weights
from gputax.backend.cuda.grid import BLOCK_SIDE, BLOCK_SIZE, WARP_SIZE
from gputax.backend.cuda.transfer import upload
from gputax.backend.passes.protocol import Backend
from gputax.backend.passes.ranks import FEW_ROWS, Ranks
from gputax.backend.runtime.arrays import Array
from gputax.backend.runtime.indexing import ceil_div, slices
from gputax.formulas import FIRST_AXIS_COLUMN, MetricSpec

_MIN_MEAN_CLUSTER_SIZE = 64  # each cluster takes whole tiles, and smaller ones would leave them mostly empty


def stress_sums(
    backend: Backend, block: Array, first: int, axes: Array, scale: float, exponent: float
) -> Array:
    """The sums behind Sammon's stress, for a block of distances that starts at object `first`."""
    rows, n = block.shape
    program = programs.stress(block.dtype, len(axes))
    sums = xp.empty((rows, FIRST_AXIS_COLUMN + len(axes)))
    launch(program, "stress", rows, BLOCK_SIZE, block, n, first, axes, scale, exponent, sums)
    return sums


def own_and_other_of_rows(
    backend: Backend, rows: Array, measure: MetricSpec, sizes: np.ndarray, extremes: bool
) -> Array:
    """The distances behind the silhouette or Dunn's index, for rows that are sorted by cluster."""
    n, d = rows.shape
    k = len(sizes)
    if n < _MIN_MEAN_CLUSTER_SIZE * k:
        return NotImplemented
    program = programs.own_and_other(rows.dtype, measure, extremes)
    weights = feature_weights(measure, rows.dtype)
    bounds = upload(np.append(0, np.cumsum(sizes)))
    out = xp.empty((2, n))
    blocks = ceil_div(n, BLOCK_SIDE * program.DOWN)
    launch(program, "own_and_other", blocks, BLOCK_SIZE, rows, n, d, weights, measure.p, bounds, k, out)
    return out


def concordant_surplus(backend: Backend, ranks: Ranks) -> np.ndarray:
    """The numerator of Kendall's tau for each pair of different columns, as a (d, d) matrix."""
    d, n = ranks.low.shape
    if n <= FEW_ROWS:
        return NotImplemented
    upper_triangle = np.zeros((d, d))
    xs, ys = np.triu_indices(d, 1)
    pairs_at_once = 4 * backend.scratch // n  # each has a tree of about n counts
    for part in slices(len(xs), pairs_at_once):
        upper_triangle[xs[part], ys[part]] = _count_surplus(ranks, xs[part], ys[part])
    return upper_triangle + upper_triangle.T


def _count_surplus(ranks: Ranks, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Concordant less discordant pairs of rows, for the pairs of columns (xs[i], ys[i])."""
    _, n = ranks.low.shape
    pairs = len(xs)
    trees = xp.zeros((pairs, n + 1), np.int32)
    surplus = xp.empty(pairs)
    launch_threads(
        programs.from_file("kendall", surplus.dtype),
        "kendall",
        WARP_SIZE * pairs,
        ranks.order,
        ranks.low,
        ranks.high,
        ranks.counts,
        n,
        upload(xs),
        upload(ys),
        pairs,
        trees,
        surplus,
    )
    return surplus.get()


FUSED_KERNELS = {
    kernel.__name__: kernel for kernel in (stress_sums, own_and_other_of_rows, concordant_surplus)
}
