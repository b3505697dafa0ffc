"""Routes: "plain" and "compiled" are the CPU's two; "cupy" is a GPU if there is one, else the emulator."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gputax.backend import selection
from gputax.backend.passes import search
from tests import emulator
from tests.emulator import recording

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ.pop("GPUTAX_BACKEND", None)
# Idle threads of OpenMP and OpenBLAS would spin, and take the cores from pytest's other workers.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def _has_gpu():
    """Asked of another process, since this one may have to load the emulator in CuPy's place."""
    check = "from gputax.backend.selection import gpu_problem; raise SystemExit(gpu_problem() is not None)"
    return bool(find_spec("cupy")) and subprocess.run([sys.executable, "-c", check]).returncode == 0


EMULATED = not _has_gpu()
if EMULATED:
    emulator.install()


def pytest_addoption(parser):
    parser.addoption("--wide-vectors", action="store_true", help="shape the CPU kernels as for AVX-512")
    parser.addoption("--big", action="store_true", help="run only the tests of sizes past 2^31")
    parser.addoption("--small-card", action="store_true", help="limit the GPU to 8 GB and the code of sm_75")
    parser.addoption("--every-kernel", action="store_true", help="fail unless every CUDA kernel is launched")
    parser.addoption("--record", metavar="FOLDER", help="keep the emulator's operations for ci/replay.py")


@pytest.hookimpl(tryfirst=True)  # so before -m selects by marker
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("many_kernels") and item.callspec.params["route"] != "plain":
            item.add_marker("slow")
    items[:] = [item for item in items if bool(item.get_closest_marker("big")) == config.getoption("--big")]


def pytest_configure(config):
    config.addinivalue_line("markers", "big: sizes past 2^31")
    config.addinivalue_line("markers", "slow: left out by default; CI runs it with -m slow")
    config.addinivalue_line("markers", "many_kernels: slow on the routes that compile a kernel for each case")
    if config.getoption("--record"):
        recording.start()
        config.add_cleanup(lambda: recording.save(config.getoption("--record")))
    if config.getoption("--wide-vectors"):
        from gputax.backend.numba.simd import compiler

        compiler._registers = lambda: (64, 4)


@pytest.fixture(autouse=True, scope="session")
def card(request):
    small, counted = (request.config.getoption(name) for name in ("--small-card", "--every-kernel"))
    if not (small or counted):
        yield
        return
    device, launched = selection.load_cuda(), set()
    kernel, free = device._kernel, device.free_memory
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            device, "_kernel", lambda program, name, card: launched.add(name) or kernel(program, name, card)
        )
        if small and not EMULATED:
            (pool := device.xp.get_default_memory_pool()).set_limit(7 << 30)
            patch.setattr(device, "free_memory", lambda: min(free(), (7 << 30) - pool.used_bytes()))
            patch.setattr(device, "_multiprocessors", lambda card: 36)
            patch.setattr("cupy.cuda.compiler._get_arch", lambda: "75")
            patch.setattr("cupy.cuda.compiler._use_ptx", True)  # which the driver compiles for this card
        yield
    sources = (path.read_text() for path in Path(device.__file__).parent.glob("kernels/*.cuh"))
    assert not counted or launched >= set(re.findall(r"^KERNEL\(.*?\) (\w+)", "\n".join(sources), re.M))


def pytest_report_header():
    return f"CUDA kernels run {'under emulation' if EMULATED else 'on the GPU'}"


@pytest.fixture
def cupy():
    if EMULATED and not shutil.which("g++") and not os.environ.get("CI"):
        pytest.skip("the emulator needs g++")
    return selection.load_cuda().xp


@pytest.fixture(params=["plain", "compiled", "cupy"])
def route(request, monkeypatch):
    """Sends every job, however small, down one route."""
    if request.param == "cupy":
        request.getfixturevalue("cupy")
        monkeypatch.setattr("gputax.backend.cuda.backend.CudaBackend.eigh_from", 0)
    monkeypatch.setenv("GPUTAX_BACKEND", "cupy" if request.param == "cupy" else "numpy")
    monkeypatch.setattr(selection.Job, "repays_compiler", request.param != "plain")
    monkeypatch.setattr("gputax.hierarchy.agglomeration.SCIPY_FROM", float("inf"))
    return request.param


@pytest.fixture
def backend(route):
    return selection.choose_backend("auto", selection.Job(1, 1, 1))


@pytest.fixture
def small_trees(route, backend, monkeypatch):
    """Spatial pruning from a few hundred rows, where the route has it."""
    monkeypatch.setattr(search, "TREE_FROM", 0)
    if route == "cupy":
        monkeypatch.setattr(type(backend), "tree_from", 0)
        monkeypatch.setattr("gputax.backend.cuda.tree_search.CudaTreeSearch.least_batch", 0)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
