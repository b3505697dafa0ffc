"""Runs a method's own sequential loop, compiled if it is long enough to repay that."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gputax.backend.runtime.compilation import KernelError, can_compile

_INTERPRETED = 1 << 15  # iterations; a loop over fewer does not repay a compiler


def run_loop(loop: Callable[..., None], indices: np.ndarray, *outputs: object, n_steps: int = 0) -> None:
    """Call `loop(indices, *outputs)`, which takes a step for each row of the integers `indices`.

    The loop must be plain enough for Numba, and allocate nothing. It writes its results to `outputs`.
    If a step is much more than a few assignments, `n_steps` says how many simple ones the loop is worth.
    """
    indices = np.ascontiguousarray(indices, np.intp)
    if max(len(indices), n_steps) < _INTERPRETED or not can_compile():
        loop(indices, *outputs)
        return
    try:
        _compile(loop)(indices, *outputs)
    except KernelError:
        loop(indices, *outputs)


@cache
def _compile(loop: Callable[..., None]) -> Callable[..., None]:
    from gputax.backend.numba.simd import Kernel

    return Kernel(loop)
