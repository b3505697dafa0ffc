"""Spectral clustering, and trees under a connectivity constraint."""

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_blobs, make_moons
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gputax
from benchmarks.harness import Job, Peer

N_NEIGHBORS = 15


def spectral(name, data, k, solvers, goal=None):
    """The graphs' weights differ, so answers are compared by how well they recover the true groups."""

    def peer(solver):
        model = cluster.SpectralClustering(
            k,
            affinity="nearest_neighbors",
            n_neighbors=N_NEIGHBORS,
            eigen_solver=solver,
            random_state=0,
            n_jobs=-1,
        )
        package = "pyamg" if solver == "amg" else "sklearn"
        return Peer(package, lambda data: model.fit_predict(data[0]), goal, f"scikit-learn, {solver}")

    ours = gputax.SpectralClustering(k, n_neighbors=N_NEIGHBORS, random_state=0, backend="numpy")
    return Job(
        f"spectral, {name}",
        data,
        lambda data: ours.fit_predict(data[0]),
        [peer(solver) for solver in solvers],
        0.02,
        lambda data, labels: adjusted_rand_score(data[1], labels),
    )


def groups(n, d, k, spread):
    return lambda: make_blobs(n, d, centers=k, cluster_std=spread, random_state=0)


def constrained(name, data, linkage):
    def heights(estimator, **options):
        def run(data):
            X, graph = data
            return estimator(8, linkage=linkage, connectivity=graph, **options).fit(X).distances_

        return run

    peer = heights(cluster.AgglomerativeClustering, compute_full_tree=True, compute_distances=True)
    return Job(
        f"tree, {linkage}, connectivity, {name}",
        data,
        heights(gputax.AgglomerativeClustering, backend="numpy"),
        [Peer("sklearn", peer, 2, "scikit-learn")],
        1e-9,
    )


def linked_points():
    X = np.random.default_rng(0).random((20_000, 3))
    return X, kneighbors_graph(X, 10)


def linked_pixels():
    return np.random.default_rng(0).random((256 * 256, 3)), grid_to_graph(256, 256)


# Under arpack, scikit-learn factorises the Laplacian, which takes minutes if there are many features.
JOBS = [
    spectral("20,000 x 10, 8 touching groups", groups(20_000, 10, 8, 3.5), 8, ["lobpcg", "amg"], 3),
    spectral("20,000 x 10, 8 groups apart", groups(20_000, 10, 8, 1.0), 8, ["lobpcg", "amg"], 3),
    spectral("10,000 x 100, 20 groups", groups(10_000, 100, 20, 10.0), 20, ["lobpcg", "amg"]),
    spectral(
        "200,000 x 2, moons", lambda: make_moons(200_000, noise=0.06, random_state=0), 2, ["arpack", "amg"]
    ),
    *[
        constrained("20,000 x 3", linked_points, linkage)
        for linkage in ("ward", "single", "complete", "average")
    ],
    constrained("256 x 256 pixels", linked_pixels, "ward"),
]
