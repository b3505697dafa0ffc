"""Z-scores: each column less its mean, over its standard deviation."""

from typing import NamedTuple

import numpy as np

from gputax.backend import CovarianceType, Job
from gputax.data.bulk import with_far_rows_masked
from gputax.data.inputs import ArrayLike
from gputax.data.opening import open_dataset


class ColumnMoments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray  # the sample standard deviation; 0 for a column that is constant up to rounding


def column_moments(rows: ArrayLike, of_bulk: bool = False) -> ColumnMoments:
    """Of a host matrix, which is streamed if it is large. With `of_bulk`, far rows do not count."""
    n, d = rows.shape
    with open_dataset(rows, "numpy", Job(n, 0, n * d)) as given:
        dataset = given.promote_if_overflow()
        if of_bulk:
            dataset = with_far_rows_masked(dataset, unit_free=True)
        count = dataset.weight_sum
        moments = dataset.scatter(CovarianceType.DIAGONAL, precise=True)
        deviation = np.sqrt(moments.covariances(CovarianceType.DIAGONAL)[0] * count / max(count - 1, 1))
        deviation[dataset.constant] = 0
        return ColumnMoments(dataset.pivot + moments.mean_offsets()[0], deviation)


def inverse_or_zero(spread: np.ndarray) -> np.ndarray:
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)


def z_scores(values: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """A constant column becomes 0, so it counts for nothing."""
    scores = np.subtract(values, mean, order="C")
    scores *= inverse_or_zero(deviation)
    return scores
