"""Results do not depend on the process: its threads, its compiler or its cache. Ctrl-C is heard."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.cluster.hierarchy
from numpy.testing import assert_allclose

import gputax
from gputax.backend import selection
from gputax.backend.numba.simd import compiler
from gputax.backend.runtime import compilation, linalg
from tests import naive


def run(code, **environment):
    """Runs the code in a new process, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", f"import numpy as np, gputax\n{code}"],
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


# The distances between 0, 1, ..., n - 1 sum to (n^3 - n) / 3.
LARGE = "X = np.arange(3000.0)[:, None]; assert gputax.distance.cdist(X, X).sum() == (3000**3 - 3000) / 3"


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_rebuilt(tmp_path, pattern):
    run(LARGE, NUMBA_CACHE_DIR=str(tmp_path))
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert not run(LARGE, NUMBA_CACHE_DIR=str(tmp_path)).stderr
    assert "data loaded" in run(LARGE, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1").stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_FSIZE")
def test_a_full_cache_is_done_without(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))\n"
    assert not run(limit + LARGE, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1").stderr


@pytest.mark.slow
def test_read_only_and_writable_rows_share_one_cached_kernel(tmp_path):
    read_only = "X = np.arange(3000.0)[:, None]; X.flags.writeable = False; gputax.distance.cdist(X, X)"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    assert run(f"{LARGE}\n{read_only}", **cache).stdout.count("data saved") == 1
    log = run(f"{read_only}\n{LARGE}", **cache).stdout
    assert log.count("data loaded") == 1
    assert "data saved" not in log


def test_without_a_compiler_numpy_does_the_job():
    assert "plain NumPy, which is slower: NUMBA_DISABLE_JIT" in run(LARGE, NUMBA_DISABLE_JIT="1").stderr
    assert "Numba does not load" in run(f"import sys; sys.modules['numba'] = None\n{LARGE}").stderr


def test_a_kernel_that_cannot_be_built_says_why(monkeypatch):
    monkeypatch.setattr(compilation, "_failures", [])
    with pytest.raises(compilation.KernelError, match=r"does not compile \(TypingError"):
        compiler.Kernel(lambda operands: open(operands))((1,))  # noqa: SIM115
    assert "does not compile" in compilation.compiler_problem()


def fail_after(calls, monkeypatch):
    """So many kernel calls succeed. Then no kernel can be built."""
    monkeypatch.setattr(compilation, "_failures", [])
    monkeypatch.setattr(selection.Job, "repays_compiler", True)
    call = compiler.Kernel.__call__
    successes = iter(range(calls))

    def failing(kernel, *arguments):
        if next(successes, None) is None:
            raise compilation.give_up(RuntimeError("LLVM gave up"))
        return call(kernel, *arguments)

    monkeypatch.setattr(compiler.Kernel, "__call__", failing)
    return pytest.warns(RuntimeWarning, match="plain NumPy.*LLVM gave up")


@pytest.mark.parametrize("calls", range(0, 9, 2))
def test_a_batch_counts_once_wherever_the_compiler_fails(calls, monkeypatch):
    X, truth = naive.blobs()
    model = gputax.KMeans(3, init=X[:3], backend="numpy").partial_fit(X[:300])
    with fail_after(calls, monkeypatch):
        model.partial_fit(X[300:])
    assert_allclose(model.cluster_centers_, [X[truth == j].mean(axis=0) for j in range(3)])


@pytest.mark.parametrize("method", ["single", "ward"])
def test_trees_without_a_compiler_still_need_no_matrix(method, monkeypatch):
    X = np.random.default_rng(0).random((5000, 2))
    expected = scipy.cluster.hierarchy.linkage(X, method)
    monkeypatch.setattr("gputax.backend.loops._INTERPRETED", 0)
    with fail_after(0, monkeypatch):
        tracemalloc.start()
        tree = gputax.hierarchy.linkage(X, method, backend="numpy")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_allclose(tree, expected)
    assert peak < 2 * 5000**2  # half of the condensed matrix


WIDE_JOBS = """
import hashlib, warnings
from gputax import distance, similarity, validity
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
labels = np.arange(900) % 3
X = rng.normal(size=(900, 300)) + rng.normal(size=(3, 300))[labels]
gappy = np.where(rng.random(X.shape) < 0.01, np.nan, X)
pca = gputax.PCA(5).fit(X)
results = {
    "PCA": (pca.components_, pca.transform(X), pca.get_precision(), pca.score(X)),
    "wide PCA": gputax.PCA().fit(X.T).components_,
    "batches": gputax.PCA(5).partial_fit(X[:400]).partial_fit(X[400:]).components_,
    "covariance": gputax.PCA.from_covariance(np.round(X.T @ X, 3)).components_,
    "factors": gputax.FactorAnalysis(2, method="ml").fit(X).loadings_,
    "whitened k-means": gputax.KMeans(3, metric="within", n_init=1, random_state=0).fit(X).transform(X),
    "mixture": gputax.GaussianMixture(1, random_state=0).fit(X).precisions_,
    "map": gputax.SelfOrganizingMap((3, 3), n_epochs=2).fit(X).weights_,
    "Sammon": gputax.SammonMapping(max_iter=2).fit_transform(X[:350]),
    "mahalanobis": distance.cdist(X[:20], X, "mahalanobis"),
    "correlations": [similarity.correlation(table).r for table in (X, gappy, X.T)],
    "scatter": validity.scatter(X, labels),
}
for name, parts in results.items():
    parts = parts if isinstance(parts, tuple | list) else [parts]
    print(name, hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest())
"""


@pytest.mark.slow
def test_wide_tables_give_the_same_bits_on_any_number_of_threads():
    one, two = (run(WIDE_JOBS, OMP_NUM_THREADS=count).stdout.splitlines() for count in "12")
    assert len(one) == 12
    assert one == two


@pytest.mark.parametrize("shape", [(3000, 90, 70), (300, 600, 290), (17_000, 520, 3)])
def test_products_in_parts(shape):
    n, p, q = shape
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-9, 9, (n, width)).astype(float) for width in (p, q))
    assert (linalg.cross_products(left, right) == left.T @ right).all()
    assert (linalg.cross_products(left, left) == left.T @ left).all()


@pytest.mark.parametrize("count", [None, 7])
def test_a_child_process_finds_the_same_eigenpairs(count, monkeypatch):
    matrix = np.cov(np.random.default_rng(0).normal(size=(200, 300)))
    here = linalg.eigh(matrix, count)
    monkeypatch.setattr(linalg, "_LONG_EIGH", 0)
    assert all((ours == theirs).all() for ours, theirs in zip(here, linalg.eigh(matrix, count), strict=True))
    monkeypatch.setattr(linalg, "_EIGH_PROGRAM", "raise MemoryError('too large')")
    with pytest.raises(np.linalg.LinAlgError, match="200 features failed: MemoryError: too large"):
        linalg.eigh(matrix, count)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs signals")
def test_ctrl_c_ends_an_eigendecomposition_that_never_would(monkeypatch, tmp_path):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")
    endless = f"""
import os, signal, sys
sys.stdin.buffer.read()
open({str(tmp_path / "pid")!r}, "w").write(str(os.getpid()))
os.kill(os.getppid(), signal.SIGINT)
signal.pause()"""
    monkeypatch.setattr(linalg, "_LONG_EIGH", 0)
    monkeypatch.setattr(linalg, "_EIGH_PROGRAM", endless)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gputax.PCA(backend="numpy").fit(naive.blobs()[0])
    finally:
        signal.signal(signal.SIGINT, before)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
