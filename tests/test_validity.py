import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from gputax import AgglomerativeClustering, FuzzyCMeans, GaussianMixture, KMeans, KMedoids, validity
from tests import naive

X, TRUTH = naive.blobs(150, apart=12)
NOISE = np.random.default_rng(0).random((150, 2))
SCORES = ("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score")


@settings(max_examples=10)
@given(n=st.integers(8, 300), k=st.integers(2, 7), d=st.sampled_from([1, 3, 17]))
def test_indices_agree_with_scikit_learn(backend, monkeypatch, n, k, d):
    monkeypatch.setattr(type(backend), "scratch", 1 << 12)
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d))
    labels = rng.permutation(np.append(rng.integers(k, size=n - 1), 9)).astype(str)  # "9" has one row
    for name in (*SCORES, "silhouette_samples"):
        assert_allclose(
            getattr(validity, name)(rows, labels),
            getattr(sklearn.metrics, name)(rows, labels),
            rtol=1e-6,
            atol=1e-9,
        )
    square = squareform(pdist(rows, "cityblock"))
    same = labels == labels[:, None]
    assert_allclose(
        validity.dunn_score(rows, labels, metric="cityblock"), square[~same].min() / square[same].max()
    )
    assert_allclose(
        validity.silhouette_samples(square, labels, metric="precomputed"),
        sklearn.metrics.silhouette_samples(square, labels, metric="precomputed"),
    )


def test_pair_indices_with_clusters_either_side_of_a_tile(route):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(5), [1, 63, 64, 65, 200]))
    rows = rng.normal(size=(len(labels), 17)) + labels[:, None]
    square = squareform(pdist(rows))
    same = labels == labels[:, None]
    assert_allclose(
        validity.silhouette_samples(rows, labels), sklearn.metrics.silhouette_samples(rows, labels)
    )
    assert_allclose(validity.dunn_score(rows, labels), square[~same].min() / square[same].max())


@pytest.mark.parametrize("name", [*SCORES, "dunn_score"])
@pytest.mark.parametrize(
    ("scale", "shift", "kind"),
    [(1e-3, [48.85, 2.35], "f4"), (1, 1.7e9, "f8"), (1e-25, 0, "f4"), (1e25, 0, "f4")],
)
def test_shift_and_scale_change_no_index(route, name, scale, shift, kind):
    score = getattr(validity, name)
    assert_allclose(score((X * scale + shift).astype(kind), TRUTH), score(X, TRUTH), rtol=1e-3)


def test_degenerate_clusters_have_defined_values(route):
    points = np.array([[0.1], [0.7]]).repeat(3, axis=0)
    labels = [0, 0, 0, 1, 1, 1]
    assert validity.calinski_harabasz_score(points, labels) == validity.dunn_score(points, labels) == np.inf
    assert validity.davies_bouldin_score([[-1], [1], [-2], [2]], [0, 0, 1, 1]) == np.inf
    scatter = validity.scatter(points, labels)
    assert scatter.determinant_ratio == 0
    assert scatter.trace_within_inv_between == np.inf
    assert [getattr(validity, name)(points * 0, labels) for name in (*SCORES[:2], "dunn_score")] == [0, 0, 0]


def invariant_criteria(scatter):
    return [scatter.determinant_ratio, scatter.trace_within_inv_between, scatter.trace_total_inv_within]


def test_scatter_and_its_invariance(route):
    rows, labels = naive.blobs(90, 4, 3, apart=4)
    scatter = validity.scatter(rows, labels)
    T = np.cov(rows.T, ddof=0)
    W = sum(np.cov(rows[labels == j].T, ddof=0) for j in range(3)) / 3
    assert_allclose([scatter.within, scatter.between, scatter.total], [W, T - W, T], atol=1e-12)
    criteria = [
        np.linalg.det(W) / np.linalg.det(T),
        np.trace(np.linalg.solve(W, T - W)),
        np.trace(np.linalg.solve(T, W)),
    ]
    assert_allclose(scatter.trace_within, np.trace(W))
    assert_allclose(invariant_criteria(scatter), criteria)
    mapped = rows @ np.random.default_rng(0).normal(size=(4, 4)) * [1e-6, 1, 1, 1e6] + 3
    assert_allclose(invariant_criteria(validity.scatter(mapped, labels)), criteria, rtol=1e-7)
    redundant = np.column_stack([rows, rows.sum(axis=1), np.ones(90)])
    assert_allclose(invariant_criteria(validity.scatter(redundant, labels)), criteria)


