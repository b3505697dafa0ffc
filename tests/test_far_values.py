"""Given a spare cluster for each group of far rows, the rest is fitted as if those rows were absent."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone

import gputax
from gputax import FuzzyCMeans, GaussianMixture, KMeans, KMedoids, validity
from gputax.backend.selection import NUMPY_BACKEND
from gputax.data.bulk import find_bulk
from gputax.data.dataset import DenseDataset
from tests import naive

CODES = [-999, 99999999, 2**31 - 1, 1e12, 1e30, -3.4e38, 9.97e36]
PATTERNS = ["cell", "row", "several", "share"]
KINDS = ["full", "tied", "diag", "spherical"]
SPOILT = {
    "code": st.sampled_from(CODES),
    "pattern": st.sampled_from(PATTERNS),
    "precision": st.sampled_from(["f4", "f8"]),
}


def spoilt(code, pattern, precision="f8", n=300, apart=10):
    """Three clusters with far values; which rows are whole; their true labels; and the far groups' count."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=n)
    X = apart * np.array([[0, 0, 0], [1, 0, 1], [0, 1, 2]])[truth] + rng.normal(size=(n, 3))
    if pattern == "cell":
        X[5, 0] = code
    elif pattern == "row":
        X[0] = code
    elif pattern == "share":
        X[3::20, 1] = code
    else:
        X[[7, 90, 201], [0, 1, 0]] = np.roll(CODES, CODES.index(code))[:5:2]
    whole = (abs(X) < 900).all(axis=1)
    return X.astype(precision), whole, truth[whole], 3 if pattern == "several" else 1


def clusters_of(labels, whole, truth):
    """The label of each true cluster, which must hold its rows and no others."""
    labels = np.asarray(labels)
    assert naive.same_partition(labels[whole], truth)
    assert not set(labels[whole]) & set(labels[~whole])
    return [labels[whole][truth == j][0] for j in range(3)]


def means_of(X, truth, weights):
    return [np.average(X[truth == j], axis=0, weights=weights[truth == j]) for j in range(3)]


@given(**SPOILT, shift=st.sampled_from([0, 300]), scale=st.sampled_from([1e-9, 1]), unit_free=st.booleans())
def test_far_rows_are_told_from_the_bulk(code, pattern, precision, shift, scale, unit_free):
    X, whole, *_ = spoilt(code, pattern, precision)
    table = DenseDataset.from_array((X + shift) * scale, NUMPY_BACKEND)
    assert_array_equal(find_bulk(table, unit_free).far_rows(table), ~whole)


@pytest.mark.parametrize("unit_free", [False, True])
def test_tails_indicators_and_sparse_features_are_not_far(unit_free):
    rng = np.random.default_rng(0)
    for X in (
        rng.lognormal(0, 2, (50_000, 2)),
        rng.random((500, 3)) < 0.02,
        rng.random((500, 3)) * (rng.random((500, 3)) < 0.05),
        np.ones((5, 2)),
    ):
        assert find_bulk(DenseDataset.from_array(X.astype(float), NUMPY_BACKEND), unit_free) is None


@given(**SPOILT, kind=st.sampled_from(KINDS), weighted=st.booleans())
def test_mixture(code, pattern, precision, kind, weighted):
    X, whole, truth, groups = spoilt(code, pattern, precision)
    weights = 1 + weighted * (np.arange(len(X)) % 3)
    model = GaussianMixture(3 + groups, covariance_type=kind, random_state=0).fit(X, sample_weight=weights)
    found = clusters_of(model.predict(X), whole, truth)
    rows, weights = X[whole].astype(float), weights[whole]
    full = np.array([np.cov(rows[truth == j].T, ddof=0, aweights=weights[truth == j]) for j in range(3)])
    variances = np.diagonal(full, axis1=1, axis2=2)
    expected = {
        "full": full,
        "tied": np.average(full, axis=0, weights=np.bincount(truth, weights)),
        "diag": variances,
        "spherical": variances.mean(axis=1),
    }
    assert_allclose(model.means_[found], means_of(rows, truth, weights), atol=1e-5)
    assert_allclose(
        model.covariances_ if kind == "tied" else model.covariances_[found], expected[kind], atol=1e-5
    )


