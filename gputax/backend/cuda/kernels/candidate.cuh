// The best object so far in a search; search.py gives the order.

constexpr int REMOVED = -1;

struct Candidate {
    real value = INFINITE;
    unsigned key = ~0u;
    int slot = -1;

    DEVICE void offer(real other, unsigned other_key, int other_slot) {
        if (other < value || (other == value && other_key < key)) value = other, key = other_key, slot = other_slot;
    }

    // Leaves every lane of each group of LANES with the group's best.
    template <int LANES> DEVICE void share() {
        UNROLLED for (int step = LANES / 2; step; step /= 2) {
            const real other = __shfl_xor_sync(WARP, value, step);
            const unsigned other_key = __shfl_xor_sync(WARP, key, step);
            offer(other, other_key, __shfl_xor_sync(WARP, slot, step));
        }
    }
};
