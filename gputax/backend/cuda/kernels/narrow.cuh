// Few features and clusters: one pass that reads each row once and keeps every cluster's sums in registers.
// K clusters of shape FORM in D features; under the HARD rule a row belongs to its nearest centre alone.

constexpr int SCALES = FORM == 0 ? 0 : FORM == 1 ? D : D * D;         // in a factor, and in stored second moments
constexpr int SECONDS = FORM == 2 ? D * (D + 1) / 2 : SCALES;         // second moments that are summed
constexpr int SUMS = 1 + D + SECONDS, STORED = 1 + D + SCALES;

struct Model {
    real centres[K][D], factors[K][SCALES + 1], offsets[K];
};

DEVICE const Model& shared_model(const real* centres, const real* factors, const real* offsets) {
    __shared__ Model model;
    for (int j = threadIdx.x; j < K; j += blockDim.x) {
        for (int f = 0; f < D; ++f) model.centres[j][f] = centres[j * D + f];
        for (int f = 0; f < SCALES; ++f) model.factors[j][f] = factors[j * SCALES + f];
        model.offsets[j] = FORM ? offsets[j] : 0;
    }
    __syncthreads();
    return model;
}

struct Sharing {
    real shares[K], pulls[K], total, factor, cost;
    int label;
};

DEVICE Sharing share_row(const real* x, const Model& model, real excess) {
    real energies[K], least;
    Sharing row = {};
    UNROLLED for (int j = 0; j < K; ++j) {
        real energy = 0;
        UNROLLED for (int a = 0; a < D; ++a) {
            real white = FORM == 2 ? 0 : x[a] - model.centres[j][a];
            if constexpr (FORM == 1) white *= model.factors[j][a];
            if constexpr (FORM == 2) {
                UNROLLED for (int b = 0; b <= a; ++b)
                    white = fma(model.factors[j][a * D + b], x[b] - model.centres[j][b], white);
            }
            energy = fma(white, white, energy);
        }
        energies[j] = FORM ? energy + model.offsets[j] : energy;
        if (j == 0 || energies[j] < least) least = energies[j], row.label = j;
    }
#if HARD
    row.cost = least;
#else
    UNROLLED for (int j = 0; j < K; ++j) {
        rule_pair(energies[j], least, excess, row.shares[j], row.pulls[j]);
        row.total += row.shares[j];
    }
    rule_row(least, row.total, excess, row.factor, row.cost);
#endif
    return row;
}

DEVICE void add_row(const real* x, real weight, const Model& model, real excess, real (&sums)[K][SUMS], real& cost) {
    const Sharing row = share_row(x, model, excess);
    if (!HARD) cost += row.cost * weight;
    UNROLLED for (int j = 0; j < K; ++j) {
        const real pull = HARD ? (j == row.label ? weight : 0) : row.pulls[j] * (row.factor * weight);
        sums[j][0] += pull;
        UNROLLED for (int a = 0; a < D; ++a) {
            const real gap = x[a] - model.centres[j][a];
            sums[j][1 + a] = fma(pull, gap, sums[j][1 + a]);
            if constexpr (FORM > 0) {
                UNROLLED for (int b = FORM == 1 ? a : 0; b <= a; ++b) {
                    real& second = sums[j][1 + D + (FORM == 1 ? 0 : a * (a + 1) / 2) + b];
                    second = fma(pull * gap, x[b] - model.centres[j][b], second);
                }
            }
        }
    }
}

// Block b writes its K x STORED sums and its cost to partial[b]; upper triangles are left as they are.
KERNEL(128, 2) narrow_moments(
    const real* __restrict__ X, i64 n, const real* __restrict__ weights,
    const real* centres, const real* factors, const real* offsets, double excess, double* partial) {
    const Model& model = shared_model(centres, factors, offsets);
    real sums[K][SUMS] = {};
    real cost = 0;
    for (i64 first = thread_place() * BATCH; first + BATCH <= n; first += thread_count() * BATCH) {
        real x[BATCH * D];
        UNROLLED for (int i = 0; i < D; ++i) {  // BATCH rows are D aligned runs
            const Run<BATCH> run = ((const Run<BATCH>*)(X + first * D))[i];
            UNROLLED for (int e = 0; e < BATCH; ++e) x[i * BATCH + e] = run.at[e];
        }
        UNROLLED for (int r = 0; r < BATCH; ++r) add_row(x + r * D, weights ? weights[first + r] : 1, model, excess, sums, cost);
    }
    if (const i64 last = n / BATCH * BATCH + thread_place(); BATCH > 1 && last < n)
        add_row(X + last * D, weights ? weights[last] : 1, model, excess, sums, cost);

    __shared__ double by_warp[4][K * SUMS + 1];
    UNROLLED for (int s = 0; s <= K * SUMS; ++s) {
        const double sum = lanes_sum<32>(s == K * SUMS ? cost : sums[s / SUMS % K][s % SUMS]);
        if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32][s] = sum;
    }
    __syncthreads();
    for (int s = threadIdx.x; s <= K * SUMS; s += blockDim.x) {
        int place = s % SUMS;
        if (FORM == 2 && place > D) {
            int a = 0, b = place - 1 - D;
            while (b > a) b -= ++a;
            place = 1 + D + a * D + b;
        }
        const double sum = by_warp[0][s] + by_warp[1][s] + by_warp[2][s] + by_warp[3][s];
        partial[(i64)blockIdx.x * (K * STORED + 1) + s / SUMS * STORED + place] = sum;
    }
}

KERNEL(128, 2) narrow_assign(
    const real* __restrict__ X, i64 n, const real* centres, const real* factors, const real* offsets, double excess,
    int* labels, real* costs, real* memberships) {
    const Model& model = shared_model(centres, factors, offsets);
    for (i64 i = thread_place(); i < n; i += thread_count()) {
        const Sharing row = share_row(X + i * D, model, excess);
        labels[i] = row.label, costs[i] = row.cost;
        if (HARD || !memberships) continue;
        UNROLLED for (int j = 0; j < K; ++j) memberships[i * K + j] = row.shares[j] / row.total;
    }
}
