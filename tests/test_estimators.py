"""The rules that hold for every estimator."""

import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputax
from gputax import PCA, FuzzyCMeans, GaussianMixture, KMeans
from gputax.backend import selection
from gputax.distance import cdist, nearest
from tests import naive
from tests.conftest import EMULATED

CLUSTERERS = [KMeans, FuzzyCMeans, GaussianMixture]
SPECIAL = [
    gputax.DBSCAN(),
    gputax.HDBSCAN(),
    gputax.CorrelationPleiades(),
    gputax.SelfOrganizingMap((1, 3)),
    gputax.FactorAnalysis(1, method="pca"),  # the checks' two features identify no common factor
]
OTHERS = {name for name in gputax.__all__ if name[0].isupper()} - {type(each).__name__ for each in SPECIAL}
EVERY_ESTIMATOR = SPECIAL + [getattr(gputax, name)(2) for name in sorted(OTHERS)]
X, TRUTH = naive.blobs()
each_clusterer = pytest.mark.parametrize("kind", CLUSTERERS)


def centres(model):
    return model.means_ if isinstance(model, GaussianMixture) else model.cluster_centers_


def waivers(estimator):
    reason = "weighted rows and shuffled repeats draw different starts; other tests compare from one start"
    return (
        {"check_sample_weight_equivalence_on_dense_data": reason}
        if isinstance(estimator, tuple(CLUSTERERS))
        else {}
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(EVERY_ESTIMATOR, expected_failed_checks=waivers)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_clusterer
@pytest.mark.parametrize(
    ("scale", "shift", "precision"),
    [
        (1e-3, [48.85, 2.35], "f4"),
        (1, 1.7e9, "f8"),
        (1e-5, 0, "f4"),
        (1e-20, 0, "f4"),
        (1e20, 0, "f4"),
        (1e-100, 0, "f8"),
    ],
)
def test_shift_and_scale_change_nothing(route, kind, scale, shift, precision):
    moved = (X * scale + shift).astype(precision)
    model = kind(3, random_state=0).fit(moved)
    assert naive.same_partition(model.labels_, TRUTH)
    assert_array_equal(model.predict(moved), model.labels_)
    assert_allclose(
        (centres(model) - np.array(shift)) / scale, centres(kind(3, random_state=0).fit(X)), atol=5e-3
    )


@each_clusterer
def test_fewer_distinct_rows_than_clusters(route, kind):
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        model = kind(5, random_state=0).fit(X[:3].repeat(20, axis=0))
    assert naive.squares(centres(model), X[:3]).min(axis=1).max() < 1e-3
    assert naive.same_partition(model.labels_, np.arange(60) // 20)


@each_clusterer
def test_rows_without_weight_count_for_nothing(route, kind):
    model = kind(3, random_state=0).fit(np.vstack([X, X[:50] + 1e3]), sample_weight=np.arange(650) < 600)
    assert naive.same_partition(model.labels_[:600], TRUTH)


@each_clusterer
def test_every_form_of_input_gives_the_same_fit(kind, tmp_path):
    np.save(tmp_path / "X.npy", X)
    frame, before = pd.DataFrame(X, columns=["a", "b"]), X.copy()
    forms = [X.tolist(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(">f8")]
    forms += [np.load(tmp_path / "X.npy", mmap_mode="r"), frame, frame.astype("Float64"), pl.DataFrame(X)]
    for form in forms:
        assert_array_equal(
            centres(kind(3, random_state=0).fit(form)), centres(kind(3, random_state=0).fit(X))
        )
    assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("given", "used"), [("f2", "f4"), ("f4", "f4"), ("i1", "f4"), ("i2", "f4"), ("i4", "f8")]
)
def test_dtypes(route, given, used):
    assert KMeans(3).fit(X.astype(given)).cluster_centers_.dtype == used
    assert PCA().fit_transform(X.astype(given)).dtype == used


@each_clusterer
def test_device_input_stays_on_the_device(cupy, kind):
    device = cupy.asarray(np.asfortranarray(np.vstack([X[:1], X]), "f4"))[1:]
    model = kind(3, random_state=0).fit(device, sample_weight=cupy.asarray(np.ones(600)))
    assert model.backend_ == "cupy" and type(centres(model)) is np.ndarray
    for result in (
        model.labels_,
        model.predict(device),
        PCA().fit_transform(device),
        cdist(device, X),
        *nearest(device),
    ):
        assert isinstance(result, cupy.ndarray)
    on_host = kind(3, random_state=0, backend="numpy").fit(X.astype("f4"))
    assert_array_equal(model.labels_.get(), on_host.labels_)
    assert_allclose(centres(model), centres(on_host), atol=1e-4)


@each_clusterer
def test_a_model_fitted_on_the_device_loads_without_one(cupy, kind):
    model = kind(3, random_state=0).fit(cupy.asarray(X))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).labels_.tolist(), end='')"
    code += "; assert 'cupy' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(model), capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, str(model.labels_.get().tolist())), done.stderr


