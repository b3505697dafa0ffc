"""The clustering methods that commands and segmentation choose by name."""

from typing import Any, NamedTuple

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


class Recipe(NamedTuple):
    """A method with its settings, for any number of clusters."""

    method: str
    options: dict[str, Any]
    seed: int
    backend: str

    def estimator(self, k: int | str, shape: tuple[int, int] | None = None, verbose: bool = False) -> Any:
        """Without the table's shape it makes one start."""
        options = self.options | {"verbose": verbose, "backend": self.backend}
        if self.method not in TREES:
            options["random_state"] = self.seed
        if shape and self.method in PARTITIONS:
            return partitioner(self.method, int(k), shape, **options)
        if shape and self.method == "kmedoids" and shape[0] <= 1000:
            options["n_init"] = 10
        return getattr(gputax, METHODS[self.method])(k, **options)
