"""The combined procedure: k-means, then agglomeration."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from gputax.backend.inputs import as_host
from gputax.backend.moments import Array
from gputax.backend.selection import Job
from gputax.backend.spaces import open_space
from gputax.backend.table import Table, open_table
from gputax.checks import check_clusters, check_count
from gputax.estimator import Estimator, generator
from gputax.hierarchy.agglomeration import agglomerate, needs_matrix, rule_of
from gputax.hierarchy.trees import by_first_appearance, cut
from gputax.partition.descent import Descent
from gputax.partition.sampling import balanced
from gputax.partition.seeding import plus_plus
from gputax.progress import silent

_STEPS = 20  # representatives need only cover the data, not converge
_ROWS_EACH = 256  # of the sample on which they move


class CombinedClustering(ClusterMixin, Estimator):
    """An approximate hierarchy of very many rows: k-means finds representatives, which are agglomerated.

    A representative counts as a cluster of as many rows as are nearest to it. Distances are Euclidean.

    Parameters
    ----------
    n_clusters : int
    n_representatives : int
        At most; never more than there are distinct rows.
    linkage, beta
        As for `AgglomerativeClustering`.
    random_state, verbose, backend
        As for `KMeans`.

    Attributes
    ----------
    representatives_, weights_, representative_labels_
    linkage_matrix_ : the tree of the representatives
    labels_, backend_
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_representatives: int = 1000,
        linkage: Any = "ward",
        beta: float = -0.25,
        random_state: Any = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_representatives = n_representatives
        self.linkage = linkage
        self.beta = beta
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        array, rule = self._read_to_fit(X), rule_of(self.linkage, self.beta)
        (n, d), k = array.shape, check_clusters("n_clusters", self.n_clusters, len(array))
        count = min(check_count("n_representatives", self.n_representatives, max(k, 2)), n)
        with open_table(array, self.backend, Job.of_clusters(n, d, count)) as table:
            centres = self._representatives(table := table.squarable(), count)
            nearest = as_host(table.assigned(centres).labels)
            sizes = np.bincount(nearest, minlength=count)
            self.representatives_, self.weights_ = centres[sizes > 0], sizes[sizes > 0]
            if len(self.weights_) < max(k, 2):
                raise ValueError(
                    f"X has only {len(self.weights_)} distinct rows (n_samples={n}), too few for a tree with "
                    f"{k} clusters."
                )
            with open_space(
                self.representatives_, "euclidean", {}, self.backend, needs_matrix(rule)
            ) as space:
                self.linkage_matrix_ = agglomerate(space, rule, silent, self.weights_)
            groups = cut(self.linkage_matrix_, k)
            clusters = groups[np.cumsum(sizes > 0) - 1][nearest]
            labels, renumbered = by_first_appearance(clusters), np.empty(k, np.int32)
            renumbered[clusters] = labels
            self.representative_labels_, self.labels_ = renumbered[groups], table.deliver(labels)
        self.backend_ = table.backend.name
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest representative."""
        array, centres = self._read_to_apply(X), self.representatives_
        with open_table(
            array, self.backend, Job.of_clusters(len(array), array.shape[1], len(centres))
        ) as table:
            return table.deliver(
                table.backend.xp.asarray(self.representative_labels_)[table.assigned(centres).labels]
            )

    def _representatives(self, table: Table, count: int) -> np.ndarray:
        if count == len(table):
            return table.backend.to_host(table.values).copy()
        rng = generator(self.random_state)
        start = plus_plus(table, count, rng)
        with self._progress() as tick:
            return Descent(_STEPS, 1e-4, tick).run(balanced(table, start, _ROWS_EACH * count), start).centres
