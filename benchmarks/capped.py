"""python -m benchmarks.capped fits files of up to four times a cap on memory (RLIMIT_DATA; Linux only)."""

import resource
import time
import warnings

import numpy as np

import gputax
from benchmarks.files import scratch
from benchmarks.harness import blobs

CAP, D, K, STEP = 1 << 30, 16, 32, 1 << 18
ROWS = 4 * CAP // (4 * D)
MODELS = {
    "KMeans, default start, 10 iterations": gputax.KMeans(K, max_iter=10, tol=0, random_state=0),
    "FuzzyCMeans, 10 iterations": gputax.FuzzyCMeans(K, m=1.5, init=blobs(K, D, K), max_iter=10, tol=0),
    "GaussianMixture, diagonal, 10 iterations": gputax.GaussianMixture(
        K, covariance_type="diag", means_init=blobs(K, D, K), max_iter=10, tol=0
    ),
    "PCA": gputax.PCA(2),
}

warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
X, block = np.lib.format.open_memmap(scratch("capped.npy"), "w+", "f4", (ROWS, D)), blobs(STEP, D, K)
for start in range(0, ROWS, STEP):
    X[start : start + STEP] = block + np.float32(start / ROWS)
X.flush()
print(f"| Seconds | {ROWS // 10:,} rows | {ROWS:,} rows | Growth |\n|---|---|---|---|")
for name, model in MODELS.items():
    times = []
    for n in (STEP, ROWS // 10, ROWS):
        start = time.perf_counter()
        with gputax.memory_budget("128MB"):  # so that both sizes are streamed
            model.set_params(backend="numpy").fit(X[:n])
        times.append(time.perf_counter() - start)
    print(f"| {name} | {times[1]:.1f} | {times[2]:.1f} | {times[2] / times[1]:.1f}x |", flush=True)
start = time.perf_counter()
gputax.KMeans(K, random_state=0, backend="numpy").fit(X)
print(f"| KMeans, all defaults, no budget set | | {time.perf_counter() - start:.1f} | |")
