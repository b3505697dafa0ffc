"""What is done to a table before a method sees it: gaps get their column's median, then come z-scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gputax.data import ArrayLike, column_moments, takes_mixed_columns, z_scores
from gputax.state import Saved, saves
from gputax.tables import DataTable

# Standardising would move each column's zero and change its signs, which these metrics read.
_UNSCALED_METRICS = ("jaccard", "dice", "rogerstanimoto", "sokalsneath", "canberra", "braycurtis")


def column_medians(values: np.ndarray, columns: list[str]) -> np.ndarray:
    """Each column's median, NaN aside. `columns` are their names, for the message about an empty one."""
    medians = np.empty(len(columns))
    for place, column in enumerate(values.T):
        known = column[column == column]
        if not len(known):
            raise ValueError(f"Column {columns[place]!r} is empty.")
        medians[place] = np.median(known, overwrite_input=True)
    return medians


def fill_gaps(values: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """`values` with each NaN replaced by its column's median. They are copied only if there is a NaN."""
    gaps = np.isnan(values)
    return np.where(gaps, medians, values) if gaps.any() else values


@saves(
    Saved("columns", "the names of the numeric columns"),
    Saved("categories", "the names of the text columns that are used"),
    Saved("medians", "for empty cells", shape="f", optional=True),
    Saved("mean", "subtracted from each column", shape="f", optional=True),
    Saved("scale", "what each column is divided by", shape="f", optional=True),
)
@dataclass(frozen=True, eq=False)
class Preparation:
    """The columns that a method reads, and the statistics that make new rows comparable with the old."""

    columns: list[str]  # the f numeric ones
    categories: list[str]  # text columns that the method reads as well
    medians: np.ndarray | None = None  # (f,); None if gaps are left as they are
    mean: np.ndarray | None = None  # (f,); None if the columns keep their units
    scale: np.ndarray | None = None  # (f,) standard deviations; a constant column has 0, and becomes 0

    @classmethod
    def from_table(
        cls, table: DataTable, standardize: bool, metric: str | None, use_text: bool, of_bulk: bool = False
    ) -> "Preparation":
        """Learns from a table that has no infinite cell."""
        if takes_mixed_columns(metric):  # it skips gaps, and scales the columns by itself
            return cls(table.columns, categories=list(table.text_columns) if use_text else [])
        filling = cls(table.columns, categories=[], medians=column_medians(table.values, table.columns))
        if not standardize or metric in _UNSCALED_METRICS:
            return filling
        return filling.with_standardizing(filling.apply(table.values, text={}), of_bulk)

    def with_standardizing(self, prepared: ArrayLike, of_bulk: bool) -> "Preparation":
        """This preparation, followed by standardising. `prepared` are the rows that it gives so far.

        With `of_bulk`, far values set no scale.
        """
        mean, deviation = column_moments(prepared, of_bulk)
        return replace(self, mean=mean, scale=deviation)

    def apply(self, values: np.ndarray, text: Mapping[str, Iterable[str]]) -> ArrayLike:
        """The data for the method: a matrix, or a pandas frame if there are categories.

        `values` are (n, f), in the order of `columns`. `text` has the cells of each category by its name.
        """
        if self.medians is not None:
            values = fill_gaps(values, self.medians)
        if self.mean is not None and self.scale is not None:
            values = z_scores(values, self.mean, self.scale)
        if not self.categories:
            return values
        import pandas as pd

        columns = [*values.T, *(list(text[name]) for name in self.categories)]
        return pd.DataFrame(dict(enumerate(columns)))
