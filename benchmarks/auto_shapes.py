"""Generated sets with known groups, on which `benchmarks.auto` scores `AutoClustering`.

A family takes a generator and gives a list of groups of rows. Its sizes and gaps vary with the seed.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.random import Generator

Groups = list[np.ndarray]


def _arc(rng: Generator, n: int, radius: float, noise: float, turn: tuple = (0, 1)) -> np.ndarray:
    angles = 2 * np.pi * rng.uniform(*turn, n)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, noise, (n, 2))


def _line(rng: Generator, n: int, start: tuple, stop: tuple, noise: float) -> np.ndarray:
    return start + rng.random((n, 1)) * np.subtract(stop, start) + rng.normal(0, noise, (n, 2))


def _centres(rng: Generator, k: int, d: int, gap: float) -> np.ndarray:
    """k points, no two of which are nearer than `gap`."""
    side = 1.45 * gap * k ** (1 / d)
    centres = [rng.uniform(0, side, d)]
    while len(centres) < k:
        point = rng.uniform(0, side, d)
        if np.linalg.norm(np.array(centres) - point, axis=1).min() > gap:
            centres.append(point)
    return np.array(centres)


def _direction(rng: Generator, n: int, d: int) -> np.ndarray:
    rows = rng.normal(size=(n, d))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def shells(rng: Generator) -> Groups:
    n = rng.integers(300, 600)
    return [rng.normal(0, 0.1, (n, 3)), _direction(rng, n, 3) * rng.normal(1, 0.03, (n, 1))]


def rings(rng: Generator) -> Groups:
    n = rng.integers(300, 1000)
    return [_arc(rng, n, radius, 0.09) for radius in range(1, rng.integers(3, 5))]


def spirals(rng: Generator) -> Groups:
    k = rng.integers(2, 4)
    radii = np.linspace(0.2, 1, rng.integers(100, 200)) ** 0.8
    angles = [9 * radii + 2 * np.pi * arm / k for arm in range(k)]
    arms = [radii[:, None] * np.column_stack([np.cos(each), np.sin(each)]) for each in angles]
    return [arm + rng.normal(0, 0.008, arm.shape) for arm in arms]


def moons(rng: Generator) -> Groups:
    n = rng.integers(100, 500)
    noise = rng.uniform(0.05, 0.11)
    return [_arc(rng, n, 1, noise, (0, 0.5)), _arc(rng, n, 1, noise, (0.5, 1)) + np.array([1, 0.5])]


def stripes(rng: Generator) -> Groups:
    n = rng.integers(300, 1500)
    return [rng.uniform((0, 1.5 * row), (20, 1.5 * row + 1), (n, 2)) for row in range(rng.integers(2, 5))]


def lines(rng: Generator) -> Groups:
    return [_line(rng, 200, (0, 0), (10, 1), 0.06), rng.normal((5, 2), 0.2, (rng.integers(30, 80), 2))]


def cross(rng: Generator) -> Groups:
    n = rng.integers(200, 500)
    arms = [((3, 0), (1, 0.15)), ((-3, 0), (1, 0.15)), ((0, 3), (0.15, 1)), ((0, -3), (0.15, 1))]
    return [rng.normal(centre, spread, (n, 2)) for centre, spread in arms]


def many_blobs(rng: Generator) -> Groups:
    return [rng.normal(centre, 1, (120, 2)) for centre in _centres(rng, rng.integers(20, 51), 2, 4.5)]


def touching_blobs(rng: Generator) -> Groups:
    d = rng.integers(2, 4)
    return [rng.normal(centre, 1, (250, d)) for centre in _centres(rng, rng.integers(3, 12), d, 3.6)]


def overlapping_pair(rng: Generator) -> Groups:
    n = rng.integers(500, 2000)
    return [rng.normal(0, (1, 1.4), (n, 2)), rng.normal(size=(n, 2)) @ [[1.2, -0.8], [0, 0.7]] + (3, 2.5)]


def tilted_blobs(rng: Generator) -> Groups:
    centres = _centres(rng, rng.integers(3, 8), 2, 6)
    return [c + rng.normal(size=(rng.integers(60, 400), 2)) @ rng.normal(0, 0.8, (2, 2)) for c in centres]


def unequal_blobs(rng: Generator) -> Groups:
    centres = _centres(rng, 5, 2, 8)
    sizes = (1500, 400, 100, 50, 30)
    return [rng.normal(c, rng.uniform(0.3, 1.5), (n, 2)) for c, n in zip(centres, sizes, strict=True)]


def small_blobs(rng: Generator) -> Groups:
    d = rng.integers(2, 6)
    return [rng.normal(c, 1, (rng.integers(20, 50), d)) for c in _centres(rng, rng.integers(2, 6), d, 6)]


def diamonds(rng: Generator) -> Groups:
    n = rng.integers(200, 500)
    return [rng.random((n, 2)) + 1.02 * corner for corner in range(rng.integers(2, 4))]


def boxes(rng: Generator) -> Groups:
    n = rng.integers(100, 300)
    bars = [rng.uniform((0, 0), (4, 1), (2 * n, 2)), rng.uniform((0.3, 1.7), (1.2, 5), (n, 2))]
    return [*bars, rng.normal((3, 3), 0.4, (n, 2))]


def frames(rng: Generator) -> Groups:
    corners = [(0, 0), (10, 0), (10, 10), (0, 10), (0, 0)]
    frame = np.vstack([_line(rng, 300, start, stop, 0.12) for start, stop in pairwise(corners)])
    return [frame, *(rng.uniform(0, 3, (400, 2)) + np.array([x, y]) for x in (1.5, 5.5) for y in (1.5, 5.5))]


def blobs_in_arc(rng: Generator) -> Groups:
    n = rng.integers(100, 200)
    return [_arc(rng, n, 5, 0.15, (-0.15, 0.65)), *(rng.normal((x, 0), 0.65, (n, 2)) for x in (-2, 2))]


def cup(rng: Generator) -> Groups:
    n = rng.integers(100, 300)
    return [_arc(rng, 2 * n, 3, 0.35, (0.55, 0.95)), rng.normal((0, 0), 0.7, (n, 2))]


def shapes_in_noise(rng: Generator) -> Groups:
    """The last group is the noise."""
    n = rng.integers(400, 1200)
    wave = rng.uniform((0, -0.5), (14, 0.5), (2 * n, 2))
    wave[:, 1] += np.sin(wave[:, 0]) - 5
    bar = rng.uniform((11, -2), (12.5, 3), (n, 2))
    curves = [_arc(rng, n, 2, 0.22) + np.array([2, 0]), _arc(rng, n, 2, 0.25, (0.2, 0.8)) + np.array([8, 0])]
    return [wave, bar, *curves, rng.normal((8, 0), 0.35, (n // 3, 2)), rng.uniform((-1, -7), (15, 4), (n, 2))]


def blobs_in_noise(rng: Generator) -> Groups:
    """The last group is the noise."""
    centres = _centres(rng, rng.integers(2, 7), 2, 7)
    return [*(rng.normal(c, 1, (150, 2)) for c in centres), rng.standard_cauchy((20, 2)) * 30]


def wide_blobs(rng: Generator) -> Groups:
    d = rng.integers(10, 200)
    return [rng.normal(c, 1, (rng.integers(60, 200), d)) for c in 5 * _direction(rng, rng.integers(2, 9), d)]


def skewed_blobs(rng: Generator) -> Groups:
    d = rng.integers(2, 12)
    return [c + rng.lognormal(0, 0.6, (rng.integers(100, 400), d)) for c in _centres(rng, 4, d, 4)]


def heavy_blobs(rng: Generator) -> Groups:
    d = rng.integers(2, 12)
    return [c + rng.standard_t(3, (rng.integers(100, 400), d)) for c in _centres(rng, 3, d, 7)]


def parallel_blobs(rng: Generator) -> Groups:
    d = rng.integers(2, 6)
    spread = np.r_[1, np.full(d - 1, 8)]
    return [rng.normal(0, spread, (200, d)) + 6 * step * np.eye(d)[0] for step in range(rng.integers(2, 4))]


Family = Callable[[Generator], Groups]
TUNED: list[Family] = [
    *(shells, spirals, stripes, cross, many_blobs, overlapping_pair, unequal_blobs, small_blobs),
    *(diamonds, blobs_in_arc, shapes_in_noise, wide_blobs, skewed_blobs),
]
# No rule or constant of `AutoClustering` was chosen by its score on these.
HELD_OUT: list[Family] = [
    *(rings, moons, lines, touching_blobs, tilted_blobs, boxes, frames, cup),
    *(blobs_in_noise, heavy_blobs, parallel_blobs),
]


def labelled_sets(families: list[Family], seeds: range) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each set's name, its rows in random order, and their groups from 1; noise is 0."""
    for family in families:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            groups = family(rng)
            truth = np.repeat(np.arange(1, len(groups) + 1), [len(group) for group in groups])
            if family.__name__.endswith("in_noise"):
                truth[truth == len(groups)] = 0
            order = rng.permutation(len(truth))
            yield f"{family.__name__}-{seed}", np.vstack(groups)[order], truth[order]
