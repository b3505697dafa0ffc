"""Every array argument of every public function takes another library's GPU array, on any card.

Each call below passes its arrays through `a`. The tests make one of them, or all, foreign.
"""

import inspect
import itertools

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

import gputax
from gputax import distance, hierarchy, image, plot, similarity, validity
from tests import naive
from tests.conftest import EMULATED
from tests.emulator.devices import STREAMS
from tests.foreign import BrainFloatTensor, ForeignArray

RNG = np.random.default_rng(0)
X, LABELS = naive.blobs(48, 4, 3, apart=14)
X = X + X[:, :1] + RNG.normal(size=(48, 1))
NEW = X[:9] + 0.25
SQUARE = squareform(pdist(X))
WEIGHTS = RNG.uniform(1, 2, 48)
CENTRES = X[:3] + 0.5
SHARES = naive.fuzzy(X, CENTRES, 2)[0]
TREE = hierarchy.linkage(X, "ward")
EDGES = hierarchy.minimum_spanning_tree(X)
CORRELATION = 0.5 * np.eye(4) + 0.5
NUMBERS = np.arange(48)
PICTURE = (RNG.integers(40, size=(12, 10, 3)) + 200 * (np.arange(10) > 4)[:, None]).astype(np.uint8)
DEEP = np.dstack([PICTURE, np.full((12, 10), 255)]).astype(np.uint16) * 257
MASK = RNG.random((12, 10)) < 0.8
SEEDED = {"random_state": 0}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def written(method, a, shape, dtype, *arguments):
    out = a(np.zeros(shape, dtype))
    assert method(*arguments, out=out) is out
    return out


def per_row(make, name, shape=(9,), dtype=float):
    return lambda a: written(getattr(make().fit(X), name), a, shape, dtype, a(NEW))


def applied(make, name):
    return lambda a: getattr(make().fit(X), name)(a(NEW))


def weighted(make, name):
    return lambda a: getattr(make().fit(X), name)(a(X), sample_weight=a(WEIGHTS))


def segmentation(found):
    return found.labels, found.memberships, found.quantized(), found.boundaries(), found.table()


ESTIMATORS = {
    "AgglomerativeClustering": lambda: gputax.AgglomerativeClustering(3),
    "AutoClustering": lambda: gputax.AutoClustering(3, **SEEDED),
    "CombinedClustering": lambda: gputax.CombinedClustering(3, n_representatives=12, **SEEDED),
    "CorrelationPleiades": gputax.CorrelationPleiades,
    "DBSCAN": lambda: gputax.DBSCAN(3),
    "DendriteClustering": lambda: gputax.DendriteClustering(3),
    "DivisiveClustering": lambda: gputax.DivisiveClustering(3),
    "FactorAnalysis": lambda: gputax.FactorAnalysis(2, method="pca"),
    "FuzzyCMeans": lambda: gputax.FuzzyCMeans(3, **SEEDED),
    "GaussianMixture": lambda: gputax.GaussianMixture(3, **SEEDED),
    "HDBSCAN": gputax.HDBSCAN,
    "KMeans": lambda: gputax.KMeans(3, **SEEDED),
    "KMedoids": lambda: gputax.KMedoids(3, **SEEDED),
    "PCA": lambda: gputax.PCA(2),
    "SammonMapping": lambda: gputax.SammonMapping(tol=1),
    "SelfOrganizingMap": lambda: gputax.SelfOrganizingMap((1, 3), n_epochs=2),
    "ShortestPathClustering": lambda: gputax.ShortestPathClustering(3),
    "SpanningTreeClustering": lambda: gputax.SpanningTreeClustering(3),
    "SpectralClustering": lambda: gputax.SpectralClustering(3, **SEEDED),
}
WIDTHS = {"PCA.transform": (9, 2), "FactorAnalysis.transform": (9, 2), "score_samples": (9,), "predict": (9,)}


def array_methods(kind):
    for name, method in inspect.getmembers(kind, inspect.isroutine):
        if (
            not name.startswith(("_", "set_"))
            and {"X", "S", "R", "image"} & inspect.signature(method).parameters.keys()
        ):
            yield name, inspect.signature(method).parameters


