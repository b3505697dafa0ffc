"""Streamed rows give the answers of resident ones."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone

import gputax
from gputax import PCA, KMeans, memory_budget
from tests import naive
from tests.conftest import EMULATED
from tests.emulator.devices import POOL
from tests.test_commands import in_empty_folder, run  # noqa: F401

X, TRUTH = naive.blobs(6000, 3, 4, apart=40)
X = X[np.argsort(TRUTH, kind="stable")] + 1e3  # so that no block looks like the whole
TRUTH, WEIGHTS = np.sort(TRUTH), np.random.default_rng(0).random(6000) * (np.arange(6000) > 900)
SEEDED = {"random_state": 0}
MODELS = {
    "kmeans": (KMeans(4, **SEEDED), "cluster_centers_"),
    "cosine": (KMeans(4, metric="cosine", **SEEDED), "cluster_centers_"),
    "within": (KMeans(4, metric="within", n_init=1, **SEEDED), "cluster_centers_"),
    "reseeded": (KMeans(4, init=X[:4] * [[1], [1], [1], [50]]), "cluster_centers_"),
    "fcm": (gputax.FuzzyCMeans(4, **SEEDED), "cluster_centers_"),
    "gmm": (gputax.GaussianMixture(4, **SEEDED), "covariances_"),
    "pca": (PCA(2), "components_"),
    "factors": (gputax.FactorAnalysis(1, method="pca"), "loadings_"),
    "som": (gputax.SelfOrganizingMap((2, 3), n_epochs=4), "weights_"),
    "combined": (gputax.CombinedClustering(4, n_representatives=12, **SEEDED), "linkage_matrix_"),
}


def check_against_resident(name, source, budget=None, **weights):
    model, attribute = MODELS[name]
    resident = clone(model).fit(X, **weights)
    with memory_budget(budget):
        streamed = clone(model).fit(source, **weights)
        assert_allclose(getattr(streamed, attribute), getattr(resident, attribute), rtol=1e-9, atol=1e-9)
        if hasattr(resident, "labels_"):
            assert_array_equal(streamed.labels_, resident.labels_)
        for method in ("predict", "predict_proba", "transform", "score"):
            if hasattr(model, method):
                assert_allclose(
                    getattr(streamed, method)(source), getattr(resident, method)(X), rtol=1e-7, atol=1e-7
                )
    return streamed


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", MODELS)
def test_every_estimator_streams(route, name):
    check_against_resident(name, X, "300kB")


@pytest.mark.parametrize("name", ["kmeans", "cosine", "gmm"])
def test_blocks_without_weight(route, name):
    check_against_resident(name, X, "300kB", sample_weight=WEIGHTS)


@pytest.mark.parametrize("budget", ["200kB", None])
@pytest.mark.parametrize("kind", ["memmap", "zarr", "hdf5", "dask"])
def test_every_source(kind, budget):
    np.save("x.npy", np.asfortranarray(X))
    with h5py.File("x.h5", "w") as file:
        sources = {
            "memmap": np.load("x.npy", mmap_mode="r"),
            "zarr": zarr.create_array({}, data=X, chunks=(500, 2)),
            "hdf5": file.create_dataset("x", data=X.astype(">f8")),
            "dask": da.from_array(X, ((0, 1, 2999, 0, 3000), (1, 2))),
        }
        model = check_against_resident("kmeans", sources[kind], budget)
    assert isinstance(model.labels_, da.Array) == (kind == "dask")


@given(st.integers(2000, 400_000), st.sampled_from(["f4", "f8", "i2"]))
def test_the_block_size_changes_nothing(budget, dtype):
    data = X[::10].astype(dtype)
    resident = KMeans(4, init=data[::150]).fit(data)
    with memory_budget(budget):
        streamed = clone(resident).fit(data)
    assert_allclose(streamed.cluster_centers_, resident.cluster_centers_, rtol=1e-13)
    assert streamed.cluster_centers_.dtype == resident.cluster_centers_.dtype
    assert (streamed.n_iter_, streamed.inertia_) == (
        resident.n_iter_,
        pytest.approx(resident.inertia_, rel=1e-12),
    )


def test_a_bad_value_is_named_by_its_row_in_the_whole(route):
    (bad := X.copy())[5432, 1] = np.nan
    with memory_budget("100kB"):
        for call in (
            KMeans(2).fit,
            PCA().fit(X).transform,
            lambda rows: PCA().fit(X).transform(da.from_array(rows, 999)).compute(),
        ):
            with pytest.raises(ValueError, match="NaN at row 5432, column 1"):
                call(bad)
    with pytest.raises(ValueError, match="2GB"), memory_budget("much"):
        pass


def test_results_go_to_out(route):
    def mapped(shape, dtype=float):
        return np.memmap(f"{time.monotonic_ns()}", dtype, "w+", shape=shape)

    model = gputax.FuzzyCMeans(4, **SEEDED).fit(X[::10])
    for budget, source in ((None, X), ("200kB", X), (None, da.from_array(X, 2500))):
        with memory_budget(budget):
            labels = mapped(6000, int)
            assert model.predict(source, out=labels) is labels
            shares = model.predict_proba(source, out=zarr.zeros((6000, 4), dtype="f4"))
        assert_array_equal(labels, model.predict(X))
        assert_allclose(shares, model.predict_proba(X), rtol=1e-6)
    assert_allclose(
        gputax.distance.cdist(X[:900], X[:2000], out=mapped((900, 2000), "f4")),
        cdist(X[:900], X[:2000]),
        rtol=1e-6,
    )
    assert_allclose(
        gputax.distance.pdist(X[:1500], out=mapped(1500 * 1499 // 2, "f4")), pdist(X[:1500]), rtol=1e-6
    )
    with pytest.raises(ValueError, match=r"int32 or int64 array of shape \(6000,\)"):
        model.predict(X, out=np.empty(6000, np.int8))


def test_the_host_keeps_to_the_budget():
    data = zarr.create_array(
        {}, data=np.random.default_rng(0).random((2_000_000, 8), "f4"), chunks=(20_000, 8), compressors=None
    )
    model = gputax.SelfOrganizingMap((2, 2), n_epochs=2, backend="numpy")
    with memory_budget("16MB"):
        model.fit(data)
        tracemalloc.start()
        model.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6 and isinstance(model.labels_, np.memmap)


@pytest.mark.skipif(not EMULATED, reason="the emulator counts the peak")
def test_the_card_keeps_to_the_budget_and_is_freed(cupy, monkeypatch):
    monkeypatch.setattr("gputax.backend.cuda.device._WORTH_FREEING", 0)
    data, before = np.tile(X, (10, 1)), POOL.used
    POOL.peak = 0
    with memory_budget("1MB"):
        model = KMeans(4, init=X[::1500], backend="cupy").fit(data)
    assert naive.same_partition(model.labels_[:6000], TRUTH)
    assert 2e5 < POOL.peak - before < 1e6 and POOL.total_bytes() <= before


def test_the_callers_stream_is_used(cupy):
    if EMULATED:
        pytest.skip("it needs real streams")
    with cupy.cuda.Stream(non_blocking=True), memory_budget("300kB"):
        for data in (cupy.asarray(X) * 1, X):
            assert naive.same_partition(KMeans(4, backend="cupy", **SEEDED).fit(data).labels_.tolist(), TRUTH)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_DATA")
def test_a_cap_on_memory_is_an_exception():
    code = """
