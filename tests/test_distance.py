import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy

from gputax.distance import cdist, nearest, pdist
from gputax.formulas.metrics import METRICS
from tests import naive

BINARY = ("jaccard", "dice", "rogerstanimoto", "sokalsneath")


def rows(n, d, metric="", seed=0):
    rng = np.random.default_rng([n, seed])
    return (rng.random((n, d)) < 0.6) * 1.0 if metric in BINARY else np.round(rng.normal(size=(n, d)), 1)


@pytest.mark.many_kernels
@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"manhattan", "l1", "l2", "gower"}))
def test_every_metric_agrees_with_scipy(route, metric):
    X, Y, options = rows(67, 19, metric), rows(35, 19, metric), {"p": 3} if metric == "minkowski" else {}
    assert_allclose(cdist(X, Y, metric, **options), scipy.cdist(X, Y, metric, **options), rtol=1e-11)
    found = pdist(X.astype("f4"), metric, **options)
    assert found.dtype == np.float32
    assert_allclose(found, scipy.pdist(X.astype("f4").astype(float), metric, **options), rtol=1e-5)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "metric", ["euclidean", "chebyshev", "minkowski", "correlation", "hamming", "jaccard"]
)
def test_feature_weights(route, metric):
    X, options = rows(20, 9, metric), {"w": np.arange(9) % 4} | ({"p": 0.5} if metric == "minkowski" else {})
    assert_allclose(pdist(X, metric, **options), scipy.pdist(X, metric, **options), rtol=1e-11)


def test_given_variances_and_inverse_covariance(route):
    X, VI = rows(20, 4), np.cov(rows(30, 4).T)
    assert_allclose(pdist(X, "mahalanobis", VI=VI), scipy.pdist(X, "mahalanobis", VI=VI))
    assert_allclose(pdist(X, "seuclidean", V=np.diag(VI)), scipy.pdist(X, "seuclidean", V=np.diag(VI)))


