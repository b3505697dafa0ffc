"""A cut of the spanning tree into k clusters that noise cannot capture.

Single linkage cuts the longest edges, and those lead to outliers. Genie and Lumbermark (Gagolewski), as their
packages document them, avoid that by bounding the clusters' sizes. We set no bound, so that a small cluster
can still be found beside a large one. Each edge gets a score, its prominence, and the highest are cut.

Add the edges shortest first, as Kruskal's algorithm does. One of length h then joins two subtrees. Each of
them, with m edges of mean length l, gives

    (1 - l / h) * sqrt(m) * -log(the share of all edges that are at least as long as h),

and the lower of the two is the edge's prominence. The first factor is the gap's contrast with the subtree,
the second is the evidence for it, and the third says how rare such a gap is. The first is under 1 and the
third under log(n), so lying far away cannot make up for being few.
"""

from typing import Any

import numpy as np

from gputax.backend import Array, entry_point, run_loop
from gputax.checks import check_clusters
from gputax.data import ArrayLike, DistanceSource
from gputax.fitted_rows import FittedRows, label_of_nearest
from gputax.hierarchy.estimators import TreeClustering
from gputax.hierarchy.spanning import spanning_tree
from gputax.hierarchy.trees import from_edges
from gputax.progress import Tick
from gputax.state import Saved, saves

_MIN_SAMPLES = 6
# Copies of a row count as this share of the least positive length apart. At 0, every pile of rounded values
# would stand out; at 1, none could, even where the piles are all there is.
_COPY_SPACING = 0.9


def prominence_tree(edges: np.ndarray, lengths: np.ndarray, copies: np.ndarray | None = None) -> np.ndarray:
    """The linkage matrix of a spanning tree whose heights are prominences. `cut` then gives any k clusters.

    The edges come shortest first. Of two that are equally prominent, the longer is cut first. Those to the
    rows in `copies`, which are leaves and so score 0, are cut last of all.
    """
    scores = prominences(edges, lengths)
    priorities = scores if copies is None else np.where(np.isin(edges[:, 1], copies), -1, scores)
    order = np.argsort(priorities, kind="stable")
    return from_edges(edges.take(order, axis=0), scores[order])


def prominences(edges: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The prominence of each edge of a spanning tree. The edges come shortest first."""
    n = len(edges) + 1
    if lengths[-1] == 0:
        return np.zeros(n - 1)
    spacings = np.maximum(lengths, _COPY_SPACING * lengths[lengths > 0][0])
    spacings = np.minimum(spacings, np.finfo(float).max)  # a distance may have overflowed

    children = from_edges(edges, lengths)[:, :2].astype(np.intp)
    counts = np.zeros(2 * n - 1)  # by node: the number of edges under it
    means = np.zeros(2 * n - 1)  # and their mean length
    run_loop(_average_subtrees, children, spacings, counts, means)
    contrasts = np.maximum(1 - means.take(children) / spacings[:, None], 0)
    supports = contrasts * np.sqrt(counts.take(children))

    n_shorter = np.searchsorted(lengths, lengths)
    rarities = -np.log1p(-(n_shorter + 1) / n)
    return np.minimum(supports[:, 0], supports[:, 1]) * rarities


def _average_subtrees(
    children: np.ndarray, lengths: np.ndarray, counts: np.ndarray, means: np.ndarray
) -> None:
    """A mean is taken as a shortfall from the node's own length, so equal lengths give it exactly."""
    n = len(children) + 1
    for merge in range(n - 1):
        node = n + merge
        counts[node] = counts[children[merge, 0]] + counts[children[merge, 1]] + 1
        means[node] = lengths[merge]
        for side in range(2):
            child = children[merge, side]
            means[node] -= (lengths[merge] - means[child]) * (counts[child] / counts[node])


@saves(
    Saved("min_samples_"),
    Saved("fitted_rows", "for `predict`", optional=True, attribute="_fitted_rows", record=FittedRows),
)
class SpanningTreeClustering(TreeClustering):
    """Exactly k clusters of any shape and size, by a cut of the minimum spanning tree that resists noise.

    The tree is HDBSCAN's: two rows are at least as far apart as either is from its `min_samples`-th nearest
    row, so thin bridges of noise become long. An edge is cut if it is long, and much longer than the many
    edges on both of its sides. Outliers thus get no cluster of their own: each joins the one that the tree
    attaches it to. The clusters for k + 1 are those for k, with one of them split.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters.
    min_samples : int, optional
        The size of the neighbourhood that gives a row's density, the row included. A group with fewer rows
        counts as outliers. 1 and 2 give the plain spanning tree. By default 6, or half the mean size of a
        cluster if that is less.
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
    min_samples_ : int
        The size of the neighbourhoods that were used.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4), float64
        The order of the cuts, so `gputax.hierarchy.cut` gives any other number of clusters without a new fit.
        Its heights are the edges' scores, not distances.
    backend_ : str
        The backend that ran the fit.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame and they are all strings.

    Examples
    --------
    The longest edge leads to the outlier at 99, but is not cut.

    >>> import gputax
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13], [99]]
    >>> gputax.SpanningTreeClustering(n_clusters=2).fit(X).labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        min_samples: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.verbose = verbose
        self.backend = backend

    @entry_point
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the cluster of its nearest fitted row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. Under "precomputed", the dissimilarities from each new object to all the fitted ones.

        Returns
        -------
        array of shape (n_samples,), int32
            The clusters, on the GPU if X is.

        Examples
        --------
        >>> import gputax
        >>> model = gputax.SpanningTreeClustering(2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.predict([[9], [4]]).tolist()
        [1, 0]
        """
        return label_of_nearest(self, X)

    def _build_tree(self, source: DistanceSource, tick: Tick) -> np.ndarray:
        if self.min_samples is None:
            self.min_samples_ = default_min_samples(source.n, self.n_clusters)
        else:
            self.min_samples_ = check_clusters("min_samples", self.min_samples, source.n)
        tree = spanning_tree(source, tick, self.min_samples_)
        self._fitted_rows = FittedRows.of(source)
        distinct_ids, duplicates = source.distinct()
        if len(distinct_ids) < self.n_clusters:
            self._warn(
                f"found fewer distinct rows than n_clusters={self.n_clusters}, so it parts equal rows."
            )
        return prominence_tree(tree.edges, tree.lengths, copies=duplicates[:, 1])


def default_min_samples(n: int, n_clusters: int) -> int:
    """Neighbourhoods must fit well inside a cluster."""
    return max(min(_MIN_SAMPLES, n // (2 * n_clusters)), 1)
