"""The clustering methods that commands and segmentation choose by name."""

from typing import Any

import gputax
from gputax.checks import check_choice

METHODS = {"kmeans": "KMeans", "fcm": "FuzzyCMeans", "gmm": "GaussianMixture"}
_SMALL = 1 << 21  # rows x features x clusters, up to which ten starts take no time


def clusterer(method: str, k: int, shape: tuple[int, int], **options: Any) -> Any:
    """An estimator for a table of this shape. One start is often unlucky, so a small table gets ten."""
    estimator = getattr(gputax, METHODS[check_choice("method", method, METHODS)])
    return estimator(k, n_init=10 if shape[0] * shape[1] * k <= _SMALL else 1, **options)
