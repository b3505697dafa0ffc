"""The coordinates of k-means under the metrics "mahalanobis" and "within"."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputax.backend.moments import Clusters, Form
from gputax.backend.preparation import inverse_root
from gputax.backend.rows import Rows
from gputax.backend.table import Table
from gputax.partition.descent import Descent, Fit


class Frame(NamedTuple):
    """A row x becomes (x - mean) @ matrix. Directions in which the rows do not vary become 0."""

    mean: np.ndarray
    matrix: np.ndarray
    inverse: np.ndarray | None = None

    @classmethod
    def of(cls, table: Rows) -> "Frame":
        """The frame in which the covariance of the rows is the identity."""
        if len(table) <= table.d:
            raise ValueError(
                f"{len(table)} rows are too few to estimate the covariance of {table.d} features."
            )
        table.backend.require(40 * table.d**2, f"The covariance of {table.d:,} features")
        moments, n = (table := table.squarable()).scatter(Form.FULL, precise=True), len(table)
        covariance = moments.covariances(Form.FULL)[0] * (n / (n - 1))
        matrix = inverse_root(covariance, [table])
        return cls(table.pivot + moments.means()[0], matrix, matrix.T @ covariance)

    def table(self, table: Table) -> Table:
        """Nearly dependent columns cancel in the product, so it is taken in float64."""
        wide = table.in_float64()
        return wide.with_values(table.backend.project(wide.values, self.mean, self.matrix))

    def points(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self.matrix

    def back(self, points: np.ndarray) -> np.ndarray:
        return self.mean + points @ self.inverse

    def then(self, matrix: np.ndarray) -> "Frame":
        return Frame(self.mean, self.matrix @ matrix)


def _step(white: Rows, centres: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The masses and means of the clusters that are nearest under `root`. An empty one keeps its centre."""
    turned = white.mapped(Frame(np.zeros(white.d), root).table)
    moments = turned.sweep(len(centres)).moments(Clusters(centres @ root))
    return moments.mass, centres + np.linalg.solve(root.T, moments.means().T).T


def _root(white: Rows, masses: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    """A root of W^-1, and the d-th root of |W| / |T|. With T = I, W is what the means leave."""
    values, vectors = np.linalg.eigh(
        np.eye(white.d) - means.T * masses @ means / (masses.sum() * (1 - 1 / len(white)))
    )
    values = np.maximum(
        values, 1e-10
    )  # a direction without spread in the clusters counts most, but not infinitely
    return vectors / np.sqrt(values), float(np.exp(np.log(values).mean()))


def descend_within(descent: Descent, white: Rows, start: np.ndarray) -> Fit:
    """k-means in `white`, whose covariance is the identity, whitened anew by W at each iteration."""
    first = replace(descent, max_iter=1).run(white, start)  # it reseeds what the start leaves empty
    centres, root, n_iter, converged = first.centres.astype(float), np.eye(white.d), 0, False
    while not converged and n_iter < descent.max_iter:
        masses, means = _step(white, centres, root)
        root, cost = _root(white, masses, means)
        converged = n_iter > 0 and (((means - centres) @ root) ** 2).sum() <= max(descent.tol, 1e-20)
        centres, n_iter = means, n_iter + 1
        descent.tick(1)
    return first._replace(centres=centres, cost=cost, n_iter=n_iter, converged=converged, root=root)
