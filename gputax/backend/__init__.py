"""The fused passes that every method is written against, and the choice of the route that runs them.

This module is the layer's one import surface. Importing it loads neither Numba nor CuPy.
"""

from gputax.backend.entry import entry_point
from gputax.backend.loops import run_loop
from gputax.backend.passes.assignment import Assignment, AssignmentPass, Clusters, LloydStep
from gputax.backend.passes.fusion import fusable
from gputax.backend.passes.moments import CovarianceType, Moments
from gputax.backend.passes.neighbourhoods import NO_GROUP, Neighbourhoods
from gputax.backend.passes.protocol import Backend, Reduction
from gputax.backend.passes.ranks import Ranks
from gputax.backend.passes.samples import Samples, weighted_sum
from gputax.backend.passes.search import (
    REMOVED,
    DistancesAndIndices,
    MatrixSearch,
    PairAdjustment,
    PointSearch,
    Search,
    tie_key,
)
from gputax.backend.runtime import linalg, memory, parallel
from gputax.backend.runtime.arrays import Array, as_host, device_of, on_device
from gputax.backend.runtime.compilation import KernelError, compiler_problem
from gputax.backend.runtime.indexing import condensed_place, condensed_row_start, condensed_start, slices
from gputax.backend.runtime.memory import memory_budget
from gputax.backend.runtime.parallel import thread_count
from gputax.backend.selection import (
    NUMPY_BACKEND,
    Job,
    choose_backend,
    gpu_problem,
    load_cuda,
    numba_backend,
    resolve_backend,
)
from gputax.backend.transfer import adopt, array_module, device_context, move_to, store

__all__ = [
    "NO_GROUP",
    "NUMPY_BACKEND",
    "REMOVED",
    "Array",
    "Assignment",
    "AssignmentPass",
    "Backend",
    "Clusters",
    "CovarianceType",
    "DistancesAndIndices",
    "Job",
    "KernelError",
    "LloydStep",
    "MatrixSearch",
    "Moments",
    "Neighbourhoods",
    "PairAdjustment",
    "PointSearch",
    "Ranks",
    "Reduction",
    "Samples",
    "Search",
    "adopt",
    "array_module",
    "as_host",
    "choose_backend",
    "compiler_problem",
    "condensed_place",
    "condensed_row_start",
    "condensed_start",
    "device_context",
    "device_of",
    "entry_point",
    "fusable",
    "gpu_problem",
    "linalg",
    "load_cuda",
    "memory",
    "memory_budget",
    "move_to",
    "numba_backend",
    "on_device",
    "parallel",
    "resolve_backend",
    "run_loop",
    "slices",
    "store",
    "thread_count",
    "tie_key",
    "weighted_sum",
]
