"""The two kinds of input to a fit: a table in memory, and a matrix that is streamed.

They differ only in how rows are read and how results are written. `pipeline.fit_and_write` treats them alike.
"""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gputax.cli.large import Columns, write_streamed
from gputax.cli.tables import InputTable, Outputs
from gputax.data import ArrayLike
from gputax.methods import RESIST_OUTLIERS
from gputax.saving.archive import write
from gputax.state import saved_state
from gputax.tables.model import TableModel
from gputax.tables.preparation import Preparation
from gputax.tables.streaming import PreparedMatrix
from gputax.tables.writing import write_columns


class FitSource(ABC):
    """Prepared data to fit on, and the way to write a result for each of its rows."""

    data: ArrayLike  # (n, d), prepared; `data[rows]` reads a slice of it
    preparation: Preparation
    id_column: str | None = None
    object_noun = "rows"  # what the rows of `data` are in the file

    @abstractmethod
    def sample(self) -> ArrayLike:
        """Prepared rows that fit in memory and stand for all of them."""

    @abstractmethod
    def attach_column_names(self) -> None:
        """Turns `data` into a frame with the columns' names, if it can be one."""

    @abstractmethod
    def check_cluster_count(self, k: int | str) -> None:
        """Refuses more clusters than there are objects."""

    @abstractmethod
    def write_results(self, path: Path, results_for: Callable[[slice], Columns]) -> None:
        """Writes each row's name and its results. `results_for` gives those of a slice of the rows."""

    @abstractmethod
    def save_model(self, path: Path, model: TableModel) -> None:
        """Writes the model to a draft."""

    @abstractmethod
    def summarize(self, outputs: Outputs, method: str, describe_fit: Callable[[], str]) -> list[str]:
        """The lines that the command prints at its end. `method` says what ran, and on which backend."""


class InMemorySource(FitSource):
    """A table of any format, read whole."""

    def __init__(self, arguments: Namespace) -> None:
        self.input = InputTable(arguments)
        self.data = self.input.prepare_objects()
        assert self.input.preparation is not None
        self.preparation = self.input.preparation
        self.id_column = self.input.table.id_column
        self.object_noun = "columns" if self.input.is_transposed else "rows"
        self._path = arguments.file
        self._sort_by: int | None = getattr(arguments, "sort_by", None)

    def sample(self) -> ArrayLike:
        return self.data

    def attach_column_names(self) -> None:
        import pandas as pd

        self.data = pd.DataFrame(self.data, columns=self.input.objects.columns)

    def check_cluster_count(self, k: int | str) -> None:
        if isinstance(k, int) and k > len(self.data):
            raise ValueError(f"-k {k} is more than the {len(self.data)} {self.object_noun} of {self._path}.")

    def write_results(self, path: Path, results_for: Callable[[slice], Columns]) -> None:
        objects = self.input.objects
        ids = objects.ids
        results = results_for(slice(None))
        if self._sort_by:
            order = _descending_order(results, self._sort_by)
            ids = [ids[row] for row in order.tolist()]
            results = {name: column[order] for name, column in results.items()}
        write_columns(path, objects.id_header, ids, results)

    def save_model(self, path: Path, model: TableModel) -> None:
        write(model, path)

    def summarize(self, outputs: Outputs, method: str, describe_fit: Callable[[], str]) -> list[str]:
        return [*self.input.describe(outputs), f"{describe_fit()} ({method})"]


def _descending_order(axes: Columns, number: int) -> np.ndarray:
    """The rows from highest to lowest on an axis, which is numbered from 1."""
    if number > len(axes):
        raise ValueError(f"--sort-by {number} is more than the {len(axes)} axes.")
    return np.argsort(-list(axes.values())[number - 1], kind="stable")


class StreamedSource(FitSource):
    """A matrix in .npy, Zarr or HDF5 that is over the memory budget. Its rows are named by their numbers."""

    data: PreparedMatrix

    def __init__(self, matrix: PreparedMatrix, arguments: Namespace) -> None:
        matrix.learn_preparation(arguments.standardize, of_bulk=arguments.method in RESIST_OUTLIERS)
        self.data = matrix
        self.preparation = matrix.preparation
        self._path = arguments.file

    def sample(self) -> ArrayLike:
        return self.data.sample()

    def attach_column_names(self) -> None:
        """A frame cannot be streamed."""

    def check_cluster_count(self, k: int | str) -> None:
        """This is left to the estimator."""

    def write_results(self, path: Path, results_for: Callable[[slice], Columns]) -> None:
        write_streamed(path, self.data, results_for)

    def save_model(self, path: Path, model: TableModel) -> None:
        """The labels may be huge, and they are in the output, so they stay out if the format allows."""
        labels_entry = saved_state(type(model.estimator)).get("labels_")
        if labels_entry is not None and labels_entry.optional:
            del model.estimator.labels_
        write(model, path)

    def summarize(self, outputs: Outputs, method: str, describe_fit: Callable[[], str]) -> list[str]:
        """The fit is not described, since that may take further passes over the matrix."""
        n_rows, n_columns = self.data.shape
        scaling = "" if self.preparation.scale is None else "; columns were standardised"
        return [
            f"Streamed {n_rows:,} rows of {n_columns:,} columns from {self._path}",
            f"Any empty cell got its column's median in a sample{scaling}",
            f"Wrote {outputs.main} ({method})",
        ]
