"""Fitting copies of a user's estimator, which may be ours or any other in scikit-learn's style."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from gputax.data import ArrayLike, as_labels


def metric_of(estimator: BaseEstimator) -> str:
    return getattr(estimator, "metric", "euclidean")


def metric_options_of(estimator: BaseEstimator) -> dict[str, Any]:
    return getattr(estimator, "metric_params", None) or {}


def through_pipeline(
    estimator: BaseEstimator, X: ArrayLike, rng: np.random.Generator, backend: str
) -> tuple[BaseEstimator, ArrayLike]:
    """A pipeline's last step, and X as that step gets it. Any other estimator comes back with X as it is."""
    while isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                X = seeded_clone(step, rng, backend).fit_transform(X)
        estimator = estimator.steps[-1][1]
    return estimator, X


def seeded_clone(
    estimator: BaseEstimator, rng: np.random.Generator, backend: str, **overrides: int
) -> BaseEstimator:
    """An unfitted copy. It gets a seed and the backend if it takes them and the user left them open."""
    parameters = estimator.get_params()
    changes: dict[str, int | str] = dict(overrides)
    for name, value in parameters.items():
        if name.split("__")[-1] == "random_state" and value is None:  # those of nested estimators too
            changes[name] = int(rng.integers(1 << 31))
    if parameters.get("backend") == "auto":
        changes["backend"] = backend
    return clone(estimator).set_params(**changes)


def fit_labels(model: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Fit the model, and return its labels on the host."""
    return as_labels(model.fit_predict(X), "labels")
