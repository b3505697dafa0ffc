import itertools

import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.special
import scipy.stats
import sklearn.cluster
import sklearn.datasets
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from gputax import AgglomerativeClustering, GaussianMixture, KMeans, KMedoids, validity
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


def test_a_sampled_silhouette_draws_the_rows_of_scikit_learn():
    X, labels = naive.blobs()
    expected = sklearn.metrics.silhouette_score(X, labels, sample_size=50, random_state=3)
    assert validity.silhouette_score(X, labels, sample_size=50, random_state=3) == pytest.approx(expected)


def test_leaving_noise_out_is_removing_its_rows(route):
    is_member = np.arange(150) % 7 > 0
    labels = np.where(is_member, TRUTH, -1)
    rows = np.where(is_member[:, None], X, 1e9 * NOISE)
    for name in (*SCORES, "dunn_score", "anova"):
        function = getattr(validity, name)
        assert_allclose(function(rows, labels, noise=-1), function(X[is_member], TRUTH[is_member]))
    assert_allclose(validity.scatter(rows, labels, noise=-1).total, np.cov(X[is_member].T, bias=True))

    scores = validity.silhouette_samples(pdist(rows), labels.astype(str), metric="precomputed", noise=-1)
    assert_allclose(scores[is_member], sklearn.metrics.silhouette_samples(X[is_member], TRUTH[is_member]))
    assert_array_equal(np.isnan(scores), ~is_member)
    sampled = {"sample_size": 50, "random_state": 0}
    assert_allclose(
        validity.silhouette_score(rows, labels, noise=-1, **sampled),
        sklearn.metrics.silhouette_score(X[is_member], TRUTH[is_member], **sampled),
    )

    profile = validity.profile(rows, labels, noise=-1)
    assert_array_equal(np.isnan(profile.distances), ~is_member)
    assert [set(labels[members]) for members in profile.members] == [{0}, {1}, {2}]
    assert_array_equal(profile.reduced, rows[[members[0] for members in profile.members]])
    assert validity.profile(rows, labels).clusters.tolist() == [-1, 0, 1, 2]


def test_too_few_clusters_besides_noise_are_named():
    with pytest.raises(ValueError, match="only 1 besides noise"):
        validity.silhouette_score(X, TRUTH // 2 - 1, noise=-1)
    with pytest.raises(ValueError, match="only 0 besides noise"):
        validity.profile(X, np.full(150, -1), noise=-1)
    with pytest.raises(ValueError, match="noise must be the label"):
        validity.anova(X, TRUTH, noise=True)


def test_noise_is_no_cluster_under_resampling():
    rows = np.concatenate([np.arange(30), 100 + np.arange(30), 1000 * np.arange(1, 9)])[:, None]
    finds_two = sklearn.cluster.DBSCAN(eps=10, min_samples=3)
    finds_none = sklearn.cluster.DBSCAN(eps=0.1)
    found = validity.stability(finds_two, rows, "subsample", noise=-1, n_repeats=2)
    assert (found.jaccard.tolist(), found.ari) == ([1, 1], 1)
    lost = validity.stability(finds_none, rows, "subsample", labels=found.labels, noise=-1, n_repeats=2)
    assert (lost.jaccard.tolist(), lost.ari) == ([0, 0], 0)
    finds_all = sklearn.cluster.DBSCAN(eps=10, min_samples=1)
    assert validity.agreement([finds_two, finds_all, finds_none], rows, noise=-1)[0].tolist() == [1, 1, 0]


def plain_dbcv(square, labels, d):
    """From the whole matrix, by Kruskal's algorithm. There must be no copies."""
    cores = np.zeros(len(square))
    inner = {}
    sparseness = {}
    for label in set(labels) - {-1}:
        rows = np.flatnonzero(labels == label)
        for row in rows:
            terms = -d * np.log(square[row, rows[rows != row]])
            cores[row] = np.exp(-(scipy.special.logsumexp(terms) - np.log(len(terms))) / d)
        ranked = sorted(rows, key=cores.__getitem__)
        sets = scipy.cluster.hierarchy.DisjointSet(rows)
        pairs = [(max(square[i, j], cores[i], cores[j]), i, j) for i, j in itertools.combinations(ranked, 2)]
        tree = [
            (length, i, j) for length, i, j in sorted(pairs, key=lambda pair: pair[0]) if sets.merge(i, j)
        ]
        degrees = np.bincount([row for _, *ends in tree for row in ends])
        inner[label] = np.flatnonzero(degrees > 1)
        lengths = [length for length, i, j in tree if degrees[i] > 1 and degrees[j] > 1]
        sparseness[label] = max(lengths or [length for length, _, _ in tree])
    reach = np.maximum(square, np.maximum.outer(cores, cores))
    total = 0
    for label, a in sparseness.items():
        b = min(reach[np.ix_(inner[label], inner[other])].min() for other in inner if other != label)
        total += (labels == label).mean() * (b - a) / max(a, b)
    return total


@pytest.mark.parametrize(("d", "metric"), [(1, "euclidean"), (3, "cityblock"), (400, "euclidean")])
def test_dbcv_follows_its_definition(backend, monkeypatch, d, metric):
    monkeypatch.setattr(type(backend), "scratch", 1 << 9)
    rng = np.random.default_rng(d)
    labels = rng.permutation(np.repeat([-1, 0, 1, 5], [6, 50, 20, 3]))
    rows = 1e-3 * (rng.normal(size=(79, d)) + 3 * labels[:, None])
    expected = plain_dbcv(squareform(pdist(rows, metric)), labels, d)
    assert_allclose(validity.dbcv_score(rows, labels, metric=metric), expected)
    condensed = pdist(rows, metric)
    assert_allclose(validity.dbcv_score(condensed, labels, metric="precomputed", n_features=d), expected)
    twice = rng.permutation(158) % 79
    assert_allclose(validity.dbcv_score(rows[twice], labels[twice], metric=metric), expected)


def test_dbcv_prefers_rings_to_the_halves_that_the_silhouette_likes():
    rows, rings = sklearn.datasets.make_circles(300, noise=0.02, factor=0.3, random_state=0)
    halves = rows[:, 0] > 0
    assert validity.dbcv_score(rows.astype("f4"), rings) > 0.5 > -0.5 > validity.dbcv_score(rows, halves)
    assert validity.silhouette_score(rows, halves) > validity.silhouette_score(rows, rings)


def test_dbcv_of_degenerate_clusters():
    piles = np.repeat([[0], [1], [9]], [4, 4, 2], axis=0)
    assert validity.dbcv_score(piles, piles[:, 0]) == pytest.approx(0.8)  # the pair counts as noise
    assert validity.dbcv_score(np.zeros((8, 2)), np.arange(8) % 2) == 0
    with pytest.raises(ValueError, match="3 or more objects"):
        validity.dbcv_score(piles[4:], piles[4:, 0])
    with pytest.raises(ValueError, match="n_features"):
        validity.dbcv_score(pdist(piles), piles[:, 0], metric="precomputed")
