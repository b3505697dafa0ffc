"""Sammon's nonlinear mapping: Sammon (1969), as `sammon` in R's MASS documents it.

We minimise by L-BFGS instead of a diagonal Newton method, allow any exponent in the weights, and give pairs
of equal objects no weight instead of refusing them. Distances are computed block by block in each iteration,
so a large input needs no n x n matrix.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gputax.backend import Array, Backend, entry_point, fusable, move_to
from gputax.checks import check_choice, check_count, check_number
from gputax.data import ArrayLike, DistanceSource, as_parameter
from gputax.estimator import DistanceEstimator
from gputax.formulas import FIRST_AXIS_COLUMN, NORMALISER_COLUMN, STRESS_COLUMN, WEIGHT_COLUMN, stress_terms
from gputax.progress import Tick
from gputax.projection.far_objects import find_far_objects, place_far_objects
from gputax.projection.initial_map import initial_map
from gputax.projection.lbfgs import lbfgs_iterates
from gputax.state import Saved, saves

_MAX_COMPONENTS = 16  # the CUDA kernel keeps its sums for every axis in registers
_TYPICAL_PASSES = 50  # over all pairs, for the choice of backend
_UNIT_OBJECTS = 8  # the greatest distance from this many objects is the unit of length
_PATIENCE = 5  # iterations over which the gain is averaged
_EXACT_STRESS = 1e-28  # under this the distances match up to rounding
# In units. The stress of farther objects hides that of the bulk, which therefore must not move with them.
_OVERWHELMING_DISTANCE = 1e3


@saves(
    Saved("embedding_", shape="nk"),
    Saved("stress_"),
    Saved("stresses_"),
    Saved("point_stress_"),
    Saved("n_iter_"),
)
class SammonMapping(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DistanceEstimator):
    """Sammon's mapping: places the objects in a few dimensions so that their distances are kept.

    With d the given distance of a pair and e its distance on the map, it minimises the stress,
    sum(d^a (d - e)^2) / sum(d^(a + 2)) over all pairs. It starts from a linear map and finds a local minimum.
    Each iteration takes time in proportion to n_samples^2. New objects cannot be added to a map, so there is
    `fit_transform` but no `transform`.

    If a few objects lie far from the rest, the rest are mapped first. `stresses_` and `n_iter_` then begin
    when the far ones join them.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map, at most 16.
    exponent : float, default=-1
        The exponent a of the weights; -1 is Sammon's. Below 0, small distances matter most, which brings out
        clumps and outliers. Above 0, large ones do. A pair at distance 0 has no weight.
    metric : str, default="euclidean"
        Any metric of `gputax.distance.cdist`, or "precomputed" if X holds the distances.
    init : "pca" or array-like of shape (n_samples, n_components), default="pca"
        The map to start from. "pca" takes the principal components, or classical scaling if the metric is not
        the plain Euclidean one. Either way the result needs no seed.
    max_iter : int, default=1000
        The most iterations. With 0, the starting map is returned, centred on the origin.
    tol : float, default=1e-6
        Stop once the last five iterations, on average, each lowered the stress by at most this fraction.
    metric_params : dict, optional
        Options of the metric, such as ``{"p": 3}`` for "minkowski".
    verbose : bool, default=False
        Whether to show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute: "numpy" is the CPU and "cupy" the GPU. "auto" chooses by the data's size and place.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The objects' coordinates, in the units of the distances. They are float32 if X is, unless too large.
    stress_ : float
        The stress of the map; 0 if every distance is kept.
    point_stress_ : ndarray of shape (n_samples,), float64
        Each object's part of `stress_`. A large part marks an object that the map shows badly.
    stresses_ : ndarray of shape (n_iter_ + 1,), float64
        The stress at the start and after each iteration. It never rises.
    n_iter_ : int
        The number of iterations run.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X was a data frame whose names are all strings.
    backend_ : str
        The backend that ran the fit.

    References
    ----------
    J. W. Sammon (1969), "A nonlinear mapping for data structure analysis", as `sammon` in R's MASS
    documents it.

    Examples
    --------
    The corners of a tetrahedron are equally far apart, which no plane can show exactly:

    >>> import gputax
    >>> X = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    >>> model = gputax.SammonMapping(init=[[0, 0], [2, 0], [2, 2], [0, 2]]).fit(X)
    >>> model.embedding_.shape
    (4, 2)
    >>> round(model.stress_, 3)
    0.029
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        exponent: float = -1,
        metric: str = "euclidean",
        init: str | ArrayLike = "pca",
        max_iter: int = 1000,
        tol: float = 1e-6,
        metric_params: dict[str, Any] | None = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.exponent = exponent
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.metric_params = metric_params
        self.verbose = verbose
        self.backend = backend

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Map the objects, and keep their coordinates in `embedding_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or a GPU. With metric="precomputed", their square or condensed distances.
        y : None
            Ignored.

        Returns
        -------
        SammonMapping
            This model, fitted.

        Examples
        --------
        >>> import gputax
        >>> distances = [[0, 3, 4], [3, 0, 5], [4, 5, 0]]
        >>> round(gputax.SammonMapping(metric="precomputed").fit(distances).stress_, 6)
        0.0
        """
        self.fit_transform(X)
        return self

    @entry_point
    def fit_transform(self, X: ArrayLike, y: object = None) -> Array:
        """Map the objects, and return their coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or a GPU. With metric="precomputed", their square or condensed distances.
        y : None
            Ignored.

        Returns
        -------
        array of shape (n_samples, n_components)
            A copy of `embedding_`, on the device of X.

        Examples
        --------
        >>> import gputax
        >>> points = gputax.SammonMapping().fit_transform([[0, 0, 0], [3, 0, 0], [0, 0, 4]])
        >>> gputax.distance.pdist(points).round(3).tolist()
        [3.0, 4.0, 5.0]
        """
        max_iter = check_count("max_iter", self.max_iter, 0)
        tol = check_number("tol", self.tol)
        if check_count("n_components", self.n_components) > _MAX_COMPONENTS:
            raise ValueError(f"n_components can be at most {_MAX_COMPONENTS}.")
        with self._open_distances(X, passes=_TYPICAL_PASSES) as source, self._progress() as tick:
            result = self._find_map(source, max_iter, tol, tick)
            self.point_stress_ = result.point_stress
            embedding = source.to_user_units(result.embedding * result.unit)
            fits_dtype = abs(embedding).max() <= np.finfo(source.dtype).max
            self.embedding_ = embedding.astype(source.dtype if fits_dtype else float)
        self.stress_ = result.stresses[-1]
        self.stresses_ = np.array(result.stresses)
        self.n_iter_ = len(result.stresses) - 1
        self.backend_ = source.backend.name
        if max_iter > 0 and not result.converged:
            self._warn_unconverged(max_iter)
        return move_to(self.embedding_.copy(), source.device)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _find_map(self, source: DistanceSource, max_iter: int, tol: float, tick: Tick) -> "_SammonResult":
        """Map the bulk of the objects, and then all of them if some are far."""
        exponent = check_number("exponent", self.exponent, -np.inf)
        minimise = partial(_minimise_stress, max_iter=max_iter, tol=tol, tick=tick)
        source.expect_many_passes()
        is_far, max_radius = find_far_objects(source)
        bulk_ids = np.flatnonzero(~is_far)

        stress = _SammonStress(source, bulk_ids, exponent)
        unit = stress.unit
        user_map = self._user_map(source, bulk_ids, unit)
        if user_map is None:
            bulk = minimise(stress, initial_map(source, bulk_ids, self.n_components, unit))
        else:
            bulk = minimise(stress, user_map[bulk_ids])
        if not is_far.any():
            return bulk

        if user_map is None:
            start = place_far_objects(source, bulk.embedding, is_far, unit)
        else:
            start = user_map
            start[bulk_ids] = bulk.embedding
        fixed_ids = bulk_ids if max_radius > _OVERWHELMING_DISTANCE * unit else None
        stress = _SammonStress(source, np.arange(source.n), exponent, unit)
        whole = minimise(stress, start, fixed_ids)
        return whole._replace(converged=bulk.converged and whole.converged)

    def _user_map(self, source: DistanceSource, bulk_ids: np.ndarray, unit: float) -> np.ndarray | None:
        """`init`, centred on the bulk and in multiples of `unit`. None if it is no array."""
        if isinstance(self.init, str):
            check_choice("init, unless an array,", self.init, ("pca",))
            return None
        embedding = as_parameter(self.init, "init", (source.n, self.n_components))
        return (embedding - embedding[bulk_ids].mean(axis=0)) / source.to_user_units(np.array(unit))


@fusable
def stress_sums(
    backend: Backend, block: Array, first: int, axes: Array, scale: float, exponent: float
) -> Array:
    """For each of m objects, float64 sums over its pairs with all n objects, of shape (m, 3 + k).

    `block`, of shape (m, n), holds the distances from the objects `first` onwards. Times `scale` they are d.
    `axes`, of shape (k, n), is the transposed map y, on which the distances are e. With w = d^exponent:

        column 0        w
        column 1        w (d - e)^2
        column 2        w d^2
        column 3 + c    w (1 - d / e) (y_ic - y_jc), the pull along axis c

    This definition runs only on the host, so a GPU backend must fuse it.
    """
    objects = slice(first, first + len(block))
    distances = np.multiply(block, scale, dtype=float)
    with np.errstate(over="ignore", invalid="ignore"):
        mapped = np.sqrt(cdist(axes.T[objects], axes.T, "sqeuclidean"))
        weights, stresses, pulls = stress_terms(distances, mapped, exponent)
        columns = [weights.sum(axis=1), stresses.sum(axis=1), (weights * distances * distances).sum(axis=1)]
        columns += [np.vecdot(pulls, axis[objects, None] - axis) for axis in axes]
        return np.column_stack(columns)


class _ObjectSums(NamedTuple):
    """The columns of `stress_sums` for all objects, on the host."""

    weights: np.ndarray  # (n,)
    stresses: np.ndarray  # (n,)
    normaliser: float  # the total of w d^2, or 1 if that is 0
    pulls: np.ndarray  # (n, k)


class _SammonStress:
    """The stress of maps of some objects. Lengths are in multiples of `unit`, so that no power overflows."""

    def __init__(
        self, source: DistanceSource, ids: np.ndarray, exponent: float, unit: float | None = None
    ) -> None:
        self.backend = source.backend
        self.n = len(ids)
        self.exponent = exponent
        self._distance_rows = source.distance_rows(ids)
        if unit is None:
            sample = self._distance_rows(slice(_UNIT_OBJECTS))
            self.unit = float(sample.max()) or 1.0
            self.dtype = sample.dtype
        else:  # the unit of other objects may be so tiny beside these distances that float32 overflows
            self.unit = unit
            self.dtype = np.dtype(np.float64)
        self._latest_embedding: np.ndarray | None = None
        self._latest_sums: _ObjectSums

    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]:
        sums = self.sums(embedding)
        # The 4 is 2 from the square, times 2 since each pair is counted from both ends.
        return float(sums.stresses.sum()) / sums.normaliser, sums.pulls * (4 / sums.normaliser)

    def sums(self, embedding: np.ndarray) -> _ObjectSums:
        """One pass over all pairs, unless this very array was the last to be asked about."""
        if embedding is not self._latest_embedding:
            self._latest_sums = self._sum_pairs(embedding)
            self._latest_embedding = embedding
        return self._latest_sums

    def _sum_pairs(self, embedding: np.ndarray) -> _ObjectSums:
        backend = self.backend
        out = backend.xp.empty((self.n, FIRST_AXIS_COLUMN + embedding.shape[1]))
        axes = backend.asarray(embedding.T, self.dtype)

        def fill(rows: slice) -> None:
            block = self._distance_rows(rows).astype(self.dtype, copy=False)
            out[rows] = stress_sums(backend, block, rows.start, axes, 1 / self.unit, self.exponent)

        # On the host a row takes about 8 temporaries of length n, but a block should have at least 32 rows.
        # A GPU needs no temporaries, and many rows to be busy.
        host_width = min(8 * self.n, backend.scratch // 32)
        backend.for_blocks(fill, self.n, host_width if backend.shares_host_memory else self.n // 4 + 1)
        columns = backend.to_host(out)
        sums = _ObjectSums(
            weights=columns[:, WEIGHT_COLUMN],
            stresses=columns[:, STRESS_COLUMN],
            normaliser=float(columns[:, NORMALISER_COLUMN].sum()) or 1.0,
            pulls=columns[:, FIRST_AXIS_COLUMN:],
        )
        if not np.isfinite(sums.normaliser + sums.weights.sum()):
            raise ValueError(
                f"The distances differ too much for exponent={self.exponent:g}: their weights overflow."
            )
        return sums


class _SammonResult(NamedTuple):
    embedding: np.ndarray  # (n, k), in multiples of `unit`
    unit: float
    point_stress: np.ndarray  # (n,)
    stresses: list[float]  # at the start and after each iteration
    converged: bool


def _minimise_stress(
    stress: _SammonStress,
    start: np.ndarray,
    fixed_ids: np.ndarray | None = None,
    *,
    max_iter: int,
    tol: float,
    tick: Tick,
) -> _SammonResult:
    """Run L-BFGS from `start`. The objects in `fixed_ids` do not move."""
    # The stress curves at an object by at most 4 sum(w) / normaliser. One without weight stays where it is.
    sums = stress.sums(start)
    step_sizes = sums.normaliser / (4 * np.where(sums.weights > 0, sums.weights, np.inf))
    if fixed_ids is not None:
        step_sizes[fixed_ids] = 0

    stresses: list[float] = []
    converged = True  # also if no step lowers the stress any more
    for n_iter, iterate in enumerate(lbfgs_iterates(stress.value_and_gradient, start, step_sizes[:, None])):
        stresses.append(iterate.cost)
        tick(1 if n_iter > 0 else 0)
        if _has_converged(stresses, tol):
            break
        if n_iter == max_iter:
            converged = False
            break
    sums = stress.sums(iterate.point)
    return _SammonResult(iterate.point, stress.unit, sums.stresses / sums.normaliser, stresses, converged)


def _has_converged(stresses: list[float], tol: float) -> bool:
    latest = stresses[-1]
    if latest < _EXACT_STRESS:
        return True
    return len(stresses) > _PATIENCE and stresses[-1 - _PATIENCE] - latest <= _PATIENCE * tol * latest
