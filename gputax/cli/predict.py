"""`gputax predict`: applies a saved model to new tables or images.

The model is a `Segmenter`, a `TableModel` from a command, or a bare estimator that was saved from Python.
"""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputax.cli.large import Columns, open_if_large, write_streamed
from gputax.cli.project import axis_columns, grid_columns, is_map
from gputax.cli.tables import describe_table, read_input
from gputax.data import GowerCoding
from gputax.output import staged
from gputax.saving import load
from gputax.tables import DataTable
from gputax.tables.model import TableModel
from gputax.tables.preparation import Preparation, column_medians
from gputax.tables.streaming import PreparedMatrix
from gputax.tables.writing import write_columns


class _MatchedTable(NamedTuple):
    """The columns that the model needs from one file, and the model that takes them."""

    path: Path
    table: DataTable
    model: TableModel


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    estimator = model.estimator if isinstance(model, TableModel) else model
    estimator.set_params(backend=arguments.backend)
    if chosen := getattr(estimator, "estimator_", None):  # an AutoClustering may predict through it
        chosen.set_params(backend=arguments.backend)
    if type(estimator).__name__ == "Segmenter":  # by name, so that tables need no image library
        from gputax.cli.segment import predict

        predict(model, arguments)
    else:
        _predict_rows(model, arguments)


def _predict_rows(model: Any, arguments: Namespace) -> None:
    if not isinstance(model, TableModel):
        _check_takes_new_rows(model, arguments.model)
    paths = arguments.files
    summary = []
    with staged([arguments.output], [arguments.model, *paths]) as (draft,):
        matrix = open_if_large(paths[0], arguments, _feature_names(model)) if len(paths) == 1 else None
        if matrix is not None:
            _write_matrix_results(draft, model, matrix)
        else:
            read = _read_for_table_model if isinstance(model, TableModel) else _read_for_estimator
            inputs = [read(model, path, arguments) for path in paths]
            columns = _write_table_results(draft, inputs)
            for matched in inputs:
                summary += describe_table(matched.path, matched.table, matched.model.preparation)
            if n_noise := np.count_nonzero(columns.get("cluster", 0) == -1):
                summary.append(f"Noise, written as -1: {n_noise:,} of the rows")
    print(*summary, f"Wrote {arguments.output}", sep="\n")


def _check_takes_new_rows(estimator: object, path: Path) -> None:
    has_method = hasattr(estimator, "predict") or hasattr(estimator, "transform")
    if not has_method or getattr(estimator, "metric", None) == "precomputed":
        raise ValueError(
            f"{path} holds a {type(estimator).__name__} that cannot place new rows. A tree can, if it is "
            "saved by gputax cluster --save-model."
        )


def _feature_names(model: object) -> list[str]:
    """There are none if a bare estimator was fitted on an array."""
    if isinstance(model, TableModel):
        return model.preparation.columns
    return list(getattr(model, "feature_names_in_", ()))


def _read_for_table_model(model: TableModel, path: Path, arguments: Namespace) -> _MatchedTable:
    columns = model.preparation.columns
    text = model.preparation.categories
    table = read_input(path, arguments, columns=columns, text=text)
    # If the file has the column that named the fitted rows, it should name these too.
    if not arguments.id_column and model.id_column != table.id_column and model.id_column in table.header:
        table = read_input(path, arguments, columns=columns, text=text, id_column=model.id_column)
    return _MatchedTable(path, table, model)


def _read_for_estimator(estimator: Any, path: Path, arguments: Namespace) -> _MatchedTable:
    """A bare estimator has no preparation, so the gaps get the medians of this file and nothing is scaled."""
    names = _feature_names(estimator)
    gower_coding = _gower_coding(estimator)
    rules = gower_coding.columns if gower_coding else []
    text = [name for name, rule in zip(names, rules, strict=False) if _codes_text(rule)]
    numeric = [name for name in names if name not in text]
    table = read_input(path, arguments, columns=numeric or None, text=text)
    if len(table.columns) + len(text) != estimator.n_features_in_:
        raise ValueError(
            f"The model has {estimator.n_features_in_} unnamed features, but {path} has {len(table.columns)} "
            "columns of numbers."
        )
    # Gower's distance takes gaps.
    medians = None if gower_coding else column_medians(table.values, table.columns)
    return _MatchedTable(path, table, TableModel(Preparation(table.columns, text, medians), estimator))


def _gower_coding(estimator: Any) -> GowerCoding | None:
    if fitted_rows := getattr(estimator, "_fitted_rows", None):
        return fitted_rows.coding
    return getattr(estimator, "_coding", None)


def _codes_text(rule: object) -> bool:
    """Whether a column's rule in a `GowerCoding` gives codes to categories, some of which are strings."""
    return isinstance(rule, dict) and any(type(category) is str for category in rule)


def _write_table_results(path: Path, inputs: list[_MatchedTable]) -> Columns:
    """The files' rows follow one another. If there are several files, a column names each row's."""
    results = [_apply_model(matched.model, matched.table) for matched in inputs]
    columns = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    if len(inputs) > 1:
        file_names = np.array([str(matched.path) for matched in inputs], object)
        columns["file"] = np.repeat(file_names, [len(matched.table.values) for matched in inputs])
    ids = [name for matched in inputs for name in matched.table.ids]
    write_columns(path, inputs[0].table.id_header, ids, columns)
    return columns


def _write_matrix_results(path: Path, model: Any, matrix: PreparedMatrix) -> None:
    """The matrix gives its rows as they are stored, and the model prepares them."""
    table_model = model if isinstance(model, TableModel) else TableModel(matrix.preparation, model)

    def results_for(rows: slice) -> Columns:
        block = DataTable(matrix[rows], matrix.column_names, _ids=[], id_column=None, text_columns={})
        return _apply_model(table_model, block)

    write_streamed(path, matrix, results_for)


def _apply_model(model: TableModel, table: DataTable) -> Columns:
    """The same columns as the command that fits such a model writes."""
    estimator = model.estimator
    if is_map(estimator):
        return grid_columns(estimator, model.predict(table))
    if model.members or hasattr(estimator, "predict"):
        return {"cluster": model.predict(table)}
    if hasattr(estimator, "representatives_"):  # correlation pleiades keep one column of each group
        names = np.take(table.columns, estimator.representatives_).tolist()
        return dict(zip(names, model.transform(table).T, strict=True))
    return axis_columns(estimator, model.transform(table))
