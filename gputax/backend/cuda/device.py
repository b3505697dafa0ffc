"""The one module that imports CuPy: devices, their memory, and launching a kernel."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, Any

import cupy as xp
import numpy as np

from gputax.backend.memory import in_words
from gputax.backend.moments import Array
from gputax.checks import NoGpuError

if TYPE_CHECKING:
    from gputax.backend.cuda.programs import Program

_LEAST_CAPABILITY = 75
_WORTH_FREEING = 1 << 24  # bytes; allocating less anew would slow a run of small calls
_PROCESS = os.getpid()  # this module is imported just before CUDA starts


def problem() -> str | None:
    try:
        if xp.cuda.runtime.getDeviceCount() == 0:
            return "no CUDA device is visible"
        capability = int(xp.cuda.Device().compute_capability)
    except RuntimeError as error:
        return f"CUDA does not start ({error})"
    return (
        None
        if capability >= _LEAST_CAPABILITY
        else f"the GPU's compute capability {capability / 10} is under 7.5"
    )


def check_process() -> None:
    if os.getpid() != _PROCESS:
        raise NoGpuError(
            'CUDA cannot run in a process that was forked after it started. Use the "spawn" start method, '
            'or backend="numpy".'
        )


def describe() -> list[str]:
    cards = map(xp.cuda.runtime.getDeviceProperties, range(xp.cuda.runtime.getDeviceCount()))
    return [
        f"{card['name'].decode()}, compute capability {card['major']}.{card['minor']}, "
        f"{in_words(card['totalGlobalMem'])} (CuPy {xp.__version__})"
        for card in cards
    ]


def free_memory() -> int:
    return xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes()


def multiprocessors() -> int:
    return _multiprocessors(xp.cuda.runtime.getDevice())


@cache
def _multiprocessors(device: int) -> int:
    return xp.cuda.Device(device).attributes["MultiProcessorCount"]


def release(card: int) -> None:
    with xp.cuda.Device(card):
        if (pool := xp.get_default_memory_pool()).free_bytes() > _WORTH_FREEING:
            pool.free_all_blocks()
            xp.get_default_pinned_memory_pool().free_all_blocks()


def pinned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    count = shape[0] * shape[1]
    return np.frombuffer(xp.cuda.alloc_pinned_memory(count * dtype.itemsize), dtype, count).reshape(shape)


def adopt(data: Any) -> Array:
    """Another library's device array as a CuPy array, with no copy."""
    if isinstance(data, xp.ndarray):
        return data
    with xp.cuda.Device(data.__dlpack_device__()[1]):
        return xp.from_dlpack(data)


def place(array: Array, device: Any) -> Array:
    with xp.cuda.Device(device.id):
        return xp.asarray(array)


def launch(program: Program, name: str, blocks: int, threads: int, *arguments: Any) -> None:
    """Queue a kernel on the current stream. None is a null pointer."""
    kernel = _kernel(program, name, xp.cuda.runtime.getDevice())
    kernel((blocks,), (threads,), tuple(map(_argument, arguments)))


def launch_threads(program: Program, name: str, count: int, *arguments: Any) -> None:
    """The same, with at least `count` threads in blocks of 256."""
    launch(program, name, -(-count // 256), 256, *arguments)


def _argument(value: Any) -> Any:
    if isinstance(value, xp.ndarray):
        assert value.flags.c_contiguous  # CuPy passes the bare pointer
        return value
    return (
        np.uintp(0) if value is None else np.float64(value) if isinstance(value, float) else np.int64(value)
    )


@cache
def _kernel(program: Program, name: str, device: int) -> Any:
    return _module(program, device).get_function(name)


@cache
def _module(program: Program, device: int) -> Any:
    return xp.RawModule(code=program.source, options=("-std=c++17",))
