"""Trees under a connectivity constraint, against scikit-learn's and SciPy's."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

import gputax
from gputax import AgglomerativeClustering

LINKAGES = ["ward", "single", "complete", "average"]


def rows(n, d=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def assert_same_tree(X, connectivity, **options):
    ours = AgglomerativeClustering(connectivity=connectivity, **options).fit(X)
    theirs = cluster.AgglomerativeClustering(
        connectivity=connectivity, compute_distances=True, compute_full_tree=True, **options
    ).fit(X)
    assert np.array_equal(ours.children_, np.sort(theirs.children_, axis=1))
    np.testing.assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    assert ours.n_connected_components_ == theirs.n_connected_components_


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("n", [2, 3, 70, 700])  # the last is compiled
def test_trees_are_scikit_learns(linkage, n):
    assert_same_tree(rows(n), partial(kneighbors_graph, n_neighbors=min(6, n - 1)), linkage=linkage)


@pytest.mark.filterwarnings("ignore:the number of connected components")
@pytest.mark.parametrize(("linkage", "metric"), [("ward", "euclidean"), ("average", "precomputed")])
def test_components_are_linked_as_in_scikit_learn(route, linkage, metric):
    X = rows(40)
    chains = sparse.block_diag([sparse.eye_array(size, k=1) for size in (20, 12, 7, 1)], "csr")
    with pytest.warns(UserWarning, match="has 4 components"):
        assert_same_tree(
            cdist(X, X) if metric == "precomputed" else X, chains, linkage=linkage, metric=metric
        )


def test_a_graph_without_links_is_completed_by_the_spanning_tree():
    X = rows(80)
    with pytest.warns(UserWarning, match="has 80 components"):
        model = AgglomerativeClustering(linkage="single", connectivity=np.eye(80)).fit(X)
    np.testing.assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, "single"))


@pytest.mark.parametrize(
    ("linkage", "metric"),
    [
        *[(linkage, "euclidean") for linkage in [*LINKAGES, "weighted", "centroid", "median"]],
        *[("average", metric) for metric in ["cosine", "chebyshev", "canberra", "mahalanobis"]],
    ],
)
def test_a_complete_graph_constrains_nothing(linkage, metric):
    X = rows(25)
    model = AgglomerativeClustering(linkage=linkage, metric=metric, connectivity=np.ones((25, 25))).fit(X)
    np.testing.assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, linkage, metric))


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("levels", [1, 3])
def test_clusters_are_connected_whatever_ties(linkage, levels):
    pixels = np.random.default_rng(0).integers(levels, size=(120, 1))
    grid = grid_to_graph(10, 12).tocsr()
    tree = AgglomerativeClustering(linkage=linkage, connectivity=grid).fit(pixels).linkage_matrix_
    for k in (2, 9, 50):
        labels = gputax.hierarchy.cut(tree, k)
        assert connected_components(grid.multiply(labels[:, None] == labels).toarray())[0] == k


def test_a_threshold_undoes_as_many_merges_as_reach_it():
    chain = sparse.eye_array(3, k=1)
    model = AgglomerativeClustering(None, distance_threshold=8, connectivity=chain).fit([[0], [10], [1]])
    np.testing.assert_allclose(model.distances_, [9, 5.5 * (4 / 3) ** 0.5])
    assert model.labels_.tolist() == [0, 1, 1]


def test_a_constrained_tree_is_saved_and_drawn(tmp_path):
    X = rows(30)
    model = AgglomerativeClustering(4, connectivity=sparse.eye_array(30, k=1)).fit(X)
    assert (np.diff(model.distances_) < 0).any()
    gputax.save(model, tmp_path / "tree.gputax")
    loaded = gputax.load(tmp_path / "tree.gputax")
    assert np.array_equal(loaded.fit_predict(X), model.labels_)
    assert np.array_equal(gputax.hierarchy.assign(X, X, model.labels_), model.labels_)
    assert gputax.plot.dendrogram(model.linkage_matrix_) is not None


def test_memory_follows_the_links():
    n = 5000
    model = AgglomerativeClustering(linkage="average", connectivity=sparse.eye_array(n, k=1))
    X = rows(n)
    model.fit(X)  # it loads the compiler
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * n


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connectivity": np.ones((3, 3))}, r"shape \(4, 4\)"),
        ({"connectivity": np.full((4, 4), np.nan)}, "NaN"),
        ({"linkage": "flexible"}, "Lance-Williams"),
        ({"metric": "precomputed"}, "need the rows"),
        ({"metric": "cityblock"}, "Euclidean"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**{"connectivity": np.ones((4, 4)), **options}).fit(1 - np.eye(4))
