"""A k-d tree whose points move is kept on the host. Large batches of queries search a copy on the device."""

import numpy as np

from gputax.backend.cuda import search_programs
from gputax.backend.cuda.device import launch_threads
from gputax.backend.cuda.transfer import upload
from gputax.backend.numba.tree_search import TreeSearch
from gputax.backend.passes.kd_tree import LEAF_SIZE
from gputax.backend.runtime.arrays import Array, as_host

_MAX_POINTS_PER_QUERY = 32  # beyond it, copying the tree takes longer than searching it on the host


class CudaTreeSearch(TreeSearch):
    least_batch = 1 << 13  # fewer queries do not repay a launch

    def replace(self, slots: np.ndarray, points: Array, values: np.ndarray) -> None:
        super().replace(slots, as_host(points), values)

    def _search(self, slots: np.ndarray, distances: np.ndarray, neighbours: np.ndarray) -> None:
        if len(slots) < max(self.least_batch, len(self.ids) // _MAX_POINTS_PER_QUERY):
            super()._search(slots, distances, neighbours)
            return
        device_distances = upload(distances, self.dtype)
        device_neighbours = upload(neighbours)
        launch_threads(
            search_programs.tree_search(self.dtype, self.measure.metric, self.d, LEAF_SIZE, self.rule),
            "tree_nearest",
            len(slots),
            upload(self.points.tiles, self.dtype),
            len(self.ids),
            upload(self.tree.boxes, self.dtype),
            upload(self.tree.axes),
            upload(self.tree.cuts, self.dtype),
            self.n_leaves,
            upload(slots, np.int64),
            len(slots),
            upload(self.points.ids),
            upload(self.points.groups),
            upload(self.points.values, self.dtype),
            upload(self.tree.node_groups),
            device_distances,
            device_neighbours,
        )
        distances[...] = device_distances.get()
        neighbours[...] = device_neighbours.get()
