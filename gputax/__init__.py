"""Cluster analysis and numerical taxonomy on the GPU and the CPU.

Every name is loaded on first use, so importing the package is instant and never starts CUDA.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputax import distance, hierarchy, image
    from gputax.hierarchy.combined import CombinedClustering
    from gputax.hierarchy.dendrite import DendriteClustering
    from gputax.hierarchy.estimators import (
        AgglomerativeClustering,
        DivisiveClustering,
        ShortestPathClustering,
    )
    from gputax.io.tables import read_table
    from gputax.partition.fuzzy import FuzzyCMeans
    from gputax.partition.kmeans import KMeans
    from gputax.partition.mixture import GaussianMixture
    from gputax.projection.pca import PCA

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "AgglomerativeClustering",
    "CombinedClustering",
    "DendriteClustering",
    "DivisiveClustering",
    "FuzzyCMeans",
    "GaussianMixture",
    "KMeans",
    "ShortestPathClustering",
    "distance",
    "hierarchy",
    "image",
    "read_table",
]

_HOMES = {
    "AgglomerativeClustering": "hierarchy.estimators",
    "CombinedClustering": "hierarchy.combined",
    "DendriteClustering": "hierarchy.dendrite",
    "DivisiveClustering": "hierarchy.estimators",
    "FuzzyCMeans": "partition.fuzzy",
    "GaussianMixture": "partition.mixture",
    "KMeans": "partition.kmeans",
    "PCA": "projection.pca",
    "ShortestPathClustering": "hierarchy.estimators",
    "read_table": "io.tables",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gputax.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"gputax.{name}")
    raise AttributeError(f"module 'gputax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
