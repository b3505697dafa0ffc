import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gputax import FuzzyCMeans, KMeans
from tests import naive


@pytest.mark.many_kernels
@pytest.mark.parametrize("m", [1.5, 2, 3])
def test_a_fit_is_a_fixed_point_of_the_definition(route, m):
    X, weights = naive.blobs(150, apart=5)[0], np.linspace(1, 3, 150)
    model = FuzzyCMeans(3, m=m, tol=1e-20, random_state=0).fit(X, sample_weight=weights)
    memberships, costs = naive.fuzzy(X, model.cluster_centers_, m)
    pulls = memberships**m * weights[:, None]
    assert_allclose(model.cluster_centers_, pulls.T @ X / pulls.sum(axis=0)[:, None], atol=1e-8)
    assert_allclose(model.predict_proba(X), memberships)
    assert_allclose([model.objective_, -model.score(X)], [weights @ costs, costs.sum()])
    assert_array_equal(model.labels_, memberships.argmax(axis=1))


def test_iris_keeps_m_2():
    model = FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    assert model.m_ == 2
    assert_allclose(model.objective_, 60.5057, atol=1e-3)


def test_m_1_is_k_means(route):
    X, _ = naive.blobs(apart=3)
    model, hard = FuzzyCMeans(3, m=1, init=X[:3], tol=0).fit(X), KMeans(3, init=X[:3], tol=0).fit(X)
    assert_array_equal(model.cluster_centers_, hard.cluster_centers_)
    assert_array_equal(model.predict_proba(X), np.eye(3)[hard.labels_])


@pytest.mark.many_kernels
@pytest.mark.parametrize("m", [1 + 1e-9, 1.05, 40])
def test_extreme_m_and_rows_on_centres_stay_finite(route, m):
    X, truth = naive.blobs(90)
    model = FuzzyCMeans(3, m=m, random_state=0).fit(X.astype("f4"))
    assert naive.same_partition(model.labels_, truth)
    assert_allclose(model.predict_proba(X.astype("f4")).sum(axis=1), 1, rtol=1e-6)
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(3))


@pytest.mark.parametrize("n", [1000, 20_000])
def test_auto_lowers_m_in_many_dimensions(n):
    X, truth = naive.blobs(n, 50, 10, apart=9)
    start = np.array([X[truth == j].mean(axis=0) for j in range(10)])
    model = FuzzyCMeans(10, init=start, backend="numpy").fit(X)
    assert 1 < model.m_ < 2
    assert adjusted_rand_score(model.labels_, truth) > 0.99
    with pytest.warns(ConvergenceWarning, match="collapsed at m=2"):
        FuzzyCMeans(10, m=2, init=start, backend="numpy").fit(X)


def test_digits_do_not_collapse():
    X, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(FuzzyCMeans(10, random_state=0).fit(X).labels_, truth) > 0.55


def test_equal_starting_centres_are_parted(route):
    X, truth = naive.blobs(90)
    assert naive.same_partition(FuzzyCMeans(3, init=X[[0, 0, 1]]).fit(X).labels_, truth)


@pytest.mark.parametrize(("m", "message"), [(0.5, "at least 1"), ("high", "at least 1"), (1e4, "too large")])
def test_bad_m(m, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMeans(3, m=m).fit(naive.blobs()[0])
