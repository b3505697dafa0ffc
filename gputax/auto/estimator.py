"""`AutoClustering`: samples the data, has the search choose on that sample, and labels all rows."""

import math
import warnings
from numbers import Integral
from types import ModuleType
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gputax.auto import reasons
from gputax.auto.sample import CENTRE_METRICS, Sample, draw_ids
from gputax.auto.search import Candidate, CandidateSearch, one_centre
from gputax.backend import Array, Job, entry_point, move_to, slices, store
from gputax.checks import check_clusters
from gputax.data import (
    NOISE,
    ArrayLike,
    DenseDataset,
    DistanceSource,
    appearance_numbers,
    check_option_labels,
    check_out,
    open_distances,
    takes_mixed_columns,
)
from gputax.estimator import DistanceEstimator, Seed, StreamingEstimator, random_generator
from gputax.fitted_rows import FittedRows, nearest_fitted
from gputax.progress import progress
from gputax.state import Saved, saves

_SAMPLE_ROWS = 10_000
_MATRIX_ROWS = 2500  # of a sample that is held as a matrix of distances
_MIN_ROWS = 10  # fewer cannot show a gap
_TYPICAL_GROUPS = 8  # for the choice of a backend


@saves(
    Saved("labels_", optional=True),
    Saved("n_clusters_"),
    Saved("method_"),
    Saved("estimator_", "the chosen model"),
    Saved("reason_"),
    Saved("candidates_"),
    Saved("owners", "the group of each of its clusters, or else of each exemplar", "o", attribute="_owners"),
    Saved("exemplar_ids", "the rows from which new ones are measured", "m", attribute="_exemplar_ids"),
    Saved("reach", "a row that is farther from every exemplar is noise", attribute="_reach"),
    Saved("fitted_rows", "the exemplars", optional=True, attribute="_fitted_rows", record=FittedRows),
)
class AutoClustering(ClusterMixin, StreamingEstimator, DistanceEstimator):
    """Find groups of any shape, choosing the method and the number of groups by evidence.

    It tries k-means, Gaussian mixtures, cuts of the spanning tree and spectral clustering. Two groups count
    as apart only if a gap or a valley of low density lies between them, so one population gets one group,
    whatever its shape. Columns in larger units count for more, so standardise them first if their units
    differ.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of groups. Given a number, the fit returns exactly that many, and chooses only the method.
    metric : str, default="euclidean"
        A metric of `gputax.distance`, or "precomputed". Mixtures are tried only under "euclidean". Under
        metrics other than that and "cosine", k-medoids stands in for k-means.
    metric_params : dict, optional
        The metric's options, such as ``{"p": 3}``, as in `gputax.distance.pdist`.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the sample and the methods' starts.
    verbose : bool, default=False
        Show a progress bar.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute. "auto" takes the GPU for data that lies there, or is large enough to gain.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        The group of each row, from 0. If `n_clusters` is "auto" and there are groups, a row that lies far
        outside all of them is noise, with the label -1. It is a CuPy array if X lay on a GPU.
    n_clusters_ : int
        The number of groups. 1 means that no structure was found.
    method_ : str
        The chosen method: "kmeans", "kmedoids", "gmm", "mst" or "spectral"; "none" for one group.
    estimator_ : estimator
        The chosen model, fitted to the sample; for one group, a single centre. It has its own numbering, and
        may have more clusters, which were joined. Under metrics other than "euclidean" and "cosine" it was
        fitted to the sample's distances.
    reason_ : str
        What was found and on what evidence, in a few sentences.
    candidates_ : list of dict
        What was tried, in order. Each has the "method" and its "options"; "n_pieces", its number of
        clusters; "n_apart", the groups that are left when pieces without a gap or valley are joined;
        "evidence", the least between two of those, where 1 is proof and 3 the most, or None; "links_cut", the
        share of a group's links to nearest neighbours that leave it; a "score", which ranks candidates with
        equally many groups; and whether it was "chosen".
    backend_ : str
        Where the rows were labelled: "numpy" or "cupy".
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : object ndarray of shape (n_features,)
        The names of the columns, if X was a frame that has them.

    See Also
    --------
    HDBSCAN : Leaves the rows between dense groups unlabelled.
    KMeans : Faster, if the groups are round and their number is known.

    Notes
    -----
    The choice is made on at most 10,000 rows, or 2,500 under metrics other than "euclidean" and "cosine".

    Examples
    --------
    >>> import gputax
    >>> from sklearn.datasets import make_circles
    >>> X, _ = make_circles(400, factor=0.4, noise=0.03, random_state=0)
    >>> model = gputax.AutoClustering(random_state=0).fit(X)
    >>> model.n_clusters_, model.method_
    (2, 'mst')
    """

    _exemplar_ids: np.ndarray
    _fitted_rows: FittedRows | None

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend

    @entry_point
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Choose a method and a number of groups, and label the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, on the host or on a GPU. A memmap, or a Zarr, HDF5 or Dask array, may exceed memory.
            Under "precomputed", a square or condensed matrix of dissimilarities.
        y : None
            Ignored; scikit-learn's pipelines pass it.

        Returns
        -------
        AutoClustering
            This estimator, fitted.

        Examples
        --------
        >>> import gputax
        >>> gputax.AutoClustering(2).fit([[0], [1], [2], [10], [11], [12]]).labels_.tolist()
        [0, 0, 0, 1, 1, 1]
        """
        if self.n_clusters != "auto" and not isinstance(self.n_clusters, Integral):
            raise ValueError(f"n_clusters must be 'auto' or a whole number; got {self.n_clusters!r}.")
        rng = random_generator(self.random_state)
        if self._streams:
            self._fit_rows(X, rng)
        else:
            self._fit_distances(X, rng)
        return self

    @entry_point
    def predict(self, X: ArrayLike, *, out: ArrayLike = None) -> Array:
        """Label rows by the chosen model, or if that has no centres, by the nearest fitted row.

        As in `labels_`, a row that lies far outside all the groups may get -1.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. Those that do not fit in memory are streamed. Under "precomputed", the dissimilarities
            from each new object to all the fitted ones.
        out : int32 or int64 array of shape (n_samples,), optional
            Where the labels go, such as a memmap.

        Returns
        -------
        int32 array of shape (n_samples,)
            The labels, or `out`. It is a CuPy array if X lies on a GPU, and a lazy one if X is Dask's.

        Examples
        --------
        >>> import gputax
        >>> model = gputax.AutoClustering(2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.predict([[9], [4]]).tolist()
        [1, 0]
        """
        check_is_fitted(self)
        if self._streams:
            return self._map_rows(X, type(self)._labels, None, out, np.int32)
        nearest = nearest_fitted(self, X, columns=self._exemplar_ids)
        labels = self._owners_within_reach(nearest.distances[:, 0], nearest.indices[:, 0])
        if out is None:
            return move_to(labels, nearest.device)
        store(check_out(out, labels.shape, "i", []), ..., labels)
        return out

    @property
    def _streams(self) -> bool:
        """Whether X is a plain matrix of numbers, which may be read in blocks."""
        return self.metric != "precomputed" and not takes_mixed_columns(self.metric)

    @property
    def _uses_estimator(self) -> bool:
        """Whether the chosen model's `predict` labels rows. If not, their nearest exemplar does."""
        return self.method_ in ("kmeans", "gmm")

    def _job(self, n: int, d: int) -> Job:
        return Job(rows=n, work=n * d * _TYPICAL_GROUPS, numbers=n * (d + 1))

    def _count(self, n: int) -> int | None:
        """The number of groups that was asked for, if any."""
        return None if isinstance(self.n_clusters, str) else check_clusters("n_clusters", self.n_clusters, n)

    def _fit_rows(self, X: ArrayLike, rng: np.random.Generator) -> None:
        array = self._validate_source(X, reset=True)
        options = self.metric_params or {}
        check_option_labels(X, options)
        n = array.shape[0]
        k = self._count(n)
        with self._open_dataset(array, labels=True) as dataset:
            if self.metric in CENTRE_METRICS and not options:
                ids = draw_ids(n, _SAMPLE_ROWS, k, rng)
                rows = dataset.take_rows(ids)
                self._choose(Sample.of_rows(ids, rows, self.metric), n, k, rng)
                self._fitted_rows = FittedRows(rows[np.searchsorted(ids, self._exemplar_ids)], {}, None)
            else:
                ids = draw_ids(n, _MATRIX_ROWS, k, rng)
                with open_distances(dataset.take_rows(ids), self.metric, options, self.backend) as source:
                    self._choose(Sample.of_distances(ids, source, np.arange(len(ids))), n, k, rng)
                    self._fitted_rows = FittedRows.of(source, np.searchsorted(ids, self._exemplar_ids))
            self.backend_ = dataset.backend_name
            self.labels_ = dataset.output_labels(None, self._detached(type(self)._labels))

    def _fit_distances(self, X: ArrayLike, rng: np.random.Generator) -> None:
        with self._open_distances(X) as source:
            k = self._count(source.n)
            ids = draw_ids(source.n, _MATRIX_ROWS, k, rng)
            self._choose(Sample.of_distances(ids, source, ids), source.n, k, rng)
            self._fitted_rows = FittedRows.of(source, self._exemplar_ids)
            self.backend_ = source.backend.name
            self.labels_ = source.as_output(
                self._owners_within_reach(*_nearest_among(source, self._exemplar_ids))
            )

    def _choose(self, drawn: Sample, n: int, k: int | None, rng: np.random.Generator) -> None:
        """Set all that the fit gives, but for the labels and the exemplars' rows."""
        n_distinct = len(drawn.distinct())
        if k and k > n_distinct:
            among = "X has" if len(drawn.ids) == n else f"a sample of {len(drawn.ids):,} rows of X has"
            raise ValueError(f"n_clusters={k} is more than the {n_distinct} distinct rows that {among}.")
        sample = drawn.without_outliers(k or 1, self.backend)

        winner = None
        tried: list[Candidate] = []
        if k == 1:
            reason = "One group, as asked."
        elif n_distinct == 1:
            reason = "One group: no two rows differ."
        elif k is None and n < _MIN_ROWS:
            reason = f"One group: {n} rows are too few to show a gap."
        else:
            # Most candidates are wrong for the data, so that they do not converge is no news.
            with progress(self.verbose, "AutoClustering", "candidates") as tick, warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                search = CandidateSearch(sample, rng, self.backend, tick)
                winner = search.with_count(k) if k else search.without_count()
            tried = search.tried
            reason = reasons.why(winner, bool(k)) if winner else reasons.no_groups(len(tried))

        self.reason_ = reason + reasons.basis(n, len(drawn.ids), len(drawn.ids) - len(sample.ids))
        self.candidates_ = [reasons.describe(each, winner) for each in tried]
        self.n_clusters_ = winner.n_groups if winner else 1
        self.method_ = winner.setting.method if winner else "none"
        self.estimator_ = winner.fitted_estimator() if winner else one_centre(sample, self.backend)
        self._set_rule(sample, winner, is_whole=len(drawn.ids) == n)
        finds_noise = winner is not None and k is None
        exemplars = np.searchsorted(sample.ids, self._exemplar_ids)
        self._reach = sample.reach(exemplars, self.metric, self.backend) if finds_noise else math.inf

    def _set_rule(self, sample: Sample, winner: Candidate | None, is_whole: bool) -> None:
        """Set how rows get their groups: by the chosen model's `predict`, or by their nearest exemplar."""
        if winner is None:
            self._exemplar_ids = sample.ids[:1]
            self._owners = np.zeros(1, np.int32)
            return
        if self._uses_estimator:
            places = sample.landmarks(winner.pieces)
        elif self.method_ == "kmedoids":
            places = self.estimator_.medoid_indices_
        else:
            places = sample.distinct() if is_whole else sample.condensed(winner.labels, self.backend)
        self._exemplar_ids = sample.ids[places]
        numbers = appearance_numbers(winner.labels, winner.n_groups)
        self._owners = numbers[winner.owners if self._uses_estimator else winner.labels[places]]

    def _labels(self, block: DenseDataset) -> Array:
        assert self._fitted_rows is not None
        distances, indices = self._fitted_rows.nearest(block.values, self.metric, block.backend.name)
        places = self.estimator_.predict(block.values) if self._uses_estimator else indices[:, 0]
        return self._owners_within_reach(distances[:, 0], places, block.backend.xp)

    def _owners_within_reach(self, distances: Array, places: Array, xp: ModuleType = np) -> Array:
        """The groups of rows at these distances from their nearest exemplars. `places` index `_owners`."""
        labels = xp.asarray(self._owners)[xp.asarray(places)]
        labels[xp.asarray(distances) > self._reach] = NOISE
        return labels


def _nearest_among(source: DistanceSource, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each object of the source, the distance to its nearest among `ids`, and that one's place."""
    backend = source.backend
    distance_rows = source.distance_rows(np.arange(source.n), ids)
    distances = np.empty(source.n)
    places = np.empty(source.n, np.intp)
    for rows in slices(source.n, backend.scratch // len(ids)):
        block = distance_rows(rows)
        distances[rows] = backend.to_host(block.min(axis=1))
        places[rows] = backend.to_host(block.argmin(axis=1))
    return source.to_user_units(distances), places