@pytest.mark.parametrize("kind", KINDS[:3])
def test_mixture_with_a_code_that_is_small_beside_other_features(kind):
    X, whole, truth, _ = spoilt(-999, "cell")
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X * [1, 1e5, 1e5])
    clusters_of(model.labels_, whole, truth)


@pytest.mark.parametrize("code", [99999999, -3.4e38])
def test_a_component_that_holds_a_far_row_keeps_its_other_features(route, code):
    X = spoilt(code, "cell", "f4")[0]
    assert_allclose(GaussianMixture().fit(X).covariances_[0], np.cov(X.T, ddof=0), rtol=1e-5)


@pytest.mark.parametrize("code", [2**31 - 1, -3.4e38])
def test_a_revived_component_takes_the_far_row(code):
    X, whole, truth, _ = spoilt(code, "cell")
    model = GaussianMixture(4, means_init=[[0, 0, 0], [10, 0, 10], [0, 10, 20], [500, 500, 500]])
    clusters_of(model.fit_predict(X), whole, truth)


@given(**SPOILT, metric=st.sampled_from(["euclidean", "mahalanobis", "within"]))
def test_k_means(code, pattern, precision, metric):
    X, whole, truth, groups = spoilt(code, pattern, precision)
    weights = 1.0 + np.arange(len(X)) % 3
    model = KMeans(3 + groups, metric=metric, n_init=2, random_state=0).fit(X, sample_weight=weights)
    found = clusters_of(model.labels_, whole, truth)
    assert_allclose(model.cluster_centers_[found], means_of(X[whole], truth, weights[whole]), atol=1e-4)
    for label in set(model.labels_[~whole]):
        own = model.labels_ == label
        mean = np.average(X[own], axis=0, weights=weights[own])
        assert_allclose(model.cluster_centers_[label], mean, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("estimator", [KMeans, FuzzyCMeans])
@pytest.mark.parametrize("code", [2**31 - 1, 1e30])
def test_the_iteration_takes_the_same_steps(route, estimator, code):
    X, whole, *_ = spoilt(code, "share", apart=1.5)
    start = X[:3]
    clean = estimator(3, init=start).fit(X[whole])
    model = estimator(4, init=np.vstack([start, X[3] * (1 + 2e-16)])).fit(X)
    assert model.n_iter_ == clean.n_iter_
    assert_allclose(model.cluster_centers_[:3], clean.cluster_centers_, atol=1e-6)
    assert model.cluster_centers_[3, 1] == code


@pytest.mark.parametrize("seed", range(6))
def test_a_sample_keeps_far_rows_of_every_size(seed):
    X, whole, truth, _ = spoilt(1e12, "several", n=9000)
    clusters_of(KMeans(6, random_state=seed).fit(X).labels_, whole, truth)


MODELS = [
    GaussianMixture(6),
    KMeans(6, metric="within", n_init=1),
    FuzzyCMeans(6),
    gputax.CombinedClustering(6, n_representatives=20),
]


@pytest.mark.parametrize("model", [*MODELS, KMedoids(6)], ids=repr)
def test_every_route(route, model):
    X, whole, truth, _ = spoilt(-999, "several", "f4")
    clusters_of(clone(model).set_params(random_state=0).fit_predict(X), whole, truth)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_streamed_rows(model):
    X, whole, truth, _ = spoilt(-999, "several", "f4")
    blocks = da.from_array(X, chunks=(150, 3))
    clusters_of(clone(model).set_params(random_state=0).fit_predict(blocks), whole, truth)


@pytest.mark.parametrize("code", [1e30, -3.4e38, 9.97e36])
def test_no_swap_of_medoids_is_left(route, code):
    X = np.random.default_rng(0).normal(size=(600, 8))
    X[::6, 1] = code * np.resize([1, 0.3, 0.07], 100)
    medoids = KMedoids(6, random_state=0).fit(X).medoid_indices_
    distances = cdist(X, X)
    cost = distances[medoids].min(axis=0).sum()
    for leaving in range(6):
        others = distances[np.delete(medoids, leaving)].min(axis=0)
        assert np.minimum(distances, others).sum(axis=1).min() > cost * (1 - 1e-9)


def test_batches():
    X, whole, truth, _ = spoilt(1e30, "share")
    model = KMeans(4, random_state=0)
    for batch in np.split(X, 5):
        model.partial_fit(batch)
    found = clusters_of(model.predict(X), whole, truth)
    assert_allclose(model.cluster_centers_[found], means_of(X[whole], truth, np.ones(len(truth))))


@pytest.mark.parametrize(("code", "pattern"), [(-999, "share"), (-3.4e38, "several")])
def test_som(route, code, pattern):
    X, whole, _, groups = spoilt(code, pattern)
    model, clean = (gputax.SelfOrganizingMap((4, 4)).fit(each) for each in (X, X[whole]))
    spare = np.unique(model.labels_[~whole])
    assert len(spare) == groups and not set(spare) & set(model.labels_[whole])
    assert_allclose(np.delete(model.weights_, spare, 0), np.delete(clean.weights_, spare, 0), atol=1e-3)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("code", "pattern", "precision"), [(-999, "share", "f8"), (1e12, "cell", "f4"), (-3.4e38, "row", "f4")]
)
def test_sammon(route, code, pattern, precision):
    X, whole, *_ = spoilt(code, pattern, precision, n=60)
    points = gputax.SammonMapping().fit_transform(X).astype(float)
    clean = gputax.SammonMapping().fit_transform(X[whole])
    given = pdist(X[whole])
    ours, least = (((given - pdist(each)) ** 2 / given).sum() for each in (points[whole], clean))
    assert ours < 1.02 * least
    assert_allclose(cdist(points[~whole], points[whole]), cdist(X[~whole], X[whole]), rtol=0.02)


