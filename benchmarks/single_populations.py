"""python -m benchmarks.single_populations counts how often one population is taken for several groups.

It prints a line for each kind of population, with the shapes that went wrong. The exit status is 1 if any
kind gets one group in under 95% of its runs.
"""

import argparse
import itertools
import sys
from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import normalize

import gputax

Shape = tuple[int, int]

GOAL = 0.95
SHAPES = "50x1 50x3 50x500 200x2 200x20 1000x1 1000x5 500x100 5000x2 100000x3"


def _correlated(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return 0.8 * rng.normal(size=(shape[0], 1)) + 0.6 * rng.normal(size=shape)


POPULATIONS: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "t2": lambda rng, shape: rng.standard_t(2, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "long": lambda rng, shape: rng.random(shape) * np.r_[20, np.ones(shape[1] - 1)],
    "correlated": _correlated,
    "rounded": lambda rng, shape: rng.normal(size=shape).round(1),
    "poisson": lambda rng, shape: rng.poisson(2, shape),
    "likert": lambda rng, shape: np.clip(np.rint(3 + _correlated(rng, shape)), 1, 5),
    "unit": lambda rng, shape: normalize(rng.normal(size=(shape[0], shape[1] + 1))),
}
METHODS: dict[str, Callable[[np.ndarray], int]] = {
    "choose_k": lambda X: gputax.validity.choose_k(X).best_k,
    "auto": lambda X: gputax.AutoClustering(random_state=0).fit(X).n_clusters_,
}


def main() -> bool:
    """Whether every kind meets the goal."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, default="choose_k")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--shapes", nargs="+", default=SHAPES.split(), metavar="ROWSxFEATURES")
    options = parser.parse_args()
    shapes = [tuple(map(int, shape.split("x"))) for shape in options.shapes]
    runs = list(itertools.product(shapes, range(options.seeds)))

    shares = []
    for kind, (name, draw) in enumerate(POPULATIONS.items()):
        wrong = []
        for shape, seed in runs:
            X = draw(np.random.default_rng([kind, seed, *shape]), shape)
            if METHODS[options.method](X) > 1:
                wrong.append("{}x{}".format(*shape))
        shares.append(1 - len(wrong) / len(runs))
        print(f"{name:12} one group in {shares[-1]:.1%} of {len(runs)}", *wrong, flush=True)
    return min(shares) >= GOAL


if __name__ == "__main__":
    sys.exit(not main())
