"""k-means, Euclidean and cosine."""

from typing import Any, Self

import numpy as np

from gputax.backend.moments import Array, Clusters
from gputax.backend.preparation import on_sphere, unit_rows
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.checks import check_choice
from gputax.partition.descent import Fit
from gputax.partition.prototypes import Prototypes


class KMeans(Prototypes):
    """Lloyd's k-means.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random", callable or array of shape (n_clusters, n_features)
        An array means plain Lloyd from those centres. A cluster that loses all its rows is reseeded.
    n_init : int or "auto"
        Starts, of which the best is kept. "auto" is 1 for k-means++ and 10 for random starts.
    max_iter : int
    tol : float
        Stop when the centres' squared moves sum to `tol` times the mean variance of the features, or
        times 100 variances within the clusters if that is less.
    metric : {"euclidean", "cosine"}
        With "cosine", rows and centres have length 1 and the inertia is the sum of 1 - cos. A row of
        zeros moves no centre and gets label 0.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Show a progress bar.
    backend : {"auto", "numpy", "cupy"}
    algorithm, copy_x
        Accepted as in scikit-learn. They change nothing: the result is Lloyd's, and X is never modified.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, backend_
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: Any = None,
        verbose: bool = False,
        backend: str = "auto",
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend
        self.algorithm = algorithm
        self.copy_x = copy_x

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        array = self._read_to_fit(X)
        k = self._checked_k(array)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        with self._opened(array, k, sample_weight) as given, self._progress() as tick:
            descent, (table, blank) = self._descent(tick), self._in_metric(given)
            if table.mass == 0:
                raise ValueError("Every row of X is zero, so the cosine metric has no direction to cluster.")

            def run(table: Table, start: np.ndarray) -> Fit:
                return descent.run(table, unit_rows(PLAIN, start)[0] if descent.spherical else start)

            fit = self._best(table, k, run)
            self.inertia_ = _inertia(given, blank, fit.labels, fit.cost)
            self._keep(table, fit)
        self._warn_of(fit)
        return self

    def predict(self, X: Any) -> Array:
        """The nearest centre of each row; of equally near ones, the first."""
        return self._assign(X, None)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        return -self._assign(X, sample_weight)[1]

    def _in_metric(self, table: Table) -> tuple[Table, Array]:
        """The table on which Euclidean k-means does the job and, for cosine, which rows are zero."""
        if check_choice("metric", self.metric, ("euclidean", "cosine")) == "euclidean":
            return table, None
        return on_sphere(table)

    def _assign(self, X: Any, sample_weight: Any) -> tuple[Array, float]:
        array, centres = self._read_to_apply(X), self.cluster_centers_
        with self._opened(array, len(centres), sample_weight) as given:
            table, blank = self._in_metric(given)
            table = table.squarable(centres)
            sweep = table.backend.hard_sweep(table, len(centres))
            labels, cost, *_ = sweep.assign(Clusters(centres.astype(table.dtype)))
            inertia = _inertia(given, blank, labels, cost)
            return table.deliver(labels), inertia


def _inertia(table: Table, blank: Array, labels: Array, cost: float) -> float:
    """The cost in the caller's terms. Rows with no direction cost 1 each, and are given label 0 here."""
    if blank is not None:
        labels *= ~blank
        cost = cost / 2 + table.weighted_sum(blank)  # 1 - cos = |x - c|^2 / 2
    return cost * table.weight_unit
