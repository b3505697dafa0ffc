"""The protocol of the passes that trees are built on: find each object's nearest in another group.

A search holds m objects. Each has
- a slot: its place in the search's arrays, in an order that the search may choose;
- an id: the row that it stands for;
- a group: objects of one group never find each other. At first, each is alone in its group.

The objects whose nearest is asked for are the queries. Slots, ids, groups and results are NumPy arrays on the
host, whatever the backend.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import numpy as np

from gputax.backend.runtime.arrays import Array
from gputax.formulas import METRICS, AdjustmentRule, Linkage, MetricSpec

REMOVED = -1  # the group of objects that are never found
TREE_FROM = 2048  # points; fewer are compared sooner than a k-d tree is built
_TREE_MAX_FEATURES = 8
_TREE_POINTS_PER_ORTHANT = 64  # with fewer than so many times 2^d points, most boxes are near any query
# Metrics that grow with the gap in every feature and need no finish, so that a box gives a lower bound.
_TREE_METRICS = (METRICS["sqeuclidean"], METRICS["cityblock"], METRICS["chebyshev"])

# For each query, the distance to its nearest, and which that is.
DistancesAndIndices = tuple[np.ndarray, np.ndarray]
Id = TypeVar("Id", int, np.ndarray)


def tie_key(own_id: Id, other_id: Id) -> Id:
    """The rule for ties: of equally near objects, the one with the least key wins.

    The key is the same from both ends of a pair, and differs among the pairs of any one object. So all
    backends agree, and the closest pair always choose each other. Equal rows pair off two by two, whereas
    "the lowest id wins" would send them all to one, and a round could then merge only one pair of them.

    `candidate.cuh` has this function for CUDA.
    """
    return own_id ^ other_id


class PairAdjustment(NamedTuple):
    """Makes a search minimise rule(distance, own value, other's value) in place of the distance."""

    rule: AdjustmentRule  # `formulas/adjustments.py` gives the contract
    values: np.ndarray  # (m,) float64, on the host: one for each point


class Search(ABC):
    waste = 0.125  # the fraction of removed slots from which it pays to build a new search

    def __init__(self, ids: np.ndarray) -> None:
        self.ids = np.ascontiguousarray(ids, np.int32)  # (m,), by slot
        self.groups = self.ids.copy()  # (m,), by slot

    def regroup(self, slots: np.ndarray | slice, groups: np.ndarray | int) -> None:
        """Move these slots to other groups, or to REMOVED."""
        self.groups[slots] = groups

    @abstractmethod
    def nearest(self, slots: np.ndarray, limits: np.ndarray | None = None) -> DistancesAndIndices:
        """The distance to each slot's nearest in another group, and its slot; infinity and -1 if it has none.

        Objects that lie beyond a query's limit may be passed over.
        """


class PointSearch(Search):
    """A search among points under a metric, and perhaps a `PairAdjustment`."""

    @abstractmethod
    def replace(self, slots: np.ndarray, points: Array, values: np.ndarray) -> None:
        """Give these slots new coordinates, and new values if there is an adjustment."""


class MatrixSearch(Search):
    """A search in the condensed matrix of n rows. Ids ascend with their slots, and queries must ascend."""

    def __init__(self, matrix: Array, n: int, ids: np.ndarray) -> None:
        super().__init__(ids)
        self.matrix = matrix
        self.n = n
        self.cores = np.full(len(ids), -np.inf, matrix.dtype)  # (m,), by slot; a merge may give negatives

    def set_cores(self, cores: np.ndarray) -> None:
        """From now on, search under mutual reachability: no distance is under either slot's core distance."""
        self.cores[:] = cores

    @abstractmethod
    def merge(self, slots: np.ndarray, mates: np.ndarray, sizes: np.ndarray, linkage: Linkage) -> None:
        """Overwrite the distances of `slots` with those of their unions with `mates`.

        `mates` are ids, and have been removed already. `sizes` are by id, from before the merge. The distance
        between two new unions is found as if the one with the lower id had formed first.
        """

    def _mates_by_slot(self, slots: np.ndarray, mates: np.ndarray) -> np.ndarray:
        """(m,): the id that each slot merges with, or -1."""
        by_slot = np.full(len(self.ids), -1, np.int32)
        by_slot[slots] = mates
        return by_slot

    def _bystanders(self, slots: np.ndarray) -> np.ndarray:
        """The ids that are neither removed nor in these slots."""
        is_bystander = self.groups != REMOVED
        is_bystander[slots] = False
        return self.ids[is_bystander]


def has_box_bounds(measure: MetricSpec) -> bool:
    return measure.metric in _TREE_METRICS


def suits_tree(points: Array, measure: MetricSpec) -> bool:
    """Whether a k-d tree can serve this metric, and would prune enough to repay building it."""
    m, d = points.shape
    if measure.weights is not None or not has_box_bounds(measure):
        return False
    return d <= _TREE_MAX_FEATURES and m >= max(TREE_FROM, _TREE_POINTS_PER_ORTHANT * 2**d)


def row_minima(distances: np.ndarray, query_ids: np.ndarray, column_ids: np.ndarray) -> DistancesAndIndices:
    """Each row's least distance and its column, or -1 if that is infinite. `tie_key` decides among equals.

    `distances` is (queries, columns), and is overwritten. `column_ids` broadcasts to its shape.
    """
    rows = np.arange(len(distances))
    columns = distances.argmin(axis=1)
    least = distances[rows, columns]
    is_finite = least < np.inf

    # Ties are rare, so keys are made only for the rows whose second least equals their least.
    distances[rows, columns] = np.inf
    tied = np.flatnonzero((distances.min(axis=1) == least) & is_finite)
    if len(tied):
        distances[rows, columns] = least
        keys = tie_key(query_ids[tied, None], np.broadcast_to(column_ids, distances.shape)[tied])
        is_least = distances[tied] == least[tied, None]
        columns[tied] = np.where(is_least, keys, np.iinfo(np.int32).max).argmin(axis=1)
    return least, np.where(is_finite, columns, -1)
