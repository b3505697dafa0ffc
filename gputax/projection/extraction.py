"""Unrotated factor loadings from a correlation matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, lapack
from scipy.optimize import minimize

LEAST_UNIQUENESS = 0.005  # as in R's factanal
Fit = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]  # uniquenesses -> misfit, slope, loadings
Extracted = tuple[np.ndarray, int | None]  # loadings, and the iterations taken; None if they ran out


def _leading(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k greatest eigenpairs. In a large matrix, iterating a block finds them soon if they stand out."""
    d = len(matrix)
    block = np.random.default_rng(0).normal(size=(d, k + 6))
    for _ in range(25 if d > max(300, 15 * k) else 0):
        basis = np.linalg.qr(block)[0]
        values, turn = np.linalg.eigh(basis.T @ (block := matrix @ basis))
        values, turn = values[: -k - 1 : -1], turn[:, : -k - 1 : -1]
        if values[-1] > 0 and abs(block @ turn - basis @ turn * values).max() < 1e-10 * values[-1]:
            return values, basis @ turn
    values, vectors = eigh(matrix, subset_by_index=(d - k, d - 1))
    return values[::-1], vectors[:, ::-1]


def inverse(R: np.ndarray) -> np.ndarray | None:
    """The inverse of a correlation matrix; None if the other features all but determine one."""
    factor, failed = lapack.dpotrf(R)
    if failed or np.diag(factor).min() < 1e-5:
        return None
    upper = lapack.dpotri(factor)[0]
    return upper + np.triu(upper, 1).T


def principal_components(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    values, vectors = _leading(R, k)
    return vectors * np.sqrt(np.maximum(values, 0)), 1


def least_squares(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    def fit(uniquenesses: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loadings = principal_components(reduced := R - np.diag(uniquenesses), k, 0)[0]
        residuals = reduced - loadings @ loadings.T
        return np.vdot(residuals, residuals) / 2, -np.diag(residuals), loadings

    return _minimised(fit, _start(inverse(R), len(R), k), (LEAST_UNIQUENESS, 1), max_iter)


def maximum_likelihood(R: np.ndarray, k: int, max_iter: int) -> Extracted:
    if (precision := inverse(R)) is None:
        raise ValueError(
            "Maximum likelihood needs correlations that are not singular: more rows than features, and "
            'no feature that others determine. Use method="uls".'
        )

    def fit(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Over the logarithms, the misfit curves alike in every direction."""
        roots = np.exp(logs / 2)
        values, vectors = _leading(R / roots / roots[:, None], k)
        values = np.maximum(values, 1)
        loadings = roots[:, None] * vectors * np.sqrt(values - 1)
        misfit = (logs + roots**-2).sum() + (np.log(values) - values).sum()
        return misfit, 1 + ((loadings**2).sum(axis=1) - 1) / roots**2, loadings

    return _minimised(fit, np.log(_start(precision, len(R), k)), (np.log(LEAST_UNIQUENESS), 0), max_iter)


def _start(precision: np.ndarray | None, d: int, k: int) -> np.ndarray:
    return np.full(d, 0.5) if precision is None else np.clip((1 - k / d / 2) / np.diag(precision), 0.05, 1)


def _minimised(fit: Fit, start: np.ndarray, bounds: tuple[float, float], max_iter: int) -> Extracted:
    """The best loadings for given uniquenesses are known, so only those are searched for."""
    settings = {"maxiter": max_iter, "ftol": 1e-13, "gtol": 1e-9}
    found = minimize(
        lambda each: fit(each)[:2],
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[bounds] * len(start),
        options=settings,
    )
    return fit(found.x)[2], None if found.status == 1 else max(found.nit, 1)


EXTRACTIONS = {"uls": least_squares, "ml": maximum_likelihood, "pca": principal_components}