def estimator_calls():
    for title, make in ESTIMATORS.items():
        for name, parameters in array_methods(getattr(gputax, title)):
            key = f"{title}.{name}"
            if name.startswith(("from_", "inverse_")):
                continue
            if name == "fit":
                yield key, lambda a, make=make: vars(make().fit(a(X)))
            elif name.startswith("fit_"):
                yield key, lambda a, make=make, name=name: getattr(make(), name)(a(X))
            else:
                yield key, applied(make, name)
            if "sample_weight" in parameters:
                yield f"{key} sample_weight", weighted(make, name)
            if "out" in parameters:
                shape = WIDTHS.get(key, WIDTHS.get(name, (9, 3)))
                yield f"{key} out", per_row(make, name, shape, np.int32 if name == "predict" else float)


CALLS = dict(estimator_calls()) | {
    "KMeans.fit init": lambda a: gputax.KMeans(3, init=a(CENTRES)).fit(a(X)),
    "KMeans.fit cosine": lambda a: (
        gputax.KMeans(3, metric="cosine", init=CENTRES).fit(a(X)).transform(a(NEW))
    ),
    "KMeans.fit within": lambda a: (
        gputax.KMeans(3, metric="within", init=a(CENTRES)).fit(a(X)).predict(a(NEW))
    ),
    "KMeans.partial_fit twice": lambda a: gputax.KMeans(3, init=CENTRES).partial_fit(a(X)).partial_fit(a(X)),
    "FuzzyCMeans.fit init": lambda a: gputax.FuzzyCMeans(3, init=a(CENTRES)).fit(a(X)),
    "GaussianMixture.fit init": lambda a: gputax.GaussianMixture(
        3,
        weights_init=a(np.full(3, 1 / 3)),
        means_init=a(CENTRES),
        precisions_init=a(np.tile(np.eye(4), (3, 1, 1))),
    ).fit(a(X)),
    "KMedoids.fit init": lambda a: gputax.KMedoids(3, init=a(NUMBERS[:3]), **SEEDED).fit(a(X)),
    "KMedoids.fit w": lambda a: (
        gputax.KMedoids(3, metric_params={"w": a(WEIGHTS[:4])}, **SEEDED).fit(a(X)).predict(a(NEW))
    ),
    "KMedoids.fit gower": lambda a: gputax.KMedoids(3, metric="gower", **SEEDED).fit(a(X)).predict(a(NEW)),
    "KMedoids.predict precomputed": lambda a: (
        gputax.KMedoids(3, metric="precomputed", **SEEDED).fit(a(SQUARE)).predict(a(SQUARE[:9]))
    ),
    "SpanningTreeClustering.predict precomputed": lambda a: (
        gputax.SpanningTreeClustering(3, metric="precomputed").fit(a(SQUARE)).predict(a(SQUARE[:9]))
    ),
    "AgglomerativeClustering.fit coefficients": lambda a: gputax.AgglomerativeClustering(
        3, linkage=a(np.array([0.5, 0.5, 0, 0.5]))
    ).fit(a(X)),
    "SammonMapping.fit init": lambda a: gputax.SammonMapping(init=a(X[:, :2]), tol=1).fit_transform(a(X)),
    "PCA.fit wide": lambda a: gputax.PCA(2).fit(a(X.T)),
    "PCA.inverse_transform": lambda a: written(
        gputax.PCA(2).fit(X).inverse_transform, a, (9, 4), float, a(NEW[:, :2])
    ),
    "PCA.from_covariance": lambda a: gputax.PCA.from_covariance(a(np.cov(X.T))),
    "FactorAnalysis.from_correlation": lambda a: gputax.FactorAnalysis.from_correlation(a(CORRELATION), 1),
    "CorrelationPleiades.from_correlation": lambda a: gputax.CorrelationPleiades.from_correlation(
        a(CORRELATION), 40
    ),
    "substitutes": lambda a: gputax.substitutes(a(X), a(LABELS), needed=1),
    "cdist": lambda a: distance.cdist(a(X), a(NEW), w=a(WEIGHTS[:4])),
    "cdist out": lambda a: written(distance.cdist, a, (48, 9), float, a(X), a(NEW)),
    "cdist V": lambda a: distance.cdist(a(X), a(NEW), "seuclidean", V=a(WEIGHTS[:4])),
    "cdist VI": lambda a: distance.cdist(a(X), a(NEW), "mahalanobis", VI=a(CORRELATION)),
    "cdist gower": lambda a: distance.cdist(
        a(X.round()), a(NEW.round()), "gower", categorical=a(NUMBERS[:2])
    ),
    "pdist": lambda a: written(distance.pdist, a, (36,), np.float32, a(NEW)),
    "nearest": lambda a: distance.nearest(a(NEW), a(X), 2),
    "linkage": lambda a: hierarchy.linkage(a(pdist(NEW)), "average", optimal_ordering=True),
    "diana": lambda a: hierarchy.diana(a(NEW)),
    "minimum_spanning_tree": lambda a: hierarchy.minimum_spanning_tree(a(SQUARE), "precomputed"),
    "assign": lambda a: hierarchy.assign(a(NEW), a(X), a(LABELS)),
    "cut": lambda a: hierarchy.cut(a(TREE), 3),
    "cophenetic": lambda a: hierarchy.cophenetic(a(TREE)),
    "cophenetic_correlation": lambda a: hierarchy.cophenetic_correlation(a(TREE), a(X)),
    "to_newick": lambda a: hierarchy.to_newick(a(TREE), a(NUMBERS)),
    "binary": lambda a: (similarity.binary(a(X > 0)), similarity.binary(a(X.round()), between="columns")),
    "binarize": lambda a: (similarity.binarize(a(X), "median"), similarity.binarize(a(NUMBERS[:, None]))),
    "correlation": lambda a: similarity.correlation(a(X), "spearman", response=1).r,
    "concordance": lambda a: similarity.concordance(a(X)),
    **{
        name: lambda a, name=name: getattr(validity, name)(a(X), a(LABELS))
        for name in validity.__all__
        if list(inspect.signature(getattr(validity, name)).parameters)[:2] == ["X", "labels"]
    },
    "silhouette_score sample": lambda a: validity.silhouette_score(a(X), a(LABELS), sample_size=30, **SEEDED),
    "silhouette_score precomputed": lambda a: validity.silhouette_score(
        a(SQUARE), a(LABELS), metric="precomputed", sample_size=30, **SEEDED
    ),
    "profile noise": lambda a: validity.profile(a(X), a(LABELS), noise=0),
    "partition_coefficient": lambda a: validity.partition_coefficient(a(SHARES)),
    "xie_beni_score": lambda a: validity.xie_beni_score(a(X), a(SHARES), a(CENTRES)),
    "choose_k": lambda a: validity.choose_k(a(X), k_range=a(NUMBERS[2:4])).best_k,
    "choose_k gower": lambda a: validity.choose_k(a(X), gputax.KMedoids(metric="gower"), [2, 3]).best_k,
    "agreement": lambda a: validity.agreement([gputax.KMeans(3), gputax.DendriteClustering(3)], a(X)),
    "stability": lambda a: validity.stability(gputax.KMeans(3), a(X), labels=a(LABELS), n_repeats=1),
    "stability addition": lambda a: validity.stability(gputax.KMeans(3), a(X), "addition", n_repeats=1),
    "segment": lambda a: segmentation(image.segment(a(PICTURE), 2, "fcm", a(MASK), min_size=2)),
    "segment binary": lambda a: image.segment(a(MASK), 2).labels,
    "segment alpha": lambda a: image.segment(a(DEEP), 2, smoothing=0.5, position=0.1).labels,
    "Segmenter.fit": lambda a: (
        image.Segmenter(2).fit([a(PICTURE), a(DEEP)], mask=[a(MASK), a(MASK)]).centers_
    ),
    "Segmenter.fit_predict": lambda a: image.Segmenter(2).fit_predict(a(PICTURE), mask=a(MASK)),
    "Segmenter.predict": lambda a: image.Segmenter(2).fit(a(PICTURE)).predict(a(PICTURE), a(MASK)),
    "Segmenter.segment": lambda a: segmentation(image.Segmenter(2).fit(PICTURE).segment(a(PICTURE), a(MASK))),
    "dendrogram": lambda a: plot.dendrogram(a(TREE), a(NUMBERS), a(LABELS), max_leaves=4),
    "dendrite": lambda a: plot.dendrite((a(EDGES[0]), a(EDGES[1])), labels=a(LABELS)),
    "heat_map": lambda a: plot.heat_map(a(CENTRES), a(NUMBERS[:3]), a(NUMBERS[:4])),
    "projection": lambda a: plot.projection(a(NEW), a(LABELS[:9]), a(NUMBERS[:9])),
    "silhouette": lambda a: plot.silhouette(a(WEIGHTS - 1), a(LABELS)),
    **{
        name: lambda a, name=name: getattr(plot, name)(a(X), a(LABELS))
        for name in ("means", "rays", "euler_circles")
    },
}
TAKE_NO_ARRAY = {
    *("load", "save", "memory_budget", "read_table", "read_image", "partition_count", "critical_r"),
    *("choice_of_k", "correlation_map", "loadings", "pleiades", "scree", "u_matrix"),
}


