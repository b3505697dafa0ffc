"""The number of clusters. `benchmarks.single_populations` and `benchmarks.topics` go further."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize

from gputax import AgglomerativeClustering, FuzzyCMeans, GaussianMixture, KMeans, KMedoids
from gputax.validity import choose_k
from gputax.validity.valleys import CLEAR, STRONG, ValleyTest, valley_evidence
from tests import naive

X, TRUTH = naive.blobs(150, apart=12)


@pytest.mark.parametrize("shape", [(100, 1), (400, 2), (60, 20), (3000, 5)])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_noise_has_one_cluster(shape, draw):
    noise = getattr(np.random.default_rng(0), draw)(shape) * np.linspace(1, 3, shape[1])
    assert choose_k(noise).best_k == 1


@pytest.mark.parametrize("estimator", [KMeans(), GaussianMixture()], ids=repr)
@pytest.mark.parametrize("draw", ["lognormal", "standard_cauchy", "poisson"])
def test_skew_tails_and_rounding_make_no_groups(draw, estimator):
    rows = getattr(np.random.default_rng(0), draw)(size=(300, 2))
    assert choose_k(rows, estimator, range(1, 6)).best_k == 1


@pytest.mark.parametrize(("d", "k", "apart"), [(2, 2, 30), (2, 3, 10), (5, 7, 30), (60, 4, 14)])
def test_separated_groups_are_counted(d, k, apart):
    choice = choose_k(naive.blobs(400, d, k, apart, seed=3)[0])
    assert choice.best_k == k and choice.reason.startswith(f"k = {k}: ")
    assert choice.table["k"].tolist() == list(range(1, 11))


@pytest.mark.parametrize(
    "estimator",
    [GaussianMixture(), FuzzyCMeans(), AgglomerativeClustering(), KMedoids(metric="cityblock")],
    ids=repr,
)
def test_any_estimator_can_choose(estimator):
    assert choose_k(X, estimator, range(1, 6)).best_k == 3


@pytest.mark.parametrize("estimator", [KMeans, "kmeans"])
def test_an_estimator_must_be_an_instance(estimator):
    with pytest.raises(TypeError, match="must be an instance"):
        choose_k(X, estimator)


def test_noise_in_many_features_neither_hides_nor_makes_clusters():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(60, 1000))
    assert choose_k(noise + np.arange(60)[:, None] % 3).best_k == 3
    assert choose_k(noise + rng.normal(size=(60, 1))).best_k == 1


def test_directions_with_a_low_silhouette_are_counted():
    rng = np.random.default_rng(0)
    rows = normalize(rng.normal(size=(5, 200))[np.arange(250) % 5] + 2.2 * rng.normal(size=(250, 200)))
    choice = choose_k(rows, KMeans(metric="cosine"), range(1, 8))
    assert choice.best_k == 5
    assert np.nanmax(choice.table["silhouette"]) < 0.2


def test_a_pipeline_is_judged_on_its_transformed_rows():
    wine = load_wine().data
    assert choose_k(wine, make_pipeline(StandardScaler(), KMeans()), range(1, 6)).best_k == 3
    blind = make_pipeline(FunctionTransformer(lambda rows: rows[:, -1:]), KMeans())
    beside_noise = np.column_stack([X, np.random.default_rng(0).normal(size=len(X))])
    assert choose_k(beside_noise, blind, range(1, 6)).best_k == 1


@pytest.mark.parametrize(("apart", "has_valley"), [(0, False), (2, False), (4, True)])
def test_two_normals_have_a_valley_only_beyond_two_deviations(apart, has_valley):
    normal = norm.ppf(np.linspace(0.001, 0.999, 500))
    positions = np.sort(np.concatenate([normal, normal + apart]))
    evidence = valley_evidence(positions, positions[:500], positions[500:])
    assert evidence > STRONG if has_valley else evidence < CLEAR


def test_the_cells_of_one_large_population_have_no_valleys():
    """Two cells alone have a waist where the others meet them."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 8))
    assert ValleyTest(rows, rng).join(rows.argmax(axis=1)).n_groups == 1
