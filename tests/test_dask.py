"""Worker processes on the loopback address."""

import os
import signal
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from gputax import KMeans
from gputax.data.chunked.dask_blocks import DaskBlocks
from tests.test_streaming import MODELS, WEIGHTS, X, check_against_resident

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
UNEVEN = da.from_array(X, ((0, 1, 2999, 0, 2000, 1000), (1, 2)))


@pytest.fixture(scope="module")
def client():
    where = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS in this process too
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **where) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_estimator(client, name):
    check_against_resident(name, UNEVEN)


@pytest.mark.slow
def test_weights_and_unknown_chunks(client):
    check_against_resident("gmm", UNEVEN[UNEVEN[:, 0] > 0], sample_weight=WEIGHTS)


def test_predict_is_lazy(client):
    def unread(chunk):
        raise AssertionError

    model = KMeans(4, random_state=0).fit(UNEVEN)
    assert model.transform(UNEVEN.map_blocks(unread, meta=X[:0])).shape == (6000, 4)
    labels, expected = model.predict(UNEVEN), model.predict(X)
    model.set_params(n_clusters=2).fit(X)
    assert_array_equal(labels.compute(), expected)


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    model, passes, each = KMeans(4, init=X[:4]), [], DaskBlocks.map_blocks
    before = model.fit(UNEVEN).cluster_centers_

    def killing(self, work):
        passes.append(work)
        if len(passes) == 5:
            (holder, *_) = client.who_has(self.chunks[1])[self.chunks[1].key]
            os.kill(client.run(os.getpid)[holder], getattr(signal, "SIGKILL", signal.SIGTERM))
        return each(self, work)

    monkeypatch.setattr(DaskBlocks, "map_blocks", killing)
    assert_array_equal(model.fit(UNEVEN).cluster_centers_, before)
    assert len(passes) > 6
    assert_allclose(before, KMeans(4, init=X[:4]).fit(X).cluster_centers_, rtol=1e-13)
    with pytest.raises(ValueError, match="NaN at row 3000"):
        model.fit(da.where(np.arange(6000)[:, None] == 3000, np.nan, UNEVEN))
