"""`gputax cluster`: gives each row of a table a cluster."""

from argparse import Namespace
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gputax.backend import as_host
from gputax.cli.large import Columns
from gputax.cli.options import check_fitting_options, drop_unset
from gputax.cli.pipeline import FitOutcome, fit_and_write
from gputax.cli.sources import FitSource
from gputax.data import appearance_numbers, open_distances, renumber
from gputax.fitted_rows import FittedRows
from gputax.methods import DENSITIES, TREES, Recipe
from gputax.registry import LINKAGE_METHODS
from gputax.tables import DataTable
from gputax.tables.model import TableModel

_METHODS_BY_OPTION: dict[str, Collection[str]] = {
    "metric": ("kmedoids", *TREES, *DENSITIES, "spectral", "auto"),
    "newick": (*TREES, "hdbscan"),
    "beta": ("flexible", "combined"),
    "coefficients": ("lance-williams",),
    "linkage": ("combined",),
    "representatives": ("combined",),
    "min_cluster_size": ("hdbscan",),
    "min_samples": ("hdbscan", "dbscan", "mst"),
    "selection": ("hdbscan",),
    "allow_single_cluster": ("hdbscan",),
    "eps": ("dbscan",),
    "neighbors": ("spectral",),
}
_LISTED_SIZES = 20


def run(arguments: Namespace) -> None:
    recipe = recipe_from_arguments(arguments)
    fit = partial(_fit, recipe=recipe, k=arguments.k or "auto", verbose=arguments.verbose)
    fit_and_write(arguments, fit, extra_output=arguments.newick)


def recipe_from_arguments(arguments: Namespace) -> Recipe:
    check_fitting_options(arguments, _METHODS_BY_OPTION)
    method = arguments.method
    _check_cluster_count(method, arguments.k)
    if method == "lance-williams" and not arguments.coefficients:
        raise ValueError("--method lance-williams needs --coefficients.")
    if arguments.save_model and arguments.metric == "precomputed":
        raise ValueError(
            "A model of distances cannot take new rows, so --save-model is not for --metric precomputed."
        )
    options = drop_unset(
        linkage=method if method in LINKAGE_METHODS else (arguments.coefficients or arguments.linkage),
        metric=arguments.metric,
        beta=arguments.beta,
        n_representatives=arguments.representatives,
        min_cluster_size=arguments.min_cluster_size,
        min_samples=arguments.min_samples,
        cluster_selection_method=arguments.selection,
        allow_single_cluster=arguments.allow_single_cluster,
        eps=arguments.eps,
        n_neighbors=arguments.neighbors,
    )
    return Recipe(method, options, arguments.seed, arguments.backend)


def _check_cluster_count(method: str, k: int | str | None) -> None:
    if method in DENSITIES and isinstance(k, int):
        raise ValueError(
            f"-k is not for --method {method}, which finds the number of clusters itself. For exactly {k} of "
            "any shape, use --method mst."
        )
    if k is None and method not in ("auto", *DENSITIES):
        raise ValueError(f"-k is required for --method {method}: the number of clusters, or auto.")


def _fit(source: FitSource, recipe: Recipe, k: int | str, verbose: bool) -> "ClusterOutcome":
    source.check_cluster_count(k)
    if k == "auto" and not recipe.chooses_k:
        k = _choose_k(source, recipe)
    estimator = recipe.estimator(k, source.data.shape, verbose).fit(source.data)
    if recipe.method == "auto":
        print(estimator.reason_)
    return ClusterOutcome(source, estimator)


def _choose_k(source: FitSource, recipe: Recipe) -> int:
    from gputax.validity import choose_k

    choice = choose_k(source.sample(), recipe.estimator(1), random_state=recipe.seed, backend=recipe.backend)
    print(choice.reason)
    return choice.best_k


class ClusterOutcome(FitOutcome):
    """Clusters are numbered in the order of their first rows, whatever labels the estimator gave them.

    Noise stays -1.
    """

    def __init__(self, source: FitSource, estimator: Any) -> None:
        super().__init__(source, estimator)
        self.labels = as_host(estimator.labels_)  # (n,); perhaps a memmap, if the source is streamed
        self.numbers = appearance_numbers(self.labels, self._count_clusters())

    def _count_clusters(self) -> int:
        """A centre that has no row counts too, since it may get a new one."""
        for attribute in ("cluster_centers_", "means_"):
            centres = getattr(self.estimator, attribute, None)
            if centres is not None:
                return len(centres)
        return max(getattr(self.estimator, "n_clusters_", 0), int(self.labels.max()) + 1)

    def results_for(self, rows: slice) -> Columns:
        return {"cluster": renumber(self.labels[rows], self.numbers)}

    def write_extra(self, path: Path, objects: DataTable) -> None:
        """The tree, in Newick's format."""
        from gputax.hierarchy import to_newick

        path.write_text(to_newick(self.estimator.linkage_matrix_, objects.ids) + "\n", "utf-8")

    def table_model(self) -> TableModel:
        source = self.source
        members = None
        if not hasattr(self.estimator, "predict"):
            with open_distances(source.data, self.estimator.metric, {}, "numpy", passes=0) as distances:
                members = FittedRows.of(distances)
        return TableModel(source.preparation, self.estimator, source.id_column, self.numbers, members)

    def describe(self) -> str:
        counts = np.bincount(renumber(self.labels, self.numbers) + 1)
        n_noise = counts[0]
        sizes = counts[1:]
        noun = self.source.object_noun
        if not len(sizes):
            return f"No clusters: all {n_noise:,} {noun} are noise, written as -1"
        listed = ", ".join(map(str, sizes[:_LISTED_SIZES]))
        ellipsis = "..." if len(sizes) > _LISTED_SIZES else ""
        clusters = "1 cluster" if len(sizes) == 1 else f"{len(sizes):,} clusters of {listed}{ellipsis}"
        noise = f"; {n_noise:,} more as noise, written as -1" if n_noise else ""
        return f"{sizes.sum():,} {noun} in {clusters}{noise}"
