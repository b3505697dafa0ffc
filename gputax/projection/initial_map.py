"""The linear map from which Sammon's mapping starts: PCA for Euclidean rows, and else classical scaling.

Classical scaling is as in Borg and Groenen (1997), which scikit-learn's `ClassicalMDS` cites. We scale only
some landmarks, and place the other objects by their distances to those, so no n x n matrix is needed.
"""

import numpy as np
from scipy.linalg import eigh

from gputax.backend import Array, slices
from gputax.data import DistanceSource, MetricDistances
from gputax.formulas import METRICS
from gputax.projection import spectrum
from gputax.projection.signs import axis_signs

_MAX_LANDMARKS = 512
_BLOCK_OBJECTS = 2048  # placed at a time
_NEGLIGIBLE_RATIO = 1e-10  # an eigenvalue under this fraction of the largest gives no axis
_JITTER = 1e-6  # in typical distances
_JITTER_REFERENCES = 8  # objects, by the distances to which the others are told apart


def initial_map(source: DistanceSource, ids: np.ndarray, n_components: int, unit: float) -> np.ndarray:
    """Coordinates of shape (len(ids), n_components) for these objects, in multiples of `unit`."""
    rng = np.random.default_rng(0)
    if isinstance(source, MetricDistances) and _is_plain_euclidean(source):
        coordinates = _principal_scores(source, ids, n_components) / unit
    else:
        coordinates = classical_scaling(source, ids, n_components, unit, rng)
    embedding = np.zeros((len(ids), n_components))
    embedding[:, : coordinates.shape[1]] = coordinates  # the objects may span fewer dimensions
    return embedding + _jitter(source, ids, n_components, unit, rng)


def _is_plain_euclidean(source: MetricDistances) -> bool:
    measure = source.operands.measure
    return measure.metric is METRICS["euclidean"] and measure.weights is None


def _principal_scores(source: MetricDistances, ids: np.ndarray, n_components: int) -> np.ndarray:
    backend = source.backend
    rows = source.operands.X
    if len(ids) < source.n:
        rows = rows[backend.xp.asarray(ids)]
    dataset = source.operands.source.with_values(rows)
    pca = spectrum.from_dataset(dataset, False, lambda variances: min(n_components, len(variances)))
    return backend.to_host(backend.project(dataset.values, pca.mean, pca.axes.T)).astype(float)


def classical_scaling(
    source: DistanceSource, ids: np.ndarray, n_components: int, unit: float, rng: np.random.Generator
) -> np.ndarray:
    """Double-centring the landmarks' squared distances gives their Gram matrix, with eigenpairs (s, V).

    An object with squared distances q to the landmarks then lies at (mean squares - q) V / sqrt(s) / 2.
    """
    landmarks = np.sort(rng.permutation(ids)[:_MAX_LANDMARKS])
    m = len(landmarks)

    def squared(distances: Array) -> np.ndarray:
        return (source.backend.to_host(distances).astype(float) / unit) ** 2

    squares = squared(source.distance_rows(landmarks)(slice(None)))
    mean_squares = squares.mean(axis=0)
    gram = (mean_squares + mean_squares[:, None] - mean_squares.mean() - squares) / 2
    values, vectors = eigh(gram, subset_by_index=(max(m - n_components, 0), m - 1))
    kept = np.flatnonzero(values > _NEGLIGIBLE_RATIO * values[-1])[::-1]  # the largest first
    axes = vectors[:, kept] * axis_signs(vectors[:, kept].T) / np.sqrt(values[kept])

    to_landmarks = source.distance_rows(ids, landmarks)
    blocks = slices(len(ids), _BLOCK_OBJECTS)
    return np.concatenate([(mean_squares - squared(to_landmarks(block))) @ axes / 2 for block in blocks])


def _jitter(
    source: DistanceSource, ids: np.ndarray, n_components: int, unit: float, rng: np.random.Generator
) -> np.ndarray:
    """A tiny offset for each object, since distinct objects that start on one spot would feel no push apart.

    It is a function of the object's distances, so equal objects stay together.
    """
    references = rng.permutation(ids)[:_JITTER_REFERENCES]
    distances = source.backend.to_host(source.distance_rows(references, ids)(slice(None)))
    frequencies = rng.normal(size=(len(references), n_components))
    return _JITTER * np.sin(distances.T.astype(float) / unit @ frequencies)
