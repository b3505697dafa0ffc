"""`DistanceSource`: distances among n objects, from rows under a metric or from a precomputed matrix.

A source gives distances in a unit of its own, in which they neither overflow nor underflow.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gputax.backend import (
    Array,
    Backend,
    Job,
    Neighbourhoods,
    Search,
    choose_backend,
    condensed_place,
    device_of,
    move_to,
)
from gputax.data.column_names import check_option_labels
from gputax.data.dissimilarities import condense, count_objects
from gputax.data.duplicates import first_copies
from gputax.data.gower import GowerCoding, encode_for_metric, takes_mixed_columns
from gputax.data.inputs import ArrayLike, as_array, working_dtype
from gputax.data.operands import DistanceOperands
from gputax.data.whitening import estimate_options
from gputax.formulas import SQEUCLIDEAN, squared_gap

# Takes a slice or an index array of a list of objects, and gives their rows of a distance matrix.
DistanceRows = Callable[[slice | Array], Array]

_MAX_CACHED = 1 << 23  # distances
_WITHOUT_MATRIX = "single, ward, centroid and median linkage from rows need none"


class DistanceSource(ABC):
    """Objects are known by their ids, from 0 to n - 1."""

    def __init__(self, backend: Backend, n: int, data: Array) -> None:
        self.backend = backend
        self.n = n
        self.device = device_of(data)
        self.dtype = working_dtype(data)
        self._square: Array = None  # all distances, if they are kept

    @abstractmethod
    def search(self, ids: np.ndarray) -> Search:
        """A search for nearest neighbours among these objects. `lengths` turns its values into distances."""

    @abstractmethod
    def neighbourhoods(self, ids: np.ndarray) -> Neighbourhoods:
        """What lies near each of these objects, whose ids ascend. Values are in the unit of `search`."""

    @abstractmethod
    def _fresh_rows(self, ids: np.ndarray, among: np.ndarray) -> DistanceRows:
        """As `distance_rows`, without the kept square."""

    @abstractmethod
    def new_matrix(self) -> Array:
        """The condensed matrix, which the caller may overwrite."""

    def distance_rows(self, ids: np.ndarray, among: np.ndarray | None = None) -> DistanceRows:
        """The matrix of distances from `ids` to `among`, or else to `ids`, some rows at a time."""
        among = ids if among is None else among
        return self._fresh_rows(ids, among) if self._square is None else self._cached_rows(ids, among)

    def expect_many_passes(self) -> None:
        """Lets a small source keep its distances as a square, whose rows are quick to read."""
        if self.n**2 <= _MAX_CACHED:
            self._square = self.distance_rows(np.arange(self.n))(slice(None))

    def _cached_rows(self, ids: np.ndarray, among: np.ndarray) -> DistanceRows:
        square = self._square
        rows = self.backend.xp.asarray(ids)
        if len(among) == self.n and np.array_equal(among, np.arange(self.n)):
            return lambda some: square.take(rows[some], axis=0)
        columns = self.backend.xp.asarray(among)
        return lambda some: square[rows[some][:, None], columns]

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The objects that are no copies, and a pair (original, copy) for each of the rest."""
        return np.arange(self.n), np.empty((0, 2), np.intp)

    def to_user_units(self, values: np.ndarray) -> np.ndarray:
        """Distances in this source's unit, as float64 in the user's."""
        return np.asarray(values, float)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        """The values that a search found, as distances in the user's unit."""
        return self.to_user_units(values)

    def search_radius(self, length: float, dtype: np.dtype) -> float:
        """The greatest value of a search in `dtype` that is a distance of at most `length`.

        So what lies on the rim is decided as in a matrix of distances. It bisects the bit patterns.
        """
        word = f"i{dtype.itemsize}"
        inside = 0
        outside = int(np.array(np.inf, dtype).view(word))
        with np.errstate(over="ignore"):
            while outside - inside > 1:
                middle = (inside + outside) // 2
                distance = self.lengths(np.array(middle, word).view(dtype))
                if self.dtype.type(distance) <= self.dtype.type(length):
                    inside = middle
                else:
                    outside = middle
        return float(np.array(inside, word).view(dtype))

    def as_output(self, labels: np.ndarray) -> Array:
        """Labels as the caller gets them: where the data came from."""
        return move_to(labels, self.device)

    def _empty_matrix(self, dtype: np.dtype) -> Array:
        what = f"The distance matrix of {self.n:,} rows ({_WITHOUT_MATRIX})"
        return self.backend.empty((math.comb(self.n, 2),), dtype, what)


