"""Runs SciPy's and scikit-learn's own tests, from the installed packages, with gputax in their place.

Every failure must be explained in `peer_differences.txt`. This file is also the plugin that swaps the names.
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

import pytest

import gputax
from gputax.backend.metrics import METRICS

HERE = Path(__file__).resolve().parent
SCORES = ("silhouette_score", "silhouette_samples", "calinski_harabasz_score", "davies_bouldin_score")
# A module of tests, and our name for each name that it imports.
SUITES = {
    "scipy.spatial.tests.test_distance": {"cdist": "distance.cdist", "pdist": "distance.pdist"},
    "scipy.cluster.tests.test_hierarchy": {"linkage": "hierarchy.linkage"},
    "sklearn.cluster.tests.test_k_means": {"KMeans": "KMeans"},
    "sklearn.cluster.tests.test_hierarchical": {"AgglomerativeClustering": "AgglomerativeClustering"},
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
        session.perform_collect()
    for item in session.items:  # these tests look their own linkage up in a table while they are imported
        if item.module.__name__.endswith("test_hierarchy"):
            item.module.linkage = ours["linkage"]
    return True


def main():
    rules = [
        line.split("  # ")
        for line in (HERE / "peer_differences.txt").read_text().splitlines()
        if "  # " in line
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "peer_tests",
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore",
    ]
    command += [
        "-n",
        "auto",
        "--tb=no",
        "-rfE",
        "-k",
        "not sparse and not csr and not array_api",
        "--pyargs",
        *SUITES,
    ]
    environment = os.environ | {"PYTHONPATH": str(HERE), "COLUMNS": "400", "CI": ""}
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True
        ).stdout.splitlines()
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    unexplained = [
        line for line in failures if not any(re.search(pattern.strip(), line) for pattern, _ in rules)
    ]
    print(*unexplained, lines[-1], f"{len(unexplained)} failures are not explained", sep="\n")
    return bool(unexplained) or " passed" not in lines[-1]


if __name__ == "__main__":
    sys.exit(main())
