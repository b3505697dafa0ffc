"""Neighbourhoods among points in NumPy. Distances are in float64, as in its searches."""

import numpy as np

from gputax.backend.numpy.distances import block_distances
from gputax.backend.passes.neighbourhoods import Passes, PointNeighbourhoods
from gputax.formulas import MetricSpec


class NumpyNeighbourhoods(PointNeighbourhoods):
    def __init__(self, backend: Passes, points: np.ndarray, ids: np.ndarray, measure: MetricSpec) -> None:
        super().__init__(backend, backend.asarray(points, float), ids, measure)

    def _distances(self, slots: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        return block_distances(self.points[slots], self.points[others], self.measure)
