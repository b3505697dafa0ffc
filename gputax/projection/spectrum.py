"""The principal axes of a table or of a covariance matrix, and the variance along each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputax.backend import memory
from gputax.backend.base import Backend
from gputax.backend.moments import Array, Form
from gputax.backend.rows import Rows
from gputax.backend.table import Table

Count = Callable[[np.ndarray], int]  # how many axes to keep, given all the variances
_KEPT = 512  # features, up to which the covariance is kept for partial_fit


class Spectrum(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray  # what each feature was divided by
    variances: np.ndarray  # all of them, descending
    axes: np.ndarray  # the kept ones, as rows
    covariance: np.ndarray | None = None  # of the features as given, where it is kept


def of_table(table: Rows, standardize: bool, count: Count) -> Spectrum:
    n, d = len(table), table.d
    if n < d:
        return _of_wide_table(table.gathered(), standardize, count)
    memory.require(64 * d * d, f"The covariance of {d:,} features")
    for precise in (table.dtype == np.float64, True):
        moments = table.scatter(Form.FULL, precise)
        covariance = moments.covariances(Form.FULL)[0] * (n / (n - 1))
        spectrum = of_covariance(table.backend, covariance, standardize, count)
        # Products in float32 err by a small share of the features' own variances.
        gross = spectrum.axes**2 @ ((np.diag(covariance) + moments.means()[0] ** 2) / spectrum.scale**2)
        if precise or (spectrum.variances[: len(gross)] >= 1e-3 * gross).all():
            break
    return spectrum._replace(
        mean=table.pivot + moments.means()[0], covariance=covariance if d <= _KEPT else None
    )


def of_covariance(backend: Backend, covariance: np.ndarray, standardize: bool, count: Count) -> Spectrum:
    scale = _scale(np.diag(covariance), standardize)
    covariance = covariance / scale / scale[:, None]
    # With the largest variances first, the small eigenvalues keep their digits when units differ.
    order = np.argsort(-np.diag(covariance), kind="stable")
    variances, vectors = _eigen(backend, backend.xp.asarray(covariance[np.ix_(order, order)]))
    axes = backend.to_host(vectors[:, : count(variances)]).T[:, np.argsort(order)]
    return Spectrum(np.zeros(len(scale)), scale, variances, _signed(axes))


def _of_wide_table(table: Table, standardize: bool, count: Count) -> Spectrum:
    """With fewer rows than features, the rows' products give the same variances from a smaller matrix."""
    backend, xp, n = table.backend, table.backend.xp, len(table)
    backend.require(32 * n * (table.d + n), f"The analysis of {n:,} x {table.d:,} values")
    pivot = table.pivot.astype(float)
    centred = table.values - xp.asarray(pivot)
    centred -= (rest := centred.mean(axis=0))
    scale = _scale(backend.to_host((centred * centred).sum(axis=0)) / (n - 1), standardize)
    centred /= xp.asarray(scale)
    variances, vectors = _eigen(backend, centred @ centred.T / (n - 1))
    axes = xp.linalg.qr(centred.T @ vectors[:, : count(variances)])[0]
    return Spectrum(pivot + backend.to_host(rest), scale, variances, _signed(backend.to_host(axes).T))


def _scale(variances: np.ndarray, standardize: bool) -> np.ndarray:
    return np.sqrt(np.where(variances > 0, variances, 1)) if standardize else np.ones(len(variances))


def _eigen(backend: Backend, matrix: Array) -> tuple[np.ndarray, Array]:
    values, vectors = backend.xp.linalg.eigh(matrix)
    return np.maximum(backend.to_host(values)[::-1], 0), vectors[:, ::-1]


def signs(axes: np.ndarray) -> np.ndarray:
    """What makes each row's largest entry positive; of entries equal up to rounding, the first."""
    sizes = abs(axes)
    leading = (sizes >= (1 - 1e-4) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(axes[np.arange(len(axes)), leading] < 0, -1.0, 1.0)


def _signed(axes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(axes * signs(axes)[:, None])
