"""Uploads through a ring of pinned buffers, each on a stream of its own, beside the caller's kernels."""

import numpy as np

from gputax.backend.base import Backend, slices
from gputax.backend.cpu import pool
from gputax.backend.cuda import device
from gputax.backend.cuda.device import xp
from gputax.backend.feeds import Feed, Read
from gputax.backend.moments import Array


class PinnedFeed(Feed):
    ahead = 2  # one block is copied into pinned memory while another crosses the bus

    def __init__(self, backend: Backend, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.card, self.work = xp.cuda.runtime.getDevice(), xp.cuda.get_current_stream()
        self.slots = [
            (
                device.pinned(shape, dtype),
                backend.empty(shape, dtype, "A block of rows"),
                xp.cuda.Stream(non_blocking=True),
            )
            for _ in range(self.ahead + 1)
        ]
        self._finish()  # the pool may hand out memory that queued kernels still use

    def owned(self, block: Array) -> Array:
        return block.copy()

    def _fetch(self, turn: int, read: Read) -> Array:
        (pinned, resident, stream), rows = self.slots[turn % len(self.slots)], read()
        pool.run(
            lambda part: np.copyto(pinned[part], rows[part], "unsafe"),
            slices(len(rows), (1 << 19) // rows.shape[1]),
        )
        with xp.cuda.Device(self.card):
            resident[: len(rows)].set(pinned[: len(rows)], stream=stream)
            stream.synchronize()
        return resident[: len(rows)]

    def _finish(self) -> None:
        self.work.synchronize()
