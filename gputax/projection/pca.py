"""Principal component analysis."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gputax.backend.inputs import as_matrix, as_parameter
from gputax.backend.moments import Array
from gputax.backend.preparation import inverse_or_zero
from gputax.backend.selection import PLAIN, Job
from gputax.backend.table import FLOAT32_LIMIT, Table, open_table, within
from gputax.estimator import Estimator
from gputax.projection import spectrum
from gputax.projection.spectrum import Count, Spectrum


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal components, by eigendecomposition of the covariance or the correlation matrix.

    Parameters
    ----------
    n_components : int, float or None
        A count, or the share of the variance to explain (between 0 and 1). None keeps all.
    standardize : bool
        Divide each feature by its sample standard deviation first.
    whiten : bool
        Give the scores unit variance. A component with no variance scores 0.
    verbose, backend
        As for `KMeans`.
    copy, svd_solver, random_state
        Accepted as in scikit-learn. They change nothing: the result is exact, and X is never modified.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, noise_variance_
    mean_, scale_, n_components_, n_samples_, backend_
    loadings_ : array of shape (n_features, n_components)
        `components_.T * sqrt(explained_variance_)`
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        standardize: bool = False,
        whiten: bool = False,
        verbose: bool = False,
        backend: str = "auto",
        copy: bool = True,
        svd_solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.verbose = verbose
        self.backend = backend
        self.copy = copy
        self.svd_solver = svd_solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        array = self._read_to_fit(X)
        if len(array) < 2:
            raise ValueError("PCA needs at least 2 rows, but X has 1 sample.")
        count = self._counter(min(array.shape))
        with self._opened(array, min(array.shape)) as table, self._progress() as tick:
            table = table.squarable()
            self._keep(spectrum.of_table(table, self.standardize, count), table.dtype, table.backend.name)
            tick(1)
        self.n_samples_ = len(array)
        self.singular_values_ = np.sqrt(self.explained_variance_) * math.sqrt(len(array) - 1)
        return self

    @classmethod
    def from_covariance(cls, S: Any, n_components: float | None = None, **options: Any) -> Self:
        """The components of a covariance or correlation matrix. Its `transform` takes centred rows."""
        model = cls(n_components, **options)
        d = (array := model._read_to_fit(S)).shape[1]
        covariance = as_parameter(array, "S", (d, d))
        spread = np.sqrt(abs(np.diag(covariance)))
        scaled = covariance / np.outer(*[np.where(spread > 0, spread, 1)] * 2)
        if not np.allclose(scaled, scaled.T, atol=1e-6):
            raise ValueError("S must be a covariance matrix, but it is not symmetric.")
        if np.linalg.eigvalsh(scaled)[0] < -1e-3 * d:  # printed matrices are rounded
            raise ValueError("S must be a covariance matrix, but it has a negative eigenvalue.")
        found = spectrum.of_covariance(
            PLAIN, (covariance + covariance.T) / 2, model.standardize, model._counter(d)
        )
        model._keep(found, np.dtype(float), PLAIN.name)
        return model

    def transform(self, X: Any) -> Array:
        """The rows' scores on the components."""
        array = self._read_to_apply(X)
        mean, scale, _, axes = self._spectrum
        matrix = (axes / scale).T * (inverse_or_zero(self._deviations()) if self.whiten else 1)
        return projected(array, mean, matrix, self.backend)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these scores."""
        check_is_fitted(self)
        array, (mean, scale, _, axes) = as_matrix(X), self._spectrum
        if array.shape[1] != len(axes):
            raise ValueError(f"X has {array.shape[1]} columns, but there are {len(axes)} components.")
        matrix = axes * scale * (self._deviations()[:, None] if self.whiten else 1)
        with self._opened(array, len(mean)) as table:
            origin = np.zeros(len(axes))
            rows = table.backend.project(_holding(table, origin, matrix).values, origin, matrix)
            rows += table.backend.take(mean, rows.dtype)
            return table.deliver(rows)

    def get_covariance(self) -> np.ndarray:
        """The covariance under probabilistic PCA: the kept components, and equal noise in the rest."""
        check_is_fitted(self)
        _, scale, variances, axes = self._spectrum
        excess = variances[: len(axes)] - self.noise_variance_
        return ((axes.T * excess) @ axes + self.noise_variance_ * np.eye(len(scale))) * np.outer(scale, scale)

    def get_precision(self) -> np.ndarray:
        root = self._precision_root()
        return root @ root.T

    def score_samples(self, X: Any) -> Array:
        """The log density of each row under probabilistic PCA."""
        array, root, mean = self._read_to_apply(X), self._precision_root(), self._spectrum.mean
        constant = float(np.log(np.diag(root)).sum()) - len(root) * math.log(2 * math.pi) / 2
        with self._opened(array, len(root)) as table:
            white = table.backend.project(_holding(table, mean, root).values, mean, root)
            white *= white
            return table.deliver(constant - white.sum(axis=1) / 2)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @contextmanager
    def _opened(self, array: Array, width: int) -> Iterator[Table]:
        with open_table(array, self.backend, Job(len(array), array.size * width, array.size)) as table:
            yield table

    def _counter(self, most: int) -> Count:
        wanted: Any = most if self.n_components is None else self.n_components
        if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 1 <= int(wanted) <= most:
            return lambda variances: int(wanted)
        if isinstance(wanted, Real) and 0 < (share := float(wanted)) < 1:
            return lambda variances: min(int((variances.cumsum() <= share * variances.sum()).sum()) + 1, most)
        raise ValueError(
            f"n_components must be a count from 1 to {most} (the lesser of rows and features), or a share "
            f"between 0 and 1; got {wanted!r}."
        )

    def _keep(self, found: Spectrum, dtype: np.dtype, backend: str) -> None:
        self._spectrum = found
        self.n_components_ = k = len(found.axes)
        kept, rest = found.variances[:k], found.variances[k:]
        self.mean_, self.scale_, self.components_ = (
            part.astype(dtype) for part in (found.mean, found.scale, found.axes)
        )
        self.explained_variance_ = kept.astype(dtype)
        self.explained_variance_ratio_ = (kept / (found.variances.sum() or 1)).astype(dtype)
        self.loadings_ = (found.axes.T * np.sqrt(kept)).astype(dtype)
        self.noise_variance_ = float(rest.mean()) if len(rest) else 0.0
        self.backend_ = backend

    def _deviations(self) -> np.ndarray:
        """The scores' standard deviations; 0 where a component holds only rounding noise."""
        _, _, variances, axes = self._spectrum
        kept = variances[: len(axes)]
        gross = axes**2 @ (kept @ axes**2)  # what its variance would be, if the features were independent
        noise = max(64 * np.finfo(float).eps * axes.shape[1], (64 * np.finfo(self.mean_.dtype).eps) ** 2)
        return np.sqrt(np.where(kept > noise * gross, kept, 0))

    def _precision_root(self) -> np.ndarray:
        try:
            return np.linalg.inv(np.linalg.cholesky(self.get_covariance())).T
        except np.linalg.LinAlgError:
            raise ValueError(
                "The covariance is singular, so it has no density. Keep fewer components."
            ) from None


def projected(array: Array, origin: np.ndarray, matrix: np.ndarray, backend: str) -> Array:
    with open_table(array, backend, Job(len(array), array.size * matrix.shape[1], array.size)) as table:
        return table.deliver(table.backend.project(_holding(table, origin, matrix).values, origin, matrix))


def _holding(table: Table, origin: np.ndarray, matrix: np.ndarray) -> Table:
    """The table in a dtype that also holds the map."""
    sizes = abs(matrix).max(axis=0)
    if within(FLOAT32_LIMIT, np.zeros_like(sizes), sizes) and abs(origin).max() < FLOAT32_LIMIT:
        return table
    return table.in_float64()
