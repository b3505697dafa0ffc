// The sums of hard clusters, in fixed point. Integers add exactly and in any order, so atomics give the same
// bits on every run, and only rows that change cluster need touch them.
// tallies[replica][word][cluster][column]: column 0 is the mass, the rest the weighted features.
// A term is scaled to under `base`; each later word holds the next digit in that base.

KERNEL(256) transfer(
    const real* X, i64 n, i64 d, const real* weights, const double* scales, double base, i64 k, i64 replicas,
    const int* labels, int* counted, u64* tallies) {
    const i64 row = thread_place(), size = k * (1 + d);
    const int lane = threadIdx.x % 32, to = row < n ? labels[row] : 0, from = row < n ? counted[row] : 0;
    if (to != from) counted[row] = to;
    tallies += blockIdx.x % replicas * WORDS * size;
    for (unsigned moved = __ballot_sync(WARP, to != from); moved; moved &= moved - 1) {
        const int who = __ffs(moved) - 1, gains = __shfl_sync(WARP, to, who), loses = __shfl_sync(WARP, from, who);
        const i64 mover = row - lane + who;
        for (i64 column = lane; column <= d; column += 32) {
            double rest = (column ? X[mover * d + column - 1] : 1) * scales[column] * (weights ? weights[mover] : 1);
            for (int word = 0; word < WORDS && rest != 0; ++word) {
                const i64 digit = rest;
                rest = (rest - digit) * base;
                if (!digit) continue;
                atomicAdd(tallies + word * size + gains * (1 + d) + column, (u64)digit);
                if (loses >= 0) atomicAdd(tallies + word * size + loses * (1 + d) + column, (u64)-digit);
            }
        }
    }
}

DEVICE double tallied(const u64* tallies, i64 place, i64 size, i64 replicas, double base) {
    double sum = 0;
    for (int word = WORDS - 1; word >= 0; --word) {
        u64 digits = 0;
        for (i64 replica = 0; replica < replicas; ++replica) digits += tallies[(replica * WORDS + word) * size + place];
        sum = sum / base + (i64)digits;
    }
    return sum;
}

// The tallies as moments about the centres, one thread for each.
KERNEL(256) collect(
    const u64* tallies, i64 d, const double* scales, double base, i64 k, i64 replicas, const real* centres, double* sums) {
    const i64 place = thread_place(), size = k * (1 + d), j = place / (1 + d), column = place % (1 + d);
    if (place >= size) return;
    const double mass = tallied(tallies, place - column, size, replicas, base) / scales[0];
    const double sum = tallied(tallies, place, size, replicas, base) / scales[column];
    sums[place] = column ? sum - mass * centres[j * d + column - 1] : mass;
}

// costs[row] = |X[row] - centres[labels[row]]|^2. Eight lanes take a row.
KERNEL(256) own_costs(const real* X, i64 n, i64 d, const real* centres, const int* labels, real* costs) {
    const i64 row = lesser(thread_place() / 8, n - 1);
    real sum = 0;
    for (i64 f = threadIdx.x % 8; f < d; f += 8) {
        const real gap = X[row * d + f] - centres[labels[row] * d + f];
        sum = fma(gap, gap, sum);
    }
    sum = lanes_sum<8>(sum);
    if (thread_place() == 8 * row) costs[row] = sum;
}
