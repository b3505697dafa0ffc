"""What goes into a pass over the rows, and what comes out."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

Array = Any  # a NumPy or a CuPy array, whichever the backend uses


class Form(IntEnum):
    """The shape of the clusters, which also sets the second moments that a pass takes."""

    ROUND = 0  # none
    DIAGONAL = 1  # one per feature
    FULL = 2  # a matrix

    def sums_per_cluster(self, d: int) -> int:
        return 1 + d + (0, d, d * d)[self]


class Clusters(NamedTuple):
    """The energy of row x in cluster j is offsets[j] + |factors[j] (x - centres[j])|^2."""

    centres: np.ndarray  # k x d, in the table's dtype
    factors: np.ndarray | None = None  # k x d (diagonal) or k x d x d (lower triangular)
    offsets: np.ndarray | None = None

    @property
    def form(self) -> Form:
        return Form.ROUND if self.factors is None else Form(self.factors.ndim - 1)


@dataclass
class Moments:
    """Weighted float64 sums about each cluster's own centre, so that they do not cancel.

    A row of `sums` holds the mass, the d first moments and the second moments. Of a full matrix only the
    lower triangle counts. Moments of disjoint rows add.
    """

    sums: np.ndarray
    d: int
    cost: float = 0.0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.d, self.cost + other.cost)

    @property
    def mass(self) -> np.ndarray:
        return self.sums[:, 0]

    def means(self) -> np.ndarray:
        """Each cluster's mean less its centre; zero for an empty cluster."""
        return self._per_mass(self.sums[:, 1 : 1 + self.d])

    def covariances(self, form: Form) -> np.ndarray:
        """Each cluster's covariance about its mean, divided by its mass."""
        second, means = self._per_mass(self.sums[:, 1 + self.d :]), self.means()
        if form == Form.DIAGONAL:
            return np.maximum(second - means * means, 0)
        second = second.reshape(-1, self.d, self.d)
        second = np.where(np.tri(self.d, dtype=bool), second, second.mT)
        second -= means[:, :, None] * means[:, None, :]
        return second

    def _per_mass(self, sums: np.ndarray) -> np.ndarray:
        return sums / np.where(self.mass > 0, self.mass, np.inf)[:, None]


class Assignment(NamedTuple):
    labels: Array  # int32: the cluster of least energy, the first of equals
    cost: float  # weighted sum over the rows
    costs: Array = None  # per row, unweighted, if asked for
    memberships: Array = None  # n x k, if asked for

    @classmethod
    def empty(cls, table: Any, k: int, costs: bool, memberships: bool) -> "Assignment":
        n, backend = len(table), table.backend
        return cls(
            backend.xp.empty(n, np.int32),
            0.0,
            backend.xp.empty(n, table.dtype) if costs else None,
            backend.empty((n, k), table.dtype, f"The table of {n:,} x {k:,} memberships")
            if memberships
            else None,
        )


class Progress(NamedTuple):
    centres: np.ndarray
    steps: int
    shift: float  # sum of the centres' squared moves in the last step
    empty: np.ndarray  # which clusters had no mass in the last step
