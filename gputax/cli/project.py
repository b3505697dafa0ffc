"""`gputax project`"""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

import gputax
from gputax.cli.tables import check_options, given, objects, opened
from gputax.io.writing import write_matrix

_LINEAR = ("pca", "factors")
_ONLY_FOR: dict[str, Collection[str]] = {
    "components": (*_LINEAR, "sammon"),
    "loadings": _LINEAR,
    **dict.fromkeys(("extraction", "rotation"), ("factors",)),
    **dict.fromkeys(("exponent", "metric"), ("sammon",)),
    **dict.fromkeys(("grid", "topology"), ("som",)),
}


def run(arguments: Namespace) -> None:
    check_options(arguments, _ONLY_FOR)
    with opened(arguments, arguments.loadings) as (read, drafts):
        table, data = objects(read, arguments)
        if arguments.method == "factors":  # so that its messages name the columns
            data = pd.DataFrame(data, columns=table.columns)
        model, names, scores, summary = _fitted(arguments, data)
        order = np.arange(len(scores))
        if arguments.sort_by:
            if arguments.sort_by > len(names):
                raise ValueError(f"--sort-by {arguments.sort_by} is more than the {len(names)} axes.")
            order = np.argsort(-scores[:, arguments.sort_by - 1], kind="stable")
        write_matrix(drafts[0], table.id_header, [table.ids[row] for row in order], names, scores[order])
        if arguments.loadings:
            communalities = (
                model.communalities_ if arguments.method == "factors" else (model.loadings_**2).sum(axis=1)
            )
            write_matrix(
                drafts[1],
                "column",
                table.columns,
                [*names, "communality"],
                np.column_stack([model.loadings_, communalities]),
            )
    print(f"{summary} ({arguments.method} on {model.backend_})")


def _fitted(arguments: Namespace, data: Any) -> tuple[Any, list[str], np.ndarray, str]:
    """The model, the names and values of its axes, and a line about its fit."""
    count, common = arguments.components, {"backend": arguments.backend}
    if arguments.method == "som":
        grid = given(grid_shape=arguments.grid and tuple(arguments.grid), topology=arguments.topology)
        som = gputax.SelfOrganizingMap(**grid, verbose=arguments.verbose, random_state=0, **common).fit(data)
        errors = f"Quantization error {som.quantization_error(data):.4g}"
        errors += f", topographic error {som.topographic_error(data):.1%}"
        return (
            som,
            ["grid_row", "grid_column"],
            np.column_stack(np.divmod(som.labels_, som.grid_shape[1])),
            errors,
        )
    if arguments.method == "sammon":
        options = given(n_components=count, exponent=arguments.exponent, metric=arguments.metric)
        sammon = gputax.SammonMapping(**options, verbose=arguments.verbose, **common).fit(data)
        names = [*(f"axis{axis + 1}" for axis in range(sammon.n_components)), "stress"]
        return (
            sammon,
            names,
            np.column_stack([sammon.embedding_, sammon.point_stress_]),
            f"Stress {sammon.stress_:.5g}",
        )
    model: Any
    if arguments.method == "pca":
        model, stem = gputax.PCA(count or min(2, *data.shape), **common), "PC"
    else:
        model, stem = (
            gputax.FactorAnalysis(
                count, **given(method=arguments.extraction, rotation=arguments.rotation), **common
            ),
            "factor",
        )
    scores = model.fit_transform(data)
    shares = ", ".join(f"{share:.1%}" for share in model.explained_variance_ratio_)
    return (
        model,
        [f"{stem}{axis + 1}" for axis in range(scores.shape[1])],
        scores,
        f"Variance explained: {shares}",
    )
