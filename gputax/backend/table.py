"""A checked table of rows on a backend: the form in which algorithms hold their data."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gputax.backend import memory
from gputax.backend.base import Backend, slices
from gputax.backend.inputs import as_array, as_host, on_device, working_dtype
from gputax.backend.moments import Array, Assignment, Clusters, Form
from gputax.backend.selection import Job, choose, cuda

# Sums of squares neither overflow nor underflow while magnitudes and spreads lie within 1/limit to limit.
FLOAT32_LIMIT = 2.0**40
FLOAT64_LIMIT = 2.0**450


@dataclass(frozen=True)
class Table:
    backend: Backend
    values: Array  # finite, C-contiguous, float32 or float64
    low: np.ndarray  # each column's least value
    high: np.ndarray
    result_dtype: np.dtype  # float32 may be computed in float64, but is returned as float32
    device: Any = None  # where the caller's data is, if on a GPU
    weights: Array = None  # in the dtype of the values; the largest is about 1
    weight_unit: float = 1.0  # the caller's weight that 1 stands for

    @classmethod
    def of(cls, array: Array, backend: Backend, name: str = "X") -> "Table":
        dtype = working_dtype(array)
        values = backend.take(array, dtype)
        low, high = (np.asarray(side, float) for side in backend.extent(values))
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise ValueError(_first_not_finite(backend, values, name))
        return cls(backend, values, low, high, dtype, device_of(array))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def d(self) -> int:
        return self.values.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @cached_property
    def mass(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum(dtype=np.float64))

    @cached_property
    def pivot(self) -> np.ndarray:
        """A point amid the rows, even with outliers. Sums taken about it do not cancel."""
        sample = self.sample(127)
        return np.sort(sample, axis=0)[len(sample) // 2]

    @cached_property
    def variance(self) -> np.ndarray:
        return self.backend.scatter(self, Form.DIAGONAL).covariances(Form.DIAGONAL)[0]

    def weighted_sum(self, per_row: Array) -> float:
        return float((per_row if self.weights is None else per_row * self.weights).sum(dtype=np.float64))

    def rows(self, indices: np.ndarray) -> np.ndarray:
        return self.backend.to_host(self.values[self.backend.xp.asarray(indices)])

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` rows that have weight, always the same ones, on the host."""
        live = self._weighted_rows
        n = len(self) if live is None else len(live)
        # Steps of the golden ratio spread evenly and fall in with no period of the data.
        places = np.arange(n) if n <= count else (np.arange(count) * (5**0.5 - 1) / 2 % 1 * n).astype(int)
        return self.rows(places if live is None else live[self.backend.xp.asarray(places)])

    @cached_property
    def _weighted_rows(self) -> Array:
        return (
            None if self.weights is None or self.weights.all() else self.backend.xp.flatnonzero(self.weights)
        )

    def with_values(self, values: Array) -> "Table":
        """The same rows in other coordinates."""
        low, high = (np.asarray(side, float) for side in self.backend.extent(values))
        return replace(self, values=values, low=low, high=high)

    def on(self, backend: Backend, dtype: Any = None) -> "Table":
        dtype = self.dtype if dtype is None else dtype
        weights = None if self.weights is None else backend.take(self.weights, dtype)
        return replace(self, backend=backend, values=backend.take(self.values, dtype), weights=weights)

    def in_float64(self) -> "Table":
        return self.on(self.backend, np.float64)

    def weighted(self, sample_weight: Any) -> "Table":
        if sample_weight is None:
            return self
        given = as_array(sample_weight, "sample_weight")
        given = np.full(len(self), float(given)) if given.ndim == 0 else given
        if given.shape != (len(self),):
            raise ValueError(f"sample_weight must have shape ({len(self)},), but its shape is {given.shape}.")
        weights = self.backend.take(given, np.float64)
        least, greatest = float(weights.min()), float(weights.max())
        if not (math.isfinite(least) and math.isfinite(greatest)):
            raise ValueError(_first_not_finite(self.backend, weights[:, None], "sample_weight"))
        if least < 0:
            raise ValueError(f"sample_weight is negative ({least:g}) at row {int(weights.argmin())}.")
        if greatest == 0:
            raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
        unit = 2.0 ** (math.frexp(greatest)[1] - 1)
        return replace(self, weights=(weights / unit).astype(self.dtype, copy=False), weight_unit=unit)

    def squarable(self, others: np.ndarray | None = None) -> "Table":
        """This table in a dtype that holds squared differences among its rows and `others`."""
        low, high = self.low, self.high
        if others is not None:
            low, high = np.minimum(low, others.min(axis=0)), np.maximum(high, others.max(axis=0))
        if self.dtype == np.float32:
            return self if within(FLOAT32_LIMIT, low, high) else self.in_float64().squarable(others)
        if not within(FLOAT64_LIMIT, low.min(keepdims=True), high.max(keepdims=True)):
            raise ValueError(
                f"The values run from {low.min():.3g} to {high.max():.3g}, so float64 cannot hold their "
                f"squares. Rescale them to between {1 / FLOAT64_LIMIT:.0e} and {FLOAT64_LIMIT:.0e}."
            )
        return self

    def assigned(self, centres: np.ndarray, costs: bool = False) -> Assignment:
        """Each row's nearest centre, by one pass."""
        table = self.squarable(centres)
        sweep = self.backend.hard_sweep(table, len(centres))
        return sweep.assign(Clusters(centres.astype(table.dtype)), costs=costs)

    def deliver(self, result: Array) -> Array:
        """A per-row result as the caller gets it: where the data came from, in its precision."""
        if result.dtype.kind == "f":
            with np.errstate(over="ignore"):
                result = result.astype(self.result_dtype, copy=False)
        return delivered(result, self.device)


def device_of(array: Array) -> Any:
    return array.device if on_device(array) else None


def delivered(result: Array, device: Any) -> Array:
    if device is not None:
        return cuda().place(result, device)
    if not isinstance(result, np.ndarray):
        memory.require(result.nbytes, "The result")
    return as_host(result)


def within(limit: float, low: np.ndarray, high: np.ndarray) -> bool:
    if max(-low.min(), high.max()) > limit:
        return False
    spread = high - low
    return not ((spread > 0) & (spread < 1 / limit)).any()


def _first_not_finite(backend: Backend, values: Array, name: str) -> str:
    xp, d = backend.xp, values.shape[1]
    for rows in slices(len(values), backend.scratch // d):
        finite = xp.isfinite(values[rows])
        if not finite.all():
            row, column = divmod(rows.start * d + int(finite.argmin()), d)
            break
    kind = "NaN" if math.isnan(float(values[row, column])) else "infinity"
    return f"{name} contains {kind} at row {row}, column {column} (counted from 0)."


@contextmanager
def open_table(array: Array, backend: str, job: Job) -> Iterator[Table]:
    """Choose the backend for `job`, put the checked array on it, and make its device current."""
    chosen = choose(backend, job, array)
    with chosen.active():
        yield Table.of(array, chosen)
