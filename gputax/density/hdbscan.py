"""The HDBSCAN estimator. Its tree is `hierarchy/spanning.py`'s, and `condensed.py` draws clusters from it."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin

from gputax.backend import Array, as_host, entry_point, move_to
from gputax.checks import check_choice, check_clusters, check_count, check_number
from gputax.data import NOISE, ArrayLike, by_first_appearance
from gputax.density.condensed import CondensedTree, Selection
from gputax.density.merges import linkage_matrix
from gputax.estimator import DistanceEstimator
from gputax.fitted_rows import FittedRows, nearest_fitted
from gputax.hierarchy.spanning import spanning_tree
from gputax.progress import progress
from gputax.state import Saved, saves


@saves(
    Saved("labels_", shape="n"),
    Saved("probabilities_"),
    Saved("outlier_scores_"),
    Saved("linkage_matrix_"),
    Saved("n_clusters_"),
    Saved("reaches", "the greatest height at which a row belongs to each cluster", "k", attribute="_reaches"),
    Saved("fitted_rows", "for `predict`", optional=True, attribute="_fitted_rows", record=FittedRows),
)
class HDBSCAN(ClusterMixin, DistanceEstimator):
    """Clusters of any shape and of differing densities, with sparse rows left out as noise.

    A row's core distance is the radius that holds `min_samples` rows. Two rows count as no nearer than either
    core distance, which pushes sparse rows away. The single-linkage tree of these distances holds DBSCAN's
    clusters for every radius, and those that last longest are chosen [1]_.

    The tree is exact, and from rows it needs no matrix of distances. The arguments are those of
    scikit-learn's estimator of this name, and so are the results, but where distances tie.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows that make a cluster; at least 2.
    min_samples : int, optional
        The rows within a core distance, the row itself included. More give smoother densities and more noise.
        By default it is `min_cluster_size`. It must not exceed the number of rows.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at a smaller distance than this stay together.
    max_cluster_size : int, optional
        Under "eom", no larger cluster is chosen, unless `cluster_selection_epsilon` brings it about.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        "eom" (excess of mass) chooses the most stable clusters. "leaf" chooses those that never split, which
        are more and smaller.
    allow_single_cluster : bool, default=False
        Whether the whole tree may be chosen as the one cluster. If not, data that never splits is all noise.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size and place.
    algorithm : str, default="auto"
        Ignored, since the search is chosen from the data's shape.
    leaf_size : int, default=40
        Ignored likewise.
    n_jobs : int, optional
        Ignored. All cores are used, unless `OMP_NUM_THREADS` says otherwise.
    copy : bool, default=True
        Ignored, since X is never overwritten.

    Attributes
    ----------
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, or -1 for noise, on the device of X. Clusters are numbered from 0, in the
        order of their first rows.
    n_clusters_ : int
        The number of clusters, which may be 0.
    probabilities_ : array of shape (n_samples,), float64
        How firmly each row belongs to its cluster: 1 if it stays to the cluster's end, and 0 for noise.
    outlier_scores_ : array of shape (n_samples,), float64
        GLOSH [2]_: 1 less the ratio of a row's density to the peak density of the region that it hangs on to.
        It is near 1 for an outlier. Beside `min_samples` equal rows, whose density is infinite, it is 1.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4), float64
        The single-linkage tree of the mutual reachability distances, as SciPy's linkage matrix.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    See Also
    --------
    DBSCAN : The clusters at one radius.

    References
    ----------
    .. [1] Campello, Moulavi and Sander, "Density-Based Clustering Based on Hierarchical Density Estimates",
       2013; as scikit-learn documents it.
    .. [2] Campello, Moulavi, Zimek and Sander, "Hierarchical Density Estimates for Data Clustering,
       Visualization, and Outlier Detection", 2015; as `glosh` of the R package dbscan documents it.

    Examples
    --------
    >>> from gputax import HDBSCAN
    >>> X = [[0], [1], [2], [20], [22], [24], [90]]
    >>> model = HDBSCAN(min_cluster_size=3).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    >>> model.outlier_scores_.round(2).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.97]
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        *,
        cluster_selection_method: Literal["eom", "leaf"] = "eom",
        allow_single_cluster: bool = False,
        verbose: bool = False,
        backend: str = "auto",
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.verbose = verbose
        self.backend = backend
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.copy = copy

    @entry_point
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the tree of X, and choose the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or on a GPU. With ``metric="precomputed"``, a square or condensed matrix of
            dissimilarities.
        y : None
            Ignored.

        Returns
        -------
        HDBSCAN
            This model, fitted.

        Examples
        --------
        >>> from gputax import HDBSCAN
        >>> HDBSCAN(2, metric="precomputed").fit([1, 8, 9, 7, 8, 1]).labels_.tolist()
        [0, 0, 1, 1]
        """
        min_cluster_size = check_count("min_cluster_size", self.min_cluster_size, least=2)
        with (
            self._open_distances(X) as source,
            progress(self.verbose, type(self).__name__, "links", source.n - 1) as tick,
        ):
            selection = self._selection(source.n)
            name = "min_samples" if self.min_samples is not None else "min_samples=min_cluster_size"
            tree = spanning_tree(source, tick, check_clusters(name, self._min_samples, source.n))
            self._fitted_rows = FittedRows.of(source)

        self.linkage_matrix_ = linkage_matrix(tree.edges, tree.lengths, min_cluster_size)
        condensed = CondensedTree(self.linkage_matrix_, min_cluster_size)
        flat = condensed.flat_clusters(selection)
        labels = by_first_appearance(flat.clusters)
        self.n_clusters_ = int(labels.max()) + 1
        reaches = np.empty(self.n_clusters_ + 1)  # the last is that of noise
        reaches[labels] = flat.reaches[flat.clusters]
        self._reaches = reaches[:-1]
        self.labels_ = source.as_output(labels)
        self.probabilities_ = source.as_output(flat.probabilities)
        self.outlier_scores_ = source.as_output(condensed.outlier_scores())
        self.backend_ = source.backend.name
        return self

    @entry_point
    def predict(self, X: ArrayLike) -> Array:
        """Label new rows, with the clusters as they are.

        A row takes the label of its nearest fitted row. But it is noise if its own core distance among the
        fitted rows is greater than the distance at which that cluster parts from the rest.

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
        >>> from gputax import HDBSCAN
        >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [20], [22], [24]])
        >>> model.predict([[3], [19], [70]]).tolist()
        [0, 1, -1]
        """
        nearest = nearest_fitted(self, X, k=max(self._min_samples - 1, 1))  # the row itself counts too
        labels = as_host(self.labels_)[nearest.indices[:, 0]]
        reaches = np.append(self._reaches, 0)[labels]  # the last is that of noise
        is_fitted_row = nearest.distances[:, 0] == 0
        belongs = is_fitted_row | (nearest.distances[:, -1] <= reaches)
        return move_to(np.where(belongs, labels, NOISE), nearest.device)

    @property
    def _min_samples(self) -> int:
        return self.min_cluster_size if self.min_samples is None else self.min_samples

    def _selection(self, n: int) -> Selection:
        if not isinstance(self.allow_single_cluster, bool | np.bool_):
            raise ValueError(
                f"allow_single_cluster must be True or False; got {self.allow_single_cluster!r}."
            )
        max_size = n if self.max_cluster_size is None else self.max_cluster_size
        return Selection(
            method=check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf")),
            epsilon=check_number("cluster_selection_epsilon", self.cluster_selection_epsilon),
            allows_root=bool(self.allow_single_cluster) and n >= self.min_cluster_size,
            max_size=check_count("max_cluster_size", max_size),
        )
