"""Dendrograms, dendrites and pleiades."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gputax.backend import as_host
from gputax.checks import check_count
from gputax.data import ArrayLike, as_array
from gputax.hierarchy import trees
from gputax.hierarchy.prominence import SpanningTreeClustering
from gputax.plot.inputs import as_groups, resolve_names, split_by_group
from gputax.plot.style import (
    FAINT,
    GREY,
    MAX_VECTOR_POINTS,
    colour,
    marker,
    prepare_axes,
    prepare_canvas,
    scatter_groups,
)
from gputax.plot.text import MAX_LABELS, VERBATIM, label_groups, label_objects, name_ticks, shorten
from gputax.plot.tree_layout import NO_PARENT, depth_first, lay_out_tree
from gputax.validity.groups import Groups, Label

if TYPE_CHECKING:
    from gputax.estimator import Estimator
    from gputax.hierarchy.dendrite import DendriteClustering
    from gputax.similarity.pleiades import CorrelationPleiades

_DOMINANT_SHARE = 0.9  # of a branch's rows that must be of one group, for it to get that group's colour
_DASHED = (0, (2, 2))
_MAX_PLEIADES_COLUMNS = 80
_NAME_EDGE = -0.4  # the x at which the names of the pleiades end; the root lies at 0


def dendrogram(
    tree: Estimator | ArrayLike,
    names: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    max_leaves: int = 50,
    noise: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a hierarchy, with its leaves on the left and each merge at its distance.

    The leaves are in the order of SciPy's `dendrogram`. A branch has the colour of a group if nine in ten of
    its rows belong to that group, and is grey otherwise.

    Parameters
    ----------
    tree : fitted estimator or array-like of shape (n_samples - 1, 4)
        A model that has a `linkage_matrix_`, such as `AgglomerativeClustering`, or a linkage matrix.
    names : sequence of length n_samples, optional
        The names of the rows. By default they are numbered from 0.
    labels : array-like of shape (n_samples,), optional
        The group of each row. By default they are the model's own; a linkage matrix is all one group.
    max_leaves : int, default=50
        A larger tree shows only its last merges. Each leaf is then a cluster, named after its first row.
    noise : int or str, optional
        The label of noise, such as -1. Its branches are grey. Among a model's own labels it is -1.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import hierarchy, plot
    >>> Z = hierarchy.linkage([[0], [1], [10], [12]], "average")
    >>> ax = plot.dendrogram(Z, names=["a", "b", "c", "d"], max_leaves=3)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a and 1 more', 'c', 'd']
    """
    children, heights = trees.check_tree(getattr(tree, "linkage_matrix_", tree))
    n = len(children) + 1
    if labels is None:
        # The tree of a CombinedClustering is one of its representatives.
        labels = getattr(tree, "representative_labels_", getattr(tree, "labels_", None))
        noise = -1
    groups = as_groups(labels, n, noise)
    names = resolve_names(names, n)
    top = _TreeTop(children, check_count("max_leaves", max_leaves, 2))

    ax = prepare_axes(ax, 1 + 0.165 * max(len(top.leaves), 8))
    ax.add_collection(_branches(top, heights, groups))
    leaf_names = [_leaf_name(top.rows_under(leaf), names, groups) for leaf in top.leaves]
    ax.set_yticks(range(len(leaf_names)), leaf_names, fontsize=8, **VERBATIM)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(0, 1.02 * heights.max() or 1), ylim=(len(top.leaves) - 0.4, -0.6))
    height = "score" if isinstance(tree, SpanningTreeClustering) else "distance"
    title = f"{height} at which groups merge"
    if len(top.merges) < n - 1:
        title += f" (the last {len(top.merges)} of {n - 1:,} merges)"
    ax.set_xlabel(title)
    return ax


