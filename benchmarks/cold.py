"""python -m benchmarks.cold times the wait for the compiler, and the commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time

import pandas as pd

from benchmarks.files import scratch
from benchmarks.harness import blobs

FIT = """
import time, warnings, gputax
from benchmarks.harness import blobs
warnings.simplefilter("ignore")
X, model, times = blobs({n}, {d}, {k}), gputax.{name}({k}, max_iter=1, random_state=0, backend="numpy"), []
for _ in range(2):
    start = time.perf_counter()
    model.fit(X)
    times.append(time.perf_counter() - start)
print(f"{{times[0] - times[1]:.1f}}")
"""
NAMES = ("KMeans", "FuzzyCMeans", "GaussianMixture")
COMMANDS = (
    "--help",
    "cluster examples/wine.csv -k 3 -o {}/o.csv",
    "segment examples/rocket.jpg -k 6 -o {}",
    "report examples/wine.csv -o {}",
    "report {large} -o {}",
)


def python(cache, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )


print(f"| Wait in seconds: empty cache, then full | {' | '.join(NAMES)} |\n" + "|---" * 4 + "|")
for n, d, k in [(500, 13, 8), (2_000_000, 3, 8), (500_000, 16, 32), (30_000, 128, 256)]:
    cells = []
    for name in NAMES:
        with tempfile.TemporaryDirectory() as cache:
            code = FIT.format(n=n, d=d, k=k, name=name)
            cells.append(", ".join(python(cache, "-c", code).stdout.strip() for _ in range(2)))
    print(f"| {n:,} x {d}, k = {k} | {' | '.join(cells)} |", flush=True)

print("\n| Command | Seconds: empty cache, then full |\n|---|---|")
pd.DataFrame(blobs(100_000, 20, 8, "f8", 5).round(3)).add_prefix("c").to_csv(large := scratch("large.csv"))
for command in COMMANDS:
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(2):
            start = time.perf_counter()
            python(cache, "-m", "gputax", *command.format(cache, large=large).split())
            times.append(f"{time.perf_counter() - start:.2f}")
    print(f"| `gputax {command.split(' -o')[0].format(large='100000x20.csv')}` | {', '.join(times)} |")
