"""AutoClustering. `benchmarks.auto` and `benchmarks.single_populations` run such data over many seeds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputax
from gputax import AutoClustering
from gputax.auto.judge import SUPPORT, Judge
from gputax.backend import as_host

CENTRES = np.array([[10, 0], [0, 10], [-10, -10]])


def blobs(n=120):
    return make_blobs(n, centers=CENTRES, random_state=0)


def rings(n=300):
    return make_circles(n, factor=0.4, noise=0.03, random_state=0)


def spirals(n=240):
    truth = np.arange(n) % 2
    radii = np.linspace(0.2, 1, n)
    angles = 9 * radii + np.pi * truth
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), truth


def strips(n=300):
    truth = np.arange(n) % 2
    return np.random.default_rng(0).normal(0, (20, 1), (n, 2)) + np.outer(truth, (0, 9)), truth


def fit(X, *args, **options):
    return AutoClustering(*args, random_state=0, **options).fit(X)


@parametrize_with_checks([AutoClustering(2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make", [blobs, rings, spirals, strips])
@pytest.mark.parametrize("is_count_given", [False, True])
def test_groups_of_any_shape_are_found(make, is_count_given):
    X, truth = make()
    k = truth.max() + 1
    model = fit(X, k if is_count_given else "auto")
    assert model.n_clusters_ == k
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.reason_.startswith(f"{k} groups")
    assert [each["method"] for each in model.candidates_ if each["chosen"]] == [model.method_]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(60, 100)),
        lambda rng: rng.random((200, 1)),
        lambda rng: rng.random((200, 2)) * (30, 1),
        lambda rng: rng.lognormal(size=(200, 3)),
        lambda rng: rng.standard_cauchy((200, 2)),
        lambda rng: rng.poisson(3, (200, 2)),
        lambda rng: rng.integers(2, size=(200, 4)),
        lambda rng: rings(400)[0][rings(400)[1] == 0],
    ],
    ids=["wide", "line", "long", "skewed", "heavy", "counts", "bits", "ring"],
)
def test_one_population_is_one_group(draw):
    model = fit(draw(np.random.default_rng(0)))
    assert (model.n_clusters_, model.method_) == (1, "none")
    assert not model.labels_.any()
    assert model.reason_.startswith("One group: none of the")


def test_the_cells_of_one_large_population_are_not_apart():
    """Two cells alone have a waist where the others meet them."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 6))
    assert Judge(rows, rng, "numpy").join(rows.argmax(axis=1), 6, SUPPORT).n_groups == 1


def test_a_count_that_the_data_does_not_bear_out_is_met_and_said_to_be():
    model = fit(np.random.default_rng(0).normal(size=(100, 2)), 4)
    assert np.unique(model.labels_).tolist() == [0, 1, 2, 3]
    assert "No clear gap or valley" in model.reason_


@pytest.mark.parametrize("k", ["auto", 3])
def test_outliers_neither_count_as_groups_nor_hide_them(k):
    X, truth = blobs()
    model = fit(np.vstack([X, [[1e6, 0], [1e6, 1], [-300, 500]]]), k)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(truth, model.labels_[:-3]) == 1
    assert "3 outliers" in model.reason_
    assert (model.labels_[-3:] == -1).tolist() == [k == "auto"] * 3
    assert (model.predict([[0, 0], [10, 3], [0, 99]]) == -1).tolist()[1:] == [False, k == "auto"]


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "mahalanobis", "gower"])
def test_other_metrics(metric):
    X, truth = blobs(90)
    model = fit(X, metric=metric)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.array_equal(model.predict(X[::2]), model.labels_[::2])
    assert model.labels_.min() == 0


@pytest.mark.parametrize("metric", ["cityblock", "gower", "precomputed"])
def test_few_features_under_other_metrics_neither_make_nor_hide_groups(metric):
    """Classical scaling gives such distances many tiny axes, which are bent."""
    given = pdist if metric == "precomputed" else np.asarray
    assert fit(given(np.random.default_rng(1).normal(size=(150, 2))), metric=metric).n_clusters_ == 1
    X, _ = make_blobs(120, 3, centers=4, center_box=(-30, 30), random_state=0)
    assert fit(given(X), metric=metric).n_clusters_ == 4


