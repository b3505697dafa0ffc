"""Codes a table of numbers, categories and gaps so that Gower's distance is an ordinary metric on it.

A number is divided by its column's range. A category becomes a whole number, so unequal ones differ by at
least 1. A gap becomes MISSING.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gputax.backend.inputs import as_host, as_matrix, on_device, working_dtype
from gputax.backend.metrics import MISSING
from gputax.backend.moments import Array
from gputax.backend.table import delivered


@dataclass(frozen=True)
class Coding:
    columns: list[dict[Any, int] | tuple[float, float]]  # each one's categories, or its least value and range

    @classmethod
    def of(cls, tables: list[Any], categorical: Any = None) -> "Coding":
        """Text, truth values and the columns in `categorical` (names, places or a mask) are categories."""
        split = [_columns(table) for table in tables]
        if len({len(each) for each in split}) > 1:
            raise ValueError(
                f"X has {len(split[0])} columns but Y has {len(split[1])}; they must have the same number."
            )
        marked = _places(categorical, list(getattr(tables[0], "columns", ())), len(split[0]))
        columns: list[Any] = []
        for place, parts in enumerate(zip(*split, strict=True)):
            if place in marked or any(part.dtype == object for part in parts):
                found = dict.fromkeys(
                    value for part in parts for value in part.tolist() if not _is_gap(value)
                )
                columns.append({value: code for code, value in enumerate(found)})
            else:
                values = np.concatenate(parts, dtype=float)
                values = values[~np.isnan(values)]
                columns.append((values.min(), np.ptp(values) or 1.0) if len(values) else (0.0, 1.0))
        return cls(columns)

    def __call__(self, table: Any) -> Array:
        parts = _columns(table)
        if len(parts) != len(self.columns):
            raise ValueError(f"X has {len(parts)} features, but {len(self.columns)} are expected.")
        narrow = all(part.dtype != object and working_dtype(part) == np.float32 for part in parts)
        out = np.empty((len(parts[0]), len(parts)), np.float32 if narrow else float)
        for place, (part, rule) in enumerate(zip(parts, self.columns, strict=True)):
            if isinstance(rule, dict):
                out[:, place] = [
                    MISSING if _is_gap(value) else rule.get(value, -1) for value in part.tolist()
                ]
            else:
                out[:, place] = np.nan_to_num(
                    np.clip((part.astype(float) - rule[0]) / rule[1], -1, 2), nan=MISSING
                )
        return delivered(out, as_matrix(table).device if on_device(table) else None)


def _is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value or value == ""


def _columns(table: Any) -> list[np.ndarray]:
    """Numeric columns with NaN in their gaps, and the others as objects."""
    if hasattr(table, "columns"):
        series = (
            [table.iloc[:, place] for place in range(table.shape[1])]
            if hasattr(table, "iloc")
            else table.get_columns()
        )
        parts = [np.asarray(each, object if str(each.dtype) == "category" else None) for each in series]
        categories = [str(each.dtype) == "category" for each in series]
    else:
        array = np.array(table, object) if isinstance(table, list | tuple) else table
        array = (
            array
            if getattr(getattr(array, "dtype", None), "kind", "f") in "OUS"
            else as_host(as_matrix(array))
        )
        parts, categories = list(np.atleast_1d(array).T) if array.ndim == 2 else [], [False] * array.shape[-1]
    if not parts or not len(parts[0]):
        raise ValueError("X must be 2-D, with at least one row and one column.")
    parts = [part if category else _typed(part) for part, category in zip(parts, categories, strict=True)]
    for place, part in enumerate(parts):
        if part.dtype != object and np.isinf(part).any():
            raise ValueError(
                f"X contains infinity at row {np.isinf(part).argmax()}, column {place} (counted from 0)."
            )
    return parts


def _typed(part: np.ndarray) -> np.ndarray:
    if part.dtype.kind in "biuf":
        return part
    if part.dtype.kind in "mM":
        return np.where(np.isnat(part), np.nan, part.astype(np.int64))
    values = [np.nan if _is_gap(value) else value for value in part.tolist()]
    return np.array(values, float if all(isinstance(value, Real) for value in values) else object)


def _places(categorical: Any, names: list[Any], d: int) -> set[int]:
    given = [] if categorical is None else list(categorical)
    if len(given) == d and np.asarray(given).dtype == bool:
        return set(np.flatnonzero(given).tolist())
    if unknown := [each for each in given if each not in names and each not in range(d)]:
        raise ValueError(f"categorical names {unknown[0]!r}, which is no column of X.")
    return {names.index(each) if each in names else each for each in given}


def coded(
    tables: list[Any], metric: str, options: dict[str, Any]
) -> tuple[list[Array], dict[str, Any], Coding | None]:
    """The tables as matrices, the options that are left for the metric, and the coding if it took one."""
    if metric != "gower":
        return [as_matrix(table, name) for table, name in zip(tables, "XY", strict=False)], options, None
    coding = Coding.of(tables, options.get("categorical"))
    return (
        list(map(coding, tables)),
        {name: options[name] for name in options if name != "categorical"},
        coding,
    )
