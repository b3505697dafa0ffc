"""Where the objects of a tree lie: rows under a metric, or a matrix of dissimilarities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gputax.backend.base import Backend, condensed_place
from gputax.backend.inputs import as_array, as_matrix, on_device, working_dtype
from gputax.backend.metrics import SQUARED, squared_gap
from gputax.backend.moments import Array
from gputax.backend.pairs import Pairs
from gputax.backend.search import Search
from gputax.backend.selection import Job, choose
from gputax.backend.table import delivered
from gputax.hierarchy import dissimilarities
from gputax.hierarchy.twins import first_copies

Lines = Callable[[slice], Array]  # some of a set's objects -> their distances to the whole set
WITHOUT_MATRIX = "single, ward, centroid and median linkage from rows need none"


class Space(ABC):
    def __init__(self, backend: Backend, n: int, given: Array) -> None:
        self.backend, self.n, self.device = backend, n, given.device if on_device(given) else None

    @abstractmethod
    def search(self, ids: np.ndarray) -> Search:
        """A search among these objects. `lengths` turns its values into distances."""

    @abstractmethod
    def lines(self, ids: np.ndarray) -> Lines:
        """Distances in the space's own unit, which `unscaled` undoes."""

    @abstractmethod
    def new_matrix(self) -> Array:
        """A condensed matrix in that unit, which the caller may overwrite."""

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The objects that are no copies, and a pair (original, copy) for each of the rest."""
        return np.arange(self.n), np.empty((0, 2), np.intp)

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, float)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        return self.unscaled(values)

    def deliver(self, labels: np.ndarray) -> Array:
        return delivered(labels, self.device)

    def _empty_matrix(self, dtype: np.dtype) -> Array:
        what = f"The distance matrix of {self.n:,} rows ({WITHOUT_MATRIX})"
        return self.backend.empty((math.comb(self.n, 2),), dtype, what)


class RowSpace(Space):
    def __init__(self, backend: Backend, rows: Array, metric: str, options: dict[str, Any]) -> None:
        super().__init__(backend, len(rows), rows)
        self.pairs = Pairs.of(backend, rows, None, metric, options)
        measure = self.pairs.measure
        self.by_squares = measure.metric.term is squared_gap  # then squares give the same order, sooner
        self.searched = measure._replace(metric=SQUARED.metric) if self.by_squares else measure

    def _rows(self, ids: np.ndarray) -> Array:
        return self.pairs.X.take(self.backend.xp.asarray(ids), axis=0)

    def search(self, ids: np.ndarray) -> Search:
        return self.backend.point_search(self._rows(ids), ids, self.searched, None)

    def lines(self, ids: np.ndarray) -> Lines:
        rows = self._rows(ids)
        return lambda some: self.backend.distances(rows[some], rows, self.pairs.measure)

    def new_matrix(self) -> Array:
        matrix = self._empty_matrix(self.pairs.X.dtype)
        self.backend.pairwise(self.pairs.X, None, self.pairs.measure, matrix)
        return matrix

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        firsts = first_copies(self.backend.to_host(self.pairs.X))
        is_copy = firsts != np.arange(self.n)
        return firsts[~is_copy], np.column_stack([firsts[is_copy], np.flatnonzero(is_copy)])

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.ldexp(np.asarray(values, float), -self.pairs.exponent)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values, float)
        return self.unscaled(self.pairs.measure.metric.finish(values, 0, 2) if self.by_squares else values)


class MatrixSpace(Space):
    def __init__(self, backend: Backend, n: int, given: Array) -> None:
        super().__init__(backend, n, given)
        self.matrix, self.is_own = dissimilarities.condensed(backend, given, n)

    def search(self, ids: np.ndarray) -> Search:
        return self.backend.matrix_search(self.matrix, self.n, ids)

    def lines(self, ids: np.ndarray) -> Lines:
        xp = self.backend.xp
        members = xp.asarray(ids)

        def look_up(some: slice) -> Array:
            rows = members[some, None]
            return self.matrix[condensed_place(xp, rows, members, self.n)] * (rows != members)

        return look_up

    def new_matrix(self) -> Array:
        if self.is_own:
            return self.matrix
        matrix = self._empty_matrix(self.matrix.dtype)
        matrix[...] = self.matrix
        return matrix


def read(data: Any, metric: str) -> tuple[Array, int]:
    """The rows or dissimilarities, and the number of objects. As in SciPy, a vector is a condensed matrix."""
    array = as_array(data, "X")
    if metric == "precomputed" or array.ndim == 1:
        return array, dissimilarities.count_objects(array)
    return as_matrix(array), len(array)


@contextmanager
def open_space(
    data: Any, metric: str, options: dict[str, Any], backend: str, holds_matrix: bool = False
) -> Iterator[Space]:
    array, n = read(data, metric)
    if n < 2:
        raise ValueError("A tree needs at least 2 objects, but X has 1 sample.")
    if n >= 1 << 31:
        raise ValueError(f"A tree can have at most {(1 << 31) - 1:,} objects.")
    given = metric == "precomputed" or array.ndim == 1
    if given and options:
        raise TypeError(f"Precomputed dissimilarities take no {next(iter(options))!r}.")
    state = holds_matrix * math.comb(n, 2) * working_dtype(array).itemsize
    chosen = choose(
        backend, Job(n, 2 * n * n * (8 if given else array.shape[1] + 8), array.size, state), array
    )
    with chosen.active():
        yield MatrixSpace(chosen, n, array) if given else RowSpace(chosen, array, metric, options)
