"""Similarity, correlation, factors, maps and medoids."""

from importlib import import_module

import numpy as np
import pandas as pd
import scipy.stats
import sklearn.decomposition
import sklearn.metrics
from scipy.spatial.distance import pdist, squareform

import gputax
from benchmarks.core_gpu import on_device, tensor
from benchmarks.harness import Job, Peer, blobs, on_host

CPU = {"backend": "numpy"}


def correlation(method, n, d, gaps=False, goal=None):
    def data():
        X = blobs(n, d, 8, "f8")
        return np.where(np.random.default_rng(0).random(X.shape) < 0.02 * gaps, np.nan, X)

    def ours(X):
        found = gputax.similarity.correlation(X, method, **CPU)
        return np.stack([found.r, found.p]) if goal else found.r  # SciPy computes p too

    peers = [Peer("scipy", lambda X: np.stack(scipy.stats.spearmanr(X)), goal)] * bool(goal)
    peers += [Peer("numpy", lambda X: np.corrcoef(X.T))] * (method == "pearson" and not gaps)
    peers = peers or [Peer("pandas", lambda X: pd.DataFrame(X).corr(method).to_numpy())]
    return Job(f"statistics, {method}, {n:,} x {d:,}" + ", gaps" * gaps, data, ours, peers, 1e-9)


def binary(n, d):
    return Job(
        f"statistics, binary, {n:,} x {d:,}",
        lambda: np.random.default_rng(0).random((n, d)) < 0.3,
        lambda X: gputax.similarity.binary(X, "jaccard", **CPU),
        [Peer("scipy", lambda X: 1 - squareform(pdist(X, "jaccard")), 3)],
        1e-12,
    )


def factors(n, d, k):
    def data():
        rng = np.random.default_rng(0)
        return scipy.stats.zscore(
            rng.normal(size=(n, k)) @ rng.normal(size=(k, d)) + 2 * rng.normal(size=(n, d))
        )

    peers = [Peer("sklearn", lambda X: sklearn.decomposition.FactorAnalysis(k).fit(X).noise_variance_)]
    name = f"statistics, factors, {n:,} x {d:,}, k = {k}"
    return Job(
        name, data, lambda X: gputax.FactorAnalysis(k, method="ml", **CPU).fit(X).uniquenesses_, peers, 1e-2
    )


def quantization(X, nodes):
    return gputax.distance.nearest(X, on_host(nodes).reshape(-1, X.shape[1]).astype(X.dtype))[0].mean()


def som(n, d, side):
    """Five epochs each. The peer's online rule is another, so the quantization errors agree only roughly."""

    def minisom(X):
        model = import_module("minisom").MiniSom(side, side, d, sigma=side / 6, random_seed=0)
        model.pca_weights_init(X)
        model.train(X, 5 * n)
        return model.get_weights()

    def ours(X):
        return gputax.SelfOrganizingMap((side, side), n_epochs=5, **CPU).fit(X).weights_

    name = f"statistics, SOM, {n:,} x {d}, {side} x {side} nodes"
    return Job(name, lambda: blobs(n, d, 32), ours, [Peer("minisom", minisom, 20)], 0.15, quantization)


def medoids(n, d, k):
    def peer(X):
        return (
            import_module("kmedoids").fasterpam(sklearn.metrics.pairwise_distances(X), k, random_state=0).loss
        )

    def ours(X):
        return gputax.KMedoids(k, random_state=0, **CPU).fit(X).inertia_

    return Job(
        f"statistics, k-medoids, {n:,} x {d}, k = {k}",
        lambda: blobs(n, d, k),
        ours,
        [Peer("kmedoids", peer, 1)],
        5e-3,
    )


def sammon(n, d, on_gpu):
    """Ten iterations against ten evaluations of the stress and its gradient in plain PyTorch."""

    def ours(X):
        model = gputax.SammonMapping(init=X[:, :2], max_iter=10, tol=0, **({} if on_gpu else CPU))
        return model.fit(X).stresses_[0]

    def peer(X):
        torch, x = import_module("torch"), tensor(X)
        given, y = torch.cdist(x, x).fill_diagonal_(0), x[:, :2].clone()
        weights = torch.where(given > 0, 1 / given, 0)
        for _ in range(10):
            projected = torch.cdist(y, y)
            pulls = weights * (projected - given)
            stress = (pulls * (projected - given)).sum() / given.sum()
            pulls /= projected.clamp(min=1e-9)
            y * pulls.sum(dim=1, keepdim=True) - pulls @ y
        return stress

    data = on_device(n, d, 8) if on_gpu else lambda: blobs(n, d, 8)
    name = f"{'GPU ' * on_gpu}statistics, Sammon, {n:,} x {d}"
    return Job(name, data, ours, [Peer("torch", peer, 10 if on_gpu else None)], on_gpu=on_gpu)


def som_on_gpu(n, d, side):
    def ours(X):
        return gputax.SelfOrganizingMap((side, side), n_epochs=10).fit(X).weights_

    def peer(X):
        return import_module("fastersom").SOM(side, side, n_epochs=10, random_state=0).fit(tensor(X)).weights_

    name = f"GPU statistics, SOM, {n:,} x {d}, {side} x {side} nodes"
    return Job(name, on_device(n, d, 32), ours, [Peer("fastersom", peer, 2)], 0.15, quantization, True)


JOBS = [
    *(som(*shape) for shape in [(20_000, 16, 16), (2_000, 9, 10)]),
    *(correlation("spearman", *shape, goal=3) for shape in [(200_000, 50), (1_000, 2_000)]),
    *(binary(*shape) for shape in [(5_000, 256), (1_000, 20_000), (5_000, 20)]),
    *(medoids(*shape) for shape in [(10_000, 16, 20), (5_000, 100, 100), (1_000, 8, 5)]),
    *(correlation("pearson", *shape) for shape in [(200_000, 50), (1_000, 2_000)]),
    *(
        correlation(method, *shape, gaps=True)
        for method in ("pearson", "spearman")
        for shape in [(20_000, 50), (200, 500)]
    ),
    *(correlation("kendall", *shape) for shape in [(50_000, 20), (100, 200)]),
    *(factors(*shape) for shape in [(100_000, 50, 5), (5_000, 2_000, 10)]),
    sammon(5_000, 16, on_gpu=False),
    sammon(20_000, 16, on_gpu=True),
    som_on_gpu(1_000_000, 32, 32),
]
