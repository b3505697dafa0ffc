"""Spectral clustering against known groups, and its eigenvectors against LAPACK and closed forms."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from gputax import SpectralClustering
from gputax.backend import as_host
from gputax.data import open_distances
from gputax.partition.graph import neighbour_graph
from gputax.partition.laplacian import lowest_eigenpairs
from gputax.progress import silent


def blobs(centres, sizes, d=2, spread=1.0, seed=0):
    """Normal groups with these centres on the first axis, and their labels."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    X = spread * np.random.default_rng(seed).normal(size=(len(truth), d))
    X[:, 0] += np.repeat(centres, sizes)
    return X, truth


def labels_of(X, k, **options):
    return as_host(SpectralClustering(k, random_state=0, **options).fit(X).labels_)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_components_are_joined_by_distance_and_outliers_take_no_cluster(route, metric):
    X, group = blobs([0, 30, 200, 230, 900], [60, 50, 40, 40, 2])
    data = cdist(X, X) if metric == "precomputed" else X
    assert labels_of(data, 2, metric=metric).tolist() == (group >= 2).tolist()
    model = SpectralClustering(4, metric=metric).fit(data)
    assert model.labels_.tolist() == np.minimum(group, 3).tolist()
    assert model.predict(data).tolist() == model.labels_.tolist()


def test_rings_moons_and_repeats():
    for X, truth in (
        make_circles(600, factor=0.5, noise=0.05, random_state=0),
        make_moons(900, noise=0.09, random_state=0),
    ):
        first, second = (SpectralClustering(2, random_state=0).fit(X) for _ in range(2))
        assert adjusted_rand_score(truth, first.labels_) > 0.97
        assert np.array_equal(first.embedding_, second.embedding_)
        assert np.allclose(np.linalg.norm(first.embedding_, axis=1), 1)


def test_a_spare_cluster_goes_to_the_component_with_a_bottleneck():
    X, truth = blobs([0, 100, 105.5], [400, 200, 200], d=3)
    assert adjusted_rand_score(truth, labels_of(X, 3)) > 0.97


@pytest.mark.parametrize(("size", "offset"), [(1, 50), (3, 50), (20, 50), (6, 5), (12, 5.5)])
def test_clumps_of_outliers_do_not_hide_touching_groups(size, offset):
    X, truth = blobs([0, 4.5], [600, 600], d=6)
    clumps = np.repeat(offset * np.eye(6)[1:3], size, axis=0)
    clumps += 0.05 * np.random.default_rng(1).normal(size=clumps.shape)
    assert adjusted_rand_score(truth, labels_of(np.vstack([X, clumps]), 2)[: len(X)]) > 0.9


def test_a_tiny_group_gets_a_cluster_that_no_other_needs():
    X, truth = blobs([0, 50, 100], [900, 900, 20], d=3)
    assert labels_of(X, 3).tolist() == truth.tolist()


@pytest.mark.parametrize("metric", ["cityblock", "precomputed"])
def test_copies_change_nothing(metric):
    X, _ = make_moons(120, noise=0.08, random_state=0)
    rows = np.tile(X, (20, 1)) if metric == "cityblock" else pdist(np.tile(X, (4, 1)), "cityblock")
    labels = labels_of(rows, 2, metric=metric).reshape(-1, len(X))
    assert (labels == labels_of(X, 2, metric="cityblock")).all()


@pytest.mark.parametrize("far", [0, 1e9])
@pytest.mark.parametrize("route", ["plain", "cupy"], indirect=True)
def test_a_search_in_float32_blurs_no_link(route, monkeypatch, far):
    X = blobs([1e6, 1e6 + 9 + far], [100, 100], d=6)[0]
    with open_distances(X, "euclidean", {}, "auto") as source:
        exact = neighbour_graph(source, 8).weights
        monkeypatch.setattr("gputax.partition.graph._FLOAT32_FROM", 0)
        assert abs(neighbour_graph(source, 8).weights - exact).max() < 1e-4


def test_few_distinct_rows():
    assert labels_of([[0], [1], [10], [11], [20], [21]], 3).tolist() == [0, 0, 1, 1, 2, 2]
    assert labels_of(np.repeat([[0], [1], [5]], 40, axis=0), 3).tolist() == np.repeat([0, 1, 2], 40).tolist()
    with pytest.warns(ConvergenceWarning, match="only 1 distinct"):
        assert not labels_of(np.ones((50, 3)), 2).any()


@pytest.mark.parametrize("seed", range(20))
def test_any_data_gets_exactly_k_clusters(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((rng.integers(2, 90), rng.integers(1, 4))).round(rng.integers(3))
    _, firsts, copies = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    k = rng.integers(1, min(len(firsts), 12) + 1)
    labels = labels_of(X, k, n_neighbors=rng.integers(1, 20))
    assert set(labels) == set(range(k))
    assert np.array_equal(labels, labels[firsts][copies])


def test_eigenvalues_of_a_long_ring_come_in_pairs():
    n = 4000
    step = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    found = lowest_eigenpairs(step + step.T, np.full(n, 2.0), 5, silent)
    assert found.converged
    np.testing.assert_allclose(found.values, 1 - np.cos(2 * np.pi / n * np.array([0, 1, 1, 2, 2])), rtol=1e-3)


def test_eigenvectors_are_lapacks():
    X, _ = blobs([0, 4, 8], [170, 170, 170], d=4)
    with open_distances(X, "euclidean", {}, "numpy") as source:
        graph = neighbour_graph(source, 60)
    weights = graph.weights.toarray()
    values, vectors = eigh(
        np.diag(weights.sum(axis=1)) - weights, np.diag(graph.volumes), subset_by_index=(0, 2)
    )
    found = lowest_eigenpairs(graph.weights, graph.volumes, 3, silent)
    np.testing.assert_allclose(found.values, values, rtol=1e-3, atol=1e-12)
    np.testing.assert_allclose(abs(graph.volumes @ (found.vectors * vectors)), 1, rtol=1e-3)


@pytest.mark.parametrize("options", [{"n_neighbors": 0}, {"n_clusters": 9}, {"metric": "rbf"}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SpectralClustering(**{"n_clusters": 2, **options}).fit(np.eye(4))
