"""Every public function and estimator beside a peer, on real and generated tables of all sizes."""

from functools import cache, partial
from importlib import import_module

import numpy as np
import pandas as pd
import scipy.cluster.hierarchy as trees
import scipy.stats
from scipy.spatial import distance as spatial
from sklearn import cluster, datasets, decomposition, manifold, metrics, mixture, neighbors

import gputax
from benchmarks.harness import Job, Peer, blobs
from gputax import distance, hierarchy, similarity, validity

# name: the table, the number of clusters, and whether n² distances are affordable
TABLES = {
    "wine 178 x 13": (lambda: scipy.stats.zscore(datasets.load_wine().data), 3, True),
    "cancer 569 x 30": (lambda: scipy.stats.zscore(datasets.load_breast_cancer().data), 2, True),
    "digits 1,797 x 61": (lambda: (X := datasets.load_digits().data)[:, X.any(axis=0)], 10, True),
    "6,000 x 5, float32": (lambda: blobs(6000, 5, 12), 12, True),
    "2,500 x 400": (lambda: blobs(2500, 400, 6, "f8", 4), 6, True),
    "40,000 x 12": (lambda: blobs(40_000, 12, 5, "f8"), 5, False),
    "300,000 x 40, float32": (lambda: blobs(300_000, 40, 50), 50, False),
}
SEED = {"random_state": 0}


class Case:
    """A table, and what calls need beside it, made before they are timed."""

    def __init__(self, table):
        self.X, self.k = TABLES[table][0](), TABLES[table][1]
        self.labels = gputax.KMeans(self.k, **SEED).fit_predict(self.X)
        self.start = {
            "means_init": self.X[: self.k],
            "tol": 0,
            "max_iter": 5,
            "init_params": "random_from_data",
        }
        self.fitted = cache(
            lambda kind, most=99, **options: kind(min(self.k, most), **SEED, **options).fit(self.X[:5000])
        )
        self.tree = cache(lambda: trees.linkage(self.X, "ward"))


def paired(name, peer, call):
    """`call(library, case)` with gputax, then with the peer's module."""
    return name, partial(call, gputax), peer.__name__.split(".")[0], partial(call, peer)


def fuzzy_peer(case):
    return import_module("skfuzzy").cmeans(case.X.T, case.k, 1.2, 0, 10, seed=0)


def som_peer(case):
    import_module("minisom").MiniSom(6, 6, case.X.shape[1], random_seed=0).train(
        case.X, min(len(case.X), 20_000)
    )


