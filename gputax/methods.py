"""The clustering methods that commands and segmentation choose by name."""

from typing import Any

import gputax
from gputax.checks import check_choice

PARTITIONS = {"kmeans": "KMeans", "fcm": "FuzzyCMeans", "gmm": "GaussianMixture"}
LINKAGES = ("single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible")
TREES = {
    **dict.fromkeys((*LINKAGES, "lance-williams"), "AgglomerativeClustering"),
    "diana": "DivisiveClustering",
    "dendrite": "DendriteClustering",
    "path": "ShortestPathClustering",
}
METHODS = {**PARTITIONS, "kmedoids": "KMedoids", **TREES, "combined": "CombinedClustering"}
_SMALL = 1 << 21  # rows x features x clusters, up to which ten starts take no time


def partitioner(method: str, k: int, shape: tuple[int, int], **options: Any) -> Any:
    """An estimator for a table of this shape. One start is often unlucky, so a small table gets ten."""
    estimator = getattr(gputax, PARTITIONS[check_choice("method", method, PARTITIONS)])
    return estimator(k, n_init=10 if shape[0] * shape[1] * k <= _SMALL else 1, **options)
