"""Agglomeration, and what is done with a linkage matrix."""

import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy
from scipy.spatial.distance import pdist, squareform

import gputax
from gputax import AgglomerativeClustering, CombinedClustering
from gputax.hierarchy import (
    agglomeration,
    assign,
    cophenetic,
    cophenetic_correlation,
    cut,
    diana,
    linkage,
    partition_count,
    to_newick,
)
from gputax.hierarchy.agglomeration import SCIPY_FROM
from tests import naive
from tests.naive_trees import check_merges

IN_SCIPY = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
METHODS = [*IN_SCIPY, "flexible", (0.3, 0.6, 0.1, 0.2)]
A = np.array([4, 13, 24, 12, 8, 10, 22, 11, 10, 7, 3, 9, 6, 18, 8.5])
B = np.array([1, 2, 3, 2, 3, 4, 3, 0.5, 3, 4])


@pytest.fixture(autouse=True)
def own_trees(monkeypatch):
    """Small trees are handed to SciPy, which would then be compared with itself."""
    monkeypatch.setattr(agglomeration, "SCIPY_FROM", np.inf)


def linkage_on_the_default_route(monkeypatch, *arguments):
    monkeypatch.undo()
    monkeypatch.setattr(agglomeration, "SCIPY_FROM", np.inf)
    return linkage(*arguments, backend="numpy")


@pytest.mark.parametrize(
    ("method", "heights"),
    [("single", [3, 4, 6, 8, 8.5]), ("complete", [3, 4, 7, 10, 24]), ("average", [3, 4, 6.5, 9, 14.1667])],
)
def test_matrix_a(route, method, heights):
    for Z in (linkage(A, method), linkage(squareform(A), method, "precomputed")):
        assert Z[:, :2].tolist() == [[2, 4], [0, 1], [3, 6], [5, 7], [8, 9]]
        assert_allclose(Z[:, 2], heights, atol=5e-5)


def test_matrix_b(route):
    assert linkage(B, "weighted")[:, 2].tolist() == [0.5, 1, 2.5, 3.25]
    assert len(set(cut(linkage(B), 2))) == 2


@pytest.mark.many_kernels
@pytest.mark.parametrize("method", IN_SCIPY)
@pytest.mark.parametrize(("n", "d"), [(2, 1), (140, 17)])
def test_agrees_with_scipy(route, method, n, d):
    X = naive.blobs(n, d)[0]
    condensed = pdist(X)
    expected = scipy.linkage(X, method)
    assert_allclose(linkage(X, method), expected, rtol=1e-12)
    assert_allclose(linkage(condensed, method), expected, rtol=1e-12)
    assert_array_equal(condensed, pdist(X))
    assert_allclose(linkage(X.astype("f4"), method), expected, rtol=1e-5)


@pytest.mark.many_kernels
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "canberra", "mahalanobis"])
@pytest.mark.parametrize("method", ["single", "average"])
def test_other_metrics(route, method, metric):
    X = naive.blobs(70, 5)[0]
    assert_allclose(linkage(X, method, metric), scipy.linkage(X, method, metric), rtol=1e-10)