import resource, numpy, gputax.distance
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
try: gputax.distance.pdist(numpy.zeros((40_000, 2)))
except MemoryError as error: print(error)"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    assert "needs 6.0 GiB" in subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=environment
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_leaves_the_process_usable(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    class Interrupting:
        shape, dtype, chunks, reads = X.shape, X.dtype, None, 0

        def __getitem__(self, rows):
            self.reads += 1
            if self.reads == 100:
                signal.raise_signal(signal.SIGINT)
            return X[rows]

    with memory_budget("100kB"), pytest.raises(KeyboardInterrupt):
        KMeans(4).fit(Interrupting())
    for thread in (thread for thread in threading.enumerate() if "feed" in thread.name):
        thread.join(5)
        assert not thread.is_alive()
    assert naive.same_partition(KMeans(4, **SEEDED).fit_predict(X), TRUTH)


@given(st.lists(st.integers(1, 5999), max_size=5, unique=True), st.booleans())
def test_pca_in_batches_is_exact(cuts, starts_by_fit):
    whole, model = PCA(2, standardize=True).fit(X), PCA(2, standardize=True)
    for place, batch in enumerate(np.split(X, sorted(cuts))):
        (model.fit if starts_by_fit and not place and len(batch) > 3 else model.partial_fit)(batch)
    assert model.n_samples_ == 6000
    assert_allclose(model.transform(X[::99]), whole.transform(X[::99]), atol=1e-8)


@pytest.mark.parametrize(
    "order", [np.arange(6000), np.random.default_rng(0).permutation(6000)], ids=["sorted", "mixed"]
)
def test_k_means_in_batches_finds_clusters_that_come_late(route, order):
    model = KMeans(4, **SEEDED)
    for batch in np.split(X[order], 12):
        gputax.save(model.partial_fit(batch), "model")
        model = gputax.load("model")
    assert -model.score(X) < 1.02 * KMeans(4, **SEEDED).fit(X).inertia_
    assert_array_equal(model.labels_, model.predict(batch))


def test_k_means_in_batches_keeps_weighted_running_means():
    model = KMeans(2, init=[[0.0], [10]]).partial_fit([[0.0], [10]], sample_weight=[3, 3])
    assert model.partial_fit([[4.0]], sample_weight=[1]).cluster_centers_.tolist() == [[1], [10]]


def check_running_means(model, batches, reload=False):
    """Each centre against the weighted mean of the rows that it has had."""
    spherical = model.metric == "cosine"
    sums, weight_sums = np.zeros((3, 2)), np.zeros(3)
    for place, (batch, weights) in enumerate(batches):
        rows = np.array(batch.get() if hasattr(batch, "get") else batch, float)
        labels = model.predict(rows) if place else None
        model.partial_fit(batch, sample_weight=weights)
        if reload:
            gputax.save(model, "model")
            model = gputax.load("model")
        labels = model.predict(rows) if labels is None else labels
        if spherical:
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        pulls = np.eye(3)[labels].T * (1 if weights is None else weights)
        sums += pulls @ rows
        weight_sums += pulls.sum(axis=1)
    divisors = np.linalg.norm(sums, axis=1) if spherical else weight_sums
    assert_allclose(model.cluster_centers_, sums / divisors[:, None], atol=1e-10)


def weighted_batches(seed, weighted=True):
    rng = np.random.default_rng(seed)
    rows = naive.blobs(240, apart=4, seed=seed)[0] - 2
    rows[7::40] = 0
    weights = rng.random(240) * np.resize([1, 30, 1000], 240) * np.repeat([1, 1e-3, 7], 80)
    return [(rows[part], weights[part] if weighted else None) for part in np.split(np.arange(240), 3)]


@pytest.mark.filterwarnings("ignore:.*max_iter")
@given(
    seed=st.integers(0, 99),
    metric=st.sampled_from(["euclidean", "cosine"]),
    max_iter=st.sampled_from([1, 300]),
    weighted=st.booleans(),
    reload=st.booleans(),
)
def test_each_centre_is_the_mean_of_all_its_rows(route, seed, metric, max_iter, weighted, reload):
    batches = weighted_batches(seed, weighted)
    check_running_means(KMeans(3, init=batches[0][0][:3], metric=metric, max_iter=max_iter), batches, reload)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_running_means_of_device_and_streamed_batches(cupy, metric):
    batches = weighted_batches(0)
    model = KMeans(3, init=batches[0][0][:3], metric=metric)
    for source in (cupy.asarray, lambda rows: da.from_array(rows, chunks=(30, 2))):
        check_running_means(clone(model), [(source(rows), weights) for rows, weights in batches])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda centres: centres[::-1], [43 / 4, 1 / 3]),
        (lambda centres: centres[1:], [43 / 5]),
        (lambda centres: centres + 1, [1, 46 / 4]),
    ],
    ids=["reordered", "dropped", "moved"],
)
def test_batches_go_on_from_centres_that_the_user_has_edited(edit, expected):
    model = KMeans(2, init=[[0.0], [10]]).fit([[0.0], [1], [10], [11], [12]])
    model.cluster_centers_ = edit(model.cluster_centers_)
    assert_allclose(model.partial_fit([[0.0], [10]]).cluster_centers_[:, 0], expected)


