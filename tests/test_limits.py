"""What the system does to a job: the memory limits of control groups, and signals."""

import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from PIL import Image

from gputax.backend.runtime import memory
from gputax.backend.runtime.cgroups import free_in_cgroups
from gputax.cli import main
from gputax.output import staged

V1_UNLIMITED = 2**63 - 4096
V2_MOUNT = "30 25 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_MOUNTS = (
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "31 25 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 25 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
    "33 25 0:29 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")


def join(root, groups, mounts):
    write(root / "proc/self", {"cgroup": groups, "mountinfo": mounts})


def v2_group(root, path, limit="max", used=0, high="max", stat=""):
    files = {"memory.max": limit, "memory.high": high, "memory.current": used, "memory.stat": stat}
    write(root / "sys/fs/cgroup" / path, files)


def v1_group(root, path, limit=V1_UNLIMITED, used=0, stat="", hierarchy=1):
    files = {
        "memory.limit_in_bytes": limit,
        "memory.usage_in_bytes": used,
        "memory.stat": stat,
        "memory.use_hierarchy": hierarchy,
    }
    write(root / "sys/fs/cgroup/memory" / path, files)


def test_no_cgroup_and_no_limit(tmp_path):
    assert free_in_cgroups(tmp_path) == math.inf
    join(tmp_path, "0::/user.slice", V2_MOUNT.format("/"))
    v2_group(tmp_path, "user.slice", used=500)
    assert free_in_cgroups(tmp_path) == math.inf
    join(tmp_path, "4:memory:/job", V1_MOUNTS.format("/"))
    v1_group(tmp_path, "job", used=500, stat=f"hierarchical_memory_limit {V1_UNLIMITED}")
    assert free_in_cgroups(tmp_path) == math.inf


@pytest.mark.parametrize(("used_by_job", "free"), [(300, 400), (900, 100), (1100, 0)])
def test_the_tightest_ancestor_binds(tmp_path, used_by_job, free):
    join(tmp_path, "0::/slurm/job_7/step_0/task_0", V2_MOUNT.format("/"))
    v2_group(tmp_path, "slurm/job_7", limit=1000, used=used_by_job)
    v2_group(tmp_path, "slurm/job_7/step_0", limit=600, used=200)
    v2_group(tmp_path, "slurm/job_7/step_0/task_0", used=200)
    v2_group(tmp_path, "slurm/job_8", limit=1, used=1)
    assert free_in_cgroups(tmp_path) == free


def test_the_throttling_limit_binds(tmp_path):
    join(tmp_path, "0::/a.service", V2_MOUNT.format("/"))
    v2_group(tmp_path, "a.service", limit=1000, high=700, used=100)
    assert free_in_cgroups(tmp_path) == 600


def test_caches_are_free_but_tmpfs_is_not(tmp_path):
    join(tmp_path, "0::/", V2_MOUNT.format("/"))
    stat = "anon 100\nfile 800\nshmem 200\nactive_file 250\ninactive_file 350\nslab_reclaimable 50"
    v2_group(tmp_path, "", limit=1000, used=950, stat=stat)
    assert free_in_cgroups(tmp_path) == 700
    join(tmp_path, "5:cpu:/other\n4:memory:/job\n0::/", V1_MOUNTS.format("/"))
    stat = "inactive_file 5\ntotal_rss 100\ntotal_cache 800\ntotal_active_file 250\ntotal_inactive_file 350"
    v1_group(tmp_path, "job", limit=2000, used=900, stat=stat)
    assert free_in_cgroups(tmp_path) == 1700


@pytest.mark.parametrize(
    ("group", "top"),
    [("/", "/"), ("/docker/abc", "/docker/abc"), ("/a b/c:d", r"/a\040b/c:d")],
    ids=["namespace", "no namespace", "odd name"],
)
def test_a_container_sees_its_group_at_the_mount_point(tmp_path, group, top):
    join(tmp_path, f"0::{group}", V2_MOUNT.format(top))
    v2_group(tmp_path, "", limit=1000, used=100)
    assert free_in_cgroups(tmp_path) == 900
    join(tmp_path, f"4:memory:{group}", V1_MOUNTS.format(top))
    v1_group(tmp_path, "", used=100, stat="hierarchical_memory_limit 500")  # of a hidden ancestor
    assert free_in_cgroups(tmp_path) == 400


@pytest.mark.parametrize(("hierarchy", "free"), [(1, 200), (0, math.inf)])
def test_a_parent_in_version_1(tmp_path, hierarchy, free):
    join(tmp_path, "4:blkio,memory:/job/step", V1_MOUNTS.format("/"))
    v1_group(tmp_path, "job", limit=1000, used=800, hierarchy=hierarchy)
    v1_group(tmp_path, "job/step", used=100)
    assert free_in_cgroups(tmp_path) == free


