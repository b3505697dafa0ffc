"""Estimators that build a tree of all rows, and cut it into clusters."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from gputax.backend import entry_point
from gputax.checks import check_clusters, check_number
from gputax.data import ArrayLike, DistanceSource
from gputax.estimator import DistanceEstimator
from gputax.hierarchy.agglomeration import LinkageMethod, agglomerate, needs_matrix, parse_linkage
from gputax.hierarchy.connectivity import agglomerate_linked
from gputax.hierarchy.division import divide
from gputax.hierarchy.path import open_path
from gputax.hierarchy.trees import cut, from_edges
from gputax.progress import Tick, progress
from gputax.state import Saved, saves


@saves(Saved("linkage_matrix_", shape="ij"), Saved("labels_", shape="n"), Saved("n_clusters_"))
class TreeClustering(ClusterMixin, DistanceEstimator, ABC):
    """A subclass builds the tree, and may have its own ways to choose the number of clusters."""

    n_clusters: Any  # an int, or what else a subclass allows

    @entry_point
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the tree of X, and cut it into clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or on a GPU. With ``metric="precomputed"``, a square or condensed matrix of
            dissimilarities, which is never overwritten.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import gputax
        >>> dissimilarities = [[0, 1, 6], [1, 0, 5], [6, 5, 0]]
        >>> model = gputax.AgglomerativeClustering(2, linkage="average", metric="precomputed")
        >>> model.fit(dissimilarities).labels_.tolist()
        [0, 0, 1]
        """
        with (
            self._open_distances(X, holds_matrix=self._needs_matrix()) as source,
            progress(self.verbose, type(self).__name__, "links", source.n - 1) as tick,
        ):
            self._check_cut(source.n)
            self.linkage_matrix_ = self._build_tree(source, tick)
            self.n_clusters_ = self._choose_n_clusters(self.linkage_matrix_[:, 2])
            self.labels_ = source.as_output(cut(self.linkage_matrix_, self.n_clusters_))
        self.backend_ = source.backend.name
        return self

    @abstractmethod
    def _build_tree(self, source: DistanceSource, tick: Tick) -> np.ndarray:
        """The linkage matrix. It also sets the subclass's own fitted attributes."""

    def _needs_matrix(self) -> bool:
        return False

    def _check_cut(self, n: int) -> None:
        """Check the parameters that say where to cut, before any time is spent on the tree."""
        check_clusters("n_clusters", self.n_clusters, n)

    def _choose_n_clusters(self, heights: np.ndarray) -> int:
        return int(self.n_clusters)


