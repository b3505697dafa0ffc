"""A fitted estimator, with all that is needed to treat new rows of a table like the old."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gputax.backend import as_host
from gputax.data import ArrayLike, as_matrix, renumber
from gputax.fitted_rows import FittedRows
from gputax.state import Saved, saves
from gputax.tables import DataTable
from gputax.tables.preparation import Preparation


@saves(
    Saved("preparation", "what is done to the columns", record=Preparation),
    Saved("estimator", "fitted on the prepared data"),
    Saved("id_column", "the column that names the rows", optional=True),
    Saved("numbers", "the command's number for each cluster", shape="k", optional=True),
    Saved("members", "a tree's rows", optional=True, record=FittedRows),
)
@dataclass(frozen=True, eq=False)
class TableModel:
    r"""A model that a command fitted on a table, as `gputax.load` reads it back.

    `gputax cluster`, `project` and `report` write one with `--save-model`. Besides the estimator, it holds
    what the command did to the table first: which columns it used, the medians that fill their empty cells,
    and the means and deviations that standardise them. So `predict` and `transform` take new rows in the
    table's own units.

    Attributes
    ----------
    preparation : object
        Its `columns` and `categories` list the names of the numeric and text columns that are used. Its
        `medians`, `mean` and `scale` are float64 arrays with a value for each numeric column, or None if
        that step was left out.
    estimator : estimator
        The fitted estimator. Its centres, components and so on are in the units of the prepared data.
    id_column : str or None
        The name of the column that named the rows, if there was one.
    numbers : ndarray of shape (n_clusters,), int32, or None
        For each of the estimator's labels, that cluster's number in the command's output, where clusters are
        numbered in the order of their first rows. None for a model from `gputax project`.
    members : object or None
        For a tree that has no `predict` of its own, the prepared rows on which it was built. Else None.

    Examples
    --------
    The first lines do as `gputax cluster in.csv -k 2 -o out.csv --save-model model.gputax`.

    >>> import contextlib, pathlib, gputax, gputax.cli
    >>> _ = pathlib.Path("in.csv").write_text("name,x,y\na,1,10\nb,2,20\nc,8,80\nd,9,90\n")
    >>> with contextlib.redirect_stdout(None):
    ...     _ = gputax.cli.main("cluster in.csv -k 2 -o out.csv --save-model model.gputax".split())
    >>> model = gputax.load("model.gputax")
    >>> model.preparation.columns, model.preparation.mean.round(6).tolist()
    (['x', 'y'], [5.0, 50.0])
    >>> model.predict([[0, 15], [7, 70]]).tolist()
    [0, 1]
    """

    preparation: Preparation
    estimator: Any  # which methods it has depends on the command
    id_column: str | None = None
    numbers: np.ndarray | None = None
    members: FittedRows | None = None

    def predict(self, X: DataTable | ArrayLike) -> np.ndarray:
        r"""Prepare new rows as the command prepared its table, and give each a cluster.

        With a tree, a row joins the cluster of the nearest row that the tree was built on. With a
        self-organising map, it gets the number of its nearest node.

        Parameters
        ----------
        X : DataTable, data frame, or array-like of shape (n_rows, n_features)
            The new rows, in the original units and with NaN in empty cells. The columns of a table or frame
            are matched by name, and others are ignored. Those of an array must be in the order of
            `preparation.columns`.

        Returns
        -------
        ndarray of shape (n_rows,), int32
            Each row's cluster, numbered as in the command's output, or -1 for noise.

        Raises
        ------
        ValueError
            If X lacks a column that the model needs.

        Examples
        --------
        >>> import contextlib, pathlib, gputax, gputax.cli
        >>> _ = pathlib.Path("in.csv").write_text("name,x,y\na,1,10\nb,2,20\nc,8,80\nd,9,90\n")
        >>> with contextlib.redirect_stdout(None):
        ...     _ = gputax.cli.main("cluster in.csv -k 2 -o out.csv --save-model model.gputax".split())
        >>> _ = pathlib.Path("new.csv").write_text("name,y,x\ne,85,8\nf,12,3\n")
        >>> gputax.load("model.gputax").predict(gputax.read_table("new.csv")).tolist()
        [1, 0]
        """
        data = self._prepare(X)
        if self.members is None:
            labels = self.estimator.predict(data)
        else:
            rows = self.members.encode(data)
            _, nearest = self.members.nearest(rows, self.estimator.metric, self.estimator.backend)
            labels = self.estimator.labels_[nearest[:, 0]]
        return labels if self.numbers is None else renumber(labels, self.numbers)

    def transform(self, X: DataTable | ArrayLike) -> np.ndarray:
        r"""Prepare new rows as the command prepared its table, and pass them to the estimator's `transform`.

        Parameters
        ----------
        X : DataTable, data frame, or array-like of shape (n_rows, n_features)
            The new rows, as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs), float
            For principal components or factors, the rows' scores. For k-means or k-medoids, their distances
            to the centres, in the order of the estimator's own labels rather than of `numbers`.

        Raises
        ------
        ValueError
            If X lacks a column that the model needs.
        AttributeError
            If the estimator has no `transform`.

        Examples
        --------
        >>> import contextlib, pathlib, gputax, gputax.cli
        >>> _ = pathlib.Path("in.csv").write_text("name,x,y\na,1,10\nb,5,50\nc,9,90\n")
        >>> with contextlib.redirect_stdout(None):
        ...     _ = gputax.cli.main("project in.csv -n 1 -o out.csv --save-model model.gputax".split())
        >>> gputax.load("model.gputax").transform([[1, 10], [9, 90]]).round(2).tolist()
        [[-1.41], [1.41]]
        """
        return np.asarray(self.estimator.transform(self._prepare(X)))

    def _prepare(self, X: DataTable | ArrayLike) -> ArrayLike:
        numeric_names = self.preparation.columns
        text_names = self.preparation.categories
        names = [*numeric_names, *text_names]
        columns = _columns_by_name(X, numeric_names)
        available = columns if isinstance(columns, dict) else columns.columns
        for name in names:
            if name not in available:
                raise ValueError(f"The model needs the column {name!r}, which the data lacks.")
        values = as_matrix(np.column_stack([np.asarray(columns[name], float) for name in numeric_names]))
        data = self.preparation.apply(values, {name: columns[name] for name in text_names})
        if not hasattr(self.estimator, "feature_names_in_"):
            return data
        # An estimator that was fitted on a frame wants the same names in the same order.
        import pandas as pd

        frame = pd.DataFrame(data).set_axis(names, axis=1)
        return frame[list(self.estimator.feature_names_in_)]


def _columns_by_name(X: DataTable | ArrayLike, default_names: list[str]) -> ArrayLike:
    """A frame as it is, or else a dict of columns. Those of a bare array get `default_names`."""
    if isinstance(X, DataTable):
        return dict(zip(X.columns, X.values.T, strict=True)) | X.text_columns
    if hasattr(X, "columns"):
        return X
    array = as_host(as_matrix(X))
    if array.shape[1] != len(default_names):
        raise ValueError(f"X has {array.shape[1]} columns, but the model has {len(default_names)}.")
    return dict(zip(default_names, array.T, strict=True))
