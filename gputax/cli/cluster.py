"""`gputax cluster`"""

from argparse import Namespace

import numpy as np

from gputax.backend.preparation import standardized
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.io.output import staged
from gputax.io.tables import DataTable, read_table, write_labels
from gputax.methods import clusterer


def run(arguments: Namespace) -> None:
    with staged([arguments.output], [arguments.file]) as (draft,):
        table = read_table(arguments.file, id_column=arguments.id_column, columns=arguments.columns)
        values = _complete(table, arguments)
        if arguments.standardize:
            (values,) = standardized([Table.of(values, PLAIN)], None)
        options = {"random_state": arguments.seed, "verbose": arguments.verbose, "backend": arguments.backend}
        model = clusterer(arguments.method, arguments.k, values.shape, **options).fit(values)
        labels = _by_first_appearance(model.labels_)
        write_labels(draft, table, labels)

    print(f"Columns used{' (standardised)' * arguments.standardize}: {', '.join(table.columns)}")
    if table.text_columns:
        print(f"Text columns left out: {', '.join(table.text_columns)}")
    print("Rows are named by", "their numbers" if table.id_column is None else repr(table.id_column))
    sizes, how = ", ".join(map(str, np.bincount(labels))), f"{arguments.method} on {model.backend_}"
    print(f"{arguments.output}: {len(labels):,} rows in clusters of {sizes} ({how})")


def _complete(table: DataTable, arguments: Namespace) -> np.ndarray:
    if not (finite := np.isfinite(table.values)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        fault = "empty or NaN" if np.isnan(table.values[row, column]) else "infinite"
        raise ValueError(
            f"{arguments.file}, row {row + 1}, column {table.columns[column]!r}: the cell is {fault}."
        )
    if arguments.k > len(table.values):
        raise ValueError(f"-k {arguments.k} is more than the {len(table.values)} rows of {arguments.file}.")
    return table.values


def _by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """Equal partitions then give equal files, whatever the seed or the method."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]
