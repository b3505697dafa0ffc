"""Gaussian mixtures: agreement with scikit-learn, the variance floor, and the starts."""

import numpy as np
import pytest
import sklearn.mixture
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import special_ortho_group
from sklearn.metrics import adjusted_rand_score

from gputax import GaussianMixture
from tests import naive

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


def fixed_start(X, covariance_type, k=3):
    """Arguments that leave nothing to chance, and that scikit-learn reads as we do."""
    d = X.shape[1]
    precisions = {
        "full": [np.eye(d)] * k,
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": covariance_type,
        "reg_covar": 1e-6,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k],
        "precisions_init": np.array(precisions[covariance_type]),
    }


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_the_same_start_gives_scikit_learns_model(route, covariance_type):
    X = naive.blobs(300, 4, 3, apart=5)[0] @ np.triu(np.ones((4, 4)))
    ours = GaussianMixture(**fixed_start(X, covariance_type)).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**fixed_start(X, covariance_type)).fit(X)
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "lower_bound_",
        "n_iter_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-11, err_msg=name)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-8, atol=1e-11, err_msg=name)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_weights_are_repeats(covariance_type):
    X, _ = naive.blobs(100, apart=4)
    counts = np.arange(100) % 4
    weighted = GaussianMixture(**fixed_start(X, covariance_type)).fit(X, sample_weight=counts)
    repeated = GaussianMixture(**fixed_start(X, covariance_type)).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.covariances_, repeated.covariances_)
    assert_allclose(weighted.bic(X, counts), repeated.bic(np.repeat(X, counts, axis=0)))


@given(seed=st.integers(0, 999), covariance_type=st.sampled_from(COVARIANCE_TYPES), rounded=st.booleans())
def test_the_likelihood_never_falls(seed, covariance_type, rounded):
    X = naive.blobs(80, 3, 4, 3, seed)[0]
    model = GaussianMixture(4, covariance_type=covariance_type, tol=1e-5, max_iter=9999, random_state=seed)
    assert np.diff(model.fit(np.round(X) if rounded else X).lower_bounds_).min() > -1e-10


def test_bic_finds_the_number_of_components():
    X, _ = naive.blobs()
    assert np.argmin([GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 7)]) == 2


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_grey_pixels_and_constant_columns(route, covariance_type):
    truth = np.arange(300) % 3
    grey = np.round(40 + 80 * truth + np.random.default_rng(0).normal(0, 6, 300))
    X = np.column_stack([grey, grey, grey, np.full(300, 255)]).astype(np.uint8)
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    assert naive.same_partition(model.labels_, truth)
    assert np.isfinite(model.score_samples(X)).all()


def test_a_collinear_column_changes_no_label(route, dtype):
    X, truth = naive.blobs()
    wider = np.column_stack([X, X.sum(axis=1)]).astype(dtype)
    assert naive.same_partition(GaussianMixture(3, random_state=0).fit(wider).labels_, truth)


def test_counts_do_not_collapse_onto_one_value():
    truth = np.arange(2000) % 2
    X = np.random.default_rng(0).poisson(np.array([[0.5, 8], [6, 1]])[truth])
    assert adjusted_rand_score(GaussianMixture(2, random_state=0).fit(X).labels_, truth) > 0.95
    assert np.linalg.eigvalsh(GaussianMixture(6, random_state=0).fit(X).covariances_).min() > 0.08


def test_the_floor_spares_small_units_and_far_tight_clusters(route):
    X = np.random.default_rng(0).normal(size=(400, 2)) * [1, 1e-6]
    X[::2, 0] += 1e5
    model = GaussianMixture(2, means_init=X[:2]).fit(X)
    assert_allclose(model.covariances_, [np.cov(X[first::2].T, ddof=0) for first in (0, 1)], rtol=1e-6)


def test_a_start_far_from_all_data(route, dtype):
    X, truth = naive.blobs()
    far_means = [[1e3, 0], [2e3, 0], [3e3, 0]]
    model = GaussianMixture(3, means_init=far_means, tol=1e-6, max_iter=500).fit(X.astype(dtype))
    assert naive.same_partition(model.labels_, truth)


def bands(d, k, seed, rotated=True):
    """k thin, wide clusters side by side, which k-means cuts across; and their labels."""
    rng = np.random.default_rng(seed)
    truth = np.arange(150 * k) % k
    X = rng.normal(0, 10, (len(truth), d))
    X[:, 0] = 2 * truth + rng.normal(0, 0.2, len(truth))
    if rotated:
        X = X @ special_ortho_group.rvs(d, random_state=rng)
    return X, truth