def test_batches_do_not_discard_a_covariance_matrix():
    with pytest.raises(ValueError, match="from_covariance"):
        gputax.PCA.from_covariance(np.eye(2)).partial_fit(np.eye(2))


def test_relocation_keeps_the_weight_of_the_clusters_that_it_merges():
    model = KMeans(2, **SEEDED).fit([[0.0], [0], [1], [1.5]], sample_weight=[9, 9, 1, 1])
    model.partial_fit([[100.0], [102]], sample_weight=[3, 1])
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [2.5 / 20, 100.5])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["cluster -k 4", "cluster -k 4 --method gmm --columns x3 x1", "project"])
@pytest.mark.parametrize("name", ["x.npy", "x.zarr", "x.h5"])
def test_commands_stream_large_files(command, name, capsys):
    np.save("x.npy", X)
    zarr.create_array("x.zarr", data=X, chunks=(500, 3))
    with h5py.File("x.h5", "w") as file:
        file["group/x"], file["notes"] = X, np.arange(3)
    assert run(*command.split(), "-o", "whole.csv", name) == 0 and "Streamed" not in capsys.readouterr().out
    assert run(*command.split(), "-o", "fit.csv", "--memory", "300kB", "--save-model", "model", name) == 0
    assert "Streamed 6,000 rows" in capsys.readouterr().out
    assert run("predict", "model", name, "-o", "new.csv", "--memory", "300kB") == 0
    for output in ("fit.csv", "new.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(output), pd.read_csv("whole.csv"))
