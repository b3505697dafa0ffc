"""What the compiled searches share: which slots a query may find, and which of them is the best so far."""

import numpy as np

from gputax.backend.numba.simd import (
    Lanes,
    Matrix,
    bitmask,
    inlined,
    lane,
    load_row,
    register_jitable,
    trailing_zeros,
)
from gputax.backend.numba.tiles import at
from gputax.backend.passes.search import REMOVED, tie_key

register_jitable(tie_key)


@inlined
def is_nearer(
    distance: float, slot: int, best_distance: float, best_slot: int, ids: np.ndarray, own_id: int
) -> bool:
    """Whether `slot` displaces `best_slot`, which is -1 while nothing has been found."""
    if distance != best_distance:
        return distance < best_distance
    return best_slot < 0 or tie_key(own_id, ids[at(slot)]) < tie_key(own_id, ids[at(best_slot)])


@inlined
def eligible_slots(groups: Matrix, first_slot: int, own_group: int, width: int) -> np.uint64:
    """A bit for each of `width` slots from `first_slot` on: set unless it is removed or in `own_group`."""
    their_groups = load_row(groups, 0, first_slot, width)
    return ~(bitmask(their_groups == own_group) | bitmask(their_groups == REMOVED))


@inlined
def best_candidate(
    distances: Lanes,
    first_lane: int,
    first_slot: int,
    candidates: np.uint64,
    ids: np.ndarray,
    own_id: int,
    best_distance: float,
    best_slot: np.intp,
) -> tuple[float, np.intp]:
    """The best distance and slot, after some candidates have been compared with the best so far.

    Bit c of `candidates` stands for slot `first_slot + c`, whose distance is in lane `first_lane + c`.
    """
    while candidates:
        c = np.intp(trailing_zeros(candidates))
        candidates &= candidates - np.uint64(1)  # clears that bit
        distance = lane(distances, first_lane + c)
        slot = first_slot + c
        if is_nearer(distance, slot, best_distance, best_slot, ids, own_id):
            best_distance = distance
            best_slot = slot
    return best_distance, best_slot
