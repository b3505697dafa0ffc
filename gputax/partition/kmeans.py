"""k-means, Euclidean and cosine."""

from typing import Any, Self

import numpy as np

from gputax.backend.moments import Array
from gputax.backend.preparation import on_sphere, unit_rows
from gputax.backend.selection import PLAIN
from gputax.backend.table import Table
from gputax.checks import check_choice
from gputax.distance import cdist
from gputax.partition.descent import Fit
from gputax.partition.prototypes import Prototypes
from gputax.partition.whitening import Frame, descend_within

_METRICS = ("euclidean", "cosine", "mahalanobis", "within")


class KMeans(Prototypes):
    """Lloyd's k-means.

    Parameters
    ----------
    n_clusters : int
    init : "auto", "k-means++", "random", callable or array of shape (n_clusters, n_features)
        "auto" improves on k-means++ by moving spare centres to where they lack.
        An array means plain Lloyd from those centres. A cluster that loses all its rows is reseeded.
    n_init : int or "auto"
        Starts, of which the best is kept. "auto" is 10 for random starts and for the metric "within", else 1.
    max_iter : int
    tol : float
        Stop when the centres' squared moves sum to `tol` times the mean variance of the features, or
        times 100 variances within the clusters if that is less.
    metric : {"euclidean", "cosine", "mahalanobis", "within"}
        With "cosine", rows and centres have length 1 and the inertia is the sum of 1 - cos. A row of
        zeros moves no centre and gets label 0. "mahalanobis" whitens by the total covariance T, and minimises
        tr(T^-1 W); "within" whitens by the covariance W within the clusters, and minimises |W| / |T|. No
        invertible linear map of the features changes either. `inertia_` is in the whitened space.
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
        init: Any = "auto",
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
            descent = self._descent(tick)
            self._frame = Frame.of(given) if self._whitens() else None
            table, blank = self._in_metric(given)
            if table.mass == 0:
                raise ValueError("Every row of X is zero, so the cosine metric has no direction to cluster.")

            def run(table: Table, start: np.ndarray) -> Fit:
                if self.metric == "within":
                    return descend_within(descent, table, start)
                return descent.run(table, unit_rows(PLAIN, start)[0] if descent.spherical else start)

            fit = self._best(table, k, run)
            if self._frame:
                fit = self._unwhitened(given, fit)
            self.inertia_ = _inertia(given, blank, fit.labels, fit.cost)
            self._keep(table, fit)
        self._warn_of(fit)
        return self

    def transform(self, X: Any) -> Array:
        """Distances from each row to each centre."""
        if not self._whitens():
            return self._distances(X)
        with self._opened(self._read_to_apply(X), len(self.cluster_centers_)) as given:
            rows, centres = self._in_metric(given)[0].values, self._given_start(self.cluster_centers_)
            return given.deliver(cdist(rows, centres.astype(rows.dtype), backend=given.backend.name))

    def predict(self, X: Any) -> Array:
        """The nearest centre of each row; of equally near ones, the first."""
        return self._assign(X, None)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        return -self._assign(X, sample_weight)[1]

    def _whitens(self) -> bool:
        return check_choice("metric", self.metric, _METRICS) in ("mahalanobis", "within")

    def _in_metric(self, table: Table) -> tuple[Table, Array]:
        """The table on which Euclidean k-means does the job and, for cosine, which rows are zero."""
        if self.metric == "cosine":
            return on_sphere(table)
        return self._frame.table(table) if self._frame else table, None

    def _given_start(self, centres: np.ndarray) -> np.ndarray:
        return self._frame.points(centres) if self._frame else centres

    def _unwhitened(self, given: Table, fit: Fit) -> Fit:
        assert self._frame
        centres = self._frame.back(fit.centres).astype(given.result_dtype)
        if fit.root is not None:
            self._frame = self._frame.then(fit.root)
        labels, cost = self._labelled(self._in_metric(given)[0], centres)
        return fit._replace(centres=centres, labels=labels, cost=cost)

    def _labelled(self, table: Table, centres: np.ndarray) -> tuple[Array, float]:
        return table.assigned(self._given_start(centres))[:2]

    def _assign(self, X: Any, sample_weight: Any) -> tuple[Array, float]:
        with self._opened(self._read_to_apply(X), len(self.cluster_centers_), sample_weight) as given:
            table, blank = self._in_metric(given)
            labels, cost = self._labelled(table, self.cluster_centers_)
            inertia = _inertia(given, blank, labels, cost)
            return table.deliver(labels), inertia


def _inertia(table: Table, blank: Array, labels: Array, cost: float) -> float:
    """The cost in the caller's terms. Rows with no direction cost 1 each, and are given label 0 here."""
    if blank is not None:
        labels *= ~blank
        cost = cost / 2 + table.weighted_sum(blank)  # 1 - cos = |x - c|^2 / 2
    return cost * table.weight_unit
