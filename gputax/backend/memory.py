"""Refuses a job that cannot fit, before anything is allocated."""

import math
import re
from collections.abc import Callable
from pathlib import Path

_NEGLIGIBLE = 1 << 26  # asking the system would cost more than allocating this


def _number_in(path: str, pattern: str) -> float:
    try:
        found = re.search(pattern, Path(path).read_text())
    except OSError:
        return math.inf
    return int(found[1]) if found else math.inf


def free_on_host() -> float:
    """Bytes that can be allocated. Only Linux overcommits; elsewhere an allocation fails by itself."""
    free = 1024 * _number_in("/proc/meminfo", r"MemAvailable:\s+(\d+)")
    container = _number_in("/sys/fs/cgroup/memory.max", r"(\d+)")
    if container < math.inf:
        free = min(free, container - _number_in("/sys/fs/cgroup/memory.stat", r"\banon (\d+)"))
    return free


def in_words(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def require(size: float, what: str, free: Callable[[], float] = free_on_host, place: str = "memory") -> None:
    if size > _NEGLIGIBLE and size > (available := free()):
        raise MemoryError(f"{what} needs {in_words(size)} of {place}, but {in_words(available)} is free.")
