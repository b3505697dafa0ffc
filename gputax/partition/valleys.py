"""Whether a new partition joins clusters that a valley of low density keeps apart.

Where clusters have heavy or skewed tails, the likeliest mixture spends a component on the tails, and pays for
it by joining two clusters. That is a better density, but no longer the clusters. So a restart that does this
is refused. The test is our own.
"""

import itertools
import math

import numpy as np

# Five bins along the line between two clusters. The outer ones are centred on their medians, at 0 and 1.
_BIN_EDGES = np.linspace(-1 / 8, 9 / 8, 6)
_MAX_VALLEY_DENSITY = 0.5  # as a fraction of the density at the sparser of the two medians


def bridges_valley(rows: np.ndarray, old_labels: np.ndarray, new_labels: np.ndarray, k: int) -> bool:
    """Whether two old clusters with a valley between them each give most of their rows to one new cluster."""
    contingency = np.bincount(old_labels * k + new_labels, minlength=k * k).reshape(k, k)
    successors = contingency.argmax(axis=1)
    mostly_whole = np.flatnonzero(2 * contingency.max(axis=1) > contingency.sum(axis=1))
    for first, second in itertools.combinations(mostly_whole, 2):
        if successors[first] != successors[second]:
            continue
        # The new cluster's other rows may fill what looks like a valley.
        is_counted = (old_labels == first) | (old_labels == second) | (new_labels == successors[first])
        if _has_valley(rows[old_labels == first], rows[old_labels == second], rows[is_counted]):
            return True
    return False


def _has_valley(first_rows: np.ndarray, second_rows: np.ndarray, counted_rows: np.ndarray) -> bool:
    """Whether a histogram of rows along the line between the two medians dips clearly between them."""
    start = np.median(first_rows, axis=0)
    stop = np.median(second_rows, axis=0)
    # Each feature is measured in its mean deviation within the clusters. One without any does not count.
    spread = abs(np.concatenate([first_rows - start, second_rows - stop])).mean(axis=0)
    direction = (stop - start) / np.where(spread > 0, spread, np.inf) ** 2
    length = (stop - start) @ direction
    if length == 0:
        return False
    positions = (counted_rows - start) @ direction / length
    counts, _ = np.histogram(positions, _BIN_EDGES)
    lower_peak = min(counts[0], counts[-1])
    noise = math.sqrt(2 * lower_peak)  # the standard deviation of a difference of two such counts
    return counts[1:-1].min() + noise < _MAX_VALLEY_DENSITY * lower_peak
