"""Writes tables as comma-separated UTF-8."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def write_rows(path: Path, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Numbers keep all their digits, and NaN leaves its cell empty."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def write_matrix(path: Path, corner: str, names: list[str], columns: list[str], matrix: Any) -> None:
    write_rows(
        path, [corner, *columns], ([name, *line.tolist()] for name, line in zip(names, matrix, strict=True))
    )


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value if value == value else ""
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]?[\d.]*", value)
    return f"'{value}" if is_formula else value
