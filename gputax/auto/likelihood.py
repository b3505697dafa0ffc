"""How well Gaussians describe labelled groups: the classification likelihood, less Akaike's penalty."""

import numpy as np

_MAX_PRICED_ROWS = 1000  # more do not make parameters cheaper, or any lump would pay for a group of its own


def classification_likelihood(points: np.ndarray, labels: np.ndarray) -> float:
    """The mean log-likelihood of a row and its label, up to a constant.

    The groups have one covariance or their own, whichever is better.
    """
    n, d = points.shape
    price = max(n / _MAX_PRICED_ROWS, 1)  # of a parameter
    names, sizes = np.unique(labels, return_counts=True)
    groups = (points[labels == name] for name in names)
    scatters = np.array([each.T @ each for each in (group - group.mean(axis=0) for group in groups)])
    pooled = scatters.sum(axis=0) / n + (1e-9 * points.var(axis=0).mean() or 1) * np.eye(d)
    shared = -n * (np.linalg.slogdet(pooled)[1] + d) / 2

    # d + 1 rows of the pooled covariance keep a small group from being flat.
    covariances = (scatters + (d + 1) * pooled) / (sizes + d + 1)[:, None, None]
    squares = np.linalg.solve(covariances, scatters).trace(axis1=1, axis2=2).sum()
    own = -(sizes @ np.linalg.slogdet(covariances)[1] + squares) / 2
    own -= (len(sizes) - 1) * d * (d + 1) / 2 * price
    return float(max(shared, own) + sizes @ np.log(sizes / n) - len(sizes) * (d + 1) * price) / n
