"""`gputax check` reaches every pass and kernel, and notices one that is wrong."""

import re
from pathlib import Path

import numpy as np
import pytest

import gputax
from gputax.backend.numba.simd.compiler import Kernel
from gputax.backend.numpy.backend import NumpyBackend
from gputax.backend.passes.protocol import Backend
from gputax.cli import main
from gputax.selfcheck import CASES, Setting, measure
from gputax.selfcheck.trials import TOLERANCE

BACKEND = Path(gputax.__file__).with_name("backend")
SMALL = 1 / 40


def run_all(backend, dtype):
    errors = {
        case.name: measure(case, Setting(backend, each, SMALL)).error / TOLERANCE[each]
        for case in CASES
        for each in case.dtypes
        if each == dtype or len(case.dtypes) == 1
    }
    assert {name: error for name, error in errors.items() if not error <= 1} == {}


def names_in(pattern, regex):
    return {name for path in BACKEND.glob(pattern) for name in re.findall(regex, path.read_text(), re.M)}


@pytest.mark.slow
@pytest.mark.parametrize("route", ["cupy"], indirect=True)
def test_it_launches_every_cuda_kernel(backend, small_trees, dtype, monkeypatch):
    device = gputax.backend.selection.load_cuda()
    kernel = device._kernel
    launched = set()
    monkeypatch.setattr(device, "_kernel", lambda *given: launched.add(given[1]) or kernel(*given))
    run_all(backend, dtype)
    assert launched | {f"to_{dtype}"} == names_in("cuda/kernels/*.cuh", r"^KERNEL\(.*?\) (\w+)")


@pytest.mark.slow
@pytest.mark.parametrize("route", ["compiled"], indirect=True)
def test_it_calls_every_cpu_kernel(backend, small_trees, dtype, monkeypatch):
    call = Kernel.__call__
    called = set()
    monkeypatch.setattr(
        Kernel, "__call__", lambda *given: called.add(given[0].function.__name__) or call(*given)
    )
    run_all(backend, dtype)
    assert called == names_in("numba/*.py", r"return Kernel\((\w+)\)")


@pytest.mark.parametrize("route", ["plain"], indirect=True)
def test_it_calls_every_pass(backend, monkeypatch):
    called = set()
    for name in Backend.__abstractmethods__:
        method = getattr(NumpyBackend, name)
        monkeypatch.setattr(
            NumpyBackend, name, lambda *given, name=name, method=method: called.add(name) or method(*given)
        )
    run_all(backend, "float32")
    assert called == Backend.__abstractmethods__


@pytest.fixture
def few_cases(monkeypatch):
    monkeypatch.setattr("gputax.cli.check.CASES", [case for case in CASES if case.name.startswith("groups")])


@pytest.mark.parametrize(("backend", "routes"), [("numpy", ["plain", "compiled"]), ("cupy", ["cupy"])])
def test_it_prints_a_line_for_each(cupy, few_cases, backend, routes, capsys):
    assert main(["check", "--backend", backend, "--small"]) == 0
    out = capsys.readouterr().out
    times = r"\d+\.\d\d +" * (2 if backend == "cupy" else 1)
    assert re.findall(rf"^(\w+) +groups.* {times}ok$", out, re.M) == np.repeat(routes, 6).tolist()
    assert f"All {6 * len(routes)} checks are right" in out


@pytest.mark.parametrize("fault", [lambda sums: sums * 1.001, lambda sums: sums * np.nan, lambda sums: 1 / 0])
def test_a_wrong_pass_gives_status_1(few_cases, fault, monkeypatch, capsys):
    right = NumpyBackend.group_reduce

    def wrong(self, block, starts, how):
        sums = right(self, block, starts, how)
        return fault(sums) if how == "add" else sums

    monkeypatch.setattr(NumpyBackend, "group_reduce", wrong)
    with pytest.raises(SystemExit) as stop:
        main(["check", "--backend", "numpy", "--small"])
    assert stop.value.code == 1
    assert "4 of 12 checks are WRONG" in capsys.readouterr().out