@pytest.mark.parametrize("method", METHODS, ids=str)
@settings(max_examples=8)
@given(n=st.integers(2, 45), levels=st.sampled_from([1, 2, 4, 1000]), from_rows=st.booleans())
def test_every_merge_is_a_closest_pair_even_with_ties(route, method, n, levels, from_rows):
    X = np.random.default_rng(n).integers(0, levels, (n, 2)).astype(float)
    Z = linkage(X if from_rows else pdist(X), method)
    check_merges(Z, squareform(pdist(X)), method)
    assert scipy.is_valid_linkage(Z)
    assert [len(set(cut(Z, k))) for k in range(1, n + 1)] == list(range(1, n + 1))
    if method not in ("centroid", "median") and isinstance(method, str):
        U = squareform(cophenetic(Z))
        assert (U[:, None] <= np.maximum(U[:, :, None], U) * (1 + 1e-12)).all()


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_one_rule_for_ties_on_every_route(route, method, monkeypatch):
    X = np.random.default_rng(0).integers(0, 4, (60, 2)).astype(float)
    found = linkage(X, method)
    assert_allclose(found, linkage_on_the_default_route(monkeypatch, X, method), rtol=1e-12)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("method", "metric"),
    [("single", "chebyshev"), *((each, "euclidean") for each in ("single", "ward", "centroid"))],
)
@pytest.mark.parametrize("tied", [False, True])
def test_spatial_pruning_changes_nothing(small_trees, method, metric, tied, monkeypatch):
    X = naive.blobs(601, 2, 5, apart=30)[0]
    X = np.round(X * 2) if tied else X
    found = linkage(X, method, metric)
    if tied and method != "single":  # rounding a centre can make or break a tie
        check_merges(found, squareform(pdist(X)), method)
    else:
        assert_allclose(found, linkage_on_the_default_route(monkeypatch, X, method, metric), rtol=1e-12)


