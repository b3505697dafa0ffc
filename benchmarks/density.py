"""HDBSCAN, its tree, and DBSCAN.

Tied distances let HDBSCAN's labels differ, so what is compared is the share of rows in clusters.
"""

from functools import cache
from importlib import import_module

import numpy as np
import sklearn.cluster

from benchmarks.core_gpu import on_device, tensor
from benchmarks.harness import Job, Peer, blobs, on_host
from gputax.backend.selection import load_cuda
from gputax.data import open_distances
from gputax.density.dbscan import DBSCAN
from gputax.density.hdbscan import HDBSCAN
from gputax.distance import nearest
from gputax.hierarchy.spanning import spanning_tree
from gputax.progress import silent

CLUSTERS = 32
APART = 8.0
MIN_CLUSTER_SIZE = 50
MIN_SAMPLES = 10  # with the row itself, which fast_hdbscan, quitefastmst and cuML do not count
CORE_SHARE = 0.8  # of the rows, under DBSCAN


def rows(n, d, apart=APART):
    return lambda: blobs(n, d, CLUSTERS, "f8", apart)


def clustered_share(X, labels):
    return (on_host(labels) >= 0).mean()


def fitted_labels(package, name, **options):
    return lambda X: getattr(import_module(package), name)(**options).fit(X).labels_


def hdbscan_peer(package, goal, counts_own_row=True, label=""):
    min_samples = MIN_SAMPLES if counts_own_row else MIN_SAMPLES - 1
    run = fitted_labels(package, "HDBSCAN", min_cluster_size=MIN_CLUSTER_SIZE, min_samples=min_samples)
    return Peer(package, run, goal, label)


def hdbscan(n, d, apart=APART, goal=4):
    return Job(
        f"HDBSCAN, {n:,} x {d}{', overlapping' * (apart < APART)}",
        rows(n, d, apart),
        lambda X: HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, backend="numpy").fit(X).labels_,
        [hdbscan_peer("fast_hdbscan", goal, counts_own_row=False)],
        2e-2,
        clustered_share,
    )


def tree(n, d):
    def ours(X):
        with open_distances(X, "euclidean", {}, "numpy") as source:
            return spanning_tree(source, silent, MIN_SAMPLES).lengths

    peer = Peer("quitefastmst", lambda X: import_module("quitefastmst").mst_euclid(X, MIN_SAMPLES - 1)[0], 1)
    return Job(
        f"HDBSCAN's tree, {n:,} x {d}", rows(n, d), ours, [peer], 1e-6, lambda X, lengths: np.sort(lengths)
    )


@cache
def radius(n, d, apart):
    """The eps at which CORE_SHARE of the rows are cores. It is found in the warm-up."""
    X = blobs(n, d, CLUSTERS, "f8", apart)
    distances, _ = nearest(X[:1000], X, MIN_SAMPLES)
    return float(np.quantile(distances[:, -1], CORE_SHARE))


def dbscan(n, d, package, goal, apart=APART, widening=1):
    def eps():
        return widening * radius(n, d, apart)

    peers = {
        "dbscan": lambda X: import_module("dbscan").DBSCAN(X, eps(), MIN_SAMPLES)[0],
        "sklearn": lambda X: sklearn.cluster.DBSCAN(eps(), min_samples=MIN_SAMPLES, n_jobs=-1).fit_predict(X),
    }
    return Job(
        f"DBSCAN, {n:,} x {d}{', overlapping' * (apart < APART)}{f', {widening} eps' * (widening > 1)}",
        rows(n, d, apart),
        lambda X: DBSCAN(eps(), min_samples=MIN_SAMPLES, backend="numpy").fit(X).labels_,
        [Peer(package, peers[package], goal)],
        1e-4 if package == "sklearn" else 3e-3,  # in 5 features, the other gives some border rows to noise
        clustered_share,
    )


def hdbscan_on_gpu(n, d):
    def flashlib(X):
        return import_module("flashlib").flash_hdbscan(tensor(X), MIN_CLUSTER_SIZE, MIN_SAMPLES)

    peers = [
        hdbscan_peer("cuml", 2, counts_own_row=False),
        hdbscan_peer("cuhc", 2),
        Peer("flashlib", flashlib, 2, "flashlib (approximate)"),
    ]
    return Job(
        f"GPU HDBSCAN, {n:,} x {d}",
        on_device(n, d, CLUSTERS, APART),
        lambda X: HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES).fit(X).labels_,
        peers,
        2e-2,
        clustered_share,
        on_gpu=True,
    )


def dbscan_on_gpu(n, d):
    def cuml(X):
        return fitted_labels("cuml", "DBSCAN", eps=radius(n, d, APART), min_samples=MIN_SAMPLES)(X)

    def flashlib(X):
        return import_module("flashlib").flash_dbscan(tensor(X), radius(n, d, APART), MIN_SAMPLES)

    return Job(
        f"GPU DBSCAN, {n:,} x {d}",
        lambda: load_cuda().xp.asarray(rows(n, d)(), np.float32),
        lambda X: DBSCAN(radius(n, d, APART), min_samples=MIN_SAMPLES).fit(X).labels_,
        [Peer("cuml", cuml, 2), Peer("flashlib", flashlib, 2, "flashlib (32 neighbours at most)")],
        1e-3,
        clustered_share,
        on_gpu=True,
    )


SHAPES = [(200_000, 2), (100_000, 5), (20_000, 30)]
GPU_SHAPES = [(1_000_000, 3), (200_000, 64)]
JOBS = [
    *(hdbscan(n, d) for n, d in SHAPES),
    hdbscan(20_000, 30, apart=2),
    hdbscan(1_000_000, 3),
    *(tree(n, d) for n, d in SHAPES),
    dbscan(200_000, 2, "dbscan", 1),
    dbscan(200_000, 2, "dbscan", 1, widening=30),
    dbscan(100_000, 5, "dbscan", 2),
    dbscan(20_000, 30, "sklearn", 2),
    dbscan(20_000, 30, "sklearn", 2, apart=2),
    dbscan(1_000_000, 3, "dbscan", 1),
    *(hdbscan_on_gpu(n, d) for n, d in GPU_SHAPES),
    *(dbscan_on_gpu(n, d) for n, d in GPU_SHAPES),
]
