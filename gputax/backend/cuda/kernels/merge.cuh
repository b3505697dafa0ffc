// Merging in the condensed matrix of n rows; linkage_update is generated from linkages.py.
#include "candidate.cuh"

// A thread takes one merging pair (p, q) and one other cluster s. No thread reads what another writes.
KERNEL(256, 1) merge(
    real* matrix, i64 n, const int* ids, const int* groups, i64 m, const int* slots, i64 count,
    const int* mate_of, const real* sizes, double alpha_p, double alpha_q, double beta, double gamma) {
    const i64 pair = thread_place() / m, other = thread_place() % m;
    if (pair >= count || groups[other] == REMOVED) return;
    const int p = ids[slots[pair]], q = mate_of[slots[pair]], s = ids[other], t = mate_of[other];
    if (t >= 0 && s <= p) return;
    const auto between = [&](int i, int j) { return matrix[place_of(i, j, n)]; };
    const auto joined = [&](int i, int j, real from_i, real from_j, real size) {
        real value;
        linkage_update(from_i, from_j, between(i, j), sizes[i], sizes[j], size, alpha_p, alpha_q, beta, gamma, value);
        return value;
    };
    real value = joined(p, q, between(p, s), between(q, s), sizes[s]);
    // Between two unions: the one with the lower id forms first.
    if (t >= 0) value = joined(s, t, value, joined(p, q, between(p, t), between(q, t), sizes[t]), sizes[p] + sizes[q]);
    matrix[place_of(p, s, n)] = value;
}
