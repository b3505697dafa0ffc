"""The one thread pool. Parts are cut by shape and joined in order, so the thread count changes no bit."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


class _Shared:
    """What threads share. A forked child has none of the threads, so it starts afresh."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.local = threading.local()
        self.executors: dict[int, ThreadPoolExecutor] = {}
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def _executor(threads: int) -> ThreadPoolExecutor:
    with _shared.lock:
        if threads not in _shared.executors:
            _shared.executors[threads] = ThreadPoolExecutor(
                threads, "gputax", initializer=setattr, initargs=(_shared.local, "is_worker", True)
            )
        return _shared.executors[threads]


def in_order(work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """Yield work(part) for each part. Few results wait at a time, which bounds their memory."""
    if len(parts) < 2 or hasattr(_shared.local, "is_worker") or (threads := thread_count()) == 1:
        yield from map(work, parts)
        return
    executor = _executor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for part in parts:
            pending.append(executor.submit(work, part))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def run(work: Callable[[Part], None], parts: Sequence[Part]) -> None:
    deque(in_order(work, parts), maxlen=0)


def total(work: Callable[[Part], Any], parts: Sequence[Part]) -> Any:
    results = in_order(work, parts)
    return sum(results, next(results))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas(needed: bool = True) -> Iterator[None]:
    """Keep BLAS from starting threads inside ours. The limit is global, so its users are counted."""
    if not needed:
        yield
        return
    with _shared.lock:
        if _shared.blas_users == 0:
            _shared.blas_limit = _blas().limit(limits=1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if _shared.blas_users == 0:
                _shared.blas_limit.restore_original_limits()
