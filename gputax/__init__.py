"""Cluster analysis and numerical taxonomy on the GPU and the CPU.

Every name is loaded on first use, so importing the package is instant and never starts CUDA.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputax import distance as distance
    from gputax import hierarchy as hierarchy
    from gputax import image as image
    from gputax import plot as plot
    from gputax import similarity as similarity
    from gputax import validity as validity
    from gputax.backend.memory import memory_budget as memory_budget
    from gputax.hierarchy.combined import CombinedClustering as CombinedClustering
    from gputax.hierarchy.dendrite import DendriteClustering as DendriteClustering
    from gputax.hierarchy.estimators import AgglomerativeClustering as AgglomerativeClustering
    from gputax.hierarchy.estimators import DivisiveClustering as DivisiveClustering
    from gputax.hierarchy.estimators import ShortestPathClustering as ShortestPathClustering
    from gputax.io.tables import read_table as read_table
    from gputax.partition.fuzzy import FuzzyCMeans as FuzzyCMeans
    from gputax.partition.kmeans import KMeans as KMeans
    from gputax.partition.medoids import KMedoids as KMedoids
    from gputax.partition.mixture import GaussianMixture as GaussianMixture
    from gputax.partition.som import SelfOrganizingMap as SelfOrganizingMap
    from gputax.projection.factors import FactorAnalysis as FactorAnalysis
    from gputax.projection.pca import PCA as PCA
    from gputax.projection.sammon import SammonMapping as SammonMapping
    from gputax.saving import load as load
    from gputax.saving import save as save
    from gputax.similarity.pleiades import CorrelationPleiades as CorrelationPleiades
    from gputax.similarity.substitutes import substitutes as substitutes

__version__ = "0.1.0"

_MODULES = ("distance", "hierarchy", "image", "plot", "similarity", "validity")
_HOMES = {
    "AgglomerativeClustering": "hierarchy.estimators",
    "CombinedClustering": "hierarchy.combined",
    "CorrelationPleiades": "similarity.pleiades",
    "DendriteClustering": "hierarchy.dendrite",
    "DivisiveClustering": "hierarchy.estimators",
    "FactorAnalysis": "projection.factors",
    "FuzzyCMeans": "partition.fuzzy",
    "GaussianMixture": "partition.mixture",
    "KMeans": "partition.kmeans",
    "KMedoids": "partition.medoids",
    "PCA": "projection.pca",
    "SammonMapping": "projection.sammon",
    "SelfOrganizingMap": "partition.som",
    "ShortestPathClustering": "hierarchy.estimators",
    "load": "saving",
    "memory_budget": "backend.memory",
    "read_table": "io.tables",
    "save": "saving",
    "substitutes": "similarity.substitutes",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gputax.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"gputax.{name}")
    raise AttributeError(f"module 'gputax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