def test_every_public_function_is_called():
    public = set()
    for module in (gputax, distance, hierarchy, image, plot, similarity, validity):
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.isfunction(thing):
                public.add(name)
            elif hasattr(thing, "fit"):
                public |= {f"{name}.{method}" for method, _ in array_methods(thing)}
    assert public - TAKE_NO_ARRAY == {key.split()[0] for key in CALLS}


def leaves(result):
    """All the numbers and text of a result, on the host."""
    if isinstance(result, Axes):
        texts = [text.get_text() for text in (*result.texts, *result.get_yticklabels())]
        yield from (np.array(texts), result.dataLim.get_points())
    elif hasattr(result, "get_params"):
        yield from leaves(vars(result))
    elif isinstance(result, dict):
        fitted = [key for key in result if key[0] != "_" and (key[-1] == "_" or "backend" not in result)]
        yield from leaves([result[key] for key in sorted(fitted) if key != "backend_"])
    elif isinstance(result, tuple | list):
        yield from itertools.chain.from_iterable(map(leaves, result))
    else:
        result = result._array if isinstance(result, ForeignArray) else result
        yield result.get() if hasattr(result, "get") else np.asarray(result)


def run(call, cupy, card_of):
    """`card_of(i)` is the card of the i-th array, or None to leave it on the host."""
    places = itertools.count()

    def a(array):
        card = card_of(next(places))
        if card is None:
            return array
        with cupy.cuda.Device(card):
            foreign = ForeignArray(cupy.asarray(array))
            cupy.cuda.get_current_stream().synchronize()
        return foreign

    return call(a), next(places)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CALLS)