def in_batches(kind, case):
    model = kind(min(case.k, case.X.shape[1]))
    for batch in np.array_split(case.X, min(len(case.X) // (20 * case.k), 20)):
        model.partial_fit(batch)


def linkage(method):
    def peer(case):
        by_vectors = method in ("single", "ward", "centroid") and case.X.shape[1] < 16
        return getattr(import_module("fastcluster"), "linkage_vector" if by_vectors else "linkage")(
            case.X, method
        )

    return f"linkage, {method}", lambda case: hierarchy.linkage(case.X, method), "fastcluster", peer


def score(name):
    return (
        name,
        lambda case: getattr(validity, name)(case.X, case.labels),
        "sklearn",
        lambda case: getattr(metrics, name)(case.X, case.labels),
    )


def pdist(metric):
    return (
        f"pdist, {metric}",
        lambda case: distance.pdist(case.X, metric),
        "scipy",
        lambda case: spatial.pdist(case.X, metric),
    )


def groups(case):
    return pd.DataFrame(case.X).groupby(case.labels)


# name, ours, the peer's package, the peer. Ours is timed alone where no package has the method.
LINEAR = [
    paired("KMeans.fit", cluster, lambda home, case: home.KMeans(case.k, **SEED).fit(case.X)),
    paired(
        "KMeans.fit from a start",
        cluster,
        lambda home, case: home.KMeans(case.k, init=case.X[: case.k], max_iter=20, tol=0).fit(case.X),
    ),
    paired("KMeans.predict", cluster, lambda home, case: case.fitted(home.KMeans).predict(case.X)),
    paired("KMeans.transform", cluster, lambda home, case: case.fitted(home.KMeans).transform(case.X)),
    (
        "KMeans.partial_fit",
        partial(in_batches, gputax.KMeans),
        "sklearn",
        partial(in_batches, cluster.MiniBatchKMeans),
    ),
    (
        "FuzzyCMeans.fit",
        lambda case: gputax.FuzzyCMeans(case.k, m=1.2, init=case.X[: case.k], max_iter=10, tol=0).fit(case.X),
        "skfuzzy",
        fuzzy_peer,
    ),
    paired(
        "GaussianMixture.fit",
        mixture,
        lambda home, case: home.GaussianMixture(case.k, reg_covar=1e-3, **case.start).fit(case.X[:50_000]),
    ),
    paired(
        "GaussianMixture.fit, diag",
        mixture,
        lambda home, case: home.GaussianMixture(case.k, covariance_type="diag", **case.start).fit(case.X),
    ),
    paired(
        "GaussianMixture.predict_proba",
        mixture,
        lambda home, case: case.fitted(home.GaussianMixture, reg_covar=1e-3).predict_proba(case.X[:50_000]),
    ),
    paired("PCA.fit", decomposition, lambda home, case: home.PCA().fit(case.X)),
    paired(
        "PCA.transform", decomposition, lambda home, case: case.fitted(home.PCA, most=4).transform(case.X)
    ),
    (
        "PCA.partial_fit",
        partial(in_batches, gputax.PCA),
        "sklearn",
        partial(in_batches, decomposition.IncrementalPCA),
    ),
    paired(
        "FactorAnalysis.fit", decomposition, lambda home, case: home.FactorAnalysis(2).fit(case.X[:50_000])
    ),
    (
        "SelfOrganizingMap.fit, an epoch",
        lambda case: gputax.SelfOrganizingMap((6, 6), n_epochs=1).fit(case.X[:20_000]),
        "minisom",
        som_peer,
    ),
    ("correlation", lambda case: similarity.correlation(case.X), "numpy", lambda case: np.corrcoef(case.X.T)),
    (
        "correlation, Spearman",
        lambda case: similarity.correlation(case.X, "spearman").p,
        "scipy",
        lambda case: scipy.stats.spearmanr(case.X),
    ),
    (
        "concordance",
        lambda case: similarity.concordance(case.X),
        "scipy",
        lambda case: scipy.stats.rankdata(case.X, axis=0),
    ),
    (
        "binarize",
        lambda case: similarity.binarize(case.X, "median"),
        "numpy",
        lambda case: np.median(case.X, axis=0) < case.X,
    ),
    *map(score, ("calinski_harabasz_score", "davies_bouldin_score")),
    (
        "anova",
        lambda case: validity.anova(case.X, case.labels),
        "sklearn",
        lambda case: import_module("sklearn.feature_selection").f_classif(case.X, case.labels),
    ),
    (
        "profile",
        lambda case: validity.profile(case.X, case.labels),
        "pandas",
        lambda case: groups(case).agg(["mean", "std", "min", "max"]),
    ),
    (
        "scatter",
        lambda case: validity.scatter(case.X, case.labels),
        "pandas",
        lambda case: groups(case).cov(),
    ),
    ("CorrelationPleiades.fit", lambda case: gputax.CorrelationPleiades().fit(case.X), None, None),
    (
        "CombinedClustering.fit",
        lambda case: gputax.CombinedClustering(case.k, **SEED).fit(case.X),
        None,
        None,
    ),
    ("choose_k", lambda case: validity.choose_k(case.X), None, None),
    ("stability", lambda case: validity.stability(gputax.KMeans(case.k), case.X, n_repeats=5), None, None),
]
QUADRATIC = [
    *map(pdist, ("euclidean", "cosine", "cityblock")),
    (
        "cdist",
        lambda case: distance.cdist(case.X, case.X),
        "scipy",
        lambda case: spatial.cdist(case.X, case.X),
    ),
    (
        "nearest",
        lambda case: distance.nearest(case.X, k=5),
        "sklearn",
        lambda case: neighbors.NearestNeighbors(n_neighbors=5).fit(case.X).kneighbors(),
    ),
    (
        "binary",
        lambda case: similarity.binary(case.X > 0, "jaccard"),
        "scipy",
        lambda case: spatial.squareform(spatial.pdist(case.X > 0, "jaccard")),
    ),
    *map(linkage, ("single", "average", "ward", "centroid")),
    paired(
        "AgglomerativeClustering.fit",
        cluster,
        lambda home, case: home.AgglomerativeClustering(case.k).fit(case.X),
    ),
    (
        "DendriteClustering.fit",
        lambda case: gputax.DendriteClustering().fit(case.X),
        "quitefastmst",
        lambda case: import_module("quitefastmst").mst_euclid(case.X),
    ),
    (
        "cut",
        lambda case: hierarchy.cut(case.tree(), case.k),
        "scipy",
        lambda case: trees.fcluster(case.tree(), case.k, "maxclust"),
    ),
    (
        "cophenetic",
        lambda case: hierarchy.cophenetic(case.tree()),
        "scipy",
        lambda case: trees.cophenet(case.tree()),
    ),
    (
        "cophenetic_correlation",
        lambda case: hierarchy.cophenetic_correlation(case.tree(), case.X),
        "scipy",
        lambda case: trees.cophenet(case.tree(), spatial.pdist(case.X)),
    ),
    (
        "KMedoids.fit",
        lambda case: gputax.KMedoids(case.k, **SEED).fit(case.X),
        "kmedoids",
        lambda case: import_module("kmedoids").fasterpam(metrics.pairwise_distances(case.X), case.k, **SEED),
    ),
    (
        "SammonMapping.fit, 10 steps",
        lambda case: gputax.SammonMapping(max_iter=10).fit(case.X),
        "sklearn",
        lambda case: manifold.smacof(metrics.pairwise_distances(case.X), n_init=1, max_iter=10, eps=0),
    ),
    score("silhouette_score"),
    (
        "dunn_score",
        lambda case: validity.dunn_score(case.X, case.labels),
        "scipy",
        lambda case: spatial.pdist(case.X).max(),
    ),
    ("DivisiveClustering.fit", lambda case: gputax.DivisiveClustering().fit(case.X), None, None),
    ("ShortestPathClustering.fit", lambda case: gputax.ShortestPathClustering().fit(case.X), None, None),
    ("substitutes", lambda case: gputax.substitutes(case.X, case.labels, 0), None, None),
]


def job(table, name, ours, package, peer):
    """Only times are compared here; the tests compare the answers."""
    peers = [Peer(package, lambda case: (peer(case), None)[1])] * bool(package)
    return Job(f"sweep, {name}, {table}", partial(_case, table), lambda case: (ours(case), None)[1], peers)


def choice_of_backend(n, d, k):
    """On host data, "auto" should be as quick as the quicker side."""

    def fit(backend):
        return lambda X: gputax.KMeans(k, init=X[:k], max_iter=20, tol=0, backend=backend).fit(X).inertia_

    sides = [Peer("numpy", fit("numpy"), 1, "our CPU"), Peer("cupy", fit("cupy"), 1, "our GPU")]
    return Job(
        f"sweep, GPU or CPU, {n:,} x {d}, k = {k}", lambda: blobs(n, d, k), fit("auto"), sides, on_gpu=True
    )


_case = cache(Case)
JOBS = [job(table, *row) for table, (_, _, small) in TABLES.items() for row in LINEAR + QUADRATIC * small]
JOBS += [choice_of_backend(n, d, k) for n in (10**4, 10**5, 10**6) for d, k in ((3, 8), (64, 256))]
