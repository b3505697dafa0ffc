"""Rotations of factor loadings. Each gives the rotated loadings and the correlations of the factors."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

Rotated = tuple[np.ndarray, np.ndarray]


def _orthomax(loadings: np.ndarray, gamma: float) -> np.ndarray:
    """Turns each plane by its best angle. Unlike a gradient method, that also leaves a symmetric start."""
    columns = loadings.T.copy()
    for _ in range(1000):
        largest = 0.0
        for i, j in itertools.combinations(range(len(columns)), 2):
            points = columns[i] + 1j * columns[j]
            squares = points * points
            aim = squares @ squares - gamma * squares.sum() ** 2 / len(points)
            if abs(aim) > 1e-12 * np.vdot(squares, squares).real:
                points *= np.exp(-1j * (angle := math.atan2(aim.imag, aim.real) / 4))
                columns[i], columns[j], largest = points.real, points.imag, max(largest, abs(angle))
        if largest < 1e-10:
            break
    return columns.T


def varimax(loadings: np.ndarray) -> Rotated:
    """With Kaiser's normalisation."""
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    return _orthomax(loadings / np.where(lengths > 0, lengths, 1), 1) * lengths, np.eye(loadings.shape[1])


def quartimax(loadings: np.ndarray) -> Rotated:
    return _orthomax(loadings, 0), np.eye(loadings.shape[1])


def promax(loadings: np.ndarray) -> Rotated:
    """Varimax, then the least-squares fit to its signed fourth powers."""
    start = varimax(loadings)[0]
    turn = np.linalg.lstsq(start, start * abs(start) ** 3)[0]
    turn *= np.sqrt(np.diag(np.linalg.inv(turn.T @ turn)))
    return start @ turn, np.linalg.inv(turn.T @ turn)


def oblimin(loadings: np.ndarray) -> Rotated:
    """Direct quartimin, from varimax: the least sum of products of a row's squared loadings."""
    start, k = varimax(loadings)[0], loadings.shape[1]

    def criterion(flat: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = np.linalg.norm(flat.reshape(k, k), axis=0)
        inverse = np.linalg.inv(axes := flat.reshape(k, k) / lengths)
        squares = (pattern := start @ inverse.T) ** 2
        others = squares.sum(axis=1, keepdims=True) - squares
        slope = -(pattern.T @ (pattern * others) @ inverse).T
        return (squares * others).sum() / 4, ((slope - axes * (axes * slope).sum(axis=0)) / lengths).ravel()

    axes = minimize(criterion, np.eye(k).ravel(), jac=True, method="BFGS", options={"gtol": 1e-9}).x.reshape(
        k, k
    )
    axes /= np.linalg.norm(axes, axis=0)
    return start @ np.linalg.inv(axes).T, axes.T @ axes


ROTATIONS: dict[str, Callable[[np.ndarray], Rotated]] = {
    each.__name__: each for each in (varimax, quartimax, promax, oblimin)
}