class _TreeTop:
    """The last merges of a hierarchy. As in SciPy, nodes under n are rows, and merge i makes node n + i."""

    def __init__(self, children: np.ndarray, max_leaves: int) -> None:
        n = len(children) + 1
        n_hidden = max(n - max_leaves, 0)
        self.n = n
        self.children = children
        self.merges = range(n_hidden, n - 1)
        self._row_order, _, merge_sizes = trees.leaf_layout(children)
        self._sizes = np.append(np.ones(n, int), merge_sizes)  # by node

        root = 2 * n - 2
        self._starts = {root: 0}  # where each node's rows begin in the order
        for merge in reversed(self.merges):
            left, right = children[merge].tolist()
            self._starts[left] = self._starts[n + merge]
            self._starts[right] = self._starts[n + merge] + self._sizes[left]
        leaves = [node for node in self._starts if node < n + n_hidden]
        self.leaves = sorted(leaves, key=lambda node: self._starts[node])

    def rows_under(self, node: int) -> np.ndarray:
        start = self._starts[node]
        return self._row_order[start : start + self._sizes[node]]


def _branches(top: _TreeTop, heights: np.ndarray, groups: Groups) -> LineCollection:
    """An elbow from each node to its parent. The leaves lie at x = 0, one under another."""
    x = dict.fromkeys(top.leaves, 0.0)
    y = {leaf: float(place) for place, leaf in enumerate(top.leaves)}
    elbows = []
    colours = []
    for merge in top.merges:
        parent = top.n + merge
        left, right = top.children[merge].tolist()
        x[parent] = heights[merge]
        y[parent] = (y[left] + y[right]) / 2
        for child in (left, right):
            elbows.append([(x[child], y[child]), (x[parent], y[child]), (x[parent], y[parent])])
            group = _dominant_group(top.rows_under(child), groups)
            colours.append(GREY if group is None or group < 0 else colour(group))
    return LineCollection(elbows, colors=colours, lw=1.2)


def _dominant_group(rows: np.ndarray, groups: Groups) -> int | None:
    """Its code, which is -1 for noise."""
    counts = np.bincount(groups.codes[rows] + 1)
    return int(counts.argmax()) - 1 if counts.max() >= _DOMINANT_SHARE * len(rows) else None


def _leaf_name(rows: np.ndarray, names: list[str], groups: Groups) -> str:
    """Such as "row 7 and 12 more  [2]", with the group in brackets."""
    name = shorten(names[rows[0]], 30)
    if len(rows) > 1:
        name += f" and {len(rows) - 1:,} more"
    if len(groups.sizes) == 1 and groups.sizes[0] == len(groups.codes):
        return name
    group = _dominant_group(rows, groups)
    if group is None:
        return f"{name}  [mixed]"
    return f"{name}  [{'noise' if group < 0 else groups.names[group]}]"


