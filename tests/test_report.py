import html
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from scipy.stats import f_oneway, zscore
from sklearn.datasets import make_circles

from gputax import read_table
from gputax.methods import Recipe
from gputax.report import findings, study, workbook
from gputax.tables.preparation import Preparation
from tests.test_commands import WINE, clustered, in_empty_folder, run, written  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*load_merged_cells:DeprecationWarning")
NAMES = ["<script>alert(1)</script>", "=1+1", r"$\bad{$", "<r>&</r>", "{{ 7*7 }}"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def run_report(path, *options):
    """The text of the page, and the workbook's sheets by name."""
    assert run("report", path, "-o", "out", *options) == 0
    sheets = pd.read_excel("out/tables.xlsx", None, index_col=0, engine="calamine")
    return Path("out/report.html").read_text("utf-8"), sheets


def write_csv(values, **frame):
    pd.DataFrame(values, **frame).to_csv("in.csv")
    return "in.csv"


def hostile_csv():
    """Two groups, with names that look like HTML, a formula, mathematics, rich text and a template."""
    values = np.random.default_rng(0).normal(size=(20, 5)) + 9 * (np.arange(20) % 2)[:, None]
    return write_csv(values, index=[*NAMES, *range(15)], columns=NAMES)


def test_wine():
    page, sheets = run_report(WINE)
    frame = pd.read_csv(WINE, index_col=0)
    labels = sheets["Members"].group
    assert "The 178 rows fall into 3 groups" in page and "Sampled" not in page and "gputax report" in page
    assert labels.tolist() == [int(label) for _, label in clustered(WINE, "-k", 3)[1:]]
    assert_allclose(sheets["Means"].T, frame.groupby(labels).mean())
    assert_allclose(
        sheets["ANOVA"].F[frame.columns], f_oneway(*(part for _, part in frame.groupby(labels))).statistic
    )
    assert_allclose(sheets["Correlations"], frame.corr())
    assert_allclose(
        sheets["Distances"].loc[frame.index, frame.index],
        squareform(pdist(zscore(frame, ddof=1))),
        atol=1e-12,
    )
    assert_allclose(sheets["Reduced data matrix"].iloc[:, 1:], frame.loc[sheets["Summary"]["most typical"]])
    assert not re.search(r"https?:|<script|<link|url\((?!#)", page)


def test_noise_has_no_structure():
    page, sheets = run_report(write_csv(np.random.default_rng(0).random((150, 4)), columns=list("abcd")))
    assert "no cluster structure" in page and set(sheets["Members"].group) == {0}


def test_names_stay_text():
    page, sheets = run_report(hostile_csv(), "-k", 2)
    assert "<script" not in page and all(name in html.unescape(page) for name in NAMES)
    assert list(sheets["Members"].index[:5]) == list(sheets["Correlations"].columns) == NAMES
    with zipfile.ZipFile("out/tables.xlsx") as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist())


@pytest.mark.slow
def test_samples_are_labelled_and_long_tables_continue(monkeypatch):
    monkeypatch.setattr(study, "_MATRIX_ROWS", 20)
    monkeypatch.setattr(workbook, "_MAX_ROWS", 100)
    page, sheets = run_report(WINE, "-k", 10, "--method", "average")
    assert "Sampled: 20 of the 178 rows" in page and "Sampled" in sheets["Contents"].note["Distances"]
    members = pd.concat([sheets["Members"], sheets["Members 2"]])
    assert len(members) == 178 and members.group[sheets["Distances"].index].nunique() == 10


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x\n1\n2\n8\n9\n", ("-k", 2)),
        (
            "name,x,y,c,kind\na,1,,5,p\nb,2,3,5,p\nc,8,1,5,q\nd,8,1,5,q\ne,9,0,5,r\n",
            ("-k", 2, "--method", "kmedoids", "--metric", "gower"),
        ),
        ("x,y\n" + "1,1\n5,5\n" * 4, ("-k", 2, "--method", "gmm")),
    ],
)
def test_tiny_and_degenerate_tables(content, options):
    _, sheets = run_report(written(content), *options)
    assert set(sheets["Members"].group) == {0, 1}


@pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")
def test_in_a_browser(tmp_path):
    """The page is framed by one that measures it."""
    run_report(hostile_csv(), "-k", 2)
    Path("frame.html").write_text(
        """<iframe src="out/report.html" width="860" onload="
        const page = this.contentDocument, all = name => [...page.querySelectorAll(name)];
        const wide = all('.table, body').filter(e => e.scrollWidth > e.clientWidth + 1);
        const named = all('svg text').some(e => e.textContent == '=1+1');
        const drawn = all('svg').every(e => e.clientHeight > 100);
        document.title = [all('script').length, wide.length, drawn, named]
        "></iframe>"""
    )
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        quiet.append("--no-sandbox")
    command = [
        CHROMIUM,
        "--headless",
        *quiet,
        "--allow-file-access-from-files",
        "--dump-dom",
        (tmp_path / "frame.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>0,0,true,true</title>" in dom


def test_a_method_that_misses_the_groups_is_not_taken_for_the_data():
    page, _ = run_report(WINE, "--method", "centroid")
    assert "The 178 rows hold at least 3 groups, but this method" in page


def test_noise_is_listed_but_counts_for_no_group():
    rings, truth = make_circles(200, noise=0.02, factor=0.3, random_state=0)
    path = write_csv(np.vstack([rings, [[3, 0], [0, -4], [-3, 3]]]), columns=["x", "y"])
    page, sheets = run_report(path, "--method", "dbscan", "--eps", 0.25, "--no-standardize")
    assert sheets["Members"].group.tolist() == [*(truth != truth[0]), -1, -1, -1]
    assert "2 groups of 100 and 100 rows" in page and "3 rows are noise" in page
    assert "Gaps part the groups" in page and "Every group comes back" in page
    assert_allclose(sheets["Standard deviations"]["group 0"], rings[truth == truth[0]].std(axis=0, ddof=1))


def test_a_table_that_is_all_noise():
    page, sheets = run_report(written("x\n1\n2\n8\n9\n"), "--method", "dbscan")
    assert "all 4 rows are noise" in page and set(sheets["Members"].group) == {-1}


@pytest.mark.parametrize(
    ("method", "k", "verdict"),
    [
        ("auto", "auto", "fall into 2 groups"),
        ("mst", 2, "fall into 2 groups"),
        ("kmeans", "auto", "auto finds 2"),
    ],
)
def test_rings_are_not_called_structureless(method, k, verdict):
    rings, _ = make_circles(300, noise=0.02, factor=0.3, random_state=0)
    table = read_table(write_csv(rings, columns=["x", "y"]))
    preparation = Preparation.from_table(table, standardize=False, metric=None, use_text=False)
    facts = study.Study(table, preparation, table.values, Recipe(method, {}, 0, "numpy"), k)
    facts.choice = SimpleNamespace(best_k=1)  # as when the search over k misses them
    facts.kmeans_best_k = 1
    assert verdict in next(findings.main_findings(facts))
