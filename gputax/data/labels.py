"""Numbers clusters in the order of their first rows, so that equal partitions get equal labels."""

import numpy as np

from gputax.backend import slices

NOISE = -1  # the label of rows in no cluster

_BLOCK_ROWS = 1 << 16


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """The labels renumbered from 0 as int32, but for noise: [7, 2, -1, 7, 5] becomes [0, 1, -1, 0, 2]."""
    n_labels = int(labels.max()) + 1
    order = _order_of_appearance(labels, n_labels)
    numbers = np.empty(n_labels, np.int32)  # those of absent labels are never read
    numbers[order] = np.arange(len(order))
    return renumber(labels, numbers)


def renumber(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers[labels]`, in which noise stays -1."""
    return np.append(numbers, np.int32(NOISE))[labels]


def appearance_numbers(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """The (n_clusters,) int32 array with which `renumber` gives `by_first_appearance(labels)`.

    Clusters without a row come last. `labels` may be a memmap of any length.
    """
    order = _order_of_appearance(labels, n_clusters)
    absent = np.delete(np.arange(n_clusters), order)
    return np.argsort(np.concatenate([order, absent])).astype(np.int32)


def _order_of_appearance(labels: np.ndarray, n_labels: int) -> np.ndarray:
    """The distinct labels, by their first rows. Blocks are read only until all `n_labels` have appeared."""
    first_rows = np.full(n_labels + 1, len(labels))
    first_rows[-1] = -1  # so noise never appears
    new_labels = []  # of each block
    n_seen = 0
    for block in slices(len(labels), _BLOCK_ROWS):
        rows = np.arange(block.start, block.stop)
        block_labels = labels[block]
        np.minimum.at(first_rows, block_labels, rows)
        new_labels.append(block_labels[first_rows[block_labels] == rows])
        n_seen += len(new_labels[-1])
        if n_seen == n_labels:
            break
    return np.concatenate(new_labels)
