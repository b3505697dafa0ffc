"""The commands that write matrices, projections and studies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr, zscore

from tests.test_commands import WINE, in_empty_folder, run, written  # noqa: F401

FRAME = pd.read_csv(WINE, index_col=0)


def output(command, *options, path=WINE):
    """What the command writes, as a frame."""
    assert run(command, path, "-o", "out.csv", *options) == 0
    return pd.read_csv("out.csv", index_col=0)


def test_matrices_keep_their_names():
    rows = output("distances", "--metric", "cityblock")
    columns = output("distances", "--transpose")
    assert list(rows.index) == list(rows.columns) == list(FRAME.index)
    assert list(columns.index) == list(FRAME.columns)
    assert_allclose(rows, squareform(pdist(zscore(FRAME, ddof=1), "cityblock")))
    assert_allclose(columns**2, 2 * 177 * (1 - FRAME.corr()), atol=1e-9)


def test_gower_uses_text_and_gaps():
    path = written("name,x,kind\na,0,p\nb,,q\nc,4,q\n")
    distances = output("distances", "--metric", "gower", path=path)
    assert distances.to_numpy().tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    clusters = output("cluster", "-k", 2, "--method", "kmedoids", "--metric", "gower", path=path)
    assert clusters.cluster.tolist() == [0, 1, 1]


@pytest.mark.parametrize("method", ["auto", "hdbscan"])
def test_a_far_cell_hides_no_groups(method):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    rows[50:, 0] += 12
    rows[0, 0] = 99999
    pd.DataFrame(rows, columns=["x", "y"]).to_csv("far.csv")
    options = ["--min-cluster-size", 20] if method == "hdbscan" else []
    clusters = output("cluster", "--method", method, *options, path="far.csv").cluster.to_numpy()
    assert clusters[0] == -1
    assert set(clusters[:50]) - {-1} == {0} and set(clusters[50:]) - {-1} == {1}


def test_similarity_of_bit_codes():
    path = written("name,x,y\na,5,1\nb,2,3\n")
    assert output("similarity", "--coding", "bits", path=path).loc["a", "b"] == 1 / 5
    assert output("similarity", "--coding", "bits", "--transpose", path=path).loc["x", "y"] == 4 / 6


def test_correlations_and_their_tests():
    matrix = output("correlate", "--response", "proline", "--tests", "tests.csv")
    assert_allclose(matrix, FRAME.drop(columns="proline").corr())
    test = pd.read_csv("tests.csv", index_col=[0, 1]).loc["total_phenols", "flavanoids"]
    assert (test.n, test.zone) == (178, "strong")
    assert_allclose(test.p, pearsonr(FRAME.total_phenols, FRAME.flavanoids).pvalue)
    assert output("concordance", path=written("name,x,y\na,1,2\nb,2,5\nc,3,9\n")).index[0] == 1


def test_columns_are_grouped():
    groups = output("pleiades", "--threshold", 0.75)
    assert groups.pleiad.nunique() == 11 and groups.linked_to["flavanoids"] == "total_phenols"
    assert_allclose(
        groups.loc["flavanoids", ["slope", "intercept"]].astype(float),
        np.polyfit(FRAME.total_phenols, FRAME.flavanoids, 1),
    )
    clusters = output("cluster", "-k", 4, "--transpose", "--method", "average").cluster
    assert list(clusters.index) == list(FRAME.columns) and clusters["flavanoids"] == clusters["total_phenols"]


@pytest.mark.parametrize("options", [(), ("--method", "factors", "-n", 2, "--rotation", "varimax")])
def test_objects_in_order_along_a_factor(options):
    scores = output("project", "--sort-by", 1, "--loadings", "loadings.csv", *options)
    assert scores.iloc[:, 0].is_monotonic_decreasing
    cultivars = scores.index.str[0]
    assert cultivars[:40].value_counts().idxmax() == "A"
    assert cultivars[-40:].value_counts().idxmax() == "C"
    assert pd.read_csv("loadings.csv", index_col=0).iloc[:, 0].idxmax() == "flavanoids"


def test_maps():
    assert_allclose(output("project", "--method", "sammon").stress.sum(), 0.0616, atol=1e-4)
    assert output("project", "--method", "som", "--grid", 3, 5).max().tolist() == [2, 4]


@pytest.mark.parametrize(
    "command", ["project --method som --grid 3 2", "cluster -k 3 --method combined --representatives 20"]
)
def test_a_streamed_fit_is_saved_and_repeated(command, capsys):
    np.save("x.npy", np.random.default_rng(0).normal(size=(900, 4)))
    fitted = output(*command.split(), "--memory", "160kB", "--save-model", "model", path="x.npy")
    assert "Streamed 900 rows" in capsys.readouterr().out
    assert run("predict", "model", "x.npy", "-o", "new.csv", "--memory", "160kB") == 0
    pd.testing.assert_frame_equal(pd.read_csv("new.csv", index_col=0), fitted)


def test_substitutes(capsys):
    path = written(
        "ours,oil,x,y\n0,old,1,1\n0,odd,40,-30\n" + "".join(f"1,new{i},{i + 1.1},{i + 1}\n" for i in range(9))
    )
    matches = output("substitutes", "--by", "ours", "--need", 0, "-k", 1, path=path)
    assert matches.analogue["old"] == "new0"
    assert matches.differs_most["old"] == "x +0.01 sd"
    assert matches.analogue.isna()["odd"]
    assert "No analogue: odd" in capsys.readouterr().out
