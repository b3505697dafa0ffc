"""What the commands on tables share: reading, checking and scaling their input."""

from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gputax.backend.preparation import standardized
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.io.output import staged
from gputax.io.tables import DataTable, read_table

# Scaling moves each column's zero and sign, which the first four read; gower scales by itself.
_AS_GIVEN = ("jaccard", "dice", "canberra", "braycurtis", "gower")


def check_options(arguments: Namespace, only_for: dict[str, Collection[str]]) -> None:
    for option, methods in only_for.items():
        if getattr(arguments, option) is not None and arguments.method not in methods:
            raise ValueError(
                f"--{option} is not for --method {arguments.method}, only for {', '.join(methods)}."
            )


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def opened(
    arguments: Namespace, *more: Path | None, text: Collection[str] = ()
) -> Iterator[tuple[DataTable, list[Path]]]:
    """The table, and a draft for the output and for each further one that was asked for."""
    targets = [arguments.output, *filter(None, more)]
    with staged(targets, [arguments.file]) as drafts:
        table = read_table(
            arguments.file, id_column=arguments.id_column, columns=arguments.columns, text=list(text)
        )
        yield table, drafts
    categories = _categories(table, arguments)
    used = ", ".join([*table.columns, *categories])
    print(f"Columns used{' (standardised)' * _standardizes(arguments)}: {used}")
    if unused := [name for name in table.text_columns if name not in (*categories, *text)]:
        print(f"Text columns left out: {', '.join(unused)}")
    print("Rows are named by", "their numbers" if table.id_column is None else repr(table.id_column))
    print(f"Wrote {', '.join(map(str, targets))}")


def _standardizes(arguments: Namespace) -> bool:
    return getattr(arguments, "standardize", False) and getattr(arguments, "metric", None) not in _AS_GIVEN


def _categories(table: DataTable, arguments: Namespace) -> dict[str, list[str]]:
    mixed = (
        getattr(arguments, "metric", None) == "gower" and not arguments.transpose and not arguments.columns
    )
    return table.text_columns if mixed else {}


def checked(table: DataTable, arguments: Namespace, gaps: bool = False) -> np.ndarray:
    if (bad := np.isinf(table.values) if gaps else ~np.isfinite(table.values)).any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        fault = "empty or NaN" if np.isnan(table.values[row, column]) else "infinite"
        raise ValueError(
            f"{arguments.file}, row {row + 1}, column {table.columns[column]!r}: the cell is {fault}."
        )
    return table.values


def turned(table: DataTable, arguments: Namespace) -> DataTable:
    return DataTable(table.values.T, table.ids, table.columns, "column", {}) if arguments.transpose else table


def objects(table: DataTable, arguments: Namespace) -> tuple[DataTable, Any]:
    """The table with the objects as its rows, and the data for a method. Columns are scaled first."""
    values = checked(table, arguments, gaps=getattr(arguments, "metric", None) == "gower")
    if _standardizes(arguments):
        (values,) = standardized([Table.of(values, PLAIN)], None)
        values -= values.mean(axis=0)
    categories, table = _categories(table, arguments), turned(replace(table, values=values), arguments)
    return table, pd.DataFrame(
        dict(enumerate([*values.T, *categories.values()]))
    ) if categories else table.values
