"""The clustering methods that commands and segmentation choose by name."""

from typing import Any, NamedTuple

from gputax.registry import estimator_class, methods_of

PARTITIONS = methods_of("centres")
TREES = methods_of("tree")
DENSITIES = methods_of("density")
METHODS = methods_of("centres", "tree", "density", "other")
# These give outliers no cluster of their own, so far values must not set the columns' scale for them either.
RESIST_OUTLIERS = ("auto", "mst", "spectral", *DENSITIES)
SEGMENTATIONS = {**{name: name for name in PARTITIONS}, "sfcm": "fcm"}  # each with the method that it fits

_CHEAP_FIT = 1 << 21  # rows x features x clusters, up to which ten starts take no time
_CHEAP_MEDOIDS = 1000  # rows


def default_starts(size: int, k: int, cheap: int = _CHEAP_FIT) -> int:
    """One start is often unlucky, so a fit of k clusters to `size` numbers gets ten if it is cheap."""
    return 10 if size * k <= cheap else 1


class Recipe(NamedTuple):
    """A method with its settings, for any number of clusters."""

    method: str
    options: dict[str, Any]
    seed: int
    backend: str

    @property
    def chooses_k(self) -> bool:
        """Whether its estimator answers k = "auto" by a rule of its own."""
        return self.method in ("auto", "dendrite", *DENSITIES)

    def estimator(self, k: int | str, shape: tuple[int, int] | None = None, verbose: bool = False) -> Any:
        """An unfitted estimator. The data's `shape`, if it is given, sets the number of starts.

        A density method ignores k.
        """
        options = self.options | {"verbose": verbose, "backend": self.backend}
        if self.method in DENSITIES:
            return estimator_class(METHODS[self.method])(**options)
        if self.method not in TREES:
            options["random_state"] = self.seed
        if shape and self.method in PARTITIONS:
            options["n_init"] = default_starts(shape[0] * shape[1], int(k))
        if shape and self.method == "kmedoids" and shape[0] <= _CHEAP_MEDOIDS:
            options["n_init"] = 10
        return estimator_class(METHODS[self.method])(k, **options)
