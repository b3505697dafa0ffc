"""Scatter plots of projections, and curves over a number of components or groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gputax.data import ArrayLike
from gputax.plot.inputs import as_groups, as_host_floats, split_by_group
from gputax.plot.style import GREY, colour, prepare_axes, scatter_groups
from gputax.plot.text import MAX_LABELS, label_groups, label_objects
from gputax.validity.groups import Label

if TYPE_CHECKING:
    from gputax.projection.factors import FactorAnalysis
    from gputax.projection.pca import PCA
    from gputax.validity.choice import Choice

_MAX_ELLIPSES = 200
_FEWEST_FOR_ELLIPSE = 5  # points
_MAX_COMPONENTS = 40
# The first of these that a table has is the one that decided.
_CRITERION_TITLES = {
    "gap": "gap statistic (higher is better)",
    "bic": "BIC (lower is better)",
    "silhouette": "silhouette (higher is better)",
}


def projection(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    names: ArrayLike | None = None,
    *,
    ellipses: float | None = 0.95,
    noise: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw points on their first two axes, with an ellipse around each group.

    Parameters
    ----------
    points : array-like of shape (n_samples, n_axes)
        Finite coordinates, such as the scores of a `PCA`. Points with one axis are drawn on a line.
    labels : array-like of shape (n_samples,), optional
        The group of each point. By default all are one group.
    names : sequence of length n_samples, optional
        The names of the points, which are shown if there are at most 60.
    ellipses : float or None, default=0.95
        The fraction of a group that its ellipse would hold if the group were normally distributed. None draws
        no ellipses. A group of under 5 points gets none, and neither do more than 200 groups.
    noise : int or str, optional
        The label of noise, such as -1. Its points are drawn as grey crosses, in no group.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from gputax import plot
    >>> points = np.random.default_rng(0).normal(size=(40, 2))
    >>> points[20:] += 6
    >>> ax = plot.projection(points, labels=["left"] * 20 + ["right"] * 20)
    >>> len(ax.patches)  # the ellipses
    2
    """
    points = _as_plane(points)
    groups = as_groups(labels, len(points), noise)
    members = split_by_group(points, groups)
    ax = prepare_axes(ax, 6)
    scatter_groups(ax, points, groups.codes)
    if ellipses and len(members) <= _MAX_ELLIPSES:
        for group, group_points in enumerate(members):
            if len(group_points) >= _FEWEST_FOR_ELLIPSE:
                ax.add_patch(_scatter_ellipse(group_points, ellipses, colour(group)))
    ax.autoscale_view()
    ax.set(xlabel="axis 1", ylabel="axis 2")
    if names is not None and len(points) <= MAX_LABELS:
        label_objects(ax, points, names)
    if len(members) > 1:
        centres = np.array([group_points.mean(axis=0) for group_points in members])
        label_groups(ax, centres, groups.names, groups.sizes)
    return ax


def _as_plane(points: ArrayLike) -> np.ndarray:
    """The first two columns, with zeros for any that is lacking."""
    array = as_host_floats(points, "points")
    if array.ndim != 2 or not np.isfinite(array).all():
        raise ValueError("points must be finite, and rows by axes.")
    n_lacking = max(2 - array.shape[1], 0)
    return np.pad(array[:, :2], ((0, 0), (0, n_lacking)))


def _scatter_ellipse(points: np.ndarray, coverage: float, edge_colour: str) -> Ellipse:
    """The ellipse that holds the fraction `coverage` of a Gaussian fitted to the points."""
    variances, directions = np.linalg.eigh(np.cov(points.T))
    # The squared Mahalanobis distance is chi-squared with 2 degrees of freedom, so its quantile is this.
    squared_radius = -2 * np.log1p(-coverage)
    minor_axis, major_axis = 2 * np.sqrt(squared_radius * np.maximum(variances, 0))
    major_x, major_y = directions[:, 1]
    angle = np.degrees(np.arctan2(major_y, major_x))
    centre = points.mean(axis=0)
    return Ellipse(centre, major_axis, minor_axis, angle=angle, fill=False, ec=edge_colour, zorder=4)


def scree(model: PCA | FactorAnalysis, *, ax: Axes | None = None) -> Axes:
    """Draw the fraction of the variance that each component explains, and the running total.

    Where the bars level off, further components add little. The first 40 are shown.

    Parameters
    ----------
    model : PCA or FactorAnalysis
        The fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import PCA, plot
    >>> model = PCA().fit([[-2, 0], [2, 0], [0, -1], [0, 1]])
    >>> ax = plot.scree(model)
    >>> [round(float(bar.get_height()), 2) for bar in ax.patches]
    [0.8, 0.2]
    """
    ratios = model.explained_variance_ratio_[:_MAX_COMPONENTS]
    numbers = np.arange(1, len(ratios) + 1)
    ax = prepare_axes(ax, 3.2)
    ax.bar(numbers, ratios, color=colour(0), label="each")
    ax.plot(numbers, np.cumsum(ratios), "o-", color=colour(1), ms=4, label="together")
    ax.set(xlabel="component", ylabel="variance explained", ylim=(0, 1.04), xlim=(0.4, len(ratios) + 0.6))
    _tick_whole_numbers(ax)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def choice_of_k(choice: Choice, *, ax: Axes | None = None) -> Axes:
    """Draw the criterion by which the number of clusters was chosen, for each number that was tried.

    That is the gap statistic with its error bars, the BIC, or the silhouette. A dashed line marks the choice.

    Parameters
    ----------
    choice : Choice
        The result of `validity.choose_k`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from gputax import plot, validity
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> X[15:] += 8
    >>> ax = plot.choice_of_k(validity.choose_k(X, k_range=[1, 2, 3]))
    >>> ax.get_ylabel()
    'gap statistic (higher is better)'
    """
    table = choice.table
    criterion = next(name for name in _CRITERION_TITLES if name in table)
    ax = prepare_axes(ax, 3.2)
    errors = table.get("gap_error")
    ax.errorbar(table["k"], table[criterion], errors, fmt="o-", color=colour(0), ms=4, capsize=2)
    ax.axvline(choice.best_k, color=GREY, ls="--", lw=1, label=f"best: k = {choice.best_k}")
    ax.set(xlabel="number of groups, k", ylabel=_CRITERION_TITLES[criterion])
    _tick_whole_numbers(ax)
    ax.legend(frameon=False)
    return ax


def _tick_whole_numbers(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(nbins=20, integer=True, min_n_ticks=1))
