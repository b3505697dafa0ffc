"""The rows on which the choice is made: a sample of the data on the host, less its outliers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputax.backend import NUMPY_BACKEND, as_host
from gputax.data import DistanceSource, unit_rows
from gputax.distance import nearest
from gputax.validity.placing import place

CENTRE_METRICS = {"euclidean": "euclidean", "l2": "euclidean", "sqeuclidean": "euclidean", "cosine": "cosine"}

_EXEMPLARS = 1000
_LANDMARKS = 16
_NOISE_RADII = 2
_OUTLIER_RANK = 10
_OUTLIER_RATIO = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of the data, as the methods and as the tests of evidence take them."""

    ids: np.ndarray  # (m,): the rows' numbers in the data
    data: np.ndarray  # (m, d) rows, or (m, m) distances
    metric: str  # of `data`
    points: np.ndarray  # (m, c): coordinates whose Euclidean distances follow the metric
    is_fitted: bool = False  # whether those are only fitted to the distances

    @classmethod
    def of_rows(cls, ids: np.ndarray, rows: np.ndarray, metric: str) -> "Sample":
        """Under one of `CENTRE_METRICS`."""
        points = unit_rows(NUMPY_BACKEND, rows)[0] if metric == "cosine" else rows
        return cls(ids, rows, CENTRE_METRICS[metric], points)

    @classmethod
    def of_distances(cls, ids: np.ndarray, source: DistanceSource, places: np.ndarray) -> "Sample":
        """Under any metric. `places` are the rows' numbers in the source."""
        distances = source.to_user_units(source.backend.to_host(source.distance_rows(places)(slice(None))))
        np.fill_diagonal(distances, 0)
        return cls(ids, distances, "precomputed", *place(source, places))

    def take(self, places: np.ndarray) -> "Sample":
        data = self.data[np.ix_(places, places)] if self.metric == "precomputed" else self.data[places]
        return Sample(self.ids[places], data, self.metric, self.points[places], self.is_fitted)

    @cached_property
    def originals(self) -> np.ndarray:
        """The place of each row's first copy."""
        if self.metric == "precomputed":
            return (self.data == 0).argmax(axis=1)
        _, firsts, places = np.unique(self.points, axis=0, return_index=True, return_inverse=True)
        return firsts[places.ravel()]

    def distinct(self) -> np.ndarray:
        """The places of the rows that repeat no earlier one."""
        return np.unique(self.originals)

    def without_outliers(self, least: int, backend: str) -> "Sample":
        """An outlier's neighbours are several times closer to others than it is to them.

        That is the idea of the local outlier factor. A sparse group stays, since its rows are alike in that,
        and so does a row with many copies. All stay if fewer than `least` distinct rows would be left.
        """
        distinct, places, counts = np.unique(self.originals, return_inverse=True, return_counts=True)
        rank = min(_OUTLIER_RANK, len(distinct) // 10)
        if rank < 2:
            return self
        distances, indices = map(as_host, nearest(self.points[distinct], k=rank, backend=backend))
        reaches = distances[:, -1]
        is_kept = (reaches <= _OUTLIER_RATIO * np.median(reaches[indices], axis=1)) | (counts > rank)
        if is_kept.all() or is_kept.sum() < least:
            return self
        return self.take(np.flatnonzero(is_kept[places]))

    def landmarks(self, labels: np.ndarray) -> np.ndarray:
        """The places of a few rows that are spread over the sample, with one at least for each label."""
        _, firsts = np.unique(labels, return_index=True)
        return np.union1d(firsts, np.arange(0, len(labels), len(labels) // _LANDMARKS + 1))

    def reach(self, exemplars: np.ndarray, metric: str, backend: str) -> float:
        """The distance from the exemplars beyond which a row is noise, under the user's metric.

        It is a multiple of the radius at which balls about a few of them hold the whole sample.
        """
        centres = exemplars[:: len(exemplars) // (2 * _LANDMARKS) + 1]
        if self.metric == "precomputed":
            radius = self.data[:, centres].min(axis=1).max()
        else:
            radius = nearest(self.data, self.data[centres], metric=metric, backend=backend)[0].max()
        return _NOISE_RADII * float(radius) or math.inf

    def condensed(self, labels: np.ndarray, backend: str) -> np.ndarray:
        """The places of few rows, the nearest of which gives every row of the sample its label.

        This is Hart's condensed nearest neighbour rule, started from evenly spaced rows.
        """
        distinct = self.distinct()
        if self.metric == "precomputed":
            return distinct
        kept = distinct[:: len(distinct) // _EXEMPLARS + 1]
        while True:
            indices = as_host(nearest(self.points[distinct], self.points[kept], backend=backend)[1])
            wrong = np.setdiff1d(distinct[labels[kept][indices[:, 0]] != labels[distinct]], kept)
            if not len(wrong):
                return kept
            kept = np.union1d(kept, wrong)


def draw_ids(n: int, size: int, k: int | None, rng: np.random.Generator) -> np.ndarray:
    """The ascending numbers of `size` random rows of n, or of more if k groups need that."""
    size = max(size, 2 * (k or 1))
    return np.arange(n) if n <= size else np.sort(rng.choice(n, size, replace=False))
