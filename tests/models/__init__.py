"""Model files that every release must open. They are never rewritten.

`python -m tests.models` adds those that the current format version lacks, with their answers on ROWS.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import gputax

FOLDER = Path(__file__).parent
_STEPS = np.arange(60)
ROWS = pd.DataFrame(
    {
        name: np.sin(_STEPS * (1.3 + j)) + 2 * (_STEPS % 3) * (j + 1) + (_STEPS % 3 == 1) * j**2
        for j, name in enumerate("abcł")
    }
)
MIXED = ROWS.assign(kind=np.take(["p", "q"], _STEPS % 2))
_SQUARE = abs(ROWS.to_numpy()[:, None] - ROWS.to_numpy()).sum(axis=2)
IMAGE = (ROWS.to_numpy()[:, :3] * 12 + 20).astype(np.uint8).reshape(6, 10, 3)


def estimators():
    """Each kind of fitted state, with the data that it takes."""
    seeded = {"random_state": 0}
    return {
        "kmeans": (gputax.KMeans(3, init=ROWS[:3].to_numpy()), ROWS),
        "kmeans-within": (gputax.KMeans(3, metric="within", random_state=np.random.default_rng(0)), ROWS),
        "fcm": (gputax.FuzzyCMeans(np.int64(3), random_state=np.random.RandomState(0)), ROWS.astype("f4")),
        "gmm": (gputax.GaussianMixture(3, **seeded), ROWS),
        "gmm-diag": (gputax.GaussianMixture(3, covariance_type="diag", **seeded), ROWS),
        "kmedoids": (gputax.KMedoids(3, metric="mahalanobis", **seeded), ROWS),
        "kmedoids-gower": (gputax.KMedoids(3, metric="gower", **seeded), MIXED),
        "som": (gputax.SelfOrganizingMap((2, 3), topology="hexagonal"), ROWS),
        "agglomerative": (gputax.AgglomerativeClustering(3, linkage=(0.5, 0.5, 0, 0)), ROWS),
        "divisive": (gputax.DivisiveClustering(3), ROWS),
        "dendrite": (gputax.DendriteClustering(), ROWS),
        "path": (gputax.ShortestPathClustering(3), ROWS),
        "mst": (gputax.SpanningTreeClustering(3), ROWS),
        "mst-gower": (gputax.SpanningTreeClustering(3, metric="gower"), MIXED),
        "hdbscan": (gputax.HDBSCAN(8), ROWS),
        "hdbscan-gower": (gputax.HDBSCAN(metric="gower"), MIXED),
        "dbscan": (gputax.DBSCAN(1.2, min_samples=4), ROWS),
        "dbscan-noise": (gputax.DBSCAN(0.01), ROWS),
        "spectral": (gputax.SpectralClustering(3, n_neighbors=6, **seeded), ROWS),
        "auto": (gputax.AutoClustering(3, **seeded), ROWS),
        "auto-gower": (gputax.AutoClustering(2, metric="gower", **seeded), MIXED),
        "combined": (gputax.CombinedClustering(3, n_representatives=9, **seeded), ROWS),
        "pca": (gputax.PCA(2, standardize=True, whiten=True).set_output(transform="pandas"), ROWS),
        "factors": (gputax.FactorAnalysis(2, method="pca", rotation="promax"), ROWS),
        "sammon": (gputax.SammonMapping(tol=1e-3), ROWS),
        "pleiades": (gputax.CorrelationPleiades(0.93), ROWS),
        "segmenter": (gputax.image.Segmenter(3, "gmm"), IMAGE),
        "segmenter-deep": (
            gputax.image.Segmenter(3, "sfcm", position=0.2),
            IMAGE[..., 0].astype(np.uint16) * 16,
        ),
    }


def other_fits():
    """Models whose state does not come from one plain `fit`, or that carry more than it."""
    rows = ROWS.to_numpy()
    start = rows[:3]
    noted = gputax.KMeans(3, init=start).fit(rows)
    noted.note = {"batch": 7, "scores": np.arange(3.0)}
    return {
        "kmeans-weighted": gputax.KMeans(3, init=start).fit(rows, sample_weight=1 + _STEPS % 4),
        "kmeans-cosine": gputax.KMeans(3, init=start, metric="cosine").fit(rows),
        "kmeans-batches": gputax.KMeans(3, init=start).partial_fit(rows[:30]).partial_fit(rows[30:]),
        "kmeans-noted": noted,
        "kmedoids-precomputed": gputax.KMedoids(3, metric="precomputed", random_state=0).fit(_SQUARE),
        "pca-batches": gputax.PCA(2).partial_fit(rows[:30]).partial_fit(rows[30:]),
        "pca-covariance": gputax.PCA.from_covariance(np.cov(rows.T), 2),
        "factors-correlation": gputax.FactorAnalysis.from_correlation(np.corrcoef(rows.T), 1, method="pca"),
        "pleiades-correlation": gputax.CorrelationPleiades.from_correlation(
            np.corrcoef(rows.T), len(rows), threshold=0.93
        ),
    }


COMMANDS = {
    "command-kmeans": "cluster -k 3",
    "command-tree": "cluster -k 3 --method average --metric gower",
    "command-density": "cluster --method dbscan --eps 0.33 --min-samples 4",
    "command-pca": "project",
}


def answer(name, model):
    """What the model makes of its data. One that takes batches gets another, which shows its hidden state."""
    data = MIXED if name in COMMANDS else estimators().get(name, (None, ROWS.to_numpy()))[1]
    if name == "kmedoids-precomputed":
        data = _SQUARE
    if name in ("kmeans-weighted", "kmeans-batches", "kmeans-noted", "pca-batches"):
        return model.partial_fit(data[:20] + 0.3).transform(data)
    methods = ("transform",) if name == "command-pca" else ("predict_proba", "predict", "transform")
    if method := next((getattr(model, each) for each in methods if hasattr(model, each)), None):
        return np.asarray(method(data))
    return getattr(model, "linkage_matrix_", getattr(model, "embedding_", None))
