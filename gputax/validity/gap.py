"""The gap statistic of Tibshirani, Walther and Hastie (2001), as `clusGap` in R's cluster documents it.

    gap(k) = mean of log W*(k) - log W(k)

W(k) is the spread within the data's k clusters, and W*(k) that within k clusters of uniform noise. A higher
gap is better. We differ in three ways:

- W is a share of the total variance. So the noise may have fewer rows than the data, and gap(1) is 0.
- The noise has the variances of the data along its principal axes, not the ranges.
- The best k is the least that comes near the greatest gap, as in R's "globalSEmax", but with a wider margin.
"""

from typing import NamedTuple

import numpy as np

from gputax.data import ArrayLike
from gputax.validity.spread import open_spread

N_REFERENCES = 4  # tables of noise, each of which is clustered for every k
_MARGIN = 0.04  # noise that is not uniform differs from the reference by about this much
_STANDARD_ERRORS = 2  # which are added to that margin


class GapCurve(NamedTuple):
    gaps: np.ndarray  # one for each k that was tried, by ascending k
    errors: np.ndarray  # their standard errors

    @classmethod
    def from_shares(cls, shares: np.ndarray, noise_shares: np.ndarray) -> "GapCurve":
        """From `within_share` for each k: of the data, and in a row for each table of noise."""
        log_noise = np.log(noise_shares)
        gaps = log_noise.mean(axis=0) - np.log(shares)
        errors = log_noise.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(log_noise))
        return cls(gaps, errors)

    def best_index(self, is_allowed: np.ndarray) -> int:
        """Among those allowed, the first gap that does not clearly fall short of the greatest."""
        gaps = np.where(is_allowed, self.gaps, -np.inf)
        peak = int(gaps.argmax())
        good_enough = gaps[peak] - _MARGIN - _STANDARD_ERRORS * self.errors[peak]
        return int((gaps >= good_enough).argmax())


def within_share(X: ArrayLike, labels: np.ndarray, backend: str) -> float:
    """The share of the variance that is left within the clusters."""
    with open_spread(X, labels, backend, min_clusters=1) as spread:
        squares = spread.sums_of_squares()
    between = squares.between.sum()
    within = squares.within.sum()
    if not between:
        return 1.0
    # Smaller shares are rounding noise, whose logarithm must not decide.
    relative_error = min(100 * float(np.finfo(spread.dataset.dtype).eps), 1e-7)
    return max(within / (within + between), relative_error**2)


def principal_scores(rows: np.ndarray) -> np.ndarray:
    """The rows' coordinates on their principal axes, scaled so that the first column has length 1."""
    unit_scores, singular_values, _ = np.linalg.svd(
        rows - rows.mean(axis=0, dtype=float), full_matrices=False
    )
    largest = singular_values[0] or 1
    return unit_scores * (singular_values / largest)


def uniform_reference(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform noise in the shape of the principal scores, with variances in the same proportions."""
    return rng.random(scores.shape) * np.linalg.norm(scores, axis=0)
