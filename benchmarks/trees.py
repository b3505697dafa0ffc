"""Hierarchies and spanning trees."""

import subprocess
from importlib import import_module

import numpy as np
import scipy.cluster.hierarchy
from sklearn.metrics import adjusted_rand_score

import gputax
from benchmarks.core_gpu import on_device
from benchmarks.harness import Job, Peer, blobs, on_host


def heights(X, Z):
    return np.sort(on_host(Z)[:, 2])


def linkage(n, d, method, goal=None):
    def fastcluster(name):
        return lambda X: getattr(import_module("fastcluster"), name)(X, method)

    name = "linkage_vector" if method in ("single", "ward", "centroid", "median") else "linkage"
    peers = [Peer("fastcluster", fastcluster(name), goal)]
    peers += [Peer("scipy", lambda X: scipy.cluster.hierarchy.linkage(X, method))] * (n <= 1000)
    return Job(
        f"tree, {method}, {n:,} x {d}",
        lambda: blobs(n, d, 32, "f8"),
        lambda X: gputax.hierarchy.linkage(X, method, backend="numpy"),
        peers,
        1e-12,
        heights,
    )


def spanning(n, d, goal=None):
    return Job(
        f"tree, spanning, {n:,} x {d}",
        lambda: blobs(n, d, 32, "f8"),
        lambda X: gputax.hierarchy.minimum_spanning_tree(X, backend="numpy")[1],
        [Peer("quitefastmst", lambda X: import_module("quitefastmst").mst_euclid(X)[0], goal)],
        1e-12,
    )


def robust_cut(n, d):
    """Each method has its own rule, so they are compared by how well they recover four groups in noise."""
    truth = np.arange(n) % 4
    n_noise = n // 50

    def data():
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, d))
        X[:, :2] += 9 * np.column_stack([truth % 2, truth // 2])
        X[:n_noise] = rng.uniform(-20, 30, (n_noise, d))
        return X

    def peer(package, name):
        return Peer(package, lambda X: getattr(import_module(package), name)(4).fit_predict(X), 2)

    return Job(
        f"tree, cut in noise, {n:,} x {d}",
        data,
        gputax.SpanningTreeClustering(4, backend="numpy").fit_predict,
        [peer("lumbermark", "Lumbermark"), peer("genieclust", "Genie")],
        1e-2,
        lambda X, labels: adjusted_rand_score(truth[n_noise:], labels[n_noise:]),
    )


def in_r(n, d, name, ours, call):
    """No Python package has these methods. R's time includes starting it, some 0.2 s."""

    def peer(X):
        script = f'x <- matrix(scan("stdin", quiet=TRUE), {n}); cat(sprintf("%.17g", cluster::{call}$height))'
        numbers = " ".join(map(repr, X.ravel("F").tolist()))
        done = subprocess.run(
            ["Rscript", "-e", script], input=numbers, capture_output=True, text=True, check=True
        )
        return np.sort(np.array(done.stdout.split(), float))

    peers = [Peer("Rscript", peer, label="R's cluster")]
    return Job(
        f"tree, {name}, {n:,} x {d}",
        lambda: blobs(n, d, 32, "f8"),
        lambda X: heights(X, ours(X)),
        peers,
        1e-9,
    )


def alone(name, n, d, run):
    return Job(f"tree, {name}, {n:,} x {d}", lambda: blobs(n, d, 32, "f8"), run, summary=lambda X, answer: 0)


def on_gpu(n, d, method, goal):
    peers = [Peer("cuhc", lambda X: import_module("cuhc").linkage(X, method=method), goal)]
    name = f"GPU tree, {method}, {n:,} x {d}"
    return Job(
        name, on_device(n, d, 32), lambda X: gputax.hierarchy.linkage(X, method), peers, 1e-2, heights, True
    )


def diana(X):
    return gputax.hierarchy.diana(X, backend="numpy")


def flexible(X):
    return gputax.hierarchy.linkage(X, "flexible", backend="numpy")


JOBS = [
    linkage(10_000, 16, "average", 2),
    linkage(10_000, 16, "ward", 2),
    spanning(10_000, 16, 2),
    spanning(500_000, 3, 1),
    *(linkage(10_000, 16, method) for method in ("single", "complete", "weighted", "centroid", "median")),
    *(
        linkage(*case)
        for case in [(200, 9, "ward"), (1000, 9, "average"), (4000, 300, "ward"), (50_000, 2, "centroid")]
    ),
    spanning(100_000, 7),
    robust_cut(1_000_000, 3),
    robust_cut(20_000, 30),
    in_r(3000, 16, "flexible", flexible, 'agnes(x, method="flexible", par.method=0.625)'),
    in_r(3000, 16, "DIANA", diana, "diana(x)"),
    alone("DIANA", 10_000, 16, diana),
    alone("open path", 10_000, 16, gputax.ShortestPathClustering(backend="numpy").fit),
    alone("ward", 1_000_000, 3, gputax.AgglomerativeClustering(backend="numpy").fit),
    alone("dendrite", 1_000_000, 3, gputax.DendriteClustering(backend="numpy").fit),
    alone("combined", 10_000_000, 3, gputax.CombinedClustering(random_state=0, backend="numpy").fit),
    *(on_gpu(n, d, method, 2) for method in ("single", "ward") for n, d in [(100_000, 32), (1_000_000, 3)]),
    *(on_gpu(n, d, method, 5) for method in ("average", "complete") for n, d in [(20_000, 32), (50_000, 16)]),
]
