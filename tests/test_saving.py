import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gputax
from gputax.methods import DENSITIES, METHODS
from gputax.saving.archive import VERSION
from tests.models import FOLDER, IMAGE, MIXED, ROWS, answer, estimators, other_fits
from tests.test_commands import PHOTO, WINE, in_empty_folder, run  # noqa: F401

KMEANS = FOLDER / "version1" / "kmeans.gputax"
NEWEST = FOLDER / f"version{VERSION}" / "kmeans.gputax"


def same(left, right):
    if isinstance(left, np.random.Generator | np.random.RandomState):
        return left.random() == right.random()
    if isinstance(left, np.ndarray):
        return left.dtype == right.dtype and np.array_equal(left, right, equal_nan=left.dtype != object)
    if isinstance(left, list | tuple):
        return type(left) is type(right) and len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    return type(left) is type(right) and (
        same(vars(left), vars(right)) if hasattr(left, "__dict__") else left == right
    )


@pytest.mark.parametrize("name", estimators())
def test_a_model_comes_back_whole(name):
    estimator, data = estimators()[name]
    gputax.save(estimator.fit(data), "model")
    assert same(estimator, gputax.load("model"))


def test_other_fits_come_back_whole():
    for model in other_fits().values():
        gputax.save(model, "model")
        assert same(model, gputax.load("model"))


def test_an_edited_model_comes_back_or_is_refused_at_once():
    model = gputax.KMeans(3, random_state=0).fit(ROWS)
    model.cluster_centers_ = model.cluster_centers_[:2]
    medoids = gputax.KMedoids(3, random_state=0).fit(ROWS)
    del medoids.labels_
    for edited in (model, medoids):
        gputax.save(edited, "model")
        assert same(edited, gputax.load("model"))
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    with pytest.raises(ValueError, match=r"would not load again: the shape of KMeans\.cluster_centers_"):
        gputax.save(model, "model")


def test_a_sparse_connectivity_comes_back():
    chain = scipy.sparse.eye_array(60, k=1, format="csr")
    model = gputax.AgglomerativeClustering(3, connectivity=chain).fit(ROWS)
    gputax.save(model, "model")
    loaded = gputax.load("model")
    assert_array_equal(loaded.connectivity.toarray(), chain.toarray())
    assert_array_equal(loaded.fit(ROWS).linkage_matrix_, model.linkage_matrix_)


def test_infinity_is_written_as_strict_json():
    model = gputax.KMedoids(3, metric="minkowski", metric_params={"p": np.inf}, random_state=0).fit(ROWS)
    model.worst = np.float32("-inf")
    gputax.save(model, "model")
    json.loads(zipfile.ZipFile("model").read("model.json"), parse_constant=pytest.fail)
    assert same(model, gputax.load("model"))


def stored(path):
    return json.loads(zipfile.ZipFile(path).read("model.json"))["model"]


def user_attributes(tree):
    """Their names, in a model and in those within it."""
    if not isinstance(tree, dict):
        return set()
    return set(tree.get("user_attributes", ())).union(*map(user_attributes, tree.values()))


def test_all_that_a_fit_sets_is_declared_state():
    fitted = {name: estimator.fit(data) for name, (estimator, data) in estimators().items()}
    for name, model in (fitted | other_fits()).items():
        gputax.save(model, "model")
        assert user_attributes(stored("model")) == ({"note"} if name == "kmeans-noted" else set())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("version1/*.gputax")), ids=lambda path: path.stem)
def test_a_migrated_model_is_whole_and_saves_again(path):
    model = gputax.load(path)
    gputax.save(model, "model")
    assert same(model, gputax.load("model"))
    assert user_attributes(stored("model")) == ({"note"} if path.stem == "kmeans-noted" else set())
    if "estimator" in stored(path):
        _, parameters, attributes = stored(path)["estimator"]
        assert all(hasattr(model, name) for name in parameters | attributes if not name.startswith("_"))


def test_every_estimator_is_covered():
    kinds = {type(estimator).__name__ for estimator, _ in estimators().values()}
    assert kinds == {name for name in gputax.__all__ if name[0].isupper()} | {"Segmenter"}


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("version*/*.gputax")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_version_open(path):
    assert_allclose(
        answer(path.stem, gputax.load(path)), np.load(path.with_suffix(".npy")), rtol=1e-5, atol=1e-6
    )


def test_a_model_from_a_gpu_loads_without_one(cupy):
    gputax.save(model := gputax.KMeans(3, backend="cupy").fit(cupy.asarray(ROWS.to_numpy())), "model")
    np.save("rows.npy", ROWS)
    code = "import sys; sys.modules['cupy'] = None; import gputax, numpy; model = gputax.load('model')\n"
    code += "print(model.predict(numpy.load('rows.npy')).tolist())"
    root = f"import sys; sys.path.insert(0, {str(FOLDER.parents[1])!r})\n"
    assert subprocess.check_output([sys.executable, "-c", root + code], text=True).strip() == str(
        model.labels_.get().tolist()
    )