@given(n=st.integers(1, 270), m=st.integers(1, 270), d=st.sampled_from([1, 3, 4, 15, 16, 17, 33]))
def test_any_shape_and_the_axioms(route, n, m, d):
    X, Y = rows(n, d).astype("f4"), rows(m, d, seed=1).astype("f4")
    assert_allclose(cdist(X, Y), np.sqrt(naive.squares(X, Y)), rtol=1e-6)
    square = cdist(X, X)
    assert_array_equal(square, square.T)
    assert_array_equal(scipy.squareform(pdist(X)), square)
    assert_array_equal(cdist(X[n // 2 :], X), square[n // 2 :])  # no result depends on its batch


@given(n=st.integers(2, 150), k=st.sampled_from([1, 2, 5, 32, 33, 70]), own=st.booleans())
def test_nearest_equals_a_stable_sort(backend, monkeypatch, n, k, own):
    monkeypatch.setattr(type(backend), "scratch", 1 << 12)
    X, Y = np.round(rows(n, 3)), np.round(rows(140, 3))  # many ties
    matrix = scipy.cdist(X, X if own else Y) + (np.diag([np.inf] * n) if own else 0)
    k = min(k, n - 1) if own else k
    distances, indices = nearest(X, None if own else Y, k)
    assert_array_equal(indices, matrix.argsort(axis=1, kind="stable")[:, :k])
    assert_allclose(distances, np.sort(matrix, axis=1)[:, :k])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev"])
@pytest.mark.parametrize("own", [True, False])
def test_nearest_by_a_tree_keeps_the_rule_for_ties(metric, own):
    X = np.round(np.random.default_rng(0).normal(size=(5000, 2)) * 12)
    asking = X if own else X[:2000] + 0.5
    matrix = scipy.cdist(asking[:400], X, metric)
    np.fill_diagonal(matrix, np.inf if own else matrix.diagonal())
    distances, indices = nearest(asking, None if own else X, 3, metric, backend="numpy")
    assert_array_equal(indices[:400], matrix.argsort(axis=1, kind="stable")[:, :3])
    assert_allclose(distances[:400], np.sort(matrix, axis=1)[:, :3])


def test_nothing_near_enough(route):
    distances, indices = nearest([[0.0], [1], [5]], k=2, metric="manhattan", max_distance=4)
    assert indices.tolist() == [[1, -1], [0, 2], [1, -1]]
    assert distances.tolist() == [[1, np.inf], [1, 4], [4, np.inf]]


def test_far_groups_in_float32(route):
    X = rows(80, 5).astype("f4") + np.float32(1e4) * (np.arange(80) % 2)[:, None].astype("f4")
    assert_allclose(cdist(X, X), np.sqrt(naive.squares(X, X)), rtol=1e-6)


@pytest.mark.parametrize(("unit", "kind"), [(1e20, "f4"), (1e-30, "f4"), (1e200, "f8"), (1e-200, "f8")])
def test_units_do_not_matter(route, unit, kind):
    X = (np.array([[0, 0], [3, 4], [4, 3]]) * unit).astype(kind)
    assert_allclose(pdist(X)[0], 5 * unit, rtol=1e-6)
    assert_allclose(pdist(X, "minkowski", p=400)[0], 4 * unit, rtol=1e-6)
    assert_allclose(pdist(X, "cosine")[2], 1 / 25, rtol=1e-5)


def test_small_integers_do_not_wrap(route):
    found = pdist(np.array([[3, 250, 17], [200, 5, 90]], np.uint8))
    assert found.dtype == np.float32
    assert_allclose(found, 322.7, atol=0.05)


def test_mahalanobis_ignores_a_dependent_column(route, dtype):
    X = rows(60, 4).astype(dtype)
    wider = np.column_stack([X, X[:, 0] + X[:, 1], np.full(60, 3, dtype)])
    assert_allclose(pdist(wider, "mahalanobis"), scipy.pdist(X, "mahalanobis"), rtol=2e-5)


def test_masks_and_rows_of_zeros(route):
    X = np.array([[255, 255, 0], [255, 0, 0], [0, 0, 0], [0, 0, 0]], np.uint8)
    assert_allclose(pdist(X, "dice"), [1 / 3, 1, 1, 1, 1, 0], rtol=1e-6)
    assert_allclose(pdist(X, "cosine"), [1 - 0.5**0.5, 1, 1, 1, 1, 0], rtol=1e-6)
    assert pdist(X, "braycurtis")[-1] == pdist(X, "canberra")[-1] == pdist(X, "jaccard")[-1] == 0


def test_out(route, tmp_path):
    X = rows(40, 3)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float64, (40, 40))
    assert cdist(X, X, out=out) is out
    assert_allclose(out, scipy.cdist(X, X))
    assert_allclose(pdist(X, out=np.empty(780, "f4")), scipy.pdist(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: cdist(X, X[:, :2]), ValueError, "3 columns but Y has 2"),
        (lambda X: cdist(X, X * np.inf), ValueError, "Y contains infinity at row 0"),
        (lambda X: pdist(X, "hamster"), ValueError, "metric must be one of"),
        (lambda X: pdist(X, p=3), TypeError, "takes w, not 'p'"),
        (lambda X: pdist(X, w=[1, -1, 1]), ValueError, "negative weight"),
        (lambda X: pdist(X, "mahalanobis"), ValueError, "too few"),
        (lambda X: cdist(X, X, out=X), ValueError, "overlaps"),
        (lambda X: cdist(X, X, out=np.empty(9)), ValueError, r"shape \(3, 3\)"),
        (lambda X: nearest(X, k=3), ValueError, "only 2 rows"),
        (lambda X: pdist(np.broadcast_to(X[0], (10**7, 3))), MemoryError, "10,000,000 rows needs"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(1.0, 10).reshape(3, 3))
