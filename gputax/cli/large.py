"""When a command streams its matrix instead of loading it, and how it then writes its results."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputax.backend import memory
from gputax.cli.options import flag_for
from gputax.tables.arrays import open_array
from gputax.tables.streaming import PreparedMatrix
from gputax.tables.writing import write_blocks

Columns: TypeAlias = dict[str, np.ndarray]  # of an output, by name; each has a value for every row

_BYTES_PER_CELL = 48  # that a command takes for a table in memory
_STREAMING_METHODS = ("kmeans", "fcm", "gmm", "combined", "auto", "pca", "factors", "som")
_IN_MEMORY_OPTIONS = ("transpose", "id_column", "skip_rows", "sort_by", "loadings")


def open_if_large(path: Path, arguments: Namespace, column_names: list[str]) -> PreparedMatrix | None:
    """The matrix at `path`, if it is over the memory budget and the command can stream it. Else None."""
    try:
        stored = open_array(path, arguments.sheet)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if stored is None:
        return None
    n_rows, n_columns = stored.shape
    if _BYTES_PER_CELL * n_rows * n_columns <= memory.budget():
        return None
    if arguments.command != "predict" and arguments.method not in _STREAMING_METHODS:
        return None
    if getattr(arguments, "metric", None) in ("gower", "precomputed"):  # neither is read in blocks
        return None
    for option in _IN_MEMORY_OPTIONS:
        if getattr(arguments, option, None):
            raise ValueError(
                f"{path} is over the memory budget, so it is streamed, which {flag_for(option)} cannot be."
            )
    return PreparedMatrix(stored, column_names)


def write_streamed(path: Path, matrix: PreparedMatrix, results_for: Callable[[slice], Columns]) -> None:
    """Writes each row's number, from 1, and its results, which are computed a block at a time."""

    def blocks() -> Iterator[Columns]:
        for rows in matrix.blocks():
            yield {"row": np.arange(rows.start, rows.stop) + 1} | results_for(rows)

    write_blocks(path, blocks())