@pytest.mark.parametrize("method", ["single", "average", "ward", "median"])
@pytest.mark.parametrize(
    ("scale", "shift", "kind"),
    [(1, 1e4, "f4"), (1e-25, 0, "f4"), (1e25, 0, "f4"), (1, 1.7e9, "f8"), (1e200, 0, "f8")],
)
def test_far_groups_and_units(route, method, scale, shift, kind):
    X = naive.blobs(40, 9)[0] * scale
    X[::2] += shift
    X = X.astype(kind)
    expected = np.sort(scipy.linkage(X.astype(float) / scale, method)[:, 2]) * scale
    assert_allclose(np.sort(linkage(X, method)[:, 2]), expected, rtol=1e-5)
    assert_allclose(
        np.sort(linkage((pdist(X.astype(float) / scale) * scale).astype(kind), method)[:, 2]),
        expected,
        rtol=1e-5,
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", [*METHODS[:-1], "diana"])
@pytest.mark.parametrize("X", [np.ones((3000, 2)), np.arange(2100.0)[:, None] ** 2], ids=["equal", "chain"])
def test_equal_rows_and_chains_need_no_recursion(method, X):
    Z = diana(X, backend="numpy") if method == "diana" else linkage(X, method, backend="numpy")
    if method in IN_SCIPY:
        assert_allclose(np.sort(Z[:, 2]), np.sort(scipy.linkage(X, method)[:, 2]))
    assert len(set(cut(Z, 7))) == 7
    assert to_newick(Z).count(",") == len(X) - 1
    assert cophenetic(Z).max() == Z[:, 2].max()


@pytest.mark.parametrize("method", ["single", "ward", "centroid", "average"])
def test_memory(method):
    X = naive.blobs(3000, 10)[0].astype("f4")
    linkage(X, method, backend="numpy")
    tracemalloc.start()
    linkage(X, method, backend="numpy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1.15 if method == "average" else 0.15) * 4 * len(X) ** 2 / 2


@pytest.mark.parametrize("method", ["average", "centroid"])
def test_cuts_and_cophenetics_agree_with_scipy(route, method):
    X = naive.blobs(600 if route == "plain" else 50, 3)[0]
    Z = scipy.linkage(X, method)
    for height in (0, *np.quantile(Z[:, 2], [0.3, 0.8]), Z[-3, 2], np.inf):
        assert naive.same_partition(cut(Z, height=height), scipy.fcluster(Z, height, "distance"))
    correlation, expected = scipy.cophenet(Z, pdist(X))
    assert_array_equal(cophenetic(Z), expected)
    assert_allclose([cophenetic_correlation(Z, X), cophenetic_correlation(Z, pdist(X))], correlation)
    assert sorted(scipy.dendrogram(linkage(X, method), no_plot=True)["leaves"]) == list(range(len(X)))


def test_large_trees_take_the_compiled_loops():
    X = np.random.default_rng(0).random((40_000, 1))
    Z = linkage(X, backend="numpy")
    gaps = np.diff(np.sort(X[:, 0]))
    assert scipy.is_valid_linkage(Z)
    assert_allclose(Z[:, 2], np.sort(gaps))
    assert naive.same_partition(cut(Z, height=2e-4)[X[:, 0].argsort()], np.cumsum(np.append(0, gaps > 2e-4)))


def test_labels_come_by_first_appearance():
    assert cut(linkage([[9], [0], [9.1], [5], [0.2]]), 3).tolist() == [0, 1, 0, 2, 1]


@pytest.mark.parametrize("cutting", [{"n_clusters": 5}, {"n_clusters": None, "distance_threshold": 6.0}])
def test_the_estimator_agrees_with_scikit_learn(route, cutting):
    X = naive.blobs(200)[0]
    ours = AgglomerativeClustering(compute_distances=True, **cutting).fit(X)
    theirs = sklearn.cluster.AgglomerativeClustering(compute_distances=True, **cutting).fit(X)
    assert naive.same_partition(ours.labels_, theirs.labels_) and ours.n_clusters_ == theirs.n_clusters_
    assert_array_equal(ours.children_, theirs.children_)
    assert_allclose(ours.distances_, theirs.distances_)
    for given_as in (pdist(X), squareform(pdist(X))):
        assert_array_equal(
            AgglomerativeClustering(metric="precomputed", **cutting).fit_predict(given_as), ours.labels_
        )


def test_device_input(cupy):
    X, truth = naive.blobs(90)
    labels = AgglomerativeClustering(3).fit_predict(cupy.asarray(X))
    assert_array_equal(labels.get(), truth)
    assert_array_equal(assign(cupy.asarray(X[:7] + 0.5), X, labels).get(), truth[:7])
    assert_allclose(
        linkage(cupy.asarray(squareform(pdist(X))), "average", "precomputed"), scipy.linkage(X, "average")
    )


@pytest.mark.parametrize("method", ["ward", "average", "centroid"])
def test_combined_is_exact_when_the_representatives_are_the_distinct_rows(route, method):
    rng = np.random.default_rng(0)
    X = naive.blobs(20, 3)[0][rng.integers(20, size=300)]
    model = CombinedClustering(4, n_representatives=24, linkage=method, random_state=0).fit(X)
    exact = scipy.linkage(X, method)
    assert_allclose(model.linkage_matrix_[:, 2], exact[-19:, 2])
    assert_array_equal(model.labels_, cut(exact, 4))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.weights_.sum() == 300 and scipy.is_valid_linkage(model.linkage_matrix_)


def test_combined_follows_shapes_that_k_means_cannot():
    rng = np.random.default_rng(0)
    angles = rng.random(30_000) * 2 * np.pi
    rings = np.arange(30_000) % 2
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + rings + rng.normal(0, 0.04, 30_000))[:, None]
    assert_array_equal(
        CombinedClustering(2, n_representatives=200, linkage="single", random_state=0).fit_predict(X), rings
    )


def test_partition_count():
    assert partition_count(60, 2) == 2**59 - 1
    assert f"{partition_count(100, 5):.3e}" == "6.574e+67"
    assert [partition_count(4, g) for g in range(6)] == [0, 1, 7, 6, 1, 0]
    assert partition_count(np.int64(0), 0) == 1


def test_newick_quotes_what_a_reader_would_misread():
    Z = linkage([[0], [1], [3], [7]])
    assert to_newick(Z) == "(3:4.0,(2:2.0,(0:1.0,1:1.0):1.0):2.0);"
    assert (
        to_newick(Z, ["a b", "it's (x)", "[c_d]", "E1"])
        == "(E1:4.0,('[c_d]':2.0,('a b':1.0,'it''s (x)':1.0):1.0):2.0);"
    )


def test_rounding_noise_in_a_matrix_is_forgiven(route):
    rows = naive.blobs(20, 6)[0]
    noisy = 1 - np.corrcoef(rows) - 1e-16 * np.tri(20)
    assert_allclose(linkage(noisy, "average", "precomputed"), scipy.linkage(rows, "average", "correlation"))


def spoiled(value, place=(1, 3)):
    square = squareform(A)
    square[place] = value
    return square


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linkage(spoiled(-1), metric="precomputed"), r"\[1, 3\] is negative"),
        (lambda: linkage(spoiled(np.nan), metric="precomputed"), r"\[1, 3\] is NaN"),
        (
            lambda: linkage(spoiled(5), metric="precomputed"),
            r"symmetric, but \[1, 3\] is 5 and \[3, 1\] is 22",
        ),
        (lambda: linkage(spoiled(1, (2, 2)), metric="precomputed"), "to itself must be 0"),
        (lambda: linkage(np.where(A == 22, np.inf, A)), r"\[1, 3\] is infinity"),
        (lambda: linkage(A[:-1]), "no n gives 14"),
        (lambda: linkage(np.ones((3, 2)), metric="precomputed"), "square or condensed"),
        (lambda: linkage(np.eye(3), "ward", "cityblock"), "Euclidean distances only"),
        (lambda: linkage(np.eye(3), "centroid", "cosine"), "Euclidean distances only"),
        (lambda: linkage(np.eye(3), "nearest"), "must be one of"),
        (lambda: linkage(A, "flexible", beta=1), "beta must be"),
        (lambda: linkage(A, (0.1, 0.1, -9, 0)), "negative distance"),
        (lambda: linkage([[1, 2]]), "At least 2 objects"),
        (lambda: cut(linkage(A), 7), "more than the number of rows"),
        (lambda: cut(linkage(A)), "either n_clusters or height"),
        (lambda: cut([[0, 1, 1, 2], [0, 3, 2, 3]], 2), "not a tree"),
        (lambda: AgglomerativeClustering(distance_threshold=1).fit(np.eye(3)), "must be None"),
    ],
)
def test_errors_name_the_cause(route, call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"2,000,000 rows \(single, ward.* need none\) needs 7,450.6 GiB"):
        linkage(np.zeros((2_000_000, 1), "f4"), "average", backend="numpy")


