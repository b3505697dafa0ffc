"""The CUDA source of the searches and merges that trees are built on."""

from functools import cache

import numpy as np

from gputax.backend.cuda.programs import EXACT, Program, device_function, distances, metric_code
from gputax.formulas import AdjustmentRule, LinkageUpdate, Metric, MetricSpec, trace_adjustment, trace_update

_TILE_COLUMNS = 64  # a wider tile would leave no registers for the best candidates
_WIDE_TILE_COLUMNS = 128


@cache
def _adjustment_code(rule: AdjustmentRule | None) -> str:
    return device_function("adjust_pair", trace_adjustment(rule), EXACT)


def point_search(dtype: np.dtype, measure: MetricSpec, rule: AdjustmentRule | None) -> Program:
    return distances(dtype, measure, _TILE_COLUMNS, "point_search", _adjustment_code(rule))


def tiled_neighbourhoods(dtype: np.dtype, measure: MetricSpec) -> Program:
    return distances(dtype, measure, _WIDE_TILE_COLUMNS, "neighbourhoods")


@cache
def tree_search(
    dtype: np.dtype, metric: Metric, d: int, leaf_size: int, rule: AdjustmentRule | None
) -> Program:
    code = metric_code(MetricSpec(metric)) + _adjustment_code(rule)
    return Program("tree_search", dtype, code, D=d, LEAF_SIZE=leaf_size, ADJUSTED=rule is not None)


@cache
def merge(dtype: np.dtype, update: LinkageUpdate) -> Program:
    return Program("merge", dtype, device_function("linkage_update", trace_update(update), EXACT))


@cache
def scatter(itemsize: int) -> Program:
    return Program("scatter", np.dtype(np.float32), WORD="int" if itemsize == 4 else "i64")
