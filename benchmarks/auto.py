"""AutoClustering's time, and by `python -m benchmarks.auto` its scores on the generated sets."""

import numpy as np
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

import gputax
from benchmarks.auto_shapes import HELD_OUT, TUNED, labelled_sets
from benchmarks.harness import Job, blobs

SEEDS = range(5)


def rings(n, d):
    noise = np.random.default_rng(0).normal(0, 0.01, (n, d - 2))
    return np.column_stack([make_circles(n, noise=0.04, factor=0.5, random_state=0)[0], noise])


KINDS = {
    "10 groups": lambda n, d: blobs(n, d, 10, "f8", apart=8),
    "two rings": rings,
    "one population": lambda n, d: np.random.default_rng(0).normal(size=(n, d)),
}


def fit(X, n_clusters="auto"):
    return gputax.AutoClustering(n_clusters, random_state=0, backend="numpy").fit_predict(X)


def job(kind, n, d):
    return Job(f"AutoClustering, {n:,} x {d}, {kind}", lambda: KINDS[kind](n, d), fit)


JOBS = [job(kind, n, 20) for n in (1000, 1_000_000) for kind in KINDS] + [job("10 groups", 1000, 500)]

if __name__ == "__main__":
    for name, families in (("tuned", TUNED), ("held out", HELD_OUT)):
        scores = [
            [adjusted_rand_score(truth[truth > 0], fit(X, k)[truth > 0]) for k in (truth.max(), "auto")]
            for _, X, truth in labelled_sets(families, SEEDS)
        ]
        given, unknown = np.mean(scores, axis=0)
        print(f"{name}, {len(scores)} sets: adjusted Rand index {given:.3f} with k, {unknown:.3f} without")
