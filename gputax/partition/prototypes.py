"""What the estimators with one centre per cluster share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state

from gputax.backend.inputs import as_parameter
from gputax.backend.moments import Array
from gputax.backend.selection import Job
from gputax.backend.table import Table, open_table
from gputax.checks import check_choice, check_clusters, check_count, check_number
from gputax.distance import cdist
from gputax.estimator import Estimator, generator
from gputax.partition import seeding
from gputax.partition.descent import Descent, Fit, is_better
from gputax.partition.relocation import relocated
from gputax.progress import Tick


class Prototypes(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    random_state: Any
    metric = "euclidean"

    def transform(self, X: Any) -> Array:
        """Distances from each row to each centre."""
        return self._distances(X)

    def _distances(self, X: Any) -> Array:
        array = self._read_to_apply(X)
        with self._opened(array, len(self.cluster_centers_)) as table:
            centres = self.cluster_centers_.astype(table.squarable(self.cluster_centers_).dtype)
            return table.deliver(cdist(table.values, centres, self.metric, backend=table.backend.name))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @contextmanager
    def _opened(self, array: Array, k: int, sample_weight: Any = None) -> Iterator[Table]:
        with open_table(array, self.backend, Job.of_clusters(len(array), array.shape[1], k)) as table:
            yield table.weighted(sample_weight)

    def _checked_k(self, array: Array) -> int:
        return check_clusters("n_clusters", self.n_clusters, len(array))

    def _descent(self, tick: Tick) -> Descent:
        max_iter, tol = check_count("max_iter", self.max_iter), check_number("tol", self.tol)
        return Descent(max_iter, tol, tick, spherical=self.metric == "cosine")

    def _starts(self, table: Table, k: int) -> Iterator[np.ndarray]:
        named = isinstance(self.init, str)
        if self.n_init == "auto":
            count = (
                10
                if callable(self.init) or (named and self.init == "random") or self.metric == "within"
                else 1
            )
        else:
            count = check_count("n_init", self.n_init)
        rng = generator(self.random_state)
        if named:
            seeders: dict[str, Callable[..., np.ndarray]] = {
                "auto": partial(relocated, spherical=self.metric == "cosine"),
                "k-means++": seeding.plus_plus,
                "random": seeding.random_rows,
            }
            seeder = seeders[check_choice("init", self.init, seeders)]
            yield from (seeder(table.squarable(), k, rng) for _ in range(count))
        elif callable(self.init):
            state = check_random_state(rng.integers(1 << 31))
            for _ in range(count):
                yield as_parameter(self.init(table.values, k, random_state=state), "init", (k, table.d))
        else:
            yield self._given_start(as_parameter(self.init, "init", (k, table.d)))

    def _given_start(self, centres: np.ndarray) -> np.ndarray:
        return centres

    def _best(self, table: Table, k: int, run: Callable[[Table, np.ndarray], Fit]) -> Fit:
        fits = (run(table.squarable(start), start) for start in self._starts(table, k))
        best = next(fits)
        for fit in fits:
            best = fit if is_better(fit.cost, best.cost) else best
        return best

    def _keep(self, table: Table, fit: Fit) -> None:
        self.cluster_centers_: np.ndarray = fit.centres
        self.labels_ = table.deliver(fit.labels)
        self.n_iter_ = fit.n_iter
        self.backend_ = table.backend.name

    def _warn_of(self, fit: Fit) -> None:
        if fit.too_few_rows:
            self._warn(
                f"found fewer distinct rows than n_clusters={self.n_clusters}, so some centres coincide."
            )
        if not fit.converged:
            self._warn_unconverged(self.max_iter)