def test_independent_categories_make_no_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=150), "kind": rng.choice(list("abcd"), 150)})
    assert fit(table, metric="gower").n_clusters_ == 1


def test_many_small_groups_are_found():
    X, truth = make_blobs([12] * 20, 10, center_box=(-30, 30), random_state=0)
    assert adjusted_rand_score(truth, fit(X).labels_) == 1


def test_scattered_noise_takes_none_of_the_groups_that_were_asked_for():
    X, truth = make_blobs(1000, 5, centers=5, random_state=0)
    noise = np.random.default_rng(0).uniform(-30, 30, (50, 5))
    assert adjusted_rand_score(truth, fit(np.vstack([X, noise]), 5).labels_[:1000]) == 1


def test_gower_takes_text_and_gaps():
    X, truth = blobs(90)
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": np.array(list("abc"))[truth]})
    table.loc[0, "x"] = np.nan
    model = fit(table, metric="gower")
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.array_equal(model.predict(table), model.labels_)


def test_precomputed_distances():
    X, truth = rings(200)
    model = fit(pdist(X), metric="precomputed")
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.array_equal(model.predict(cdist(1.01 * X[:20], X)), model.labels_[:20])


@pytest.mark.parametrize("make", [blobs, rings])
def test_a_sample_labels_streamed_rows(make, monkeypatch, tmp_path):
    monkeypatch.setattr("gputax.auto.estimator._SAMPLE_ROWS", 300)
    monkeypatch.setattr("gputax.auto.sample._EXEMPLARS", 20)
    X, truth = make(20_000)
    np.save(tmp_path / "rows.npy", X)
    with gputax.memory_budget("300kB"):
        model = fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert np.array_equal(model.predict(X), model.labels_)
    assert "of the 20,000 rows" in model.reason_


def test_a_fit_repeats_and_pickles():
    X, _ = blobs(60)
    first = fit(X)
    second = pickle.loads(pickle.dumps(fit(X)))
    assert repr(first.candidates_) == repr(second.candidates_)
    assert np.array_equal(second.predict(X), first.labels_)


def test_device_rows_get_device_labels(cupy):
    X, truth = blobs(60)
    model = fit(cupy.asarray(X))
    assert model.backend_ == "cupy"
    assert isinstance(model.labels_, cupy.ndarray)
    assert adjusted_rand_score(truth, as_host(model.labels_)) == 1
    assert np.array_equal(model.predict(X), as_host(model.labels_))


@pytest.mark.parametrize("X", [np.ones((50, 3)), [[1.0, 2.0]], [[0], [1], [9]]], ids=["equal", "one", "tiny"])
def test_too_little_to_split_is_one_group(X):
    model = fit(X)
    assert model.n_clusters_ == 1
    assert model.labels_.tolist() == [0] * len(X)


def test_copies_and_constant_columns_change_nothing():
    X, truth = blobs(60)
    model = fit(np.tile(np.column_stack([X, np.full(60, 7)]), (4, 1)))
    assert adjusted_rand_score(np.tile(truth, 4), model.labels_) == 1


@pytest.mark.parametrize("seed", range(6))
def test_any_count_up_to_the_distinct_rows_is_met(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(rng.integers(2, 30), rng.integers(1, 4)))
    k = rng.integers(len(np.unique(X, axis=0))) + 1
    assert np.unique(fit(X, k).labels_).tolist() == list(range(k))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": "many"}, "'auto' or a whole number"),
        ({"n_clusters": None}, "'auto' or a whole number"),
        ({"n_clusters": 0}, "at least 1"),
        ({"n_clusters": 9}, "more than the number of rows"),
        ({"n_clusters": 3}, "2 distinct rows"),
        ({"metric": "nearness"}, "nearness"),
        ({"backend": "tpu"}, "backend must be"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit([[0, 0], [0, 0], [1, 1], [1, 1]], **options)
