"""Sizes past 2^31. They take minutes and 10 GB, so they run only with --big."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputax
from tests.conftest import EMULATED

pytestmark = [pytest.mark.big, pytest.mark.parametrize("where", ["numpy"] if EMULATED else ["numpy", "cupy"])]


def line(n):
    return np.arange(n, dtype="f4")[:, None]


def test_square_matrix(where):
    matrix = gputax.distance.cdist(X := line(46_400), X, backend=where)
    assert_array_equal(matrix[[0, -2, -1]], abs(X[[0, -2, -1]] - X.T))


def test_condensed_matrix(where):
    assert gputax.distance.pdist(line(65_600), backend=where)[-6:].tolist() == [1, 2, 3, 1, 2, 1]


def test_rows_by_clusters(where):
    model = gputax.FuzzyCMeans(1024, m=2, init=line(1024), backend=where).fit(line(1024))
    shares = model.predict_proba(X := line(2_100_000) % 1024)
    assert_array_equal(shares[-3000:].argmax(axis=1), X[-3000:, 0])


@pytest.mark.parametrize("budget", ["64GB", "1GB"])
def test_rows_by_features(where, budget):
    X = np.zeros((34_000_000, 64), "f4")
    X[-100:] = 5
    with gputax.memory_budget(budget):
        model = gputax.KMeans(2, init=[[1] * 64, [4] * 64], backend=where).fit(X)
        assert np.flatnonzero(model.labels_).tolist() == list(range(len(X) - 100, len(X)))
        assert_allclose(model.cluster_centers_[:, -1], [0, 5])
        assert_allclose(gputax.PCA(1, backend=where).fit(X).mean_, 500 / len(X), rtol=1e-5)
