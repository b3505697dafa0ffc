"""The look that the plots share: colours, markers and figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours for colour-blind readers (Matplotlib's "okabe_ito"), without yellow, and with a dark
# grey for black. With six markers, they give 42 groups a look of their own.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#444444")
_MARKERS = "os^DvP"
GREY = "#666666"
FAINT = "#DDDDDD"
_NOISE_COLOUR = "#999999"
_WIDTH = 8.0  # inches, of every new figure
MAX_VECTOR_POINTS = 2000  # more go into an SVG or PDF as a bitmap, to keep it small
_SMALL_GROUP = 20  # points, up to which a group is drawn large and opaque
_CROWDED = 5000  # points, beyond which they are drawn faint, so that their density shows

_is_off_screen = ContextVar("is_off_screen", default=False)


def colour(group: int) -> str:
    return _COLOURS[group % len(_COLOURS)]


def marker(group: int) -> str:
    return _MARKERS[group % len(_MARKERS)]


@contextmanager
def off_screen() -> Iterator[None]:
    """Within it, new figures are unknown to pyplot, so they need no display and no closing."""
    token = _is_off_screen.set(True)
    try:
        yield
    finally:
        _is_off_screen.reset(token)


def prepare_axes(ax: Axes | None, height: float, spines: bool = True) -> Axes:
    """`ax`, or the axes of a new figure `height` inches tall. At most the left and bottom spines stay."""
    if ax is None:
        ax = _new_figure(height).add_subplot()
    hidden = ["top", "right"] if spines else list(ax.spines)
    ax.spines[hidden].set_visible(False)
    return ax


def prepare_canvas(ax: Axes | None, max_height: float, points: np.ndarray, margin: float = 0.06) -> Axes:
    """Bare axes of equal scales that just hold the points. `margin` is a fraction of their extent."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    padding = margin * (float((high - low).max()) or 1.0)
    left, bottom = low - padding
    right, top = high + padding
    height = _WIDTH * (top - bottom) / (right - left) + 0.4
    ax = prepare_axes(ax, float(np.clip(height, 2.5, max_height)), spines=False)
    ax.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect="equal")
    return ax


def scatter_groups(ax: Axes, points: np.ndarray, codes: np.ndarray) -> None:
    """Draw points in the looks of their groups, which `codes` numbers from 0. Noise, -1, lies under them.

    Large groups are drawn first, and small ones with larger marks, so that none is hidden.
    """
    n = len(points)
    usual_size = float(np.clip(60 / n**0.25 / 3, 1.2, 6))  # the more points, the smaller
    usual_alpha = 0.85 if n <= _CROWDED else 0.4
    is_noise = codes < 0
    if is_noise.any():
        x, y = points[is_noise].T
        ax.plot(x, y, "x", ms=usual_size, mew=0.6, color=_NOISE_COLOUR, rasterized=n > MAX_VECTOR_POINTS)

    points = points[~is_noise]
    looks = codes[~is_noise] % (len(_COLOURS) * len(_MARKERS))  # groups that look alike are drawn in one call
    counts = np.bincount(looks)
    largest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    for look in largest_first.tolist():
        is_small = counts[look] <= _SMALL_GROUP
        x, y = points[looks == look].T
        ax.plot(
            x,
            y,
            linestyle="",
            marker=marker(look),
            markersize=max(usual_size, 5) if is_small else usual_size,
            markeredgewidth=0,
            color=colour(look),
            alpha=1 if is_small else usual_alpha,
            rasterized=n > MAX_VECTOR_POINTS,
            zorder=3,
        )


def _new_figure(height: float) -> Figure:
    if _is_off_screen.get():
        return Figure(figsize=(_WIDTH, height), layout="constrained")
    from matplotlib import pyplot  # it is slow to import, and looks for a display

    return pyplot.figure(figsize=(_WIDTH, height), layout="constrained")
