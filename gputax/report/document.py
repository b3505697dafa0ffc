"""The parts of a report. Any string in them may hold users' names, and is never markup."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Picture(NamedTuple):
    draw: Callable[[], Any]  # returns Matplotlib axes
    caption: str


class Sheet(NamedTuple):
    """A table. The workbook has all of it, and the page its first `shown` rows."""

    title: str  # at most 26 characters
    header: list[str]
    columns: Sequence[Any]
    note: str = ""
    shown: int = 40  # 0 for a table that the page only mentions

    @classmethod
    def of(cls, title: str, columns: dict[str, Any], note: str = "", shown: int = 40) -> "Sheet":
        return cls(title, list(columns), list(columns.values()), note, shown)

    @classmethod
    def of_matrix(
        cls,
        title: str,
        corner: str,
        rows: Any,
        header: Iterable[Any],
        matrix: np.ndarray,
        note: str = "",
        shown: int = 40,
    ) -> "Sheet":
        return cls(title, [corner, *map(str, header)], [rows, *matrix.T], note, shown)


Block = str | Picture | Sheet


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def listed(words: Iterable[Any], most: int = 8) -> str:
    items = list(map(str, words))
    items = items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * int(count != 1)}"
