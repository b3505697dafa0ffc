"""The commands `cluster`, `segment` and `info`, and how any command reports a mistake."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score

import gputax
from gputax import read_table
from gputax.cli import main
from gputax.methods import METHODS
from gputax.registry import LINKAGE_METHODS

EXAMPLES = Path(__file__).parents[1] / "examples"
WINE = EXAMPLES / "wine.csv"
PHOTO = EXAMPLES / "rocket.jpg"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    """The command's exit status."""
    try:
        return main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code


def clustered(path, *options):
    """The rows that `gputax cluster` writes, header first."""
    assert run("cluster", path, "-o", "out.csv", *options) == 0
    return list(csv.reader(Path("out.csv").read_text("utf-8").splitlines()))


def written(content):
    """The name of a file with this text or these bytes."""
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "in.csv"


@pytest.mark.parametrize("method", ["kmeans", "fcm", "gmm"])
def test_wine_falls_into_its_cultivars(method):
    header, *rows = clustered(WINE, "-k", 3, "--method", method)
    assert header == ["wine", "cluster"] and len(rows) == 178
    assert adjusted_rand_score([name[0] for name, _ in rows], [label for _, label in rows]) > 0.84


@pytest.mark.parametrize("method", [*LINKAGE_METHODS, "diana", "dendrite", "path", "mst", "combined"])
def test_every_tree_is_a_method(method):
    labels = [int(label) for _, label in clustered(WINE, "-k", 4, "--method", method)[1:]]
    X = zscore(read_table(WINE).values, ddof=1)
    options = {"linkage": method} if method in LINKAGE_METHODS else {}
    assert labels == getattr(gputax, METHODS[method])(4, **options).fit_predict(X).tolist()


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_k_auto_says_why(method, capsys):
    assert len({label for _, label in clustered(WINE, "-k", "auto", "--method", method)[1:]}) == 3
    assert "k = 3: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "labels", "summary"),
    [
        ("hdbscan --min-cluster-size 3", "-1 0 0 0 1 1 1", "6 rows in 2 clusters of 3, 3; 1 more as noise"),
        ("hdbscan -k auto", "-1 -1 -1 -1 -1 -1 -1", "No clusters: all 7 rows are noise"),
        ("dbscan --eps 2 --min-samples 3", "-1 0 0 0 1 1 1", "1 more as noise, written as -1"),
        ("dbscan --eps 1.5 --min-samples 3", "-1 -1 -1 -1 0 0 0", "3 rows in 1 cluster; 4 more as noise"),
        ("dbscan --eps 99", "0 0 0 0 0 0 0", "7 rows in 1 cluster (dbscan"),
        ("mst -k 2 --min-samples 2", "0 0 0 0 1 1 1", "7 rows in 2 clusters of 4, 3 (mst"),
    ],
)
def test_noise_is_written_counted_and_predicted(options, labels, summary, capsys):
    path = written("x\n90\n24\n22\n20\n2\n1\n0\n")
    rows = clustered(path, "--no-standardize", "--save-model", "model", "--method", *options.split())
    assert [label for _, label in rows[1:]] == labels.split()
    assert summary in capsys.readouterr().out
    assert run("predict", "model", path, "-o", "new.csv") == 0
    assert Path("new.csv").read_bytes() == Path("out.csv").read_bytes()


def test_auto_needs_no_k_and_says_why(capsys):
    model = gputax.AutoClustering(random_state=0).fit(zscore(read_table(WINE).values, ddof=1))
    labels = [label for _, label in clustered(WINE, "--method", "auto")[1:]]
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert model.reason_ in capsys.readouterr().out


def test_spectral_takes_its_options():
    options = "-k 3 --method spectral --neighbors 4 --metric cosine --seed 2"
    model = gputax.SpectralClustering(3, n_neighbors=4, metric="cosine", random_state=2)
    labels = [int(label) for _, label in clustered(WINE, *options.split())[1:]]
    assert labels == model.fit_predict(zscore(read_table(WINE).values, ddof=1)).tolist()


def test_options_of_trees():
    path = written("name,x,y\na b,1,0\nc,2,0\nd's,0,9\n")
    assert clustered(path, "-k", "auto", "--method", "dendrite", "--no-standardize")[-1] == ["d's", "1"]
    options = "-k 2 --method lance-williams --coefficients .5 .5 0 -.5 --metric jaccard --newick t"
    clustered(path, *options.split())
    assert Path("t").read_text() == "('d''s':1.0,('a b':0.0,c:0.0):1.0);\n"


@pytest.mark.parametrize("method", ["kmedoids", "average"])
def test_precomputed_distances_are_clustered_but_not_saved(method, capsys):
    path = written("name,a,b,c\na,0,1,9\nb,1,0,8\nc,9,8,0\n")
    options = f"-k 2 --method {method} --metric precomputed --no-standardize".split()
    assert [label for _, label in clustered(path, *options)[1:]] == ["0", "0", "1"]
    assert run("cluster", path, "-o", "out.csv", "--save-model", "model", *options) == 2
    assert "--save-model is not for --metric precomputed" in capsys.readouterr().err


def test_the_seed_hardly_matters_on_wine_but_standardising_does():
    def labels(*options):
        return [label for _, label in clustered(WINE, "-k", 3, *options)[1:]]

    first = labels()
    assert labels() == first
    assert min(adjusted_rand_score(labels("--seed", seed), first) for seed in range(1, 10)) > 0.95
    assert adjusted_rand_score(labels("--no-standardize"), first) < 0.5


