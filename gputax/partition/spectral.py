"""The estimator for spectral clustering. Its graph is in `graph.py`, and its cut in `spectral_cuts.py`."""

from typing import Any, Self

from sklearn.base import ClusterMixin

from gputax.backend import Array, entry_point
from gputax.checks import check_clusters, check_count
from gputax.data import ArrayLike
from gputax.estimator import DistanceEstimator, Seed, random_generator
from gputax.fitted_rows import FittedRows, label_of_nearest
from gputax.partition.graph import neighbour_graph
from gputax.partition.spectral_cuts import GraphSpectrum
from gputax.state import Saved, saves


@saves(
    Saved("labels_", shape="n"),
    Saved("embedding_"),
    Saved("fitted_rows", "for `predict`", optional=True, attribute="_fitted_rows", record=FittedRows),
)
class SpectralClustering(ClusterMixin, DistanceEstimator):
    """Clustering that cuts a graph of nearest neighbours where its links are few and weak.

    Groups may have any shape, such as rings or spirals. Each row is linked to its nearest neighbours, the
    rows are embedded by the lowest eigenvectors of the graph's normalized Laplacian, and k-means groups them
    there. No matrix of all distances is made.

    If the graph has more components than there are clusters, the nearest components are joined. A component
    with under 5% of a mean cluster's rows counts as outliers, and joins the cluster that is nearest to it,
    unless the other rows plainly form too few groups. Equal rows get the same label.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_neighbors : int, default=15
        How many of the nearest distinct rows each row is linked to; all of them, if there are fewer.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities, not of affinities.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
        Seeds k-means. Pass an int for the same result at every call.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to search for neighbours: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size
        and place. The eigenvectors are always found on the CPU.

    Attributes
    ----------
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, on the device of X. Clusters are numbered from 0, in the order of their first
        rows.
    embedding_ : array of shape (n_samples, n_clusters)
        The unit vectors that were clustered, on the device of X. Each component has its own columns, and
        outliers take the vector of the row that they joined.
    backend_ : str
        The backend that searched for neighbours.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    References
    ----------
    .. [1] U. von Luxburg, "A Tutorial on Spectral Clustering", 2007, as scikit-learn's estimator cites it.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from gputax import SpectralClustering
    >>> X, ring = make_circles(300, factor=0.4, noise=0.05, shuffle=False, random_state=0)
    >>> model = SpectralClustering(2, random_state=0).fit(X)
    >>> bool((model.labels_ == ring).all())
    True
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_neighbors: int = 15,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend

    @entry_point
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the neighbour graph of X, and cut it into clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or on a GPU. With ``metric="precomputed"``, a square or condensed matrix of
            dissimilarities.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Warns
        -----
        ConvergenceWarning
            If X has fewer distinct rows than there are clusters, or the eigenvectors do not converge.

        Examples
        --------
        >>> from gputax import SpectralClustering
        >>> SpectralClustering(2, random_state=0).fit([[0], [1], [2], [10], [11]]).labels_.tolist()
        [0, 0, 0, 1, 1]
        """
        rng = random_generator(self.random_state)
        n_neighbors = check_count("n_neighbors", self.n_neighbors)
        with self._open_distances(X, passes=1) as source, self._progress() as tick:
            k = check_clusters("n_clusters", self.n_clusters, source.n)
            graph = neighbour_graph(source, n_neighbors)
            result = GraphSpectrum(source, graph, k, tick).cut(k, rng)
            self.labels_ = source.as_output(result.labels)
            self.embedding_ = source.as_output(result.embedding.astype(source.dtype, copy=False))
            self._fitted_rows = FittedRows.of(source)
        self.backend_ = source.backend.name
        if len(graph.ids) < k:
            self._warn(
                f"found only {len(graph.ids)} distinct rows for n_clusters={k}, so it made fewer clusters."
            )
        if not result.converged:
            self._warn("found only rough eigenvectors. More neighbours make the graph easier to solve.")
        return self

    @entry_point
    def predict(self, X: ArrayLike) -> Array:
        """Give each new row the label of the nearest fitted row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. Under "precomputed", the dissimilarities from each new object to all the fitted ones.

        Returns
        -------
        array of shape (n_samples,), int32
            The labels, on the device of X.

        Examples
        --------
        >>> from gputax import SpectralClustering
        >>> model = SpectralClustering(2, random_state=0).fit([[0], [1], [2], [10], [11]])
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        return label_of_nearest(self, X)