def test_foreign_arrays_on_any_card(cupy, name):
    last = cupy.cuda.runtime.getDeviceCount() - 1
    on_host, count = run(CALLS[name], cupy, lambda place: None)
    expected = list(leaves(on_host))
    layouts = [[last] * count]
    for moved, rest in itertools.product(range(count if count > 1 else 0), (None, 0)):
        layouts.append([last if place == moved else rest for place in range(count)])
    for cards in layouts:
        result, _ = run(CALLS[name], cupy, cards.__getitem__)
        for found, right in zip(leaves(result), expected, strict=True):
            if right.dtype.kind == "f":
                assert_allclose(found, right, rtol=1e-4, atol=1e-4, err_msg=str(cards))
            else:
                assert_array_equal(found, right, err_msg=str(cards))


@pytest.mark.skipif(not EMULATED, reason="only the emulator knows what is still queued")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CALLS)
def test_no_work_on_foreign_arrays_outlasts_the_call(cupy, name):
    """PyTorch's side streams do not wait for ours."""
    STREAMS[0].synchronize()
    run(CALLS[name], cupy, lambda place: 0)
    assert STREAMS[0].done or name in ("segment", "Segmenter.segment")  # these go on with our own labels


def test_bfloat16_is_read_but_refused_as_out(cupy):
    rows = BrainFloatTensor(cupy.asarray(NEW.astype("f4")))
    assert_allclose(distance.pdist(rows).get(), pdist(NEW), rtol=1e-5)
    with pytest.raises(ValueError, match=r"out must be a float32 or float64 .* torch.bfloat16"):
        distance.pdist(rows, out=BrainFloatTensor(cupy.zeros(36, "f4")))


@pytest.mark.skipif(EMULATED, reason="it needs a real card")
def test_a_pytorch_side_stream_sees_the_result():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        rows = torch.eye(4000, device="cuda")
        out = torch.zeros(4000, 4000, device="cuda")
        distance.cdist(rows, rows, "sqeuclidean", out=out)
        assert out.double().sum().item() == 2 * 4000 * 3999
