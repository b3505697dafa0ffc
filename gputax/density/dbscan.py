"""The DBSCAN estimator. Its algorithm is in `reachable.py`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from gputax.backend import Array, as_host, entry_point, move_to
from gputax.checks import check_count, check_number
from gputax.data import NOISE, ArrayLike, DistanceSource, as_array, check_weights
from gputax.density.reachable import reachable_clusters
from gputax.estimator import DistanceEstimator
from gputax.fitted_rows import FittedRows, nearest_fitted
from gputax.progress import progress
from gputax.state import Saved, saves


@saves(
    Saved("labels_", shape="n"),
    Saved("core_sample_indices_", shape="s"),
    Saved("n_clusters_"),
    Saved("fitted_rows", "the cores", optional=True, attribute="_fitted_rows", record=FittedRows),
)
class DBSCAN(ClusterMixin, DistanceEstimator):
    """Clusters of any shape that are denser than one threshold, with the other rows left out as noise.

    A row is a core if at least `min_samples` rows lie within `eps` of it. Cores within `eps` of each other
    share a cluster. Any other row joins the first cluster that has a core within `eps`, or is noise [1]_.

    Memory grows in proportion to the number of rows, whatever `eps` is. The arguments and the labels are
    those of scikit-learn's estimator of this name.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood; greater than 0. A row at exactly this distance is inside.
    min_samples : int, default=5
        The rows, or the weight, that a core has in its neighbourhood, itself included.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size and place.
    algorithm : str, default="auto"
        Ignored, since the search is chosen from the data's shape.
    leaf_size : int, default=30
        Ignored likewise.
    n_jobs : int, optional
        Ignored. All cores are used, unless `OMP_NUM_THREADS` says otherwise.

    Attributes
    ----------
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, or -1 for noise, on the device of X. Clusters are numbered from 0, in the
        order of their first cores.
    n_clusters_ : int
        The number of clusters, which may be 0.
    core_sample_indices_ : ndarray of shape (n_cores,), int
        The row numbers of the cores, in ascending order.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    See Also
    --------
    HDBSCAN : It needs no radius, and finds clusters of differing densities.

    References
    ----------
    .. [1] Ester, Kriegel, Sander and Xu, "A Density-Based Algorithm for Discovering Clusters in Large Spatial
       Databases with Noise", 1996; as scikit-learn documents it.

    Examples
    --------
    >>> from gputax import DBSCAN
    >>> model = DBSCAN(eps=2, min_samples=3).fit([[0], [1], [2], [20], [22], [24], [90]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    >>> model.core_sample_indices_.tolist()
    [0, 1, 2, 4]
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        verbose: bool = False,
        backend: str = "auto",
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.verbose = verbose
        self.backend = backend
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs

    @entry_point
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike = None) -> Self:
        """Find the cores and their clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or on a GPU. With ``metric="precomputed"``, a square or condensed matrix of
            dissimilarities.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each counts as, towards `min_samples`. A negative weight counts against it.

        Returns
        -------
        DBSCAN
            This model, fitted.

        Examples
        --------
        >>> from gputax import DBSCAN
        >>> DBSCAN(eps=1, min_samples=5).fit([[0], [1], [9]], sample_weight=[4, 1, 4]).labels_.tolist()
        [0, 0, -1]
        """
        min_samples = check_count("min_samples", self.min_samples)
        if check_number("eps", self.eps) == 0:
            raise ValueError("eps must be greater than 0.")
        with self._open_distances(X) as source, progress(self.verbose, type(self).__name__, "passes") as tick:
            weights = _weights(source, sample_weight)
            search = source.neighbourhoods(np.arange(source.n))
            radius = source.search_radius(self.eps, search.dtype)
            labels, is_core = reachable_clusters(source.backend, search, radius, weights, min_samples, tick)
            self.labels_ = source.as_output(labels)
            self.n_clusters_ = int(labels.max()) + 1
            self.core_sample_indices_ = np.flatnonzero(as_host(is_core))
            self._fitted_rows = FittedRows.of(source, self._searched_rows())
        self.backend_ = source.backend.name
        return self

    @entry_point
    def predict(self, X: ArrayLike) -> Array:
        """Give each new row the cluster of its nearest core, if that is within `eps`.

        A fitted row within reach of two clusters may thus get another label than in `labels_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. Under "precomputed", the dissimilarities from each new object to all the fitted ones.

        Returns
        -------
        array of shape (n_samples,), int32
            The cluster of each row, or -1 for noise, on the device of X.

        Examples
        --------
        >>> from gputax import DBSCAN
        >>> model = DBSCAN(eps=2, min_samples=3).fit([[0], [1], [2], [20], [22], [24]])
        >>> model.predict([[3], [23], [25]]).tolist()
        [0, 1, -1]
        """
        check_is_fitted(self)
        rows = self._searched_rows()
        nearest = nearest_fitted(self, X, columns=rows)
        labels = as_host(self.labels_)[rows[nearest.indices[:, 0]]]
        return move_to(np.where(nearest.distances[:, 0] <= float(self.eps), labels, NOISE), nearest.device)

    def _searched_rows(self) -> np.ndarray:
        """The cores. If there are none, all rows are noise, and any one of them gives that answer."""
        return self.core_sample_indices_ if len(self.core_sample_indices_) else np.zeros(1, np.intp)


def _weights(source: DistanceSource, sample_weight: ArrayLike) -> Array:
    """(n,) float64, on the backend."""
    if sample_weight is None:
        return source.backend.xp.full(source.n, 1.0)
    weights = as_host(as_array(sample_weight, "sample_weight")).astype(float)
    check_weights(abs(weights), source.n)  # here they may be negative
    return source.backend.asarray(np.broadcast_to(weights, source.n), float)
