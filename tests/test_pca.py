import numpy as np
import pytest
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gputax import PCA

ATTRIBUTES = (
    "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_ noise_variance_"
)


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 5


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(("n", "d", "wanted"), [(200, 6, None), (200, 21, 0.9), (12, 40, 5)])
def test_agrees_with_scikit_learn(route, n, d, wanted, whiten):
    X = correlated(n, d)
    ours, theirs = (
        kind(wanted, whiten=whiten, svd_solver="full").fit(X) for kind in (PCA, sklearn.decomposition.PCA)
    )
    for name in ATTRIBUTES.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    assert_allclose(scores := ours.transform(X), theirs.transform(X), atol=1e-9)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    assert_allclose(ours.loadings_, theirs.components_.T * theirs.explained_variance_**0.5, atol=1e-9)
    if not whiten:
        assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)
        assert_allclose(ours.score_samples(X), theirs.score_samples(X))


def test_the_worked_example():
    model = PCA.from_covariance([[1, 0.5], [0.5, 2]])
    assert_allclose(model.explained_variance_, [2.2071, 0.7929], atol=5e-5)
    assert_allclose(model.components_[0], [0.3827, 0.9239], atol=5e-5)
    assert_allclose(model.explained_variance_ratio_[0], 0.7357, atol=5e-5)


@given(n=st.integers(2, 30), d=st.integers(1, 12), standardize=st.booleans())
def test_all_components_are_orthonormal_and_lose_nothing(n, d, standardize):
    X = correlated(n, d, n)
    model = PCA(standardize=standardize).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(n, d)), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-10)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), model.explained_variance_, atol=1e-10)


def test_standardize_analyses_the_correlations(route):
    X = np.column_stack([correlated(100, 4) * [1e-8, 1, 1e3, 1e8], np.full(100, 0.1)])
    expected = np.linalg.eigvalsh(np.corrcoef(X[:, :4].T))[::-1]
    assert_allclose(PCA(standardize=True).fit(X).explained_variance_, [*expected, 0], atol=1e-12)


@pytest.mark.parametrize("deviations", [[3, 1, 0.2], [1e3, 1, 0.02]])
def test_float32_far_from_the_origin(route, deviations):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(100_000, 3)) * deviations @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 1e4).astype(
        "f4"
    )
    model = PCA().fit(X)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T, dtype=float))[::-1], rtol=1e-4)
    assert_allclose(model.explained_variance_, np.square(deviations), rtol=0.02)
    assert abs(model.transform(X)[:, 2].mean(dtype=float)) < 1e-5


def test_small_variances_survive_beside_huge_ones(route):
    X = correlated(300, 4) * [1e-5, 1e5, 1, 1e-2]
    expected = np.linalg.svd((X - X.mean(axis=0))[:, [1, 2, 3, 0]], compute_uv=False)
    model = PCA(whiten=True).fit(X)
    assert_allclose(model.singular_values_, expected, rtol=1e-6)
    assert_allclose(model.transform(X).std(axis=0, ddof=1), 1, rtol=1e-6)


def test_signs_do_not_depend_on_row_order(route, dtype):
    X, rng = correlated(200, 2).astype(dtype), np.random.default_rng(0)
    for _ in range(8):
        assert (PCA(standardize=True).fit(rng.permutation(X)).components_[:, 0] > 0).all()


def test_whitening_does_not_blow_up_an_empty_direction(route, dtype):
    X = correlated(100, 2)
    scores = PCA(whiten=True).fit_transform(np.column_stack([X, X.sum(axis=1)]).astype(dtype))
    assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PCA(4).fit(correlated(9, 3)), "count from 1 to 3"),
        (lambda: PCA().fit([[1, 2]]), "at least 2 rows"),
        (lambda: PCA.from_covariance([[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: PCA.from_covariance([[1, 2], [2, 1]]), "negative eigenvalue"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
