"""What the commands on tables share: reading and preparing their input, and saying what was done."""

from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputax.cli.options import READING_OPTIONS, drop_unset
from gputax.data import ArrayLike
from gputax.methods import RESIST_OUTLIERS
from gputax.output import staged
from gputax.tables import DataTable, read_table
from gputax.tables.preparation import Preparation

_MAX_LISTED = 50  # names or cells in a summary


class Outputs(NamedTuple):
    """The files that a command writes, or their drafts. None stands for one that was not asked for."""

    main: Path
    extra: Path | None = None  # such as a tree or loadings
    model: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in self if path is not None]


@contextmanager
def stage_outputs(outputs: Outputs, input_path: Path) -> Iterator[Outputs]:
    """Yields the drafts, which become the outputs if the block succeeds."""
    with staged(outputs.paths, [input_path]) as drafts:
        draft_by_path = dict(zip(outputs.paths, drafts, strict=True))
        yield Outputs._make(None if path is None else draft_by_path[path] for path in outputs)


def read_input(path: Path, arguments: Namespace, **overrides: Any) -> DataTable:
    """`read_table` with the command's options, unless `overrides` replace them. Infinity is refused."""
    options = drop_unset(**{name: getattr(arguments, name, None) for name in READING_OPTIONS})
    table = read_table(path, **(options | overrides))
    is_infinite = np.isinf(table.values)
    if is_infinite.any():
        row, column = np.argwhere(is_infinite)[0]
        raise ValueError(f"The cell in {table.cell(row, column)} is infinite.")
    return table


class InputTable:
    """A command's one table. `text` names the columns that the command keeps out of the features."""

    def __init__(self, arguments: Namespace, text: Collection[str] = ()) -> None:
        self.table = read_input(arguments.file, arguments, text=list(text))
        self.is_transposed: bool = getattr(arguments, "transpose", False)
        self.preparation: Preparation | None = None  # until the data are asked for
        self._arguments = arguments
        self._text = text

    @cached_property
    def objects(self) -> DataTable:
        """The unprepared table, with the objects that are compared as its rows."""
        table = self.table
        if not self.is_transposed:
            return table
        return DataTable(
            values=table.values.T, columns=table.ids, _ids=table.columns, id_column="column", text_columns={}
        )

    def prepare_rows(self) -> ArrayLike:
        """The file's rows, with their gaps filled and their columns scaled as the options say."""
        self.preparation = Preparation.from_table(
            self.table,
            standardize=getattr(self._arguments, "standardize", False),
            metric=getattr(self._arguments, "metric", None),
            use_text=not (self.is_transposed or self._arguments.columns),
            of_bulk=getattr(self._arguments, "method", None) in RESIST_OUTLIERS,
        )
        return self.preparation.apply(self.table.values, self.table.text_columns)

    def prepare_objects(self) -> ArrayLike:
        """The data for a method. With --transpose, columns are filled and scaled before they become rows."""
        rows = self.prepare_rows()
        return rows.T if self.is_transposed else rows

    def describe(self, outputs: Outputs) -> list[str]:
        """Lines on what was read, what was done to it, and what was written."""
        lines = describe_table(self._arguments.file, self.table, self.preparation, self._text)
        return [*lines, f"Wrote {', '.join(map(str, outputs.paths))}"]


@contextmanager
def open_table(
    arguments: Namespace, extra_output: Path | None = None, text: Collection[str] = ()
) -> Iterator[tuple[InputTable, Outputs]]:
    """Yields the table and the outputs' drafts. If the block succeeds, it prints what was done."""
    outputs = Outputs(arguments.output, extra_output)
    with stage_outputs(outputs, arguments.file) as drafts:
        source = InputTable(arguments, text)
        yield source, drafts
    print(*source.describe(outputs), sep="\n")


def describe_table(
    path: Path, table: DataTable, preparation: Preparation | None, text: Collection[str] = ()
) -> list[str]:
    """Lines on how a table was read and prepared. `text` names columns that the user set apart."""
    detected = f": {table.detected}" if table.detected else ""
    lines = [f"Read {len(table.values):,} rows from {path}{detected}"]

    categories = preparation.categories if preparation else []
    scaling = " (standardised)" if preparation and preparation.scale is not None else ""
    lines.append(f"Columns used{scaling}: {_list_names([*table.columns, *categories])}")
    if unused := [name for name in table.text_columns if name not in (*categories, *text)]:
        lines.append(f"Text columns left out: {_list_names(unused)}")
    if table.empty_columns:
        lines.append(f"Empty columns left out: {_list_names(table.empty_columns)}")
    lines.append(f"Rows are named by {_describe_ids(table.id_column)}")
    if preparation and preparation.medians is not None:
        lines += _describe_gaps(table, preparation.medians)
    return lines


def _list_names(names: list[str]) -> str:
    listed = ", ".join(names[:_MAX_LISTED])
    return listed if len(names) <= _MAX_LISTED else f"{listed} and {len(names) - _MAX_LISTED:,} more"


def _describe_ids(id_column: str | None) -> str:
    if id_column is None:
        return "their numbers"
    return repr(id_column) if id_column else "the first column"


def _describe_gaps(table: DataTable, medians: np.ndarray) -> list[str]:
    gaps = np.argwhere(np.isnan(table.values))
    if not len(gaps):
        return []
    lines = [f"Empty cells filled with their column's median: {len(gaps):,}"]
    for row, column in gaps[:_MAX_LISTED].tolist():
        lines.append(f"  {table.cell(row, column)}: {medians[column]:g}")
    if len(gaps) > _MAX_LISTED:
        lines.append(f"  and {len(gaps) - _MAX_LISTED:,} more; gputax report lists them all")
    return lines
