"""Finds equal rows. Searching among many of them takes quadratic time, so they are joined beforehand."""

import numpy as np

from gputax.backend import Array, Backend


def first_copies(backend: Backend, rows: Array) -> np.ndarray:
    """For each row, the first that has the same bits. Rows are sorted by a hash, and then compared."""
    xp = backend.xp
    n = len(rows)
    words = rows.view(np.uint32)
    hashes = _hashes(backend, words)
    ascending = xp.sort(hashes)
    starts_run = xp.full(n, True)
    starts_run[1:] = ascending[1:] != ascending[:-1]
    if starts_run.all():
        return np.arange(n)

    order = xp.argsort(hashes).astype(np.int32)
    runs = xp.cumsum(starts_run, dtype=np.int32) - 1
    run_firsts = xp.full(n, n, np.int32)
    backend.minimum_at(run_firsts, runs, order)
    candidates = xp.empty(n, np.int32)
    candidates[order] = run_firsts.take(runs)
    is_equal = (words == words.take(candidates, axis=0)).all(axis=1)
    return backend.to_host(xp.where(is_equal, candidates, xp.arange(n)))


def _hashes(backend: Backend, words: Array) -> Array:
    """Each row's sum of its words times random numbers, modulo 2^64."""
    xp = backend.xp
    n, width = words.shape
    multipliers = xp.asarray(np.random.default_rng(0).integers(1 << 64, size=width, dtype=np.uint64))
    if backend.shares_host_memory:
        return np.einsum("if,f->i", words, multipliers)
    hashes = xp.empty(n, np.uint64)

    def fill(part: slice) -> None:  # CuPy's einsum would want a matrix product of integers
        hashes[part] = (words[part] * multipliers).sum(axis=1)

    backend.for_blocks(fill, n, width)
    return hashes
