"""Turns users' input into what methods work on: a `Dataset` of rows, or a `DistanceSource`.

This module is the layer's one import surface.
"""

from gputax.data.bulk import VOID, Bulk, find_bulk, find_bulk_of_distances, with_far_rows_masked
from gputax.data.column_names import check_option_labels, check_same_columns
from gputax.data.dataset import AnyDataset, Dataset, DenseDataset
from gputax.data.directions import on_sphere, unit_rows
from gputax.data.distance_sources import (
    DistanceRows,
    DistanceSource,
    MetricDistances,
    PrecomputedDistances,
    open_distances,
)
from gputax.data.gower import GowerCoding, encode_for_metric, takes_mixed_columns
from gputax.data.inputs import (
    ArrayLike,
    as_array,
    as_labels,
    as_list,
    as_matrix,
    as_matrix_or_lazy,
    as_parameter,
    check_out,
    orient,
    working_dtype,
)
from gputax.data.labels import NOISE, appearance_numbers, by_first_appearance, renumber
from gputax.data.opening import map_rows, open_dataset, open_dense
from gputax.data.operands import DistanceOperands
from gputax.data.rounding import FLOAT32_LIMIT, is_constant, within_range
from gputax.data.standardizing import column_moments, inverse_or_zero, z_scores
from gputax.data.weights import check_weights
from gputax.data.whitening import Whitener, check_covariance_fits, inverse_root, standardize_columns

__all__ = [
    "FLOAT32_LIMIT",
    "NOISE",
    "VOID",
    "AnyDataset",
    "ArrayLike",
    "Bulk",
    "Dataset",
    "DenseDataset",
    "DistanceOperands",
    "DistanceRows",
    "DistanceSource",
    "GowerCoding",
    "MetricDistances",
    "PrecomputedDistances",
    "Whitener",
    "appearance_numbers",
    "as_array",
    "as_labels",
    "as_list",
    "as_matrix",
    "as_matrix_or_lazy",
    "as_parameter",
    "by_first_appearance",
    "check_covariance_fits",
    "check_option_labels",
    "check_out",
    "check_same_columns",
    "check_weights",
    "column_moments",
    "encode_for_metric",
    "find_bulk",
    "find_bulk_of_distances",
    "inverse_or_zero",
    "inverse_root",
    "is_constant",
    "map_rows",
    "on_sphere",
    "open_dataset",
    "open_dense",
    "open_distances",
    "orient",
    "renumber",
    "standardize_columns",
    "takes_mixed_columns",
    "unit_rows",
    "with_far_rows_masked",
    "within_range",
    "working_dtype",
    "z_scores",
]
