"""Routes: "plain" and "compiled" are the CPU's two; "cupy" is a GPU if there is one, else the emulator."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from gputax.backend import search, selection
from tests import emulator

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


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if bool(item.get_closest_marker("big")) == config.getoption("--big")]


def pytest_configure(config):
    config.addinivalue_line("markers", "big: sizes past 2^31")
    if config.getoption("--wide-vectors"):
        from gputax.backend.cpu import compiler

        compiler._registers = lambda: (64, 4)


def pytest_report_header():
    return f"CUDA kernels run {'under emulation' if EMULATED else 'on the GPU'}"


@pytest.fixture
def cupy():
    if EMULATED and not shutil.which("g++") and not os.environ.get("CI"):
        pytest.skip("the emulator needs g++")
    return selection.cuda().xp


@pytest.fixture(params=["plain", "compiled", "cupy"])
def route(request, monkeypatch):
    """Sends every job, however small, down one route."""
    if request.param == "cupy":
        request.getfixturevalue("cupy")
    monkeypatch.setenv("GPUTAX_BACKEND", "cupy" if request.param == "cupy" else "numpy")
    monkeypatch.setattr(selection.Job, "repays_compiler", request.param != "plain")
    return request.param


@pytest.fixture
def backend(route):
    return selection.choose("auto", selection.Job(1, 1, 1))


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
