"""Compiles every kind of kernel variant with NVRTC, which needs no driver. Fails on errors and on spills."""

import itertools
import re
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from cuda.bindings import nvrtc

from gputax.backend.cuda import programs, search_programs
from gputax.backend.passes.moments import CovarianceType
from gputax.formulas.adjustments import mutual_reachability, ward_distance
from gputax.formulas.linkages import LINKAGES, Linkage
from gputax.formulas.memberships import GAUSSIAN, fuzzy
from gputax.formulas.metrics import METRICS, SHARED_BITS, SQEUCLIDEAN, MetricSpec

ARCHITECTURES = ("sm_75", "sm_90")
FUZZY_RULES = [programs.RuleCode.from_rule(fuzzy(m)) for m in (2, 1.5)]
MIXTURE_RULE = programs.RuleCode.from_rule(GAUSSIAN)
ADJUSTMENTS = (None, ward_distance, mutual_reachability)
# Every metric, with weights and without.
METRIC_SPECS = [
    MetricSpec(metric, weights=weights) for metric in set(METRICS.values()) for weights in (None, np.ones(1))
]
# What ptxas reports for each function: its name, its bytes in local memory, and how many of those are spills.
FRAME = re.compile(r"properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores")


def distance_variants(dtype):
    yield programs.distances(np.dtype(float), SHARED_BITS, 1000)
    for columns in (32, 64):
        yield programs.distances(dtype, SQEUCLIDEAN, columns)
    for measure in METRIC_SPECS:
        yield programs.distances(dtype, measure, 1000)
    for name, extremes in itertools.product(("euclidean", "minkowski", "canberra"), (False, True)):
        yield programs.own_and_other(dtype, MetricSpec(METRICS[name], weights=np.ones(1)), extremes)


def search_variants(dtype):
    yield programs.from_file("matrix_search", dtype)
    yield search_programs.scatter(dtype.itemsize)
    for linkage in (*LINKAGES.values(), Linkage.from_coefficients(0.5, 0.5, 0.0, 0.0)):
        yield search_programs.merge(dtype, linkage.update)
    for measure in METRIC_SPECS:
        yield search_programs.point_search(dtype, measure, None)
    # The largest tile, without weights and with them, and the metric with the most steps.
    demanding = [
        SQEUCLIDEAN,
        SQEUCLIDEAN._replace(weights=np.ones(1)),
        MetricSpec(METRICS["minkowski"], weights=np.ones(1)),
    ]
    for measure, rule in itertools.product(demanding, ADJUSTMENTS):
        yield search_programs.point_search(dtype, measure, rule)
    for measure in demanding:
        yield search_programs.tiled_neighbourhoods(dtype, measure)
    for d, rule in itertools.product((1, 3, 8), ADJUSTMENTS):
        yield search_programs.tree_search(dtype, SQEUCLIDEAN.metric, d, 16, rule)


def assignment_variants(dtype):
    yield programs.tally(dtype)
    for d in (32, 64, 96, 128, 129):
        yield programs.screen(dtype, d)
    for rule in (*FUZZY_RULES, MIXTURE_RULE):
        yield programs.memberships(dtype, rule)
    for covariance_type, k, d in itertools.product(CovarianceType, (1, 64, 65), (3, 4, 15, 16)):
        yield programs.moments(dtype, covariance_type, k, d, False)
        if covariance_type != CovarianceType.IDENTITY:
            yield programs.moments(dtype, covariance_type, 1, d, True)
            yield programs.energies(dtype, covariance_type, k, d)


def narrow_variants(dtype):
    """Registers run out first at the most clusters, so those stand for the rest."""
    kinds = [(rule, CovarianceType.IDENTITY) for rule in (None, *FUZZY_RULES)]
    kinds += [(MIXTURE_RULE, CovarianceType.DIAGONAL), (MIXTURE_RULE, CovarianceType.FULL)]
    for (rule, covariance_type), d in itertools.product(kinds, (1, 3, 5, 8)):
        by_k = [programs.narrow(dtype, rule, covariance_type, k, d) for k in range(1, 33)]
        largest_by_batch = {program.BATCH: program for program in by_k if program}
        yield from largest_by_batch.values()


def variants(dtype):
    for file in ("columns", "neighbours", "lloyd", "kendall"):
        yield programs.from_file(file, dtype)
    yield programs.from_file("convert", np.dtype(np.float32))
    for axes in (2, 16):
        yield programs.stress(dtype, axes)
    for how in range(3):
        yield programs.from_file("groups", dtype, HOW=how)
    yield from distance_variants(dtype)
    yield from search_variants(dtype)
    yield from assignment_variants(dtype)
    yield from narrow_variants(dtype)


def compile_source(source, architecture):
    """Whether it compiles, and the compiler's log."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    _, log_size = nvrtc.nvrtcGetProgramLogSize(program)
    log = bytearray(log_size)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def find_faults(title, source, architecture):
    compiles, log = compile_source(source, architecture)
    frames = FRAME.findall(log)
    if not compiles or not frames:
        return [f"{title} on {architecture} does not compile:\n{log}"]
    return [
        f"{title} on {architecture}: {name} keeps {stack} bytes in local memory, {spilled} of them spilled"
        for name, stack, spilled in frames
        if int(stack) or int(spilled)
    ]


def main():
    """Arguments name the files to compile; by default all."""
    files = sys.argv[1:]
    by_source = {program.source: program for dtype in ("f4", "f8") for program in variants(np.dtype(dtype))}
    chosen = [program for program in by_source.values() if not files or program.file in files]
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(find_faults, f"{program.file} {program.constants}", program.source, architecture)
            for program in chosen
            for architecture in ARCHITECTURES
        ]
        faults = [fault for job in jobs for fault in job.result()]
    summary = f"{len(chosen)} variants for {' and '.join(ARCHITECTURES)}: {len(faults)} faults"
    print(*faults, summary, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
