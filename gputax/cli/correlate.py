"""`gputax correlate`, `gputax pleiades` and `gputax concordance`"""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import gputax
from gputax.cli.tables import checked, opened, turned
from gputax.io.tables import DataTable
from gputax.io.writing import write_matrix, write_rows

_ZONES = ("weak", "significant", "strong")


def run(arguments: Namespace) -> None:
    {"correlate": _correlate, "pleiades": _pleiades, "concordance": _concordance}[arguments.command](
        arguments
    )


def _frame(table: DataTable, arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    checked(table, arguments, gaps=True)
    table = turned(table, arguments)
    options = {"method": arguments.method, "alpha": arguments.alpha, "backend": arguments.backend}
    return pd.DataFrame(table.values, columns=table.columns), options


def _correlate(arguments: Namespace) -> None:
    with opened(arguments, arguments.tests, text=arguments.response) as (table, drafts):
        frame, options = _frame(table, arguments)
        found = gputax.similarity.correlation(frame, **options)
        write_matrix(drafts[0], "", names := found.columns, names, found.r)
        if arguments.tests:
            pairs, critical = np.triu_indices(len(names), 1), np.broadcast_to(found.critical_r, found.r.shape)
            columns = [np.array(names, object)[side] for side in pairs]
            columns += [each[pairs] for each in (found.r, found.n, found.t, found.p, critical)]
            header = [
                "first",
                "second",
                "r",
                "n",
                "z" if arguments.method == "kendall" else "t",
                "p",
                "critical_r",
                "zone",
            ]
            write_rows(
                drafts[1],
                header,
                zip(
                    *(each.tolist() for each in (*columns, np.take(_ZONES, found.zones[pairs]))), strict=True
                ),
            )


def _pleiades(arguments: Namespace) -> None:
    with opened(arguments, text=arguments.response) as (table, (draft,)):
        frame, options = _frame(table, arguments)
        model, names = (
            gputax.CorrelationPleiades(arguments.threshold, growth=arguments.growth, **options).fit(frame),
            frame.columns,
        )
        links = zip(
            model.edges_,
            model.correlations_.tolist(),
            model.kept_,
            model.slopes_.tolist(),
            model.intercepts_.tolist(),
            strict=True,
        )
        cells = {
            new: [names[placed], r, *(line if kept else ["", ""])] for (placed, new), r, kept, *line in links
        }
        rows = ([name, int(model.labels_[j]), *cells.get(j, [""] * 4)] for j, name in enumerate(names))
        write_rows(draft, ["column", "pleiad", "linked_to", "r", "slope", "intercept"], rows)
    print(f"{model.n_groups_} pleiades at the threshold {model.threshold_:.3f}")


def _concordance(arguments: Namespace) -> None:
    with opened(arguments) as (table, (draft,)):
        checked(table, arguments)
        found = gputax.similarity.concordance(turned(table, arguments).values, backend=arguments.backend)
        write_rows(draft, list(found._fields), [found])
    print(f"Kendall's W = {found.w:.4f}, p = {found.p:.3g}")
