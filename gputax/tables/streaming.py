"""A matrix that is too large to hold, seen as prepared data that estimators can stream."""

import math

import numpy as np
from numpy.typing import DTypeLike

from gputax.backend import slices
from gputax.data import working_dtype
from gputax.tables.arrays import StoredMatrix
from gputax.tables.preparation import Preparation, column_medians
from gputax.tables.reading.body import default_name

_BLOCK_CELLS = 1 << 22  # in a block of rows, and about as many in the sample
_MIN_BLOCK_WIDTH = 8  # a narrower matrix gets no longer blocks, since its results take room too
_SAMPLE_RUNS = 256
_EXTRA_RUN_ROWS = 4  # so that even a very wide matrix has a few rows in each run


class PreparedMatrix:
    """Some columns of a stored matrix, whose rows are prepared as they are read.

    Estimators take it for a lazy array, as they do Zarr's, since its class has `chunks`.
    """

    chunks: tuple[int, ...] | None = None

    def __init__(self, stored: StoredMatrix, names: list[str]) -> None:
        """`names` choose columns, as x1, x2... If there are none, all the columns are used."""
        n_rows, n_stored = stored.shape
        place_by_name = {default_name(place): place for place in range(n_stored)}
        for name in names:
            if name not in place_by_name:
                raise ValueError(f"The matrix has no column {name!r}; its columns are x1 to x{n_stored}.")
        all_names = list(place_by_name)
        # It is not called `columns`, by which estimators would take this for a frame.
        self.column_names = names or all_names
        uses_all = self.column_names == all_names
        self._places = slice(None) if uses_all else [place_by_name[name] for name in names]
        self._stored = stored
        self.shape = (n_rows, len(self.column_names))
        self.dtype = working_dtype(stored)
        self.chunks = getattr(stored, "chunks", None)
        self.preparation = Preparation(self.column_names, categories=[])  # it changes nothing so far

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.asarray(self._stored[rows])[:, self._places]
        return self.preparation.apply(values, text={}).astype(self.dtype, copy=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self[:]

    def learn_preparation(self, standardize: bool, of_bulk: bool = False) -> None:
        """From now on gaps get the medians of a sample, and perhaps the columns are standardised."""
        medians = column_medians(self.sample(), self.column_names)
        self.preparation = Preparation(self.column_names, categories=[], medians=medians)
        if standardize:
            self.preparation = self.preparation.with_standardizing(self, of_bulk)

    def sample(self) -> np.ndarray:
        """Runs of rows from all over the matrix. Single rows would be slow to read from chunks."""
        n_rows, n_columns = self.shape
        runs = slices(n_rows, _BLOCK_CELLS // n_columns // _SAMPLE_RUNS + _EXTRA_RUN_ROWS)
        step = math.ceil(len(runs) / _SAMPLE_RUNS)
        return np.concatenate([self[rows] for rows in runs[::step]])

    def blocks(self) -> list[slice]:
        """All the rows, in blocks that fit in memory."""
        n_rows, n_columns = self.shape
        return slices(n_rows, _BLOCK_CELLS // max(n_columns, _MIN_BLOCK_WIDTH))
