"""Spanning trees, their cuts, the open path and DIANA."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.cluster.hierarchy as scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.exceptions import ConvergenceWarning

from gputax import DendriteClustering, DivisiveClustering, ShortestPathClustering, SpanningTreeClustering
from gputax.hierarchy import cophenetic, cut, diana, division, minimum_spanning_tree
from gputax.hierarchy.prominence import prominences
from tests import naive, naive_trees
from tests.test_linkage import A, B


@settings(max_examples=12)
@given(n=st.integers(2, 150), levels=st.sampled_from([1, 3, 9, 10**6]), from_rows=st.booleans())
def test_cutting_the_spanning_tree_is_single_linkage(route, n, levels, from_rows):
    X = np.random.default_rng(n).integers(0, levels, (n, 3)).astype(float)
    edges, lengths = minimum_spanning_tree(X if from_rows else pdist(X))
    Z = scipy.linkage(X)
    assert_allclose(lengths, Z[:, 2])
    assert_allclose(lengths, squareform(pdist(X))[*edges.T])
    for height in (0, Z[n // 2 - 1, 2] * (1 + 1e-9), np.inf):
        kept = edges[lengths <= height]
        groups = connected_components(coo_array((np.ones(len(kept)), kept.T), (n, n)), directed=False)[1]
        assert naive.same_partition(groups, scipy.fcluster(Z, height, "distance"))


def test_every_row_twice_keeps_its_zero_edge(route):
    model = DendriteClustering().fit(naive.blobs(60)[0].repeat(2, axis=0))
    assert (model.lengths_ == 0).sum() == 60 and np.isfinite(model.ratios_).all()
    assert model.n_clusters_ == 3
    assert_array_equal(model.orders_ == 1, model.lengths_ == 0)


def test_the_dendrite_of_matrix_b(route):
    model = DendriteClustering(metric="precomputed").fit(B)
    found = {
        (*edge, length, order)
        for edge, length, order in zip(model.edges_.tolist(), model.lengths_, model.orders_, strict=True)
    }
    assert found == {(2, 3, 0.5, 1), (0, 1, 1, 1), (0, 4, 2, 1), (0, 2, 2, 2)}
    assert (model.ratios_.tolist(), model.candidates_.tolist(), model.n_clusters_) == ([1, 2, 2], [3], 3)
    assert model.labels_.tolist() == [0, 0, 1, 1, 2]


def test_orders_count_the_rounds():
    X = np.array([0, 1, 4, 5, 20, 21, 24, 25.0])[:, None]
    model = DendriteClustering().fit(X)
    assert model.orders_.tolist() == [3, 2, 2, 1, 1, 1, 1]
    assert model.n_clusters_ == 2
    assert DendriteClustering(4).fit_predict(X).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert DendriteClustering(distance_threshold=2).fit(X).n_clusters_ == 4
    assert DendriteClustering(deviations=1).fit(X).n_clusters_ == 2
    with pytest.raises(ValueError, match="only one of"):
        DendriteClustering(3, deviations=1).fit(X)


@pytest.mark.parametrize(
    ("X", "k"), [(np.ones((9, 2)), 1), (np.arange(30)[:, None] / 10, 1), (np.eye(2).repeat(5, axis=0), 2)]
)
def test_auto_without_a_ratio(X, k):
    assert DendriteClustering().fit(X).n_clusters_ == k


def test_the_path_of_matrix_a(route):
    model = ShortestPathClustering(2, metric="precomputed").fit(squareform(A))
    assert (model.path_ + 1).tolist() == [2, 1, 6, 3, 5, 4]
    assert model.lengths_.tolist() == [4, 8, 9, 3, 6]
    assert model.labels_.tolist() == [0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(("n", "d"), [(2, 2), (70, 9), (300, 2)])
def test_the_path_follows_its_definition(small_trees, n, d):
    X = naive.blobs(n, d)[0]
    model = ShortestPathClustering(2).fit(X)
    square = squareform(pdist(X))
    assert model.path_.tolist() == naive_trees.open_path(square)
    assert_allclose(model.lengths_, square[model.path_[:-1], model.path_[1:]])


def test_a_path_through_ties_visits_every_row(route):
    X = np.random.default_rng(0).integers(0, 3, (50, 2))
    assert sorted(ShortestPathClustering().fit(X).path_) == list(range(50))


@settings(max_examples=8)
@given(
    n=st.integers(2, 60),
    small=st.sampled_from([2, 512]),
    from_rows=st.booleans(),
    outlier=st.sampled_from([0, 1e17]),
)
def test_diana_follows_its_definition(route, monkeypatch, n, small, from_rows, outlier):
    monkeypatch.setattr(division, "_SQUARE_UP_TO", small)
    X = naive.blobs(n, 4, apart=3, seed=n)[0]
    X[0] += outlier
    Z = diana(X if from_rows else pdist(X))
    assert scipy.is_valid_linkage(Z) and scipy.is_monotonic(Z)
    assert_allclose(squareform(cophenetic(Z)), naive_trees.diana_cophenetic(squareform(pdist(X))))


def test_diana_peels_equidistant_objects():
    model = DivisiveClustering(5, metric="precomputed").fit(1 - np.eye(900))
    assert_array_equal(model.linkage_matrix_[:, 2], 1)
    assert sorted(np.bincount(model.labels_)) == [1, 1, 1, 1, 896]


def plain_prominence(edges, lengths, place):
    """From the definition: the two subtrees are the components of the earlier edges."""
    n = len(edges) + 1
    components = connected_components(coo_array((np.ones(place), edges[:place].T), (n, n)), directed=False)[1]
    spacings = np.maximum(lengths, 0.9 * lengths[lengths > 0].min())
    supports = []
    for row in edges[place]:
        inside = spacings[:place][components[edges[:place, 0]] == components[row]]
        supports.append((1 - inside.mean() / spacings[place]) * len(inside) ** 0.5 if len(inside) else 0)
    return min(supports) * -np.log((lengths >= lengths[place]).sum() / n)


@pytest.mark.parametrize("levels", [4, 12, 10**6])
def test_prominences_follow_their_definition(levels):
    edges, lengths = minimum_spanning_tree(np.random.default_rng(levels).integers(levels, size=(70, 2)))
    expected = [plain_prominence(edges, lengths, place) for place in range(69)]
    assert_allclose(prominences(edges, lengths), expected, atol=1e-12)


def rings_in_noise():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], [90, 180])
    angles = np.concatenate([np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (90, 180)])
    rings = (1 + truth[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    clump = 1e6 + rng.normal(size=(7, 2))
    return np.vstack([rings + rng.normal(0, 0.03, rings.shape), rng.uniform(-50, 50, (20, 2)), clump]), truth


def test_noise_cannot_capture_a_cut(route):
    X, truth = rings_in_noise()
    model = SpanningTreeClustering(2).fit(X)
    assert_array_equal(model.labels_[:270], truth)
    assert_array_equal(model.predict(X[:270] * 1.1), truth)
    assert np.bincount(DendriteClustering(2).fit(X).labels_).min() == 7


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cluster_is_found_beside_a_large_one(seed):
    truth = np.repeat([0, 1, 2], [1200, 100, 15])
    X = np.random.default_rng(seed).normal(size=(len(truth), 3)) + 12 * np.eye(3)[truth]
    assert_array_equal(SpanningTreeClustering(3).fit(X).labels_, truth)


@pytest.mark.parametrize("metric", ["cityblock", "mahalanobis"])
def test_a_cut_of_distances_is_that_of_their_rows(metric):
    X = naive.blobs(90)[0]
    new = np.random.default_rng(0).uniform(X.min(), X.max(), (40, 2))
    options = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    from_rows = SpanningTreeClustering(3, metric=metric).fit(X)
    from_matrix = SpanningTreeClustering(3, metric="precomputed").fit(pdist(X, metric, **options))
    distances = cdist(new, X, metric, **options)
    assert_array_equal(from_rows.labels_, from_matrix.labels_)
    assert_array_equal(from_rows.predict(new), from_rows.labels_[distances.argmin(axis=1)])
    assert_array_equal(from_matrix.predict(distances), from_rows.predict(new))
    with pytest.raises(ValueError, match="negative"):
        from_matrix.predict(-distances)


@given(n=st.integers(2, 40), levels=st.sampled_from([1, 2, 5, 10**6]), data=st.data())
def test_every_cut_has_exactly_k_clusters_and_refines_the_last(n, levels, data):
    X = np.random.default_rng(n).integers(levels, size=(n, 2))
    k = data.draw(st.integers(2, n))
    has_enough_rows = k <= len(np.unique(X, axis=0))
    with nullcontext() if has_enough_rows else pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        model = SpanningTreeClustering(k).fit(X)
    assert set(model.labels_) == set(range(k))
    assert len(set(zip(model.labels_, cut(model.linkage_matrix_, k - 1), strict=True))) == k
    if has_enough_rows:  # so equal rows stay together
        assert_array_equal(model.predict(X), model.labels_)


def test_piles_of_copies_are_clusters_and_stray_rows_are_not():
    X = np.concatenate([np.repeat([0, 1, 2], 40), [50, 53, 57, 70, 90]])[:, None]
    assert_array_equal(SpanningTreeClustering(3).fit(X).labels_[:120], X[:120, 0])


def test_rounding_makes_no_clusters():
    truth = np.repeat([0, 1], [6000, 150])
    X = np.round(2 * np.random.default_rng(0).normal(size=(len(truth), 2)) + 18 * truth[:, None])
    assert_array_equal(SpanningTreeClustering(2).fit(X).labels_, truth)


@pytest.mark.parametrize(("min_samples", "message"), [(0, "at least 1"), (2.5, "whole"), (9, "more than")])
def test_a_bad_min_samples_is_named(min_samples, message):
    with pytest.raises(ValueError, match=f"min_samples.*{message}"):
        SpanningTreeClustering(min_samples=min_samples).fit(np.eye(5))
