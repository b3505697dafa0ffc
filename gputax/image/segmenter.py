"""Clusters an image's colours."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gputax.backend.moments import Array
from gputax.checks import check_count
from gputax.estimator import Estimator
from gputax.image.colour import to_rgb
from gputax.image.palette import Palette
from gputax.methods import partitioner


class Segmenter(Estimator):
    """Learns segments from the Lab colours of one 8-bit image, and labels any image with them.

    An image is height x width, or has 1 to 4 bands last: grey, grey and alpha, RGB or RGBA. Transparent
    pixels, and those where `mask` is false, are left out and labelled -1.

    Parameters
    ----------
    n_segments : int
    method : {"kmeans", "fcm", "gmm"}
    random_state, verbose, backend
        As for `KMeans`, but seeded by default.

    Attributes
    ----------
    centers_ : array of shape (n_segments, 3)
        Lab, darkest first: label 0 is the darkest segment.
    colors_ : the same in 8-bit sRGB
    """

    def __init__(
        self,
        n_segments: int = 8,
        method: str = "kmeans",
        *,
        random_state: Any = 0,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_segments = n_segments
        self.method = method
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend

    def fit(self, image: Any, y: Any = None, mask: Any = None) -> Self:
        return self._fit(Palette.of(image, mask, self.backend))

    def predict(self, image: Any, mask: Any = None) -> Array:
        """The label of each pixel."""
        check_is_fitted(self)
        palette = Palette.of(image, mask, self.backend)
        return self._labels(palette, self._clusterer.predict(palette.lab))

    def _fit(self, palette: Palette) -> Self:
        if (k := check_count("n_segments", self.n_segments)) > len(palette.lab):
            self._warn(
                f"found only {len(palette.lab)} distinct colours, so there are fewer than {k} segments."
            )
            k = len(palette.lab)
        options = {"random_state": self.random_state, "verbose": self.verbose, "backend": self.backend}
        model = partitioner(self.method, k, palette.lab.shape, **options).fit(
            palette.lab, sample_weight=palette.counts
        )
        centres = model.means_ if self.method == "gmm" else model.cluster_centers_
        self._clusterer, self._order = model, np.argsort(centres[:, 0], kind="stable")
        self.centers_, self.colors_ = centres[self._order], to_rgb(centres[self._order])
        self.backend_ = model.backend_
        return self

    def _labels(self, palette: Palette, clusters: Array) -> Array:
        with palette.backend.active():
            return palette.paint(palette.backend.take(np.argsort(self._order), np.int32)[clusters], -1)

    def _memberships(self, palette: Palette) -> Array:
        if not hasattr(self._clusterer, "predict_proba"):
            return None
        with palette.backend.active():
            return palette.paint(self._clusterer.predict_proba(palette.lab)[:, self._order.tolist()], 0)


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: Array  # height x width; 0 is the darkest segment, -1 a pixel that was left out
    centers: np.ndarray  # Lab
    model: Segmenter
    _palette: Palette = field(repr=False)

    @cached_property
    def memberships(self) -> Array:
        """Height x width x segments, computed on first use; None for k-means."""
        return self.model._memberships(self._palette)


def segment(
    image: Any, n_segments: int, method: str = "kmeans", mask: Any = None, **options: Any
) -> Segmentation:
    """Split an 8-bit image into segments of like colour. The arguments are those of `Segmenter`."""
    model = Segmenter(n_segments, method, **options)
    palette = Palette.of(image, mask, model.backend)
    labels = model._fit(palette)._labels(palette, model._clusterer.labels_)
    return Segmentation(labels, model.centers_, model, palette)
