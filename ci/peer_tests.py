"""Runs SciPy's and scikit-learn's own tests, from the installed packages, with gputax in their place.

Every failure must be explained in `peer_differences.txt`, and every line there must explain a failure.
Arguments go to pytest. This file is also the plugin that swaps the names.
"""

import inspect
import os
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import gputax
from gputax.formulas.metrics import METRICS

HERE = Path(__file__).resolve().parent
SCORES = ("silhouette_score", "silhouette_samples", "calinski_harabasz_score", "davies_bouldin_score")
FLOAT32_ACCURACY = 4 * float(np.finfo(np.float32).eps)
# A module of tests, and our name for each name that it imports.
SUITES = {
    "scipy.spatial.tests.test_distance": {"cdist": "distance.cdist", "pdist": "distance.pdist"},
    "scipy.cluster.tests.test_hierarchy": {"linkage": "hierarchy.linkage"},
    "sklearn.cluster.tests.test_k_means": {"KMeans": "KMeans"},
    "sklearn.cluster.tests.test_hierarchical": {"AgglomerativeClustering": "AgglomerativeClustering"},
    "sklearn.cluster.tests.test_hdbscan": {"HDBSCAN": "HDBSCAN"},
    "sklearn.cluster.tests.test_dbscan": {"DBSCAN": "DBSCAN"},
    "sklearn.mixture.tests.test_gaussian_mixture": {"GaussianMixture": "GaussianMixture"},
    "sklearn.decomposition.tests.test_pca": {"PCA": "PCA"},
    "sklearn.metrics.cluster.tests.test_unsupervised": {name: f"validity.{name}" for name in SCORES},
}


def by_name(function):
    """SciPy's tests also name a metric by its Python twin, as test_NAME or as the function itself."""

    def call(*arguments, **options):
        given = inspect.signature(function).bind(*arguments, **options)
        metric = given.arguments.get("metric", "euclidean")
        given.arguments["metric"] = name = getattr(metric, "__name__", metric).removeprefix("test_")
        if name not in METRICS:
            pytest.skip("gputax has no such metric")
        return function(*given.args, **given.kwargs)

    return call


def dbscan(X, sample_weight=None, **parameters):
    """scikit-learn's function of this name, which most of its tests of DBSCAN call."""
    model = gputax.DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session):
    """The names are swapped where the tests import them from, once the libraries have taken their own."""
    homes = ["scipy.spatial.distance", "sklearn.cluster", "sklearn.mixture", "sklearn.decomposition"]
    with pytest.MonkeyPatch.context() as patch:
        ours = {name: attrgetter(path)(gputax) for names in SUITES.values() for name, path in names.items()}
        ours |= {name: by_name(ours[name]) for name in ("cdist", "pdist")}
        for home in list(map(import_module, [*homes, "sklearn.metrics.cluster"])):
            for name in ours.keys() & vars(home).keys():
                patch.setattr(home, name, ours[name])
        patch.setattr("sklearn.cluster.dbscan", dbscan)
        session.perform_collect()
    for item in session.items:  # these tests look their own linkage up in a table while they are imported
        if item.module.__name__.endswith("test_hierarchy"):
            item.module.linkage = ours["linkage"]
    return True


def in_any_words(expect):
    """The type of an error or a warning must agree, but not its wording."""
    return lambda *arguments, match=None, **options: expect(*arguments, **options)


def assert_allclose_in_dtype(actual, desired, rtol=1e-7, **options):
    """SciPy always answers in float64, so its tolerances are finer than a float32 result can be."""
    if np.float32 in (np.asarray(actual).dtype, np.asarray(desired).dtype):
        rtol = max(rtol, FLOAT32_ACCURACY)
    np.testing.assert_allclose(actual, desired, rtol=rtol, **options)


def by_first_appearance(cut):
    def renumbered(*arguments, **options):
        _, firsts, labels = np.unique(cut(*arguments, **options), return_index=True, return_inverse=True)
        return firsts.argsort().argsort()[labels]

    return renumbered


@pytest.fixture(autouse=True)
def allow_for_differences_of_form(request, monkeypatch):
    """A waived test stops at its first difference. With these allowed for, it goes on to check the values."""
    monkeypatch.setattr(pytest, "raises", in_any_words(pytest.raises))
    monkeypatch.setattr(pytest, "warns", in_any_words(pytest.warns))
    name = request.node.originalname
    if request.module.__name__.endswith("test_distance") and name.endswith(("_float32", "dtype_equivalence")):
        monkeypatch.setattr(request.module, "assert_allclose", assert_allclose_in_dtype)
    if name == "test_agglomerative_clustering_with_distance_threshold":
        monkeypatch.setattr(request.module, "_hc_cut", by_first_appearance(request.module._hc_cut))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Puts the failing statement in pytest's line, so that a waiver covers no other statement of its test."""
    report = yield
    if report.failed and hasattr(report.longrepr, "reprcrash"):
        for entry in call.excinfo.traceback:
            if entry.name == item.originalname:
                statement = str(entry.statement)
                if statement.endswith("):"):  # `with pytest.raises(...):` says little without its body
                    statement += entry.frame.code.fullsource[entry.lineno + len(entry.statement)]
                crash = report.longrepr.reprcrash
                crash.message = " ".join(f"{statement} => {crash.message}".split())
    return report


def run_suites(arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "peer_tests", "-p", "no:cacheprovider"]
    command += ["-W", "ignore", "-n", "auto", "--tb=no", "-rfE", *arguments]
    command += ["-k", "not sparse and not csr and not array_api", "--pyargs", *SUITES]
    search_path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "COLUMNS": "800", "CI": ""}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout.splitlines()


def main():
    waivers = (HERE / "peer_differences.txt").read_text().splitlines()
    patterns = [line.split("  # ")[0].strip() for line in waivers if "  # " in line]
    lines = run_suites(sys.argv[1:])
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    unexplained = [line for line in failures if not any(re.search(pattern, line) for pattern in patterns)]
    unused = [pattern for pattern in patterns if not any(re.search(pattern, line) for line in failures)]
    for pattern in unused:
        print(f"No failure matches {pattern}")
    print(*unexplained, lines[-1], sep="\n")
    print(f"{len(unexplained)} failures are not explained, and {len(unused)} patterns explain none")
    return bool(unexplained or unused) or " passed" not in lines[-1]


if __name__ == "__main__":
    sys.exit(main())
