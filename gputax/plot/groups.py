"""Plots that describe the groups of a clustering."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from gputax.data import ArrayLike, inverse_or_zero
from gputax.plot.inputs import as_host_floats, names_with_sizes, resolve_names, split_by_group
from gputax.plot.matrices import heat_map
from gputax.plot.style import FAINT, GREY, colour, marker, prepare_axes, prepare_canvas
from gputax.plot.text import LABEL_LENGTH, MAX_LABELS, VERBATIM, label_points, name_ticks, shorten
from gputax.plot.tree_layout import embed_in_plane
from gputax.validity.groups import Groups, Label
from gputax.validity.spread import open_spread, profile

# What one figure has room for.
_MAX_PROFILES = 7  # one for each colour
_MAX_PROFILE_FEATURES = 40
_MAX_STARS = 48
_MAX_NUMBERED_STARS = 12  # of more, only the first in each row has numbers on its rays
_MAX_RAYS = 16
_MAX_STEPS = 200  # in the silhouette of one group

_MEAN_RADIUS = 0.55  # a ray of a star has the length 1; this far out lies the mean of all rows
_RAY_RANGE = 0.45  # and the ends of the scale lie this far to either side
_OVERLAPPING_SHARE = 0.3  # of Euler's circles, at most, may overlap another


class _GroupMeans(NamedTuple):
    z_scores: np.ndarray  # (groups, features shown): from the mean of all rows, in standard deviations
    group_names: list[str]  # with their sizes
    feature_names: list[str]
    note: str  # says which features are shown, unless all are


def means(
    X: ArrayLike,
    labels: ArrayLike,
    names: ArrayLike | None = None,
    *,
    noise: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the plot of means: for each group, a line through its mean of every feature.

    Means are measured from that of all rows, in the feature's standard deviations, so that features in
    different units can be compared. More than 7 groups are drawn as a heat map. Of over 40 features, the 40
    in which the groups differ most are shown.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data, in any units.
    labels : array-like of shape (n_samples,)
        The group of each row.
    names : sequence of length n_features, optional
        The names of the features. By default they are a data frame's columns, or numbers from 0.
    noise : int or str, optional
        The label of noise, such as -1. Its rows are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import plot
    >>> X = [[150, 50], [160, 55], [180, 80], [190, 95]]
    >>> ax = plot.means(X, labels=[0, 0, 1, 1], names=["height", "weight"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['height', 'weight']
    """
    z_scores, group_names, feature_names, note = _group_means(X, labels, noise, names, _MAX_PROFILE_FEATURES)
    title = "mean, in standard deviations from that of all"
    if note:
        title += f"\n({note})"
    if len(group_names) > _MAX_PROFILES:
        limit = _scale_limit(z_scores)
        ax = heat_map(z_scores.T, feature_names, group_names, limits=(-limit, limit), title=title, ax=ax)
        ax.set_xlabel("group (size)")
        return ax

    d = len(feature_names)
    ax = prepare_axes(ax, 1.4 + 0.26 * max(d, 5))
    ax.axvline(0, color=GREY, lw=0.8)
    for group, name in enumerate(group_names):
        label = f" {shorten(name)}"  # without the space, a legend would drop a name that starts with "_"
        ax.plot(z_scores[group], range(d), marker=marker(group), color=colour(group), ms=5, label=label)
    name_ticks(ax.yaxis, feature_names)
    ax.set(xlabel=title, ylim=(d - 0.5, -0.5))
    ax.grid(axis="y", color=FAINT, lw=0.5)
    legend = ax.legend(title="group (size)", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set(**VERBATIM)
    return ax


def rays(
    X: ArrayLike,
    labels: ArrayLike,
    names: ArrayLike | None = None,
    *,
    noise: Label | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ray diagram, or star plot: a star for each group, with a ray for each feature.

    The dotted ring is the mean of all rows. A star reaches beyond it where the group's mean is higher, and
    stays inside where it is lower, on a scale of at most 3 standard deviations either way. The rays are
    numbered clockwise, and a key names them. The first 48 groups are shown, and the 16 features in which the
    groups differ most.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data, in any units.
    labels : array-like of shape (n_samples,)
        The group of each row.
    names : sequence of length n_features, optional
        The names of the features. By default they are a data frame's columns, or numbers from 0.
    noise : int or str, optional
        The label of noise, such as -1. Its rows are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import plot
    >>> X = [[150, 50, 60], [160, 55, 70], [180, 80, 20], [190, 95, 30]]
    >>> ax = plot.rays(X, labels=[0, 0, 1, 1], names=["height", "weight", "age"])
    >>> print(ax.get_xlabel())
    1: height | 2: weight | 3: age
    A ray runs from -0.8 to +0.8 standard deviations
    """
    z_scores, group_names, feature_names, note = _group_means(X, labels, noise, names, _MAX_RAYS)
    notes = [note] if note else []
    if len(z_scores) > _MAX_STARS:
        z_scores = z_scores[:_MAX_STARS]
        notes.append(f"the first {_MAX_STARS} groups")
    k, d = z_scores.shape
    limit = _scale_limit(z_scores)
    radii = _MEAN_RADIUS + _RAY_RANGE * np.clip(z_scores / limit, -1, 1)
    angles = np.pi / 2 - 2 * np.pi * np.arange(d) / d  # clockwise from the top
    directions = np.column_stack([np.cos(angles), np.sin(angles)])

    # The stars fill a grid that is somewhat wider than tall. Each has room above it for its name.
    stars_per_row = k if k <= 4 else min(math.ceil(math.sqrt(1.4 * k)), 8)
    grid_rows, grid_columns = np.divmod(np.arange(k), stars_per_row)
    centres = np.column_stack([grid_columns * 2.7, grid_rows * -3.0])
    corners = np.concatenate([centres - np.array([1.3, 1.3]), centres + np.array([1.3, 1.7])])
    ax = prepare_canvas(ax, 8.5, corners, margin=0.01)

    spokes = [[centre, centre + direction] for centre in centres for direction in directions]
    ax.add_collection(LineCollection(spokes, colors=FAINT, lw=0.6))
    has_few_stars = k <= _MAX_NUMBERED_STARS
    for group, centre in enumerate(centres):
        _draw_star(ax, centre, centre + directions * radii[group, :, None], group_names[group], colour(group))
        if has_few_stars or grid_columns[group] == 0:
            _number_rays(ax, centre, directions, font_size=8 if has_few_stars else 6)
    ax.set_xlabel(_ray_key(feature_names, limit, notes), size=8.5, **VERBATIM)
    return ax


def _draw_star(ax: Axes, centre: np.ndarray, tips: np.ndarray, name: str, star_colour: str) -> None:
    tips_x, tips_y = tips.T
    ax.add_patch(Circle(tuple(centre), _MEAN_RADIUS, fill=False, ec=GREY, lw=0.6, ls=":"))
    ax.fill(tips_x, tips_y, fc=f"{star_colour}55", ec=star_colour, lw=1.2, zorder=3)  # "55" is the opacity
    ax.plot(tips_x, tips_y, ".", color=star_colour, ms=3)
    x, y = centre
    ax.text(x, y + 1.35, shorten(name, LABEL_LENGTH), ha="center", size=9, weight="bold", **VERBATIM)


def _number_rays(ax: Axes, centre: np.ndarray, directions: np.ndarray, font_size: float) -> None:
    for number, direction in enumerate(directions, 1):
        x, y = centre + 1.14 * direction
        ax.text(x, y, str(number), ha="center", va="center", size=font_size, color=GREY)


def _ray_key(feature_names: list[str], limit: float, notes: list[str]) -> str:
    """The lines under the stars: each ray's number and name, and the scale."""
    no_break = "\N{NO-BREAK SPACE}"  # within an entry, so that lines break only between them
    entries = [
        f"{number}: {shorten(name)}".replace(" ", no_break) for number, name in enumerate(feature_names, 1)
    ]
    lines = textwrap.wrap(" | ".join(entries), width=105, break_on_hyphens=False)
    scale = f"A ray runs from -{limit:.1f} to +{limit:.1f} standard deviations"
    if notes:
        scale += f" ({'; '.join(notes)})"
    return "\n".join([*lines, scale]).replace(no_break, " ")


def _group_means(
    X: ArrayLike, labels: ArrayLike, noise: Label | None, names: ArrayLike | None, max_features: int
) -> _GroupMeans:
    with open_spread(X, labels, "auto", min_clusters=1, noise=noise) as spread:
        between_ss, within_ss = spread.sums_of_squares()
    variances = (between_ss + within_ss.sum(axis=0)) / max(spread.n - 1, 1)
    inverse_deviations = inverse_or_zero(np.sqrt(variances))
    z_scores = spread.offsets * inverse_deviations
    d = len(variances)
    names = resolve_names(names, d, X)

    separation = between_ss * inverse_deviations**2  # in proportion to the variance that the groups explain
    shown = np.sort(np.argsort(-separation)[:max_features])
    return _GroupMeans(
        z_scores=z_scores[:, shown],
        group_names=names_with_sizes(spread.groups.names, spread.groups.sizes),
        feature_names=[names[feature] for feature in shown],
        note=f"the {max_features} of {d:,} features that differ most" if d > max_features else "",
    )


def _scale_limit(z_scores: np.ndarray) -> float:
    """The end of a scale about 0. It is capped, so that one far group does not flatten the rest."""
    return float(np.clip(abs(z_scores).max(), 0.1, 3))


def euler_circles(
    X: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each group as a circle, to show the groups' sizes and how far apart they lie.

    A circle's area is in proportion to the group's number of rows, not to its spread. The distances between
    the circles' centres follow the Euclidean ones between the groups' means, as well as a plane allows. The
    60 largest groups are named.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data, scaled as it was for the clustering.
    labels : array-like of shape (n_samples,)
        The group of each row.
    noise : int or str, optional
        The label of noise, such as -1. Its rows are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gputax import plot
    >>> X = [[0, 0], [0, 1], [1, 0], [8, 0], [9, 1], [4, 7]]
    >>> ax = plot.euler_circles(X, labels=["a", "a", "a", "b", "b", "c"])
    >>> [text.get_text() for text in ax.texts]
    ['a (3)', 'b (2)', 'c (1)']
    """
    summary = profile(X, labels, noise=noise)
    centres = embed_in_plane(summary.between)
    radii = np.sqrt(summary.sizes / summary.sizes.max())
    radii *= _radius_scale(centres, radii)

    corners = np.concatenate([centres - radii[:, None], centres + radii[:, None]])
    ax = prepare_canvas(ax, 4 if len(radii) < 8 else 6.5, corners, margin=0.04)
    for group in np.argsort(-radii).tolist():  # the small ones on top
        ax.add_patch(Circle(centres[group], radii[group], fc=f"{colour(group)}66", ec=colour(group), lw=1.2))
    names = names_with_sizes(summary.clusters, summary.sizes)
    named = np.argsort(-radii, kind="stable")[:MAX_LABELS]
    texts = [shorten(names[group], LABEL_LENGTH) for group in named]
    label_points(ax, centres[named], texts, font_size=8.5, on_top=True)
    return ax


def _radius_scale(centres: np.ndarray, radii: np.ndarray) -> float:
    """A factor for all radii that leaves most circles just clear of the rest."""
    # At this factor, two circles touch.
    touching = np.linalg.norm(centres[:, None] - centres, axis=2) / (radii[:, None] + radii)
    first_touch = np.where(touching > 0, touching, np.inf).min(axis=1)
    if first_touch.max() == np.inf:  # all have one centre
        return 1.0
    return 0.9 * float(np.quantile(first_touch, _OVERLAPPING_SHARE, method="lower"))


def silhouette(
    scores: ArrayLike, labels: ArrayLike, *, noise: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the silhouettes of each group's rows, highest first, to show which groups are well formed.

    A row near 1 lies well inside its group, one near 0 lies between two, and a negative one is nearer to
    another group. The dashed line is the mean of all rows. A larger group gets a taller band, though not in
    proportion, so that a small one stays visible.

    Parameters
    ----------
    scores : array-like of shape (n_samples,)
        The silhouette of each row, as `validity.silhouette_samples` gives it.
    labels : array-like of shape (n_samples,)
        The group of each row. There must be at least two groups.
    noise : int or str, optional
        The label of noise, such as -1. Its rows are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    References
    ----------
    P. J. Rousseeuw (1987), "Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis", as scikit-learn's `silhouette_samples` cites it.

    Examples
    --------
    >>> from gputax import plot, validity
    >>> X, labels = [[0], [1], [10], [11]], [0, 0, 1, 1]
    >>> ax = plot.silhouette(validity.silhouette_samples(X, labels), labels)
    >>> ax.get_xlabel()
    'silhouette (mean 0.90)'
    """
    scores = as_host_floats(scores, "scores")
    groups = Groups.from_labels(labels, len(scores), noise=noise)
    scores = scores[groups.members]
    groups = groups.without_noise()
    k = len(groups.sizes)
    ax = prepare_axes(ax, float(np.clip(2.6 + 0.17 * k, 3.5, 9)))

    # The bands fill y from 0 to 1. Part of it is shared equally, so that a singleton has room for its name.
    heights = 0.6 / k + 0.4 * groups.sizes / len(scores)
    tops = np.cumsum(heights) - heights
    gap = 0.1 / k
    for group, group_scores in enumerate(split_by_group(scores, groups)):
        step_edges = np.linspace(0, 1, min(len(group_scores), _MAX_STEPS) + 1)
        step_middles = (step_edges[1:] + step_edges[:-1]) / 2
        steps = np.quantile(group_scores, 1 - step_middles, method="nearest")
        y_edges = tops[group] + step_edges * (heights[group] - gap)
        ax.stairs(steps, y_edges, orientation="horizontal", fill=True, color=colour(group))

    ax.axvline(scores.mean(), color="black", ls="--", lw=1)
    ax.axvline(0, color=GREY, lw=0.6)
    names = names_with_sizes(groups.names, groups.sizes)
    name_ticks(ax.yaxis, names, max_ticks=45, positions=tops + heights / 2)
    ax.set(xlabel=f"silhouette (mean {scores.mean():.2f})", ylabel="group (size)", ylim=(1, -0.01))
    ax.set_xlim(min(scores.min(), 0) - 0.03, 1)
    return ax
