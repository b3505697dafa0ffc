// What the searches share. passes/search.py explains slots, ids and groups.

constexpr int REMOVED = -1;  // the group of objects that are never found
constexpr int NO_GROUP = 0x7fffffff;  // the least of no groups

// The rule for ties: of equally near objects, the one with the least key wins. The key is the same from both
// ends of a pair and differs among the pairs of any one object, so the order of the offers does not matter.
// It must equal tie_key in passes/search.py.
DEVICE unsigned tie_key(int own_id, int other_id) { return own_id ^ other_id; }

// The nearest object that a query has seen so far.
struct Candidate {
    real distance = INFINITE;
    unsigned key = ~0u;
    int slot = -1;

    // Takes the other object if it is nearer, or as near and wins the tie.
    DEVICE void offer(real other_distance, unsigned other_key, int other_slot) {
        if (other_distance < distance || (other_distance == distance && other_key < key)) {
            distance = other_distance;
            key = other_key;
            slot = other_slot;
        }
    }

    // Leaves each of LANES neighbouring lanes with the best of their candidates.
    template <int LANES> DEVICE void reduce_lanes() {
        UNROLLED for (int step = LANES / 2; step; step /= 2) {
            const real other_distance = __shfl_xor_sync(ALL_LANES, distance, step);
            const unsigned other_key = __shfl_xor_sync(ALL_LANES, key, step);
            const int other_slot = __shfl_xor_sync(ALL_LANES, slot, step);
            offer(other_distance, other_key, other_slot);
        }
    }
};
