"""The coordinates in which valleys are sought. They are found without labels, so they favour no grouping."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from gputax.distance import nearest

ROWS_PER_AXIS = 10  # with fewer, some direction among the axes shows a valley by chance
MAX_AXES = 40

_AXIS_ROWS = 2000  # to which the principal axes are fitted
_OUTLYING = 3  # times the median radius; a row beyond it pulls on the axes as if it lay there
_TIED = 0.9  # of the values; if fewer are distinct, they may be rounded
_LATTICE_POINTS = 9  # fewer distinct rows are not taken for a lattice
_GAP = 1.9  # times the next step between rounded values, from which a step is a real gap


def label_free_coordinates(rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows' coordinates on their leading principal axes, and a mask of the rows that count."""
    points = np.array(rows, dtype=float, order="F")
    for column in points.T:
        _spread_rounded(column, rng)
    step = _lattice_step(rows, rng)
    if step and abs(points - rows).mean(axis=0).max() < step / 8:  # it lies askew, as counts do after PCA
        points += rng.normal(0, step / 2, points.shape)
    fit_rows = rng.permutation(len(points))[:_AXIS_ROWS]
    points -= np.median(points[fit_rows], axis=0)
    points /= abs(points).max(initial=0) or 1  # squares must not overflow
    is_counted = _without_repeats(points @ rng.random(points.shape[1]))

    n_axes = min(max(len(points) // ROWS_PER_AXIS, 3), MAX_AXES)
    if points.shape[1] > n_axes:
        points = points @ _principal_axes(points[fit_rows], n_axes, rng)
    return np.ascontiguousarray(points), is_counted


def radii(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def _spread_rounded(column: np.ndarray, rng: np.random.Generator) -> None:
    """If the column holds counts, grades or rounded values, spread each over its step, in place."""
    ordered = np.sort(column)
    values = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if not 1 < len(values) < _TIED * len(column):
        return
    steps = np.diff(values)
    is_regular = np.sort(steps)[len(steps) // 4] < 2 * steps.min()
    if not is_regular and len(values) ** 2 > len(column):
        return

    padded = np.pad(steps, 1, constant_values=np.inf)
    usual_steps = np.minimum(padded[:-2], padded[2:])
    if len(values) <= 3 and (values == np.rint(values)).all():  # too few to show a step other than 1
        usual_steps[:] = 1
    reaches = np.pad(np.where(steps < _GAP * usual_steps, steps, usual_steps), 1, mode="edge") / 2
    places = np.searchsorted(values, column)
    column += rng.uniform(-reaches[places], reaches[places + 1])


def _lattice_step(rows: np.ndarray, rng: np.random.Generator) -> float:
    """The step of the lattice on which the rows lie, or 0 if they lie on none."""
    sample = rows[:: len(rows) // _AXIS_ROWS + 1].astype(float)
    _, firsts = np.unique(sample @ rng.random(rows.shape[1]), return_index=True)
    if not _LATTICE_POINTS <= len(firsts) < _TIED * len(sample):
        return 0.0
    steps = nearest(sample[firsts], backend="numpy")[0]
    step = float(np.median(steps))
    return step if np.isclose(steps, step, rtol=1e-3, atol=0).mean() > 0.5 else 0.0


def _without_repeats(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows. If the typical row occurs m times, it keeps one in m of each row's copies."""
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    copy_numbers = np.arange(len(keys)) - np.repeat(firsts, counts)
    is_counted = np.empty(len(keys), bool)
    is_counted[order] = copy_numbers % round(np.median(counts)) == 0
    return is_counted


def _principal_axes(offsets: np.ndarray, n_axes: int, rng: np.random.Generator) -> np.ndarray:
    """(d, n_axes), from the rows' offsets from their median."""
    distances = radii(offsets)
    limit = _OUTLYING * np.median(distances)
    if limit > 0:
        offsets = offsets * (limit / np.maximum(distances, limit))[:, None]
    seed = int(rng.integers(1 << 31))
    return randomized_svd(offsets - offsets.mean(axis=0), n_axes, n_iter=3, random_state=seed)[2].T