def altered(path, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("model", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return "model"


@pytest.mark.parametrize("path", [KMEANS, NEWEST], ids=["first", "newest"])
def test_foreign_damaged_and_newer_files(path):
    def fails(message, content=None):
        if content is not None:
            Path("model").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            gputax.load("model")

    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    whole = path.read_bytes()
    fails("not a gputax model", b"")
    fails("not a gputax model", pickle.dumps(Trap()))
    for end in (100, len(whole) // 2, len(whole) - 1):
        fails("truncated or damaged", whole[:end])
    for old, new, message in [
        (b'"version": ', b'"version": 9', r"version 9\d.*newer"),
        (b'"cluster_centers_"', b'"centres"', "KMeans.centres|cluster_centers_"),
        (b'"KMeans"', b'"os.system"', "does not know"),
        (b'"n_features_in_": 4', b'"n_features_in_": 5', "shape of KMeans"),
    ]:
        altered(path, lambda name, content, old=old, new=new: content.replace(old, new))
        fails(message)
    np.save("trap.npy", np.array([Trap()]))
    altered(path, lambda name, content: content if name.endswith("json") else Path("trap.npy").read_bytes())
    fails("no array of numbers")
    assert not Path("sprung").exists()


def test_what_cannot_be_saved_leaves_the_old_file():
    Path("model").write_text("old")
    with pytest.raises(ValueError, match="fitted"):
        gputax.save(gputax.KMeans(), "model")
    with pytest.raises(TypeError, match="init"):
        gputax.save(gputax.KMeans(2, init=lambda X, k, random_state: X[:k]).fit(ROWS), "model")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"cluster -k 3 --method {method}"
            for method in sorted(METHODS.keys() - {"lance-williams", *DENSITIES})
        ),
        "cluster --method hdbscan",
        "cluster --method hdbscan --metric gower",
        "cluster --method dbscan --eps 2.2",
        "cluster --method dbscan --eps 0.1",
        "cluster -k 3 --method average --metric mahalanobis",
        "cluster -k 3 --method kmedoids --metric gower",
        *(f"project --method {method}" for method in ("pca", "factors", "som")),
    ],
)
def test_predict_repeats_the_command_on_shuffled_columns(command):
    frame = pd.read_csv(WINE).assign(kind=np.arange(178) % 3 * np.array("x", object) + "y")
    frame.loc[100, "ash"] = np.nan
    frame.to_csv("old.csv", index=False)
    assert run(*command.split(), "-o", "fit.csv", "--save-model", "model", "old.csv") == 0
    frame.assign(extra=1.5).iloc[170:90:-10, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    assert run("predict", "model", "new.csv", "-o", "out.csv") == 0
    fitted, found = pd.read_csv("fit.csv", index_col=0), pd.read_csv("out.csv", index_col=0)
    pd.testing.assert_frame_equal(found, fitted.iloc[170:90:-10])


def test_predict_with_models_from_python(capsys):
    MIXED.iloc[:, ::-1].to_csv("new.csv")
    for name in ("kmeans", "kmedoids-gower"):
        path = KMEANS.with_stem(name)
        assert run("predict", path, "new.csv", "new.csv", "-o", "out.csv") == 0
        assert_array_equal(pd.read_csv("out.csv").cluster, np.tile(np.load(path.with_suffix(".npy")), 2))
    for name in ("auto-gower", "hdbscan-gower", "dbscan"):
        path = NEWEST.with_stem(name)
        assert run("predict", path, "new.csv", "-o", "out.csv") == 0
        expected = np.load(path.with_suffix(".npy"))
        assert_array_equal(pd.read_csv("out.csv").cluster, expected)
    assert f"Noise, written as -1: {(expected == -1).sum()} of" in capsys.readouterr().out
    ROWS.drop(columns="b").to_csv("new.csv")
    assert (
        run("predict", KMEANS, "new.csv", "-o", "out.csv") == 2 and "no column 'b'" in capsys.readouterr().err
    )
    assert run("predict", KMEANS.with_stem("sammon"), "new.csv", "-o", "out.csv") == 2


def test_predict_on_images():
    assert run("segment", PHOTO, "-k", 4, "-o", "fit", "--save-model", "model") == 0
    assert run("predict", "model", PHOTO, "-o", "out") == 0
    assert Path("fit/rocket.labels.png").read_bytes() == Path("out/rocket.labels.png").read_bytes()
    assert gputax.load("model").predict(IMAGE).shape == (6, 10)
