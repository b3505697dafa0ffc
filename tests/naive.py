"""Test data, and the definitions in plain float64."""

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score


def blobs(n=600, d=2, k=3, apart=10.0, seed=0):
    """Unit-variance clusters, and the label of each row."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(k, d)) * apart / np.sqrt(2 * d)
    if (d, k) == (2, 3):
        centres = np.array([[0, 0], [1, 0], [0.5, 0.9]]) * apart
    labels = np.arange(n) % k
    return centres[labels] + rng.normal(size=(n, d)), labels


def same_partition(left, right):
    return adjusted_rand_score(left, right) == 1


def gaps(X, centres):
    return np.asarray(X, float)[:, None] - np.asarray(centres, float)


def squares(X, centres):
    return (gaps(X, centres) ** 2).sum(axis=2)


def lloyd(X, centres, steps, weights=None):
    for _ in range(steps):
        pulls = np.eye(len(centres))[squares(X, centres).argmin(axis=1)]
        pulls *= 1 if weights is None else weights[:, None]
        centres = pulls.T @ X / pulls.sum(axis=0)[:, None]
    return centres


def fuzzy(X, centres, m):
    """Memberships, and each row's cost."""
    d2 = squares(X, centres)
    u = 1 / ((d2[:, :, None] / d2[:, None, :]) ** (1 / (m - 1))).sum(axis=2)
    return u, (u**m * d2).sum(axis=1)


def gaussian(X, centres, factors, offsets):
    g = gaps(X, centres)
    white = g * factors if factors.ndim == 2 else np.einsum("jaf,ijf->ija", factors, g)
    energies = (white**2).sum(axis=2) + offsets
    costs = -logsumexp(-energies, axis=1)
    return np.exp(costs[:, None] - energies), costs


def moments(X, centres, pulls):
    """Mass, first moments and the matrix of second moments, about each centre."""
    g = gaps(X, centres)
    pulled = g * pulls[:, :, None]
    return pulls.sum(axis=0), pulled.sum(axis=0), pulled.transpose(1, 2, 0) @ g.transpose(1, 0, 2)