class MetricDistances(DistanceSource):
    """Distances are computed from the rows as they are needed."""

    def __init__(
        self, backend: Backend, rows: Array, metric: str, options: dict[str, Any], coding: GowerCoding | None
    ) -> None:
        super().__init__(backend, len(rows), rows)
        self.options = options
        self.coding = coding
        self.operands = DistanceOperands.prepare(backend, rows, None, metric, options)
        measure = self.operands.measure
        # Where the metric grows with the squared Euclidean distance, a search needs only that.
        self.by_squares = measure.metric.term is squared_gap
        self.searched = measure._replace(metric=SQEUCLIDEAN.metric) if self.by_squares else measure

    def fitted_options(self) -> dict[str, Any]:
        """The metric's options, with what it estimated from these rows, for measuring new ones alike."""
        return estimate_options(self.operands.source, self.operands.measure.metric.prepare, self.options)

    def _rows(self, ids: np.ndarray) -> Array:
        return self.operands.X.take(self.backend.xp.asarray(ids), axis=0)

    def search(self, ids: np.ndarray) -> Search:
        return self.backend.point_search(self._rows(ids), ids, self.searched, None)

    def neighbourhoods(self, ids: np.ndarray) -> Neighbourhoods:
        rows = self.operands.X if len(ids) == self.n else self._rows(ids)
        return self.backend.point_neighbourhoods(rows, ids, self.searched)

    def _fresh_rows(self, ids: np.ndarray, among: np.ndarray) -> DistanceRows:
        rows = self._rows(ids)
        others = rows if among is ids else self._rows(among)
        return lambda some: self.backend.distances(rows[some], others, self.operands.measure)

    def new_matrix(self) -> Array:
        matrix = self._empty_matrix(self.operands.X.dtype)
        self.backend.pairwise(self.operands.X, None, self.operands.measure, matrix)
        return matrix

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        firsts = first_copies(self.backend, self.operands.X)
        is_copy = firsts != np.arange(self.n)
        return firsts[~is_copy], np.column_stack([firsts[is_copy], np.flatnonzero(is_copy)])

    def to_user_units(self, values: np.ndarray) -> np.ndarray:
        return np.ldexp(np.asarray(values, float), -self.operands.exponent)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values, float)
        if self.by_squares:
            values = self.operands.measure.metric.finish(values, 0, 2)
        return self.to_user_units(values)


class PrecomputedDistances(DistanceSource):
    """Distances are looked up in the user's matrix, which is held in condensed form."""

    def __init__(self, backend: Backend, n: int, data: Array) -> None:
        super().__init__(backend, n, data)
        self.matrix, self.is_copy = condense(backend, data, n)

    def search(self, ids: np.ndarray) -> Search:
        return self.backend.matrix_search(self.matrix, self.n, ids)

    def neighbourhoods(self, ids: np.ndarray) -> Neighbourhoods:
        return self.backend.matrix_neighbourhoods(self.matrix, self.n, ids)

    def _fresh_rows(self, ids: np.ndarray, among: np.ndarray) -> DistanceRows:
        xp = self.backend.xp
        all_rows = xp.asarray(ids)
        columns = xp.asarray(among)

        def look_up(some: slice | Array) -> Array:
            rows = all_rows[some][:, None]
            distances = self.matrix[condensed_place(xp, rows, columns, self.n)]
            return distances * (rows != columns)  # the diagonal is not stored

        return look_up

    def new_matrix(self) -> Array:
        if self.is_copy:
            return self.matrix
        matrix = self._empty_matrix(self.matrix.dtype)
        matrix[...] = self.matrix
        return matrix


@contextmanager
def open_distances(
    data: ArrayLike,
    metric: str,
    options: dict[str, Any],
    backend: str,
    holds_matrix: bool = False,
    passes: int = 2,
) -> Iterator[DistanceSource]:
    """The distances among the objects of `data`, on the backend that suits the job.

    As in SciPy, a vector is a condensed matrix. `holds_matrix` says that the job will call `new_matrix`,
    and `passes` how often it looks at every pair.
    """
    check_option_labels(data, options)
    array = data
    is_precomputed = False
    if not takes_mixed_columns(metric):
        array = as_array(data, "X")
        is_precomputed = metric == "precomputed" or array.ndim == 1
    if is_precomputed:
        n = count_objects(array)
        if options:
            raise TypeError(f"Precomputed dissimilarities take no {next(iter(options))!r}.")
    else:
        (array,), options, coding = encode_for_metric([array], metric, options)
        n = len(array)
    if n < 2:
        raise ValueError("At least 2 objects are needed, but X has 1 sample.")
    if n >= 1 << 31:
        raise ValueError(f"There can be at most {(1 << 31) - 1:,} objects.")

    d = 0 if is_precomputed else array.shape[1]
    matrix_bytes = math.comb(n, 2) * working_dtype(array).itemsize if holds_matrix else 0
    job = Job.for_distances(n, passes * n, d, 0)._replace(rows=n, numbers=array.size, state=matrix_bytes)
    chosen = choose_backend(backend, job, array)
    with chosen.active():
        if is_precomputed:
            yield PrecomputedDistances(chosen, n, array)
        else:
            yield MetricDistances(chosen, array, metric, options, coding)
