"""`gputax cluster`"""

from argparse import Namespace
from typing import Any

import numpy as np

import gputax
from gputax.backend.preparation import standardized
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.hierarchy.trees import by_first_appearance
from gputax.io.output import staged
from gputax.io.tables import DataTable, read_table, write_labels
from gputax.methods import LINKAGES, METHODS, PARTITIONS, TREES, partitioner

_ONLY_FOR = {
    "metric": TREES,
    "newick": TREES,
    "beta": ("flexible", "combined"),
    "coefficients": ("lance-williams",),
    "linkage": ("combined",),
    "representatives": ("combined",),
}
# Scaling moves each column's zero and sign, which these metrics read.
_AS_GIVEN = ("jaccard", "dice", "canberra", "braycurtis")


def run(arguments: Namespace) -> None:
    _check_options(arguments)
    arguments.standardize &= arguments.metric not in _AS_GIVEN
    with staged([arguments.output, *filter(None, [arguments.newick])], [arguments.file]) as drafts:
        table = read_table(arguments.file, id_column=arguments.id_column, columns=arguments.columns)
        values = _complete(table, arguments)
        if arguments.standardize:
            (values,) = standardized([Table.of(values, PLAIN)], None)
            values -= values.mean(axis=0)
        model = _estimator(arguments, values.shape).fit(values)
        labels = by_first_appearance(model.labels_)
        write_labels(drafts[0], table, labels)
        if arguments.newick:
            drafts[1].write_text(gputax.hierarchy.to_newick(model.linkage_matrix_, table.ids) + "\n", "utf-8")

    print(f"Columns used{' (standardised)' * arguments.standardize}: {', '.join(table.columns)}")
    if table.text_columns:
        print(f"Text columns left out: {', '.join(table.text_columns)}")
    print("Rows are named by", "their numbers" if table.id_column is None else repr(table.id_column))
    counts = np.bincount(labels)
    sizes, how = (
        ", ".join(map(str, counts[:20])) + "..." * (len(counts) > 20),
        f"{arguments.method} on {model.backend_}",
    )
    print(f"{arguments.output}: {len(labels):,} rows in {len(counts):,} clusters of {sizes} ({how})")


def _complete(table: DataTable, arguments: Namespace) -> np.ndarray:
    if not (finite := np.isfinite(table.values)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        fault = "empty or NaN" if np.isnan(table.values[row, column]) else "infinite"
        raise ValueError(
            f"{arguments.file}, row {row + 1}, column {table.columns[column]!r}: the cell is {fault}."
        )
    if arguments.k != "auto" and arguments.k > len(table.values):
        raise ValueError(f"-k {arguments.k} is more than the {len(table.values)} rows of {arguments.file}.")
    return table.values


def _check_options(arguments: Namespace) -> None:
    for option, methods in _ONLY_FOR.items():
        if getattr(arguments, option) is not None and arguments.method not in methods:
            raise ValueError(
                f"--{option} is not for --method {arguments.method}, only for {', '.join(methods)}."
            )
    if arguments.k == "auto" and arguments.method != "dendrite":
        raise ValueError("-k auto needs --method dendrite; give the other methods a number.")
    if arguments.method == "lance-williams" and not arguments.coefficients:
        raise ValueError("--method lance-williams needs --coefficients.")


def _estimator(arguments: Namespace, shape: tuple[int, int]) -> Any:
    method, options = arguments.method, {"verbose": arguments.verbose, "backend": arguments.backend}
    if method not in TREES:
        options["random_state"] = arguments.seed
    if method in PARTITIONS:
        return partitioner(method, arguments.k, shape, **options)
    linkage = method if method in LINKAGES else arguments.coefficients or arguments.linkage
    given = {
        "linkage": linkage,
        "metric": arguments.metric,
        "beta": arguments.beta,
        "n_representatives": arguments.representatives,
    }
    options |= {name: value for name, value in given.items() if value is not None}
    return getattr(gputax, METHODS[method])(arguments.k, **options)
