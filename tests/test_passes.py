"""The contract of the passes: every route against the definitions, at sizes either side of its tiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gputax.backend.passes.assignment import Clusters
from gputax.backend.passes.moments import CovarianceType
from gputax.data.dataset import DenseDataset
from gputax.formulas.memberships import GAUSSIAN, fuzzy
from gputax.partition.lloyd import lloyd_steps
from tests import naive
from tests.conftest import EMULATED
from tests.emulator.kernels import launched

TOLERANCE = {"float32": 2e-5, "float64": 1e-12}


def close(found, expected, dtype):
    assert_allclose(found, expected, rtol=0, atol=TOLERANCE[dtype] * max(np.abs(expected).max(), 1e-300))


def case(backend, n, d, k, dtype, weighted, apart=3.0):
    X, rng = naive.blobs(n, d, k, apart, seed=n)[0].astype(dtype), np.random.default_rng(d)
    weights = rng.integers(0, 8, n) / 4 + (np.arange(n) == 0) / 8 if weighted else np.ones(n)
    table = DenseDataset.from_array(X, backend).weighted(weights if weighted else None)
    centres = (X[rng.integers(n, size=k)] + rng.normal(size=(k, d)) / 10).astype(dtype)
    return X, table, weights / table.weight_unit, centres


def check_moments(found, X, centres, pulls, form, dtype):
    weight_sum, first, second = naive.moments(X, centres, pulls)
    d = X.shape[1]
    close(found.weight_sum, weight_sum, dtype)
    size = np.sqrt(weight_sum.max() * second.max())  # first moments cancel, so their own size says little
    assert_allclose(found.sums[:, 1 : 1 + d], first, rtol=0, atol=TOLERANCE[dtype] * size)
    if form == CovarianceType.DIAGONAL:
        close(found.sums[:, 1 + d :], np.diagonal(second, axis1=1, axis2=2), dtype)
    if form == CovarianceType.FULL:
        close(np.tril(found.sums[:, 1 + d :].reshape(-1, d, d)), np.tril(second), dtype)


def check_labels(labels, X, centres, dtype):
    squares = naive.squares(X, centres)
    assert labels.dtype == np.int32
    assert_allclose(squares[np.arange(len(X)), labels], squares.min(axis=1), rtol=TOLERANCE[dtype] / 4)


HARD_SHAPES = [
    (1, 1, 1),
    (1027, 3, 8),
    (515, 3, 33),
    (257, 15, 5),
    (300, 17, 65),
    (129, 64, 130),
    (70, 131, 37),
]


@pytest.mark.many_kernels
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), HARD_SHAPES)
def test_hard_sweep_follows_moving_centres(backend, dtype, n, d, k, weighted):
    X, table, weights, centres = case(backend, n, d, k, dtype, weighted)
    assignment_pass, rng = table.assignment_pass(k), np.random.default_rng(1)
    for step in (0, 0.2, 0.01, 0):
        centres = (centres + step * rng.normal(size=(k, d))).astype(dtype)
        found = assignment_pass.moments(Clusters(centres))
        labels, cost, costs, _ = assignment_pass.assign(Clusters(centres), costs=True)
        labels, least = backend.to_host(labels), naive.squares(X, centres).min(axis=1)
        check_labels(labels, X, centres, dtype)
        check_moments(found, X, centres, np.eye(k)[labels] * weights[:, None], CovarianceType.IDENTITY, dtype)
        close(backend.to_host(costs), least, dtype)
        close(cost, weights @ least, dtype)


def awkward(kind, rng, n, d):
    X = rng.normal(size=(n, d))
    if kind == "grid":
        return rng.integers(0, 2, (n, d)).astype(float)
    if kind == "far groups":
        X[::2] += 1e4
    if kind == "outlier":
        X[3] *= 1e9
    return X * {"tiny": 1e-10, "units": np.geomspace(1e-4, 1e4, d)}.get(kind, 1) + 1e5 * (kind == "offset")


@pytest.mark.parametrize("kind", ["grid", "far groups", "outlier", "tiny", "units", "offset"])
@pytest.mark.parametrize(("d", "k"), [(3, 8), (64, 70)])
def test_screens_give_the_labels_of_a_plain_search(backend, kind, d, k):
    X = awkward(kind, np.random.default_rng(0), 300, d).astype("f4")
    assignment_pass, centres = DenseDataset.from_array(X, backend).assignment_pass(k), X[:k].copy()
    for _ in range(3):
        means = assignment_pass.moments(Clusters(centres)).mean_offsets()
        labels = backend.to_host(assignment_pass.assign(Clusters(centres)).labels)
        check_labels(labels, X, centres, "float32")
        if kind == "grid":  # exact ties go to the first centre
            assert_array_equal(labels, naive.squares(X, centres).argmin(axis=1))
        centres = centres[::-1].copy() if kind == "grid" else (centres + means).astype("f4")


@pytest.mark.parametrize("far", [1e6, 1e11])
def test_a_centre_far_outside_the_data_misleads_no_screen(backend, far):
    X = np.random.default_rng(0).normal(size=(200, 20)).astype("f4") * 1e-6
    centres = X[:40].copy()
    centres[7] = far
    labels = DenseDataset.from_array(X, backend).assignment_pass(40).assign(Clusters(centres)).labels
    check_labels(backend.to_host(labels), X, centres, "float32")


def test_an_outlier_that_leaves_a_cluster_takes_all_it_brought(backend):
    X = np.random.default_rng(0).normal(size=(200, 9))
    X[0] = 1e18
    assignment_pass, centres = (
        DenseDataset.from_array(X, backend).assignment_pass(2),
        np.array([[0.0] * 9, [-1e3] * 9]),
    )
    assignment_pass.moments(Clusters(centres))
    centres[1] = 1e18
    assert_allclose(
        assignment_pass.moments(Clusters(centres)).mean_offsets()[0], X[1:].mean(axis=0), atol=1e-13
    )


def check_soft(backend, assignment_pass, clusters, X, weights, shares, pulls, costs, dtype):
    found = assignment_pass.moments(clusters)
    check_moments(found, X, clusters.centres, pulls * weights[:, None], clusters.covariance_type, dtype)
    close(found.cost, weights @ costs, dtype)
    result = assignment_pass.assign(clusters, costs=True, memberships=True)
    close(backend.to_host(result.memberships), shares, dtype)
    close(backend.to_host(result.costs), costs, dtype)
    close(result.cost, weights @ costs, dtype)
    close(shares[np.arange(len(X)), backend.to_host(result.labels)], shares.max(axis=1), dtype)


@pytest.mark.parametrize(("m", "weighted"), [(2, False), (1.3, True)])
@pytest.mark.parametrize(
    ("n", "d", "k", "apart"), [(1027, 3, 8, 3), (130, 7, 33, 3), (600, 17, 5, 3), (300, 40, 66, 1e3)]
)
def test_fuzzy_sweep(backend, dtype, n, d, k, apart, m, weighted, monkeypatch):
    monkeypatch.setattr(type(backend), "scratch", 1 << 13)  # several blocks
    X, table, weights, centres = case(backend, n, d, k, dtype, weighted, apart)
    shares, costs = naive.fuzzy(X, centres, m)
    assignment_pass = table.assignment_pass(k, fuzzy(m), CovarianceType.IDENTITY)
    check_soft(backend, assignment_pass, Clusters(centres), X, weights, shares, shares**m, costs, dtype)


@pytest.mark.parametrize("form", [CovarianceType.DIAGONAL, CovarianceType.FULL])
@pytest.mark.parametrize(("n", "d", "k"), [(1027, 3, 4), (130, 5, 17), (129, 16, 1), (200, 19, 35)])
def test_gaussian_sweep(backend, dtype, n, d, k, form):
    X, table, weights, centres = case(backend, n, d, k, dtype, weighted=d % 2)
    rng = np.random.default_rng(2)
    factors = (
        rng.uniform(0.3, 0.6, (k, d))
        if form == CovarianceType.DIAGONAL
        else np.tril(rng.normal(size=(k, d, d))) / d
    )
    clusters = Clusters(centres, factors.astype(dtype), rng.random(k).astype(dtype))
    shares, costs = naive.gaussian(X, *clusters)
    check_soft(
        backend, table.assignment_pass(k, GAUSSIAN, form), clusters, X, weights, shares, shares, costs, dtype
    )


@pytest.mark.parametrize("form", [CovarianceType.DIAGONAL, CovarianceType.FULL])
@pytest.mark.parametrize(
    ("n", "d", "precise"), [(1, 1, False), (70001, 3, False), (9000, 32, False), (300, 21, True)]
)
def test_scatter(backend, dtype, form, n, d, precise):
    X, table, weights, _ = case(backend, n, d, 2, dtype, weighted=d == 3)
    found = table.scatter(form, precise)
    check_moments(found, X, table.pivot[None], weights[:, None], form, "float64" if precise else dtype)


@given(
    n=st.integers(1, 5000), d=st.sampled_from([1, 3, 17, 300]), spoiled=st.sampled_from([0, np.nan, -np.inf])
)
def test_extent(backend, n, d, spoiled):
    X = np.random.default_rng(n).normal(size=(n // (1 + d // 100) + 1, d)).astype("f4")
    X[n * 7 % len(X), d // 2] = spoiled
    low, high = backend.column_range(backend.asarray(X, X.dtype))
    finite = np.isfinite(X).all(axis=0)
    assert_array_equal(np.isfinite(low) & np.isfinite(high), finite)
    assert_array_equal([low[finite], high[finite]], [X.min(axis=0)[finite], X.max(axis=0)[finite]])


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize(("d", "threshold"), [(3, 0), (3, 1e9), (40, 0)])
def test_advance_equals_single_steps(backend, spherical, d, threshold):
    _, table, _, centres = case(backend, 300, d, 4, "float64", weighted=True)
    found = lloyd_steps(table.assignment_pass(4), centres, 2, threshold, spherical)
    assert found.steps == 1 or not threshold
    stepwise = table.assignment_pass(4)
    for _ in range(found.steps):
        centres, _, shift, empty = lloyd_steps.__wrapped__(stepwise, centres, 1, threshold, spherical)
    assert_allclose(found.centres, centres, atol=1e-13)
    assert_allclose(found.shift, shift)
    assert_array_equal(found.empty, empty)


@pytest.mark.skipif(not EMULATED, reason="only the emulator records launches")
@pytest.mark.parametrize(
    ("d", "k", "kernel"), [(3, 8, "narrow_moments"), (3, 33, "closest"), (17, 65, "screen_all")]
)
@pytest.mark.parametrize("route", ["cupy"], indirect=True)
def test_the_shapes_above_reach_each_route(backend, d, k, kernel):
    _, table, _, centres = case(backend, 300, d, k, "float32", weighted=False)
    launched.clear()
    assignment_pass = table.assignment_pass(k)
    assignment_pass.moments(Clusters(centres))
    assert kernel in launched
    if kernel == "screen_all":
        doubtful, crowded = assignment_pass.screen.counts.get()
        assert 0 < doubtful < 60 and crowded == 0
