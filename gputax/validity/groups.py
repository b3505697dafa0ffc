"""Users' labels, checked and turned into runs of rows, one for each cluster."""

from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from gputax.data import ArrayLike, as_labels

Label: TypeAlias = int | float | str


class Groups(NamedTuple):
    """The k clusters of n rows, of which m are not noise."""

    names: np.ndarray  # (k,): the distinct labels, ascending
    codes: np.ndarray  # (n,): each row's cluster, as a position in `names`; -1 for noise
    sizes: np.ndarray  # (k,)
    order: np.ndarray  # (m,): the row numbers, cluster by cluster

    @classmethod
    def from_labels(
        cls, labels: ArrayLike, n: int, min_clusters: int = 2, noise: Label | None = None
    ) -> "Groups":
        """There must be n labels, none of them missing, and at least `min_clusters` besides `noise`."""
        labels = as_labels(labels, "labels")
        if labels.shape != (n,):
            raise ValueError(
                f"labels must have shape ({n},), one for each row, but its shape is {labels.shape}."
            )
        _check_none_missing(labels)
        is_member = ~is_noise(labels, noise)
        names, member_codes, sizes = np.unique(labels[is_member], return_inverse=True, return_counts=True)
        if len(names) < min_clusters:
            needed = "1 cluster is" if min_clusters == 1 else f"{min_clusters} clusters are"
            besides = "" if is_member.all() else " besides noise"
            raise ValueError(f"At least {needed} needed, but the labels name only {len(names)}{besides}.")
        codes = np.full(n, -1)
        codes[is_member] = member_codes
        narrow_codes = (codes + 1).astype(np.min_scalar_type(len(names)))  # NumPy sorts these in linear time
        return cls(names, codes, sizes, np.argsort(narrow_codes, kind="stable")[n - len(member_codes) :])

    @property
    def starts(self) -> np.ndarray:
        """(k,): where each cluster's run begins in `order`."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def members(self) -> np.ndarray:
        """(m,): the rows that are not noise, ascending."""
        return np.flatnonzero(self.codes >= 0)

    def without_noise(self) -> "Groups":
        """The same clusters, in a table that has only the `members`."""
        new_numbers = np.cumsum(self.codes >= 0) - 1
        return self._replace(codes=self.codes[self.members], order=new_numbers[self.order])


def is_noise(labels: np.ndarray, noise: Label | None) -> np.ndarray:
    """Which labels equal `noise`. Among labels of text, the number -1 also stands for "-1"."""
    if noise is None:
        return np.zeros(len(labels), bool)
    if isinstance(noise, bool) or not isinstance(noise, Real | str):
        raise ValueError(f"noise must be the label of the rows to leave out, such as -1; got {noise!r}.")
    if labels.dtype.kind in "UO":
        return (labels == noise) | (labels == str(noise))
    return labels == noise


def _check_none_missing(labels: np.ndarray) -> None:
    if labels.dtype.kind not in "fO":
        return
    is_nan = labels != labels
    is_none = labels == None  # noqa: E711
    missing = np.flatnonzero(is_nan | is_none)
    if len(missing):
        raise ValueError(f"The label of row {missing[0]} is missing.")