def test_profile_and_anova(route):
    profile = validity.profile(X, TRUTH)
    parts = [X[j == TRUTH] for j in range(3)]
    means = np.mean(parts, axis=1)
    assert_allclose(profile.means, means)
    assert_allclose(profile.deviations, np.std(parts, axis=1, ddof=1))
    assert_allclose(profile.minima, np.min(parts, axis=1))
    assert_allclose(profile.maxima, np.max(parts, axis=1))
    assert_allclose(profile.distances, np.linalg.norm(X - means[TRUTH], axis=1))
    assert_allclose(profile.within, profile.distances.reshape(50, 3).mean(axis=0))
    assert_allclose(profile.between, cdist(means, means))
    assert_array_equal(profile.reduced, X[cdist(means, X).argmin(axis=1)])
    for cluster, rows in enumerate(profile.members):
        assert (np.diff(profile.distances[rows]) >= 0).all()
        assert (TRUTH[rows] == cluster).all()
    for anova in (profile.anova, validity.anova(X, TRUTH)):
        assert_allclose([anova.f, anova.p], scipy.stats.f_oneway(*parts))


def test_fuzzy_indices(route):
    centres = X[:3] + 0.1
    memberships, costs = naive.fuzzy(X, centres, 2)
    assert_allclose(validity.partition_coefficient(memberships), (memberships**2).sum() / len(X))
    assert_allclose(
        validity.xie_beni_score(X, memberships, centres), costs.mean() / pdist(centres).min() ** 2
    )


@pytest.mark.parametrize("method", ["bootstrap", "subsample", "addition"])
def test_real_clusters_are_stable_and_cuts_through_noise_are_not(method):
    real = validity.stability(KMeans(3), X, method)
    spurious = validity.stability(KMeans(3), np.random.default_rng(0).normal(size=(150, 6)), method)
    assert real.jaccard.tolist() == [1, 1, 1] and real.ari == 1
    assert spurious.ari < 0.7 and spurious.jaccard.min() < 0.8


def test_stability_of_dissimilarities_and_on_the_device(cupy):
    assert validity.stability(KMedoids(3, metric="precomputed"), squareform(pdist(X)), n_repeats=2).ari == 1
    assert validity.stability(KMeans(3), cupy.asarray(X), "addition", n_repeats=2).ari == 1
    assert validity.choose_k(cupy.asarray(X), k_range=[1, 3, 4]).best_k == 3


def test_agreement():
    indices = validity.agreement([KMeans(3), AgglomerativeClustering(3), GaussianMixture(1)], X)
    assert indices.tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("shape", [(100, 1), (400, 2), (60, 20), (3000, 5)])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_noise_has_one_cluster(shape, draw):
    noise = getattr(np.random.default_rng(0), draw)(shape) * np.linspace(1, 3, shape[1])
    assert validity.choose_k(noise).best_k == 1


@pytest.mark.parametrize(("d", "k", "apart"), [(2, 2, 30), (2, 3, 10), (5, 7, 30), (60, 4, 14)])
def test_separated_groups_are_counted(d, k, apart):
    choice = validity.choose_k(naive.blobs(400, d, k, apart, seed=3)[0])
    assert choice.best_k == k and choice.reason.startswith(f"k = {k}: ")
    assert choice.table["k"].tolist() == list(range(1, 11))


@pytest.mark.parametrize(
    "estimator",
    [GaussianMixture(), FuzzyCMeans(), AgglomerativeClustering(), KMedoids(metric="cityblock")],
    ids=repr,
)
def test_any_estimator_can_choose(estimator):
    assert validity.choose_k(X, estimator, range(1, 6)).best_k == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: validity.silhouette_score(X, TRUTH[1:]), r"shape \(150,\)"),
        (lambda: validity.dunn_score(X, 0 * TRUTH), "At least 2 clusters"),
        (lambda: validity.anova(X, np.where(TRUTH == 2, np.nan, TRUTH)), "row 2 is missing"),
        (lambda: validity.calinski_harabasz_score(X, np.arange(150)), "cluster of its own"),
        (lambda: validity.partition_coefficient(NOISE), "sum to 1"),
        (lambda: validity.choose_k(X, k_range=[900]), "no k under"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_noise_in_many_features_neither_hides_nor_makes_clusters():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(60, 1000))
    assert validity.choose_k(noise + np.arange(60)[:, None] % 3).best_k == 3
    assert validity.choose_k(noise + rng.normal(size=(60, 1))).best_k == 1


def test_a_sampled_silhouette_draws_the_rows_of_scikit_learn():
    X, labels = naive.blobs()
    expected = sklearn.metrics.silhouette_score(X, labels, sample_size=50, random_state=3)
    assert validity.silhouette_score(X, labels, sample_size=50, random_state=3) == pytest.approx(expected)