@pytest.mark.parametrize("estimator", [KMeans(), GaussianMixture(), KMedoids(metric="cityblock")], ids=repr)
@pytest.mark.parametrize(("code", "pattern"), [(1e12, "cell"), (-999, "share"), (1e30, "several")])
def test_choose_k(estimator, code, pattern):
    X, _, _, groups = spoilt(code, pattern)
    choice = validity.choose_k(X, estimator, range(1, 8))
    assert choice.best_k == 3 + groups
    assert choice.table["k"].tolist() == list(range(1 + groups, 8))


def test_choose_k_from_a_matrix_on_a_device_and_without_room(cupy):
    X = spoilt(1e12, "cell", n=90)[0]
    assert validity.choose_k(cdist(X, X), KMedoids(metric="precomputed"), range(1, 6)).best_k == 4
    assert validity.choose_k(cupy.asarray(X), k_range=[2, 4]).best_k == 4
    assert validity.choose_k(X, k_range=[1, 2, 3]).best_k == 3


def test_noise_gains_no_structure():
    X = spoilt(1e12, "cell", apart=0)[0]
    assert validity.choose_k(X, k_range=range(1, 6)).best_k == 1


@pytest.mark.parametrize("n", [45, 600])
def test_clusters_that_are_far_away_are_still_counted(n):
    X = np.vstack([naive.blobs()[0], naive.blobs(n, seed=1)[0] + 1e12])
    assert validity.choose_k(X, k_range=range(1, 9)).best_k == 6


@pytest.mark.parametrize("method", ["bootstrap", "subsample", "addition"])
def test_stability(method):
    X = spoilt(1e12, "several")[0]
    assert validity.stability(KMeans(6), X, method, n_repeats=5).jaccard.tolist() == [1] * 6


def test_small_far_clusters_stay_apart():
    truth = np.repeat([0, 1, 2], [500, 15, 15])
    X = np.array([[0, 0], [100, 100], [100, 115]])[truth] + np.random.default_rng(0).normal(size=(530, 2))
    assert gputax.validity.choose_k(X, gputax.GaussianMixture()).best_k == 3
    nodes = gputax.SelfOrganizingMap().fit(X).labels_
    assert not set(nodes[truth == 1]) & set(nodes[truth == 2])


def test_a_false_split_of_a_far_cluster_is_not_stable():
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(size=(500, 2)), rng.normal(size=(40, 2)) * 4 + [150, 0]])
    assert np.sort(gputax.validity.stability(gputax.KMeans(3), X).jaccard)[1] < 0.85