def dendrite(
    tree: DendriteClustering | ArrayLike,
    names: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    noise: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dendrite, which is a minimum spanning tree, spread out in the plane.

    Edges are drawn about as long as they are, and those between groups are dashed. Directions mean nothing,
    so two objects that no edge joins may be farther apart than they look.

    Parameters
    ----------
    tree : DendriteClustering or tuple of (edges, lengths)
        A fitted model, or the result of `hierarchy.minimum_spanning_tree`.
    names : sequence of length n_samples, optional
        The names of the objects, which are shown if there are at most 60. Otherwise the groups are named.
    labels : array-like of shape (n_samples,), optional
        The group of each object. By default they are the model's own; a bare tree is all one group.
    noise : int or str, optional
        The label of noise, such as -1. Its objects are drawn as grey crosses, in no group.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import hierarchy, plot
    >>> tree = hierarchy.minimum_spanning_tree([[0, 0], [0, 1], [5, 0], [5, 2]])
    >>> ax = plot.dendrite(tree, names=["a", "b", "c", "d"], labels=[0, 0, 1, 1])
    >>> [text.get_text() for text in ax.texts]
    ['a', 'b', 'c', 'd']
    """
    if hasattr(tree, "edges_"):
        edges = tree.edges_
        lengths = tree.lengths_
    else:
        edges, lengths = tree
    edges = as_host(as_array(edges, "tree"))
    lengths = as_host(as_array(lengths, "tree"))
    n = len(edges) + 1
    if labels is None:
        labels = getattr(tree, "labels_", None)
    groups = as_groups(labels, n, noise)
    points = lay_out_tree(edges, lengths)

    ax = prepare_canvas(ax, 7, points)
    is_cut = groups.codes[edges[:, 0]] != groups.codes[edges[:, 1]]
    for chosen, linestyle in ((~is_cut, "-"), (is_cut, _DASHED)):
        lines = LineCollection(
            points[edges[chosen]],
            colors=GREY,
            linewidth=0.8 if n < 1000 else 0.3,
            linestyle=linestyle,
            rasterized=n > MAX_VECTOR_POINTS,
        )
        ax.add_collection(lines)
    scatter_groups(ax, points, groups.codes)
    if names is not None and n <= MAX_LABELS:
        label_objects(ax, points, names)
    elif len(groups.sizes) > 1:
        middles = np.array([_middle_point(members) for members in split_by_group(points, groups)])
        label_groups(ax, middles, groups.names, groups.sizes)
    return ax


def _middle_point(points: np.ndarray) -> np.ndarray:
    """The point nearest to the median. The mean of a curved branch might lie on another."""
    distances = abs(points - np.median(points, axis=0)).sum(axis=1)
    return points[distances.argmin()]


def pleiades(model: CorrelationPleiades, names: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the tree of correlations that groups a table's columns into pleiades.

    Each column has a line of its own, and hangs from the column that it is linked to, with their r beside it.
    Solid links join the columns of one group; dashed ones are under the model's threshold. Of over 80
    columns, the first 80 in the tree are shown.

    Parameters
    ----------
    model : CorrelationPleiades
        The fitted model.
    names : sequence of length n_features, optional
        The names of the columns. By default they are those of the fitted data frame, or numbers from 0.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import CorrelationPleiades, plot
    >>> X = [[1, 2, 5], [2, 4, 1], [3, 7, 4], [4, 8, 2], [5, 10, 4]]
    >>> model = CorrelationPleiades(threshold=0.8).fit(X)
    >>> ax = plot.pleiades(model, names=["length", "weight", "age"])
    >>> ax.get_xlabel()
    'solid links have |r| of at least 0.80'
    """
    d = len(model.labels_)
    names = resolve_names(names, d, model)
    link_of_column = {column: link for link, column in enumerate(model.edges_[:, 1].tolist())}
    root = int(model.edges_[0, 0]) if d > 1 else 0
    tree = depth_first(model.edges_, -model.strengths_, root)  # the strongest link first
    shown = tree.preorder[:_MAX_PLEIADES_COLUMNS]

    ax = prepare_axes(ax, 0.9 + 0.24 * max(len(shown), 4), spines=False)
    depth_of = {NO_PARENT: -1}
    line_of = {column: line for line, column in enumerate(shown)}
    for column, line in line_of.items():
        parent = tree.parents[column]
        depth = depth_of[parent] + 1
        depth_of[column] = depth
        group = int(model.labels_[column])
        ax.plot([_NAME_EDGE, depth - 1], [line, line], color=FAINT, lw=0.5, zorder=0)
        ax.plot(depth, line, marker=marker(group), color=colour(group), ms=7, zorder=3)
        if column == root:
            continue
        link = link_of_column[column]
        elbow_x = [depth - 1, depth - 1, depth]
        elbow_y = [line_of[parent], line, line]
        if model.kept_[link]:
            ax.plot(elbow_x, elbow_y, color=colour(group), lw=1.8, zorder=2)
        else:
            ax.plot(elbow_x, elbow_y, color=GREY, lw=0.8, ls="--", zorder=1)
        r = model.correlations_[link]
        text = "" if np.isnan(r) else f"{r:.2f}"
        ax.annotate(text, (depth, line), (7, 0), textcoords="offset points", va="center", size=8)

    name_ticks(ax.yaxis, [names[column] for column in shown], _MAX_PLEIADES_COLUMNS)
    right_edge = 1.1 * max(*depth_of.values(), 4) + 0.5
    ax.set(xticks=[], xlim=(_NAME_EDGE, right_edge), ylim=(len(shown) - 0.4, -0.6))
    caption = f"solid links have |r| of at least {model.threshold_:.2f}"
    if len(shown) < d:
        caption += f"; {len(shown)} of {d:,} columns"
    ax.set_xlabel(caption)
    return ax