@pytest.mark.parametrize(
    "method", ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
)
@pytest.mark.parametrize("shape", ["generic", "wide", "grid", "twins"])
def test_the_shortcuts_for_small_tables_change_no_tree(method, shape, monkeypatch):
    X = np.random.default_rng(0).normal(size=(60, 70 if shape == "wide" else 3))
    X = {"grid": X.round(), "twins": np.vstack([X, X[-2:]])}.get(shape, X)
    with monkeypatch.context() as patch:
        patch.setattr(agglomeration, "SCIPY_FROM", SCIPY_FROM)
        quick = gputax.hierarchy.linkage(X, method)
    wide = gputax.hierarchy.linkage(X, method)
    monkeypatch.setattr("gputax.hierarchy.agglomeration._is_wide", lambda source: False)
    assert_allclose([quick, wide], [gputax.hierarchy.linkage(X, method)] * 2, rtol=1e-12)


@pytest.mark.parametrize("method", IN_SCIPY)
def test_a_tree_that_is_handed_to_scipy_follows_the_definition(method, monkeypatch):
    monkeypatch.setattr(agglomeration, "SCIPY_FROM", SCIPY_FROM)
    monkeypatch.setattr(agglomeration, "from_edges", lambda *merges: pytest.fail("it was not handed over"))
    X = naive.blobs(40, 3)[0]
    check_merges(linkage(X, method, backend="numpy"), squareform(pdist(X)), method)


def test_optimal_ordering(route):
    X = np.random.default_rng(0).normal(size=(30, 3))
    assert_allclose(
        gputax.hierarchy.linkage(X, "ward", optimal_ordering=True),
        scipy.linkage(X, "ward", optimal_ordering=True),
    )
