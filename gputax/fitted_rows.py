"""A model without centres keeps its rows, and predicts from those that are nearest to a new one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputax.backend import NUMPY_BACKEND, Array, as_host, device_of, move_to
from gputax.data import (
    ArrayLike,
    DenseDataset,
    DistanceSource,
    GowerCoding,
    MetricDistances,
    as_matrix,
    check_same_columns,
)
from gputax.distance import nearest_coded
from gputax.state import Saved, saves


@saves(
    Saved("rows", "as the metric reads them", shape="mc"),
    Saved("options", "of the metric"),
    Saved("coding", "how mixed columns become numbers", optional=True, record=GowerCoding),
)
@dataclass(frozen=True, eq=False)
class FittedRows:
    """A copy of the rows on the host, with what is needed to measure new ones alike."""

    rows: np.ndarray  # (m, c), as the metric reads them
    options: dict[str, Any]  # of the metric, with what it took from the rows, such as Mahalanobis's VI
    coding: GowerCoding | None

    @classmethod
    def of(cls, source: DistanceSource, ids: np.ndarray | None = None) -> "FittedRows | None":
        """These rows of the source, by default all. Precomputed distances have no rows, and give None."""
        if not isinstance(source, MetricDistances):
            return None
        rows = source.operands.source.take_rows(np.arange(source.n) if ids is None else ids)
        return cls(rows, source.fitted_options(), source.coding)

    def encode(self, X: ArrayLike) -> Array:
        return as_matrix(X) if self.coding is None else self.coding(X)

    def nearest(self, encoded: Array, metric: str, backend: str, k: int = 1) -> tuple[Array, Array]:
        """As `distance.nearest`, for rows from `encode`."""
        return nearest_coded(encoded, self.rows, k, metric, self.options, backend)


class Nearest(NamedTuple):
    """The k nearest fitted rows of each of n new ones, nearest first, on the host."""

    distances: np.ndarray  # (n, k)
    indices: np.ndarray  # (n, k): places among the rows that were searched
    device: int | None  # where the new rows lay, for `move_to`


def nearest_fitted(model: Any, X: ArrayLike, k: int = 1, columns: np.ndarray | None = None) -> Nearest:
    """Check X, and search the `_fitted_rows` of a `DistanceEstimator`.

    Under "precomputed", X holds the distances to all fitted objects, and `columns` may pick some of them.
    """
    fitted: FittedRows | None = getattr(model, "_fitted_rows", None)
    if fitted is None:
        return _least_of_rows(model._validate_input(X, reset=False), k, columns)
    if fitted.coding is not None:  # it would misread columns in another order
        check_same_columns(model, X, "The fitted data and X")
    rows = model._validate_input(X, reset=False, read=fitted.encode)
    distances, indices = fitted.nearest(rows, model.metric, model.backend, k)
    return Nearest(as_host(distances), as_host(indices), device_of(indices))


def label_of_nearest(model: Any, X: ArrayLike) -> Array:
    """The label of each new row's nearest fitted row, on the device of X."""
    nearest = nearest_fitted(model, X)
    return move_to(as_host(model.labels_)[nearest.indices[:, 0]], nearest.device)


def _least_of_rows(dissimilarities: Array, k: int, columns: np.ndarray | None) -> Nearest:
    checked = DenseDataset.from_array(as_host(dissimilarities), NUMPY_BACKEND)  # it refuses NaN and infinity
    if checked.low.min() < 0:
        raise ValueError("Dissimilarities must not be negative.")
    values = checked.values if columns is None else checked.values.take(columns, axis=1)
    indices = NUMPY_BACKEND.k_smallest(values, k)
    return Nearest(np.take_along_axis(values, indices, axis=1), indices, device_of(dissimilarities))