def test_ids_do_not_become_formulas(capsys):
    rows = clustered(written("id,x\n=1+1,1\n-5,2\n@a,9\n"), "-k", 2)
    assert rows[1:] == [["'=1+1", "0"], ["-5", "0"], ["'@a", "1"]]
    assert "apostrophe" in capsys.readouterr().err
    rows = clustered(written("id,x\n007,1\n-1e5,2\n+3,9\n"), "-k", 2)
    assert rows[1:] == [["007", "0"], ["-1e5", "0"], ["+3", "1"]]
    assert not capsys.readouterr().err


def test_empty_cells_get_the_median_and_are_listed(capsys):
    rows = clustered(written("name;x;y\na;1;1\nb;;1,5\nc;2;9\nd;100;9,5\n"), "-k", 3, "--no-standardize")
    assert [label for _, label in rows[1:]] == ["0", "0", "1", "2"]
    output = capsys.readouterr().out
    assert "row 3 (b), column 'x': 2" in output and "ascii text" in output


@pytest.mark.parametrize("method", ["kmeans", "fcm", "gmm"])
def test_a_photograph(method):
    assert run("segment", PHOTO, "-k", 6, "-o", "new/out", "--method", method) == 0
    labels = Image.open("new/out/rocket.labels.png")
    preview = Image.open("new/out/rocket.preview.png")
    photo = np.asarray(Image.open(PHOTO), float)
    brightness = [photo[np.asarray(labels) == label].mean() for label in range(6)]
    assert labels.mode == "L" and np.argmin(brightness) == 0
    assert (np.asarray(preview.convert("RGBA"))[..., :3] - photo).std() < 0.6 * photo.std()


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (
            "x,y\n1,2\n3,oops\n7,5\n",
            "cluster in.csv -k 2 -o o.csv",
            "row 3, column 'y': 'oops' is not a number",
        ),
        ("x,y\n1,2\n3,inf\n", "cluster in.csv -k 2 -o o.csv", "infinite"),
        ("x,y\n1,2,3\n3,4,5\n", "cluster in.csv -k 2 -o o.csv", "row 2 has 3 cells"),
        ("x,y\n1,2\n3,4,5\n", "cluster in.csv -k 2 -o o.csv", "row 3 has 3 cells"),
        ("1,2\n3,4\n", "cluster in.csv -k 1 -o o.csv", "--header-row"),
        ("A,1.5,2.5\nB,3,4\n", "cluster in.csv -k 1 -o o.csv", "--header-row"),
        ("x,y\n", "cluster in.csv -k 1 -o o.csv", "no rows"),
        ("", "cluster in.csv -k 1 -o o.csv", "empty"),
        (b"x,\xb3\n1,2\n", "cluster in.csv -k 1 -o o.csv --encoding utf-8", "not utf-8"),
        ("x\n1\n2\n", "report in.csv -o new", "at least 4 rows"),
        ("x\n1\n", "predict in.csv in.csv -o o.csv", "not a gputax model"),
        ("x\n1\n", "cluster in.csv -k 2 -o o.csv", "more than the 1 rows"),
        ("x\n1\n", "cluster in.csv -k 0 -o o.csv", "at least 1"),
        ("x\n1\n", "cluster in.csv -k 1 -o ./in.csv", "overwrite the input"),
        ("x\n1\n", "cluster in.csv -k 1 -o .", "not a regular file"),
        ("x\n1\n2\n", "cluster in.csv -k 1 -o o.csv --metric cosine", "not for --method kmeans"),
        ("x\n1\n2\n", "cluster in.csv -k 1 -o o.csv --method ward --metric cosine --newick t", "Euclidean"),
        ("x\n1\n2\n", "cluster in.csv -k 1 -o o.csv --method ward --newick o.csv", "same name"),
        ("x\n1\n2\n", "cluster in.csv -o o.csv", "-k is required for --method kmeans"),
        ("x\n1\n2\n", "cluster in.csv -k 2 -o o.csv --method hdbscan", "-k is not for --method hdbscan"),
        ("x\n1\n2\n", "report in.csv -k 2 -o new --method dbscan", "-k is not for --method dbscan"),
        ("x\n1\n2\n", "cluster in.csv -o o.csv --method hdbscan --eps 1", "only for dbscan"),
        ("x\n1\n2\n", "cluster in.csv -o o.csv --method dbscan --eps 0", "greater than 0"),
        ("x\n1\n2\n", "cluster in.csv -o o.csv --method hdbscan", "more than the number of rows"),
        ("", "cluster gone.csv -k 1 -o o.csv", "gone.csv: No such file"),
        ("", "segment in.csv -k 2 -o out", "not an image"),
        (PHOTO.read_bytes()[:9000], "segment in.csv -k 2 -o out", "truncated"),
        ("", "segment photo.jpg -k 2 -o in.csv", "Cannot write"),
        ("", "segment photo.jpg -k 2 -o out --memberships npy", "no memberships"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_mistake_gets_one_line_and_leaves_nothing(content, arguments, message, capsys):
    Path("photo.jpg").write_bytes(PHOTO.read_bytes())
    written(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(*arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.is_file() and path.read_bytes() for path in Path().iterdir()} == before


def test_info_says_which_backend_and_why(cupy, capsys, monkeypatch):
    assert run("info") == 0
    assert '"auto" picks cupy' in capsys.readouterr().out
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run(
        [sys.executable, "-m", "gputax", "info"], capture_output=True, text=True, cwd=EXAMPLES.parent
    )
    assert '"auto" picks numpy, because' in done.stdout