@given(
    seed=st.integers(0, 999),
    d=st.integers(2, 10),
    k=st.integers(2, 6),
    covariance_type=st.sampled_from(COVARIANCE_TYPES[:3]),
)
@example(seed=131, d=2, k=6, covariance_type="diag")  # slices of one band, with a third between them
def test_one_start_finds_parallel_bands(seed, d, k, covariance_type):
    X, truth = bands(d, k, seed, rotated=covariance_type != "diag")
    labels = GaussianMixture(k, covariance_type=covariance_type, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(truth, labels) > 0.99


def test_bands_beside_a_far_row(route, dtype):
    X, truth = bands(2, 3, 0)
    X[0, 0] = 2**31 - 1
    labels = GaussianMixture(4, n_init=3, random_state=0).fit_predict(X.astype(dtype))
    assert naive.same_partition(labels, [3, *truth[1:]])


def hard_mixture(shape, seed):
    """Three components that a start from k-means misses, and their labels."""
    rng = np.random.default_rng(seed)
    truth = np.arange(600) % 3
    X = rng.normal(size=(600, 4))
    if shape == "concentric":
        return X * 5.0 ** truth[:, None], truth
    if shape == "crossing":
        along_axis = rng.normal(0, 6, (600, 1))
        axes = special_ortho_group.rvs(4, random_state=rng)
        return 0.3 * X + along_axis * axes[truth], truth
    return (X + 8 * np.eye(4)[truth]) * [1e-3, 1, 1e-2, 1e5], truth


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["concentric", "crossing", "unlike units"])
def test_ten_starts_do_as_well_as_the_true_one(shape, seed):
    X, truth = hard_mixture(shape, seed)
    parts = [X[truth == j] for j in range(3)]
    best = sklearn.mixture.GaussianMixture(
        3,
        reg_covar=0,
        weights_init=np.full(3, 1 / 3),
        means_init=[part.mean(axis=0) for part in parts],
        precisions_init=[np.linalg.inv(np.cov(part.T)) for part in parts],
    ).fit(X)
    assert GaussianMixture(3, n_init=10, random_state=seed).fit(X).score(X) > best.score(X) - 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tails", ["skewed", "heavy"])
def test_more_starts_do_not_join_clusters_to_fit_their_tails(tails, seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(600) % 3
    noise = rng.lognormal(0, 0.8, (600, 3)) if tails == "skewed" else rng.standard_t(3, (600, 3))
    X = 7 * np.eye(3)[truth] + noise
    labels = GaussianMixture(3, n_init=10, random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels[truth == j]).argmax() for j in range(3)) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_more_starts_do_not_follow_chance_in_a_small_table(seed):
    X, truth = naive.blobs(60, apart=5, seed=seed)
    X = np.column_stack([X, np.random.default_rng(seed + 9).normal(size=(60, 4))])
    assert adjusted_rand_score(truth, GaussianMixture(3, n_init=10, random_state=0).fit_predict(X)) > 0.8


@pytest.mark.parametrize("fraction", [0.03, 0.5])
def test_more_starts_do_not_collapse_onto_a_binary_feature(fraction):
    X, truth = naive.blobs(apart=4.5)
    wider = np.column_stack([X, np.random.default_rng(1).random(600) < fraction])
    assert adjusted_rand_score(truth, GaussianMixture(3, n_init=10, random_state=0).fit_predict(wider)) > 0.85


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_samples_follow_the_model(covariance_type):
    X = naive.blobs(k=2)[0] @ [[1, 2], [0, 1]]
    model = GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    rows, labels = model.sample(40_000)
    assert_allclose(np.bincount(labels) / 40_000, model.weights_, atol=0.01)
    again = GaussianMixture(2, covariance_type=covariance_type, means_init=model.means_).fit(rows)
    assert_allclose(again.covariances_, model.covariances_, rtol=0.06, atol=0.03)


@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_warm_start_goes_on():
    X, _ = naive.blobs(apart=3)
    stepwise = GaussianMixture(3, max_iter=2, tol=0, warm_start=True, random_state=0).fit(X).fit(X)
    assert_array_equal(stepwise.means_, GaussianMixture(3, max_iter=4, tol=0, random_state=0).fit(X).means_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reg_covar": 0}, "covariance is singular"),
        ({"weights_init": [0.2, 0.2]}, "sum to 1"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive definite"),
        ({"means_init": [[0, 0]]}, r"shape \(2, 2\)"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, **options).fit(naive.blobs()[0] * [1, 0])
