"""A stand-in for CuPy that runs the real kernel source and launch code on the CPU.

It shows neither the GPU's memory model and streams, nor cuBLAS, nor speed.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.ndimage

from tests.emulator import arrays, kernels

MEMORY = 8 << 30
# List only functions that CuPy has too.
FUNCTIONS = """arange argsort bincount cbrt concatenate copyto cumsum einsum equal flatnonzero isfinite ldexp
matmul maximum may_share_memory minimum packbits sign sort sqrt stack take_along_axis unique where
""".split()  # noqa: SIM905


def install():
    cupy = sys.modules["cupy"] = ModuleType("cupy")
    sys.modules["cupyx.scipy.ndimage"] = SimpleNamespace(label=arrays.on_device(scipy.ndimage.label))
    card = {"name": b"emulator", "major": 8, "minor": 6, "totalGlobalMem": MEMORY}
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: card,
        memGetInfo=lambda: (MEMORY, MEMORY),
    )
    vars(cupy).update(
        {name: arrays.on_device(getattr(np, name)) for name in FUNCTIONS},
        __version__="emulated",
        ndarray=arrays.ndarray,
        empty=arrays.empty,
        full=arrays.full,
        zeros=lambda shape, dtype=float: arrays.full(shape, 0, dtype),
        asarray=arrays.asarray,
        from_dlpack=lambda data: data.__dlpack__(),
        linalg=SimpleNamespace(eigh=arrays.on_device(np.linalg.eigh), qr=arrays.on_device(np.linalg.qr)),
        cuda=SimpleNamespace(
            Device=arrays.Device,
            runtime=runtime,
            Stream=arrays.Stream,
            get_current_stream=arrays.Stream,
            alloc_pinned_memory=bytearray,
        ),
        get_default_memory_pool=lambda: arrays.POOL,
        get_default_pinned_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
        RawModule=kernels.RawModule,
    )
