"""What the plots draw."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import dendrogram
from scipy.stats import zscore

import gputax
from gputax import plot, validity
from tests import naive

NAMES = ["<script>", "=1+1", r"$\bad{$", "Щёлочность żółć"]
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(40, 4)), columns=NAMES)
IDS = NAMES + [f"row {i}" for i in range(36)]
LABELS = np.arange(40) % 3
NAMED = {
    "dendrogram": lambda **ax: plot.dendrogram(gputax.AgglomerativeClustering(3).fit(FRAME), IDS, **ax),
    "dendrite": lambda **ax: plot.dendrite(gputax.DendriteClustering(3).fit(FRAME), IDS, **ax),
    "pleiades": lambda **ax: plot.pleiades(gputax.CorrelationPleiades().fit(FRAME), **ax),
    "correlation_map": lambda **ax: plot.correlation_map(gputax.similarity.correlation(FRAME), **ax),
    "means": lambda **ax: plot.means(FRAME, np.take(NAMES, LABELS), **ax),
    "means of many": lambda **ax: plot.means(FRAME, np.arange(40) % 30, **ax),
    "rays": lambda **ax: plot.rays(FRAME, LABELS, **ax),
    "euler_circles": lambda **ax: plot.euler_circles(FRAME, np.resize(NAMES, 40), **ax),
    "projection": lambda **ax: plot.projection(FRAME, LABELS, IDS, **ax),
    "loadings": lambda **ax: plot.loadings(gputax.PCA().fit(FRAME), **ax),
    "silhouette": lambda **ax: plot.silhouette(FRAME.iloc[:, 0] / 4, np.resize(NAMES, 40), **ax),
}


@pytest.fixture
def ax():
    return Figure(figsize=(8, 6)).add_subplot()


def leaf_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("name", NAMED)
def test_names_stay_text(name, ax):
    assert NAMED[name](ax=ax) is ax
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    text = " ".join(ElementTree.fromstring(file.getvalue()).itertext())
    assert all(name in text for name in NAMES)


def test_a_dendrogram_has_scipys_order_and_is_cut_short(ax):
    Z = gputax.hierarchy.linkage(FRAME, "average")
    assert leaf_names(plot.dendrogram(Z, ax=ax)) == dendrogram(Z, no_plot=True)["ivl"]
    chain = gputax.hierarchy.linkage((np.arange(3000.0) ** 2)[:, None])
    ax.clear()
    leaves = leaf_names(plot.dendrogram(chain, max_leaves=20, ax=ax))
    assert len(leaves) == 20 and "and 2,980 more" in leaves[-1]


def test_a_long_dendrite_keeps_its_lengths(ax):
    edges, lengths = gputax.hierarchy.minimum_spanning_tree(np.arange(3000.0)[:, None] ** 1.2)
    segments = plot.dendrite((edges, lengths), ax=ax).collections[0].get_segments()
    drawn = np.linalg.norm(np.diff(segments, axis=1), axis=2)
    assert_allclose(drawn[:, 0], lengths / lengths.mean())


def test_an_ellipse_holds_its_share(ax):
    points = RNG.normal(size=(20_000, 2)) @ [[3, 1], [0, 1]]
    (ellipse,) = plot.projection(points, ellipses=0.9, ax=ax).patches
    is_inside = ellipse.contains_points(ax.transData.transform(points), radius=0)
    assert is_inside.mean() == pytest.approx(0.9, abs=0.02)


def test_means_are_in_standard_deviations(ax):
    lines = plot.means(FRAME, LABELS, ax=ax).lines[1:]
    assert_allclose(
        [line.get_xdata() for line in lines], pd.DataFrame(zscore(FRAME, ddof=1)).groupby(LABELS).mean()
    )


def test_circles_follow_sizes_and_distances(ax):
    X = np.repeat([[0.0, 0, 0], [3, 0, 0], [0, 0, 4]], [16, 4, 1], axis=0)
    circles = plot.euler_circles(X, np.repeat([0, 1, 2], [16, 4, 1]), ax=ax).patches
    centres = np.array([circle.center for circle in circles])
    radii = np.array([circle.radius for circle in circles])
    assert_allclose(radii / radii[2], [4, 2, 1])
    assert_allclose(gputax.distance.pdist(centres), [3, 4, 5], rtol=1e-4)


def test_curves_and_maps_show_their_models(ax):
    X = naive.blobs()[0]
    pca = gputax.PCA().fit(X)
    choice = validity.choose_k(X[::6], k_range=range(1, 5))
    assert_allclose(
        [bar.get_height() for bar in plot.scree(pca, ax=ax).patches], pca.explained_variance_ratio_
    )
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"each", "together"}
    ax.clear()
    assert_allclose(plot.choice_of_k(choice, ax=ax).lines[0].get_ydata().astype(float), choice.table["gap"])
    for topology in ("hexagonal", "rectangular"):
        som = gputax.SelfOrganizingMap((3, 4), topology=topology).fit(X)
        assert_allclose(plot.u_matrix(som, ax=ax).collections[-1].get_array(), som.u_matrix_.ravel())


def test_noise_is_drawn_as_no_group():
    labels = np.where(np.arange(40) < 7, -1, LABELS)
    ax = plot.projection(FRAME, labels, noise=-1, ax=Figure().add_subplot())
    assert len(ax.patches) == 3 and ax.lines[0].get_marker() == "x"
    assert_allclose(ax.lines[0].get_xydata(), FRAME.iloc[:7, :2])
    assert not plot.projection(FRAME, np.full(40, -1), noise=-1, ax=Figure().add_subplot()).patches

    Z = gputax.hierarchy.linkage(FRAME)
    names = leaf_names(plot.dendrogram(Z, None, labels, noise=-1, ax=Figure().add_subplot()))
    assert {name for name in names if "noise" in name} == {f"{row}  [noise]" for row in range(7)}

    for draw, data in [
        (plot.means, FRAME),
        (plot.euler_circles, FRAME),
        (plot.silhouette, FRAME.iloc[:, 0] / 4),
    ]:
        left_out = draw(data, labels, noise=-1, ax=Figure().add_subplot())
        removed = draw(data[7:], labels[7:], ax=Figure().add_subplot())
        assert_allclose(left_out.dataLim.get_points(), removed.dataLim.get_points())
        assert left_out.get_xlabel() == removed.get_xlabel()
