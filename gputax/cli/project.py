"""`gputax project`"""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np

import gputax
from gputax.cli.tables import check_options, given, opened
from gputax.io.writing import write_columns
from gputax.saving.archive import write
from gputax.tabular.model import TableModel

_LINEAR = ("pca", "factors")
_ONLY_FOR: dict[str, Collection[str]] = {
    "components": (*_LINEAR, "sammon"),
    "loadings": _LINEAR,
    "save_model": (*_LINEAR, "som"),
    **dict.fromkeys(("extraction", "rotation"), ("factors",)),
    **dict.fromkeys(("exponent", "metric"), ("sammon",)),
    **dict.fromkeys(("grid", "topology"), ("som",)),
}


def run(arguments: Namespace) -> None:
    check_options(arguments, _ONLY_FOR)
    with opened(arguments, arguments.loadings, arguments.save_model) as (source, (output, loadings, saved)):
        table, data = source.objects, source.prepared()
        if arguments.method == "factors":  # so that its messages name the columns
            import pandas as pd

            data = pd.DataFrame(data, columns=table.columns)
        model, axes, summary = _fitted(arguments, data)
        order = np.arange(len(data))
        if arguments.sort_by:
            if arguments.sort_by > len(axes):
                raise ValueError(f"--sort-by {arguments.sort_by} is more than the {len(axes)} axes.")
            order = np.argsort(-list(axes.values())[arguments.sort_by - 1], kind="stable")
        ids = [table.ids[row] for row in order.tolist()]
        write_columns(output, table.id_header, ids, {name: axis[order] for name, axis in axes.items()})
        if loadings:
            shared = getattr(model, "communalities_", (model.loadings_**2).sum(axis=1))
            write_columns(
                loadings, "column", table.columns, axes_of(model, model.loadings_) | {"communality": shared}
            )
        if saved and source.preparation:
            write(TableModel(source.preparation, model, table.id_column), saved)
    print(f"{summary} ({arguments.method} on {model.backend_})")


def axes_of(model: Any, places: np.ndarray) -> dict[str, np.ndarray]:
    """Named columns, from a model's scores or a map's nodes."""
    if hasattr(model, "grid_shape"):
        return dict(zip(("grid_row", "grid_column"), np.divmod(places, model.grid_shape[1]), strict=True))
    stem = {"PCA": "PC", "FactorAnalysis": "factor"}.get(type(model).__name__, "axis")
    return {f"{stem}{number}": axis for number, axis in enumerate(places.T, 1)}


def _fitted(arguments: Namespace, data: Any) -> tuple[Any, dict[str, np.ndarray], str]:
    """The model, its axes, and a line about its fit."""
    count, common = arguments.components, {"backend": arguments.backend}
    if arguments.method == "som":
        grid = given(grid_shape=arguments.grid and tuple(arguments.grid), topology=arguments.topology)
        som = gputax.SelfOrganizingMap(**grid, verbose=arguments.verbose, random_state=0, **common).fit(data)
        errors = f"Quantization error {som.quantization_error(data):.4g}"
        return (
            som,
            axes_of(som, som.labels_),
            f"{errors}, topographic error {som.topographic_error(data):.1%}",
        )
    if arguments.method == "sammon":
        options = given(n_components=count, exponent=arguments.exponent, metric=arguments.metric)
        sammon = gputax.SammonMapping(**options, verbose=arguments.verbose, **common).fit(data)
        axes = axes_of(sammon, sammon.embedding_) | {"stress": sammon.point_stress_}
        return sammon, axes, f"Stress {sammon.stress_:.5g}"
    model: Any
    if arguments.method == "pca":
        model = gputax.PCA(count or min(2, *data.shape), **common)
    else:
        options = given(method=arguments.extraction, rotation=arguments.rotation)
        model = gputax.FactorAnalysis(count, **options, **common)
    axes = axes_of(model, model.fit_transform(data))
    return (
        model,
        axes,
        "Variance explained: " + ", ".join(f"{each:.1%}" for each in model.explained_variance_ratio_),
    )
