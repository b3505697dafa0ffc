"""The arguments that the plots share: arrays, names and labels."""

import numpy as np

from gputax.backend import as_host
from gputax.data import ArrayLike, as_array, as_list
from gputax.validity.groups import Groups, Label


def as_host_floats(values: ArrayLike, name: str) -> np.ndarray:
    return as_host(as_array(values, name)).astype(float, copy=False)


def resolve_names(names: ArrayLike | None, count: int, owner: object = None) -> list[str]:
    """The names given; or else those of the features of `owner`, a model or a data frame; or 0, 1, 2..."""
    if names is None:
        names = getattr(owner, "feature_names_in_", getattr(owner, "columns", range(count)))
    if len(names) != count:
        raise ValueError(f"There must be {count} names, not {len(names)}.")
    return [str(name) for name in as_list(names, "names")]


def as_groups(labels: ArrayLike | None, n: int, noise: Label | None) -> Groups:
    """Without labels, the n rows are one group. With them, all may be noise."""
    if labels is None:
        return Groups.from_labels(np.zeros(n), n, min_clusters=1)
    return Groups.from_labels(labels, n, min_clusters=0, noise=noise)


def split_by_group(values: np.ndarray, groups: Groups) -> list[np.ndarray]:
    """Each group's rows of `values`."""
    return [values[rows] for rows in np.split(groups.order, groups.starts)[1:]]


def names_with_sizes(names: np.ndarray, sizes: np.ndarray) -> list[str]:
    return [f"{name} ({size:,})" for name, size in zip(names, sizes, strict=True)]
