"""Comma-separated tables."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gputax.backend import memory

_BYTES_PER_BYTE = 6  # of memory, while a file is parsed
_NUMBER_LIKE = r"[-+<>~$€£]?\s*[.,]?\d[\d\s.,']*%?"  # such as 1,5 or 12%: a number, but not one that is read


@dataclass(frozen=True)
class DataTable:
    values: np.ndarray  # float64, NaN where a cell is empty
    columns: list[str]
    ids: list[str]  # the rows' numbers, from 1, if no column holds names
    id_column: str | None
    text_columns: dict[str, list[str]]

    @property
    def id_header(self) -> str:
        return "row" if self.id_column is None else self.id_column or "id"


def read_table(
    path: str | PathLike[str],
    *,
    id_column: str | None = None,
    columns: Sequence[str] | None = None,
    text: Sequence[str] = (),
) -> DataTable:
    """Read a comma-separated UTF-8 file whose first row names the columns.

    Parameters
    ----------
    id_column : str, optional
        By default the first column, if it is unnamed, is named "id", counts the rows or has leading
        zeros; else the first column of text.
    columns : sequence of str, optional
        The numeric columns to read. By default all that hold numbers.
    text : sequence of str
        Columns to keep as text, whatever they hold.
    """
    path = Path(path)
    memory.require(_BYTES_PER_BYTE * path.stat().st_size, f"Reading {path}")
    names = [name.strip() for name in _parsed(path, header=None, nrows=1, dtype=str, na_filter=False).iloc[0]]
    if len(names) == 1 and re.search("[;\t]", names[0]):
        raise ValueError(
            f"{path} is separated by semicolons or tabs. Save it with commas and decimal points."
        )
    wanted = None if columns is None else [_place(name, names, path) for name in columns]
    key = None if id_column is None else _place(id_column, names, path)

    kept = [_place(name, names, path) for name in text]
    layout = {"header": 0, "names": range(len(names)), "index_col": False}
    cells = _parsed(
        path,
        **layout,
        converters=dict.fromkeys({0, key or 0, *kept}, str),
        na_values=[""],
        keep_default_na=False,
    )
    cells = cells[~(cells.isna() | cells.eq("")).all(axis=1)]
    if cells.empty:
        raise ValueError(f"{path} has no rows under its header.")
    if key is None and 0 not in (*(wanted or ()), *kept) and len(names) > 1 and _is_id(names[0], cells[0]):
        key = 0

    numbers, texts = {}, {}
    for place in (place for place in cells if place != key):
        chosen = place not in kept and (wanted is None or place in wanted)
        if chosen and (found := _numbers(cells[place], names[place], path, wanted is not None)) is not None:
            numbers[place] = found
        elif not pd.api.types.is_numeric_dtype(cells[place]):
            texts[place] = _text(cells[place])
    if not numbers or key in (wanted or ()):
        raise ValueError(
            f"{path} has no column of numbers" + (" besides the id." if key is not None else ".")
        )
    if columns is None and id_column is None and names[0] and _are_data([names[place] for place in numbers]):
        raise ValueError(
            f"The first row of {path} holds numbers, not names. Add a header or, if that is one, name the id "
            "column or the columns to use."
        )
    key = next((place for place in texts if place not in kept), None) if key is None else key
    return DataTable(
        np.column_stack([numbers[place] for place in wanted or numbers]),
        [names[place] for place in wanted or numbers],
        [str(row + 1) for row in range(len(cells))] if key is None else _text(cells[key]),
        None if key is None else names[key],
        {names[place]: text for place, text in texts.items() if place != key},
    )


def _parsed(path: Path, **options: Any) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            return pd.read_csv(path, encoding="utf-8-sig", compression=None, low_memory=False, **options)
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty.") from None
    except pd.errors.ParserWarning:
        raise ValueError(f"The rows of {path} have more cells than its header has names.") from None
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} is not a comma-separated table: {str(error).split('error: ')[-1]}"
        ) from None


def _place(name: str, names: list[str], path: Path) -> int:
    if names.count(name) != 1:
        raise ValueError(
            f"{path} has {names.count(name) or 'no'} columns named {name!r}; it has {', '.join(names)}."
        )
    return names.index(name)


def _are_data(names: list[str]) -> bool:
    """Numbers name columns only as a series, such as years or wavelengths."""
    numbers = pd.to_numeric(pd.Series(names), errors="coerce").to_numpy(float)
    steps = np.diff(numbers)
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in names) and (steps > 0).all()
    even = len(steps) >= 3 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    return bool(np.isfinite(numbers).all() and not years and not even)


def _text(cells: pd.Series) -> list[str]:
    return cells.fillna("").astype(str).tolist()


def _is_id(name: str, cells: pd.Series) -> bool:
    if name.lower() in ("", "id") or cells.head(1000).str.fullmatch(r"0\d+").any():
        return True
    counts = (
        cells.iloc[0] == str(first) and _text(cells) == [str(first + row) for row in range(len(cells))]
        for first in (0, 1)
    )
    return len(cells) > 2 and any(counts)


def _numbers(cells: pd.Series, name: str, path: Path, required: bool) -> np.ndarray | None:
    """The column as numbers, or None if it is text or empty. A column of numbers may hold nothing else."""
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.fillna("").astype(str).str.strip()
        cells = pd.to_numeric(text, errors="coerce")
        if (bad := cells.isna() & ~text.isin(["", "NA", "N/A", "NaN", "nan", "null"])).any():
            if not required and 2 * text[bad].str.fullmatch(_NUMBER_LIKE).sum() + cells.count() < bad.sum():
                return None
            row = int(bad.argmax())
            raise ValueError(f"{path}, row {row + 1}, column {name!r}: {text.iloc[row]!r} is not a number.")
    return cells.to_numpy(float) if required or cells.notna().any() else None
