"""The one list of estimators. Exports, saved models and the commands' `--method` all follow from it.

Modules are named, not imported, so that `import gputax` and `gputax --help` are instant.
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple

Family = Literal["centres", "tree", "density", "other"]
LINKAGE_METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible")


class Registration(NamedTuple):
    module: str  # within gputax
    methods: tuple[str, ...] = ()  # its names for `--method`
    # With "centres" it can segment images and stream, and takes `n_init`. A "tree" draws no random numbers.
    # Nor does "density", which takes no number of clusters, and labels noise -1.
    family: Family = "other"
    is_top_level: bool = True  # whether it is exported as `gputax.<name>`


ESTIMATORS = {
    "KMeans": Registration("partition.kmeans", ("kmeans",), "centres"),
    "FuzzyCMeans": Registration("partition.fuzzy", ("fcm",), "centres"),
    "GaussianMixture": Registration("partition.mixture", ("gmm",), "centres"),
    "KMedoids": Registration("partition.medoids", ("kmedoids",)),
    "SpectralClustering": Registration("partition.spectral", ("spectral",)),
    "SelfOrganizingMap": Registration("partition.som"),
    "AgglomerativeClustering": Registration(
        "hierarchy.estimators", (*LINKAGE_METHODS, "lance-williams"), "tree"
    ),
    "DivisiveClustering": Registration("hierarchy.estimators", ("diana",), "tree"),
    "DendriteClustering": Registration("hierarchy.dendrite", ("dendrite",), "tree"),
    "SpanningTreeClustering": Registration("hierarchy.prominence", ("mst",), "tree"),
    "ShortestPathClustering": Registration("hierarchy.estimators", ("path",), "tree"),
    "CombinedClustering": Registration("hierarchy.combined", ("combined",)),
    "HDBSCAN": Registration("density.hdbscan", ("hdbscan",), "density"),
    "DBSCAN": Registration("density.dbscan", ("dbscan",), "density"),
    "AutoClustering": Registration("auto.estimator", ("auto",)),
    "PCA": Registration("projection.pca"),
    "FactorAnalysis": Registration("projection.factors"),
    "SammonMapping": Registration("projection.sammon"),
    "CorrelationPleiades": Registration("similarity.pleiades"),
    "Segmenter": Registration("image.segmenter", is_top_level=False),
    "TableModel": Registration("tables.model", is_top_level=False),
}


def estimator_class(name: str) -> type[Any]:
    return getattr(import_module(f"gputax.{ESTIMATORS[name].module}"), name)


def methods_of(*families: Family) -> dict[str, str]:
    """Each `--method` of these families, with the name of its estimator."""
    return {
        method: name
        for name, registration in ESTIMATORS.items()
        if registration.family in families
        for method in registration.methods
    }
