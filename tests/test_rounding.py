"""A column that varies only by rounding is constant, wherever columns are scaled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputax
from gputax import distance, similarity, validity
from gputax.cli import main
from tests import naive

X, TRUTH = naive.blobs(90, apart=7)
SHARES = np.random.default_rng(0).dirichlet(np.ones(9), 90)


def noisy(dtype, size=1.0):
    """Beside X, the sums of shares; and beside X, exactly the number that they stand for."""
    sums = SHARES.astype(dtype).sum(axis=1) * np.array(0.3 * size, dtype)
    assert np.ptp(sums) > 0
    return np.column_stack([X, sums]).astype(dtype), np.column_stack([X, np.full(90, sums[0])]).astype(dtype)


JOBS = {
    "PCA": lambda X: gputax.PCA(2, standardize=True).fit(X).explained_variance_ratio_,
    "wide PCA": lambda X: gputax.PCA(2, standardize=True).fit(np.tile(X[:9], 4)).explained_variance_ratio_,
    "batches": lambda X: (
        gputax.PCA(standardize=True).partial_fit(X[:40]).partial_fit(X[40:]).explained_variance_
    ),
    "seuclidean": lambda X: distance.cdist(X[:9], X, "seuclidean"),
    "mahalanobis": lambda X: distance.pdist(X, "mahalanobis"),
    "gower": lambda X: distance.pdist(X, "gower"),
    "correlation of rows": lambda X: distance.pdist(X.T, "correlation"),
    "whitened k-means": lambda X: gputax.KMeans(3, metric="mahalanobis", init=X[:3]).fit(X).inertia_,
    "mixture": lambda X: gputax.GaussianMixture(3, n_init=4, random_state=0).fit(X).weights_.max(),
    "medoids": lambda X: gputax.KMedoids(3, metric="seuclidean", random_state=0).fit(X).transform(X),
    "anova": lambda X: validity.anova(X, TRUTH).f,
    "scatter": lambda X: validity.scatter(X, TRUTH).trace_total_inv_within,
    "substitutes": lambda X: gputax.substitutes(X, TRUTH, 0).distances,
}


@pytest.mark.many_kernels
@pytest.mark.parametrize("job", JOBS)
def test_noise_counts_for_nothing(route, dtype, job):
    for size in (1, 1e4):
        with_noise, without = map(JOBS[job], noisy(dtype, size))
        assert_allclose(with_noise, without, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
@pytest.mark.parametrize("gap", [False, True])
def test_noise_has_no_correlation(route, method, gap):
    table = noisy("f8")[0]
    table[0] = np.nan if gap else table[0]
    with pytest.warns(RuntimeWarning, match="column 2 has constant values"):
        r = similarity.correlation(table, method).r
    assert np.isnan(r[2]).all() and np.isfinite(r[:2, :2]).all()


def test_factors_refuse_noise():
    with pytest.raises(ValueError, match="Column 2 is constant"):
        gputax.FactorAnalysis(1, method="pca").fit(noisy("f8")[0])


def test_the_command_does_not_cluster_by_noise(tmp_path):
    noise = np.where(np.arange(90) % 2, 0.1 + 0.2, 0.3)
    frame = pd.DataFrame({"x": X[:, 0] + 30 * (TRUTH == 1), "a": noise, "b": noise})
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert main(["cluster", str(tmp_path / "in.csv"), "-k", "2", "-o", str(tmp_path / "out.csv")]) == 0
    assert_array_equal(pd.read_csv(tmp_path / "out.csv")["cluster"], TRUTH == 1)


@pytest.mark.parametrize(
    ("low", "step", "dtype"), [(1e15, 1, "f8"), (1e7, 1, "f4"), (48.85, 1e-4, "f4"), (0, 1e-17, "f8")]
)
def test_small_real_differences_count(low, step, dtype):
    column = (low + step * np.array([[0], [1]])).astype(dtype)
    assert_allclose(distance.pdist(column, "seuclidean"), 2**0.5, rtol=1e-6)
