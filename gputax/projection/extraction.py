"""Unrotated factor loadings from a correlation matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize

LEAST_UNIQUENESS = 0.005  # as in R's factanal
Extracted = tuple[np.ndarray, int | None]  # loadings, and the iterations taken; None if they ran out


def _leading(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigh(matrix, subset_by_index=(len(matrix) - k, len(matrix) - 1))
    return values[::-1], vectors[:, ::-1]


def principal_components(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    values, vectors = _leading(R, k)
    return vectors * np.sqrt(np.maximum(values, 0)), 1


def least_squares(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    def fit(uniquenesses: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loadings = principal_components(reduced := R - np.diag(uniquenesses), k, 0)[0]
        residuals = reduced - loadings @ loadings.T
        return np.vdot(residuals, residuals) / 2, -np.diag(residuals), loadings

    return _minimised(fit, R, k, max_iter)


def maximum_likelihood(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    if np.linalg.eigvalsh(R)[0] < 1e-10:
        raise ValueError(
            "Maximum likelihood needs a correlation matrix that is not singular: more rows than features, and "
            'no feature that others determine. Use method="uls".'
        )

    def fit(uniquenesses: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        roots = np.sqrt(uniquenesses)
        values, vectors = _leading(R / roots / roots[:, None], k)
        values = np.maximum(values, 1)
        loadings = roots[:, None] * vectors * np.sqrt(values - 1)
        misfit = (np.log(uniquenesses) + 1 / uniquenesses).sum() + (np.log(values) - values).sum()
        return misfit, ((loadings**2).sum(axis=1) + uniquenesses - 1) / uniquenesses**2, loadings

    return _minimised(fit, R, k, max_iter)


def _minimised(
    fit: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]], R: np.ndarray, k: int, max_iter: int
) -> Extracted:
    """The best loadings for given uniquenesses are known, so only those are searched for."""
    d = len(R)
    start = np.clip((1 - k / d / 2) / abs(np.diag(np.linalg.inv(R + 1e-6 * np.eye(d)))), 0.05, 1)
    settings = {"maxiter": max_iter, "ftol": 1e-15, "gtol": 1e-9}
    found = minimize(
        lambda each: fit(each)[:2],
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(LEAST_UNIQUENESS, 1)] * d,
        options=settings,
    )
    return fit(found.x)[2], None if found.status == 1 else max(found.nit, 1)


EXTRACTIONS = {"uls": least_squares, "ml": maximum_likelihood, "pca": principal_components}
