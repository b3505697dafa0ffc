"""The clustering methods that commands and segmentation choose by name."""

from typing import Any, NamedTuple

import gputax

PARTITIONS = {"kmeans": "KMeans", "fcm": "FuzzyCMeans", "gmm": "GaussianMixture"}
SEGMENTATIONS = {**{name: name for name in PARTITIONS}, "sfcm": "fcm"}
LINKAGES = ("single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible")
TREES = {
    **dict.fromkeys((*LINKAGES, "lance-williams"), "AgglomerativeClustering"),
    "diana": "DivisiveClustering",
    "dendrite": "DendriteClustering",
    "path": "ShortestPathClustering",
}
METHODS = {**PARTITIONS, "kmedoids": "KMedoids", **TREES, "combined": "CombinedClustering"}
_SMALL = 1 << 21  # rows x features x clusters, up to which ten starts take no time


class Recipe(NamedTuple):
    """A method with its settings, for any number of clusters."""

    method: str
    options: dict[str, Any]
    seed: int
    backend: str

    def estimator(self, k: int | str, shape: tuple[int, int] | None = None, verbose: bool = False) -> Any:
        """One start is often unlucky, so a table that is known to be small gets ten."""
        options = self.options | {"verbose": verbose, "backend": self.backend}
        if self.method not in TREES:
            options["random_state"] = self.seed
        if shape and self.method in PARTITIONS:
            options["n_init"] = 10 if shape[0] * shape[1] * int(k) <= _SMALL else 1
        if shape and self.method == "kmedoids" and shape[0] <= 1000:
            options["n_init"] = 10
        return getattr(gputax, METHODS[self.method])(k, **options)
