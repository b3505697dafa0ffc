"""HDBSCAN and DBSCAN against their definitions and scikit-learn."""

import re
from itertools import product

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import clone
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels

from gputax import distance
from gputax.data import open_distances
from gputax.density.condensed import CondensedTree
from gputax.density.dbscan import DBSCAN
from gputax.density.hdbscan import HDBSCAN
from gputax.density.merges import linkage_matrix
from gputax.formulas import METRICS, SQEUCLIDEAN
from gputax.hierarchy.spanning import spanning_tree
from gputax.progress import silent


def rounded_blobs(n, seed=0):
    """Groups of unequal density on a grid, so with copies and ties of every kind."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=n)
    return np.round(rng.normal(size=(n, 2)) * (1 + 2 * groups[:, None]) + 14 * groups[:, None])


def reachability(X, min_samples, metric="euclidean"):
    square = squareform(pdist(X, metric))
    cores = np.sort(square, axis=1)[:, min_samples - 1]
    return square.clip(cores).clip(cores[:, None]), cores


@pytest.fixture(params=["few features", "many features", "precomputed"])
def layout(request):
    """Turns rows of two features into (X, metric) with the same distances, for each kind of search."""
    if request.param == "few features":
        request.getfixturevalue("small_trees")
        return lambda X: (X, "euclidean")
    if request.param == "many features":
        return lambda X: (np.pad(X, [(0, 0), (3, 4)]), "euclidean")
    return lambda X: (squareform(pdist(X)), "precomputed")


@pytest.mark.many_kernels
def test_the_tree_is_that_of_the_reachability_matrix(route, layout):
    X = rounded_blobs(500)
    data, metric = layout(X)
    for min_samples in (1, 4, 45):
        expected, cores = reachability(X, min_samples)
        with open_distances(data, metric, {}, "auto") as source:
            tree = spanning_tree(source, silent, min_samples)
        assert_allclose(tree.core_distances, cores)
        assert_allclose(tree.lengths, expected[*tree.edges.T])
        heights = linkage(squareform(expected, checks=False))[:, 2]
        assert_allclose(linkage_matrix(tree.edges, tree.lengths, 5)[:, 2], heights)
        assert connected_components(coo_array((np.ones(len(X) - 1), tree.edges.T), expected.shape))[0] == 1


@pytest.mark.parametrize("route", ["compiled"], indirect=True)
def test_the_screen_hides_no_neighbour(backend):
    """Far from their pivot, 16 bits cannot tell these rows apart."""
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(300, 16))
        + rng.normal(size=(6, 16)).repeat(50, axis=0) * np.logspace(0, 9, 6).repeat(50)[:, None]
    )
    search = backend.point_neighbourhoods(X, np.arange(300), SQEUCLIDEAN)
    assert search.is_screened
    distances, _ = search.k_nearest(np.arange(300), 7)
    assert_allclose(distances, np.sort(squareform(pdist(X, "sqeuclidean")))[search.ids, :7])


def test_dbscan_has_the_labels_of_scikit_learn(route, layout):
    X = rounded_blobs(500)
    data, metric = layout(X)
    weights = np.random.default_rng(0).integers(-1, 5, len(X)) / 4
    for eps, min_samples, sample_weight in [(1, 3, None), (2, 30, None), (3, 9, weights), (99, 501, None)]:
        ours = DBSCAN(eps, min_samples=min_samples, metric=metric).fit(data, sample_weight=sample_weight)
        theirs = sklearn.cluster.DBSCAN(eps, min_samples=min_samples).fit(X, sample_weight=sample_weight)
        assert_array_equal(ours.labels_, theirs.labels_)
        assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)


@pytest.mark.parametrize("seed", range(6))
def test_clusters_are_those_that_scikit_learn_draws_from_the_same_tree(seed):
    rng = np.random.default_rng(seed)
    X = rounded_blobs(200, seed) + (seed % 2) * rng.uniform(size=(200, 2))
    model = HDBSCAN(int(rng.integers(2, 12)), int(rng.integers(1, 8))).fit(X)
    assert is_valid_linkage(model.linkage_matrix_)
    expected, _ = reachability(X, model.min_samples)
    assert_allclose(cophenet(model.linkage_matrix_), cophenet(linkage(squareform(expected, checks=False))))

    tree = np.array(list(map(tuple, model.linkage_matrix_)), HIERARCHY_dtype)
    for method, single, most in product(["eom", "leaf"], [False, True], [None, 40]):
        model.set_params(cluster_selection_method=method, allow_single_cluster=single, max_cluster_size=most)
        flat = CondensedTree(model.linkage_matrix_, model.min_cluster_size).flat_clusters(
            model._selection(200)
        )
        labels, probabilities = tree_to_labels(tree, model.min_cluster_size, method, single, 0, most)
        assert_array_equal(flat.clusters < 0, labels < 0)
        assert_array_equal(flat.clusters[:, None] == flat.clusters, labels[:, None] == labels)
        assert_allclose(flat.probabilities, probabilities)


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_part_under_epsilon_stay_together(method):
    X = rounded_blobs(200)
    model = HDBSCAN(4, 2, cluster_selection_method=method).fit(X)
    members = np.unique(model.labels_, return_index=True)[1][1:]  # one of each cluster
    parting = squareform(cophenet(model.linkage_matrix_))[np.ix_(members, members)]
    for epsilon in (1.2, 2.1, 0.99 * parting.max()):
        labels = model.set_params(cluster_selection_epsilon=epsilon).fit_predict(X)[members]
        assert_array_equal(labels[:, None] == labels, parting < epsilon)
    assert model.set_params(cluster_selection_epsilon=99).fit(X).n_clusters_ == 2
    assert not model.set_params(allow_single_cluster=True).fit_predict(X).any()


def test_outlier_scores_follow_their_definition():
    X = rounded_blobs(80) + np.random.default_rng(0).uniform(size=(80, 2))
    model = HDBSCAN(6, 3).fit(X)
    joined = squareform(cophenet(linkage(squareform(reachability(X, 3)[0], checks=False))))
    exits = np.sort(joined, axis=1)[:, 5]  # the least height at which a row's component has 6 rows
    peaks = np.where(joined <= exits[:, None], exits, np.inf).min(axis=1)
    assert_allclose(model.outlier_scores_, 1 - peaks / exits, atol=1e-12)


@pytest.mark.parametrize("metric", sorted(METRICS.keys() - {"gower", "manhattan", "l1", "l2"}))
def test_every_metric_agrees_with_its_matrix(metric):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(60, 7)) * (rng.uniform(size=(60, 7)) < 0.6)
    matrix = distance.pdist(X, metric)
    heights = HDBSCAN(metric=metric).fit(X).linkage_matrix_[:, 2]
    assert_allclose(heights, HDBSCAN(metric="precomputed").fit(matrix).linkage_matrix_[:, 2])
    eps = np.sort(matrix)[80]  # some pair lies exactly on the rim
    model = DBSCAN(eps, metric=metric).fit(X)
    assert_array_equal(
        model.labels_, sklearn.cluster.DBSCAN(eps, metric="precomputed").fit_predict(squareform(matrix))
    )


@pytest.mark.parametrize("seed", range(6))
def test_equal_rows_get_equal_labels(seed):
    X = rounded_blobs(400, seed)
    _, firsts, copies = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    labels = HDBSCAN(4 + seed).fit_predict(X + 0.0)
    assert_array_equal(labels, labels[firsts][copies])


def test_ties_make_no_clusters():
    grid = np.indices((20, 20)).reshape(2, -1).T
    for X in (grid, np.ones((50, 3))):
        assert HDBSCAN(min_samples=1).fit(X).n_clusters_ == 0
        assert not HDBSCAN(min_samples=1, allow_single_cluster=True).fit_predict(X).any()
        assert not DBSCAN(1, min_samples=3).fit_predict(X).any()
    model = HDBSCAN().fit(np.repeat([[0.0], [1.0], [5.0]], 9, axis=0))
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 9))
    assert_array_equal(model.probabilities_, 1)
    assert_array_equal(model.outlier_scores_, 0)


@pytest.mark.parametrize("model", [HDBSCAN(15), DBSCAN(2.5)], ids=repr)
def test_new_rows_join_a_near_cluster_or_are_noise(model):
    X = rounded_blobs(300)
    new = np.vstack([X, [[0.3, 0.2], [-500, 0]]])
    labels = clone(model).fit(X).predict(new)
    fitted = clone(model).set_params(metric="precomputed").fit(pdist(X))
    assert_array_equal(fitted.predict(distance.cdist(new, X)), labels)
    firm = getattr(fitted, "core_sample_indices_", np.arange(len(X)))
    assert_array_equal(labels[firm], fitted.labels_[firm])
    assert labels[-2] == fitted.labels_[abs(X).sum(axis=1).argmin()] >= 0
    assert labels[-1] == -1


@pytest.mark.parametrize("route", ["compiled"], indirect=True)
def test_ties_among_fitted_rows_go_to_the_first(route):
    """There are enough rows for SciPy's tree, which must ask again where a tie may run past its list."""
    X = np.round(np.random.default_rng(0).uniform(0, 40, (4200, 2)))
    _, indices = distance.nearest(X[:1024], X, 3)
    assert_array_equal(indices[::8], np.argsort(cdist(X[:1024:8], X), kind="stable")[:, :3])


def test_too_few_rows_for_a_core_are_noise():
    model = DBSCAN(9, min_samples=4).fit([[0], [1], [2]])
    assert model.labels_.tolist() == [-1, -1, -1]
    assert model.predict([[0]]).tolist() == [-1]
    assert HDBSCAN(4, 2, allow_single_cluster=True).fit([[0], [1], [2]]).n_clusters_ == 0


@pytest.mark.parametrize(
    "model",
    [
        HDBSCAN(min_cluster_size=1),
        HDBSCAN(min_cluster_size=9),
        HDBSCAN(min_samples=0),
        HDBSCAN(min_samples=9),
        HDBSCAN(max_cluster_size=0),
        HDBSCAN(cluster_selection_epsilon=-1),
        HDBSCAN(cluster_selection_method="top"),
        HDBSCAN(allow_single_cluster="no"),
        DBSCAN(eps=0),
        DBSCAN(eps=np.nan),
        DBSCAN(min_samples=2.5),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises(ValueError, match=re.search(r"\((\w+)=", repr(model))[1]):
        model.fit(rounded_blobs(8))