def test_other_libraries_arrays_come_by_dlpack(cupy):
    class Foreign:
        def __dlpack__(self, **options):
            return array if EMULATED else array.__dlpack__(**options)

        def __dlpack_device__(self):
            return array.__dlpack_device__()

    array = cupy.asarray(X)
    assert naive.same_partition(KMeans(3, random_state=0).fit(Foreign()).labels_.get(), TRUTH)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(
        X, dtype=torch.bfloat16, requires_grad=True, device="cuda" if torch.cuda.is_available() else "cpu"
    )
    assert naive.same_partition(KMeans(3, random_state=0).fit(tensor).labels_.tolist(), TRUTH)


def test_frames_pipelines_and_searches():
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(600) + 7)
    pipeline = make_pipeline(PCA(2), KMeans(3, random_state=0)).set_output(transform="pandas").fit(frame)
    assert pipeline.feature_names_in_.tolist() == ["a", "b"]
    assert pipeline.transform(frame).columns.tolist() == ["kmeans0", "kmeans1", "kmeans2"]
    with pytest.raises(ValueError, match="same order"):
        pipeline.predict(frame[["b", "a"]])
    search = GridSearchCV(GaussianMixture(random_state=0), {"n_components": [1, 3]}, cv=2).fit(X)
    assert search.best_params_ == {"n_components": 3}


def large_fit(kind):
    data = naive.blobs(60_000, 9, 17, apart=8)[0].astype("f4")
    return centres(kind(17, random_state=0, backend="numpy").fit(data))


@each_clusterer
def test_threads_change_no_bit(kind, monkeypatch):
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(large_fit, [kind] * 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(first, second)
    assert_array_equal(first, large_fit(kind))


def fit_on_the_gpu():
    KMeans(3, backend="cupy").fit(X)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_fork_works_on_the_cpu_and_is_refused_on_the_gpu(cupy):
    before = large_fit(KMeans)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(large_fit, [KMeans]).get(120), before)
        with pytest.raises(RuntimeError, match="forked"):
            child.apply_async(fit_on_the_gpu).get(120)


@pytest.mark.slow
@each_clusterer
@pytest.mark.filterwarnings("ignore:.*(max_iter|collapsed)")
def test_a_fit_holds_no_table_of_rows_by_clusters(kind, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    data = np.random.default_rng(0).random((200_000, 3), "f4")
    model = kind(256, max_iter=2, random_state=0, backend="numpy").fit(data)
    tracemalloc.start()
    model.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 256 * 4 / 10


def test_small_jobs_load_no_compiler_and_no_gpu():
    code = """
import sys, gputax
assert "numpy" not in sys.modules
import numpy as np
X = np.random.default_rng(0).random((500, 13))
for kind in gputax.KMeans, gputax.FuzzyCMeans, gputax.GaussianMixture, gputax.PCA:
    kind(8).fit(X)
for method in "single", "average", "ward", "median", "flexible":
    gputax.hierarchy.linkage(X, method)
gputax.hierarchy.diana(X), gputax.ShortestPathClustering().fit(X)
gputax.distance.pdist(X), gputax.distance.nearest(X)
assert not {"numba", "cupy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_auto_takes_the_gpu_only_where_it_gains(cupy, monkeypatch):
    small, large = selection.Job.for_clusters(1000, 3, 8), selection.Job.for_clusters(10**6, 128, 1024)
    assert [selection.choose_backend("auto", job).name for job in (small, large)] == ["numpy", "cupy"]
    monkeypatch.setattr(selection, "gpu_problem", lambda: "CuPy is not installed")
    assert selection.choose_backend("auto", large).name == "numpy"
    with pytest.raises(RuntimeError, match=r"CuPy is not installed.*pip install"):
        fit_on_the_gpu()


@each_clusterer
def test_verbose_shows_progress(kind, capsys):
    kind(3, verbose=True).fit(X)
    assert "iterations" in capsys.readouterr().err


@each_clusterer
@pytest.mark.parametrize(
    ("data", "weights", "error", "message"),
    [
        (
            np.where(np.arange(1200).reshape(600, 2) == 15, np.nan, X),
            None,
            ValueError,
            "NaN at row 7, column 1",
        ),
        (X * [np.inf, 1], None, ValueError, "infinity at row 0, column 0"),
        (X[:0], None, ValueError, "no rows"),
        (X[:2], None, ValueError, "=3 is more than the number of rows"),
        (X[:, 0], None, ValueError, "must be 2-D"),
        ([["a", "b"]] * 9, None, ValueError, "real numbers"),
        (X * 1e200, None, ValueError, "Rescale"),
        (X, -np.ones(600), ValueError, "negative"),
        (X, np.ones(5), ValueError, r"shape \(600,\)"),
        (np.broadcast_to(X[0], (10**12, 2)), None, MemoryError, "needs .* GiB"),
    ],
)
def test_errors_name_the_cause(route, kind, data, weights, error, message):
    with pytest.raises(error, match=message):
        kind(3).fit(data, sample_weight=weights)