@saves(
    Saved("children_"),
    Saved("distances_"),
    Saved("n_leaves_"),
    Saved("n_connected_components_", optional=True),
)
class AgglomerativeClustering(TreeClustering):
    """Hierarchical clustering that merges the two nearest clusters until one is left.

    It takes the arguments of scikit-learn's estimator of this name, and more linkages and metrics. The whole
    tree is always built, so `gputax.hierarchy.cut` can cut `linkage_matrix_` again without a new fit.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is given.
    linkage : str or sequence of 4 floats, default="ward"
        How the distance between two clusters is defined: "single", "complete", "average", "weighted",
        "centroid", "median", "ward", "flexible", or four Lance-Williams coefficients.
        `gputax.hierarchy.linkage` explains each. "centroid", "median" and "ward" need Euclidean distances.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities.
    distance_threshold : float, optional
        Stop before the first merge that is at least this high. With `connectivity`, as in scikit-learn, undo
        as many of the last merges as there are merges this high.
    beta : float, default=-0.25
        The parameter of "flexible" linkage, at least -1 and under 1.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size and place.
    compute_distances : bool, default=True
        Ignored, since `distances_` is always set.
    compute_full_tree : bool or "auto", default=True
        Ignored, since the whole tree is always built.
    memory : object, optional
        Ignored, since nothing is cached.
    connectivity : sparse matrix, array-like of shape (n_samples, n_samples) or callable, optional
        A graph whose non-zero entries link rows, or a function that makes one from X. Only linked clusters
        merge, and a later merge may be lower than an earlier one. "single", "complete", "average" and
        "weighted" then see only the distances along links, and "flexible" is refused. If the graph has
        several components, their nearest rows are linked, with a warning.

    Attributes
    ----------
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, on the device of X. Clusters are numbered from 0, in the order of their first
        rows.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4), float64
        The tree, as `gputax.hierarchy.linkage` gives it.
    children_ : ndarray of shape (n_samples - 1, 2), intp
        The two nodes of each merge. Nodes under n_samples are rows, and merge i makes node n_samples + i.
    distances_ : ndarray of shape (n_samples - 1,), float64
        The height of each merge.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        The number of components of `connectivity`; 1 if there is none.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    Examples
    --------
    >>> import gputax
    >>> X = [[0], [1], [5], [7]]
    >>> model = gputax.AgglomerativeClustering(n_clusters=2, linkage="complete").fit(X)
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.distances_.tolist()
    [1.0, 2.0, 7.0]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        linkage: LinkageMethod = "ward",
        metric: str = "euclidean",
        distance_threshold: float | None = None,
        beta: float = -0.25,
        metric_params: dict[str, Any] | None = None,
        verbose: bool = False,
        backend: str = "auto",
        compute_distances: bool = True,
        compute_full_tree: bool | str = True,
        memory: object = None,
        connectivity: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.distance_threshold = distance_threshold
        self.beta = beta
        self.metric_params = metric_params
        self.verbose = verbose
        self.backend = backend
        self.compute_distances = compute_distances
        self.compute_full_tree = compute_full_tree
        self.memory = memory
        self.connectivity = connectivity

    def _needs_matrix(self) -> bool:
        return self.connectivity is None and needs_matrix(parse_linkage(self.linkage, self.beta))

    def _build_tree(self, source: DistanceSource, tick: Tick) -> np.ndarray:
        linkage = parse_linkage(self.linkage, self.beta)
        if self.connectivity is None:
            Z = agglomerate(source, linkage, tick)
            self.n_connected_components_ = 1
        else:
            Z, self.n_connected_components_ = agglomerate_linked(source, linkage, self.connectivity)
            tick(len(Z))
        self.children_ = Z[:, :2].astype(np.intp)
        self.distances_ = Z[:, 2].copy()
        self.n_leaves_ = source.n
        return Z

    def _check_cut(self, n: int) -> None:
        if self.distance_threshold is None:
            super()._check_cut(n)
            return
        check_number("distance_threshold", self.distance_threshold)
        if self.n_clusters is not None:
            raise ValueError("With a distance_threshold, n_clusters must be None.")

    def _choose_n_clusters(self, heights: np.ndarray) -> int:
        if self.distance_threshold is None:
            return super()._choose_n_clusters(heights)
        if self.connectivity is not None:
            return 1 + int(np.count_nonzero(heights >= self.distance_threshold))
        is_undone = np.maximum.accumulate(heights) >= self.distance_threshold  # a later merge may be lower
        return 1 + int(is_undone.sum())


class _CutByCount(TreeClustering):
    """The parameters of a tree that has none of its own."""

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.verbose = verbose
        self.backend = backend


class DivisiveClustering(_CutByCount):
    """Hierarchical clustering that starts from one cluster and keeps splitting the widest (DIANA).

    The member that is farthest from the others on average starts a splinter group. Others follow, one at a
    time, while any is nearer on average to that group than to the rest. The whole tree is always built.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size and place.

    Attributes
    ----------
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, on the device of X. Clusters are numbered from 0, in the order of their first
        rows.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4), float64
        The tree, as `gputax.hierarchy.diana` gives it. Heights are the diameters of the clusters.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    References
    ----------
    .. [1] Kaufman and Rousseeuw (1990), chapter 6, as `diana` of the R package cluster documents it.

    Examples
    --------
    >>> import gputax
    >>> gputax.DivisiveClustering(n_clusters=3).fit([[0], [1], [5], [7]]).labels_.tolist()
    [0, 0, 1, 2]
    """

    def _build_tree(self, source: DistanceSource, tick: Tick) -> np.ndarray:
        return divide(source, tick)


@saves(Saved("path_"), Saved("lengths_"))
class ShortestPathClustering(_CutByCount):
    """Clustering that strings all rows on one short path, and cuts its longest links.

    The path starts as the closest pair of rows. Then the free row that is nearest to either end is attached
    there, until none is left. This is greedy, so the path need not be the shortest of all. Unlike a spanning
    tree it has no branches, so it also puts the rows in an order.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters: one more than the number of links that are cut.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". With "precomputed", X is a square or condensed matrix
        of dissimilarities.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" a GPU. "auto" goes by the data's size and place.

    Attributes
    ----------
    path_ : ndarray of shape (n_samples,), int64
        The rows from one end of the path to the other.
    lengths_ : ndarray of shape (n_samples - 1,), float64
        The distance from ``path_[i]`` to ``path_[i + 1]``.
    labels_ : array of shape (n_samples,), int32
        The cluster of each row, on the device of X. Clusters are numbered from 0, in the order of their first
        rows.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4), float64
        The tree in which the links join the rows, shortest first, as SciPy's linkage matrix.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    Examples
    --------
    >>> import gputax
    >>> model = gputax.ShortestPathClustering(n_clusters=2).fit([[0], [7], [1], [5]])
    >>> model.path_.tolist()
    [0, 2, 3, 1]
    >>> model.lengths_.tolist()
    [1.0, 4.0, 2.0]
    >>> model.labels_.tolist()
    [0, 1, 0, 1]
    """

    def _build_tree(self, source: DistanceSource, tick: Tick) -> np.ndarray:
        self.path_, self.lengths_ = open_path(source, tick)
        links = np.argsort(self.lengths_, kind="stable")
        edges = np.column_stack([self.path_[links], self.path_[links + 1]])
        return from_edges(edges, self.lengths_[links])
