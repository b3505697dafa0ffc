"""The default start of k-means, and the indices of a clustering."""

from importlib import import_module

import numpy as np
import sklearn.cluster
import sklearn.metrics

import gputax
from benchmarks.core_gpu import on_device, tensor
from benchmarks.harness import Job, Peer, blobs


def default_start(n, d, k):
    """The peer's ten starts often end higher than our one, so the inertias agree only roughly."""

    def fit(kind, **options):
        return lambda X: kind(k, random_state=0, **options).fit(X).inertia_

    peers = [
        Peer("sklearn", fit(sklearn.cluster.KMeans, n_init=10), 2 if n >= 20_000 else 1, "sklearn, 10 starts")
    ]
    name = f"quality, default k-means, {n:,} x {d}, k = {k}"
    return Job(
        name,
        lambda: blobs(n, d, k, apart=k**0.5 if d == 2 else 2),
        fit(gputax.KMeans, backend="numpy"),
        peers,
        0.1,
    )


def at_scale(n, d, k):
    def fit(init):
        return lambda X: gputax.KMeans(k, init=init, random_state=0, backend="numpy").fit(X).inertia_

    peers = [Peer("gputax", fit("k-means++"), 0.33, "our plain k-means++")]
    return Job(
        f"quality, default k-means, {n:,} x {d}, k = {k}", lambda: blobs(n, d, k), fit("auto"), peers, 0.1
    )


def index(name, n, d, goal=None):
    labels = np.arange(n) % 8
    peers = [Peer("sklearn", lambda X: getattr(sklearn.metrics, name)(X, labels), goal)]

    def data():
        return blobs(n, d, 1, "f8") + labels[:, None]

    return Job(
        f"quality, {name}, {n:,} x {d}",
        data,
        lambda X: getattr(gputax.validity, name)(X, labels, backend="numpy"),
        peers,
        1e-9,
    )


def silhouette_on_gpu(n, d):
    labels = np.arange(n) % 8

    def peer(X):
        torch, x = import_module("torch"), tensor(X)
        members = torch.nn.functional.one_hot(torch.as_tensor(labels, device=x.device)).float()
        sums, sizes = (
            torch.cat([torch.cdist(chunk, x) @ members for chunk in x.split(4096)]),
            members.sum(dim=0),
        )
        within = (sums * members).sum(dim=1) / (members @ sizes - 1)
        nearest = (sums / sizes).masked_fill(members > 0, torch.inf).amin(dim=1)
        return (nearest - within) / torch.maximum(within, nearest)

    name, peers = f"GPU quality, silhouette, {n:,} x {d}", [Peer("torch", peer, 5)]
    return Job(
        name,
        on_device(n, d, 8),
        lambda X: gputax.validity.silhouette_samples(X, labels),
        peers,
        1e-2,
        on_gpu=True,
    )


JOBS = [
    *(
        default_start(*shape)
        for shape in [(300, 9, 4), (5_000, 2, 15), (20_000, 2, 5), (100_000, 2, 100), (30_000, 32, 128)]
    ),
    at_scale(1_000_000, 128, 1024),
    index("silhouette_score", 10_000, 16, 4),
    index("silhouette_score", 3_000, 200),
    *(index(name, 500_000, 16) for name in ("calinski_harabasz_score", "davies_bouldin_score")),
    silhouette_on_gpu(100_000, 16),
]