@pytest.mark.parametrize(("group", "top"), [("/../other", "/"), ("/jobs", "/job")])
def test_the_limit_of_another_group_does_not_bind(tmp_path, group, top):
    join(tmp_path, f"0::{group}", V2_MOUNT.format(top))
    v2_group(tmp_path, "", limit=1000)
    assert free_in_cgroups(tmp_path) == math.inf


def test_a_job_over_the_limit_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "proc/self", {"cgroup": "0::/job"})  # without mountinfo, the usual mount is assumed
    v2_group(tmp_path, "job", limit=80 << 20, used=70 << 20)
    monkeypatch.setattr(memory, "free_in_cgroups", lambda: free_in_cgroups(tmp_path))
    with pytest.raises(MemoryError, match="needs 100 MiB of memory, but 10 MiB is free"):
        memory.require(100 << 20, "The matrix")


# Signals

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@pytest.fixture
def guard():
    """A handler that keeps pytest alive if the command sets none, and that the command must put back."""

    def handler(number, frame):
        pass

    previous = {number: signal.signal(number, handler) for number in STOPS}
    yield handler
    for number, old in previous.items():
        signal.signal(number, old)


@pytest.fixture
def command(guard, monkeypatch, tmp_path):
    """Runs a function as a command that is writing a file, and gives the exit status."""

    def run_as_command(work):
        def run(arguments):
            with staged([tmp_path / "out" / "result"], []):
                work()

        monkeypatch.setattr("gputax.cli.info.run", run)
        return main(["info"])

    return run_as_command


@posix
@pytest.mark.parametrize("number", STOPS)
def test_a_signal_leaves_no_file(command, guard, tmp_path, number):
    assert command(lambda: signal.raise_signal(number)) == 128 + number
    assert not list(tmp_path.iterdir())
    assert all(signal.getsignal(each) is guard for each in STOPS)


@posix
def test_an_ignored_hangup_stays_ignored(command, tmp_path):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert command(lambda: signal.raise_signal(signal.SIGHUP)) == 0
    assert (tmp_path / "out" / "result").exists()
    assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN


@posix
def test_a_second_signal_lets_the_clean_up_finish(command):
    finished = []

    def work():
        try:
            signal.raise_signal(signal.SIGHUP)
        finally:
            signal.raise_signal(signal.SIGTERM)
            finished.append(True)

    assert command(work) == 129
    assert finished


def test_a_swallowed_signal_does_not_block_the_next(command):
    def work():
        try:  # noqa: SIM105
            signal.raise_signal(signal.SIGTERM)
        except BaseException:
            pass
        signal.raise_signal(signal.SIGTERM)
        went_on.append(True)

    went_on = []
    assert command(work) == 143
    assert not went_on


def test_other_exits_and_other_threads_leave_the_handlers(command, guard):
    with pytest.raises(SystemExit, match="1"):
        command(lambda: sys.exit(1))
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(command, lambda: None).result() == 0
    assert all(signal.getsignal(each) is guard for each in STOPS)


@posix
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # the signal may land between `open` and its `with`
def test_a_signal_while_workers_write(guard, tmp_path, monkeypatch):
    stopping = threading.Event()
    shutdown = ThreadPoolExecutor.shutdown

    def announce_shutdown(executor, **options):
        shutdown(executor, wait=False, **options)
        stopping.set()
        shutdown(executor, **options)

    def write_until_stopped(draft):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        stopping.wait(30)
        draft.write_text("whole")

    pixels = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    for name in range(20):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    monkeypatch.setattr(ThreadPoolExecutor, "shutdown", announce_shutdown)
    monkeypatch.setattr("gputax.cli.segment.writers", lambda *arguments: {"labels.png": write_until_stopped})
    assert (
        main(["segment", str(tmp_path), "-k", "2", "--each", "--table", "-o", str(tmp_path / "out")]) == 143
    )
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gputax-images")]
    written = list((tmp_path / "out").iterdir())
    assert 0 < len(written) < 20
    assert all(path.name.endswith(".labels.png") and path.read_text() == "whole" for path in written)


@posix
def test_a_signal_ends_the_process_that_reads_a_sheet(tmp_path):
    """The child's `python_calamine` is a stand-in, which signals the command and then waits."""
    stand_in = (
        "import os, signal, time\n"
        "with open('child', 'w') as file: file.write(str(os.getpid()))\n"
        "os.kill(os.getppid(), signal.SIGTERM)\n"
        "time.sleep(30)"
    )
    write(tmp_path / "modules", {"python_calamine.py": stand_in})
    xlsxwriter.Workbook(tmp_path / "in.xlsx").close()
    search_path = os.pathsep.join([str(tmp_path / "modules"), str(Path(__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-m", "gputax", "cluster", "in.xlsx", "-k", "2", "-o", "out.csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (143, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["child", "in.xlsx", "modules"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "child").read_text()), 0)
