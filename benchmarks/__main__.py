"""python -m benchmarks [WORD...] runs the jobs whose names hold every word; by default all that can run."""

import os
import sys
import warnings

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold BLAS, and so the peers, back
    os.environ.pop(setting, None)


def main():
    from benchmarks import (
        auto,
        core_cpu,
        core_gpu,
        density,
        files,
        graphs,
        harness,
        images,
        quality,
        scale,
        statistics,
        sweep,
        trees,
    )
    from gputax.backend.selection import gpu_problem

    warnings.simplefilter("ignore")
    jobs = [
        job
        for module in (
            core_cpu,
            core_gpu,
            trees,
            density,
            auto,
            graphs,
            statistics,
            quality,
            files,
            images,
            scale,
            sweep,
        )
        for job in module.JOBS
    ]
    jobs = [job for job in jobs if all(word in job.name for word in sys.argv[1:])]
    if problem := any(job.on_gpu for job in jobs) and gpu_problem():
        print(f"GPU jobs are skipped: {problem}.\n")
    print(harness.HEADER)
    agreed = [harness.report(job) for job in jobs if not (job.on_gpu and problem)]
    slow = sorted(row for row in harness.RATIOS if row[0] < 1 and row[1] > 1e-3)
    print(
        f"\nOf {len(harness.RATIOS)} comparisons, {len(slow)} take over a millisecond and longer than the "
        "peer:"
    )
    for ratio, seconds, name, peer in slow:
        print(f"{ratio:.2f}x {peer}: {name} ({seconds * 1e3:,.1f} ms)")
    return not all(agreed)


if __name__ == "__main__":  # Dask's workers import this module
    sys.exit(main())
