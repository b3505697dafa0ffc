// The sums behind Sammon's stress and its gradient, as `stress_sums` in projection/sammon.py defines them.
//
// For a pair at distance d in the data and e in the projection, a function generated from formulas/stress.py,
//   stress_terms(d, e, exponent, weight, stress, gradient_factor),
// gives weight = d^exponent, stress = weight (d - e)^2 and gradient_factor = weight (1 - d / e).
//
// Constants: AXES, the dimensions of the projection.

// The places in a row of `out`, and what each sums over the row's pairs.
constexpr int WEIGHT_SUM = 0;  // weight
constexpr int STRESS_SUM = 1;  // stress
constexpr int SQUARE_SUM = 2;  // weight d^2
constexpr int GRADIENT = 3;    // the first of AXES: gradient_factor x the pair's gap along the axis
constexpr int SUMS = GRADIENT + AXES;

// Takes those sums for each row of a block of the distance matrix.
//
//   block  in   (blocks, n)     the distances of the objects from `first_object` on to all n
//   axes   in   (AXES, n)       the projection, transposed
//   scale  in                   d is a distance of the block times this
//   out    out  (blocks, SUMS)
// Threads: a block takes a row, and its threads stride over the n objects.
KERNEL(BLOCK_SIZE, 1) stress(
    const real* __restrict__ block, i64 n, i64 first_object, const real* __restrict__ axes, double scale,
    double exponent, double* out) {
    const i64 row = blockIdx.x;
    real position[AXES];
    UNROLLED for (int a = 0; a < AXES; ++a) position[a] = axes[a * n + first_object + row];

    real sums[SUMS] = {};
#pragma unroll 4
    for (i64 other = threadIdx.x; other < n; other += BLOCK_SIZE) {
        const real distance = block[row * n + other] * (real)scale;
        real gaps[AXES];
        real projected_square = 0;
        UNROLLED for (int a = 0; a < AXES; ++a) {
            gaps[a] = position[a] - axes[a * n + other];
            projected_square = fma(gaps[a], gaps[a], projected_square);
        }

        real weight;
        real pair_stress;
        real gradient_factor;
        stress_terms(distance, sqrt(projected_square), exponent, weight, pair_stress, gradient_factor);
        sums[WEIGHT_SUM] += weight;
        sums[STRESS_SUM] += pair_stress;
        sums[SQUARE_SUM] += weight * distance * distance;
        UNROLLED for (int a = 0; a < AXES; ++a) {
            sums[GRADIENT + a] = fma(gradient_factor, gaps[a], sums[GRADIENT + a]);
        }
    }

    __shared__ real by_warp[BLOCK_SIZE / WARP_SIZE][SUMS];
    UNROLLED for (int s = 0; s < SUMS; ++s) {
        const real warp_sum = lanes_sum<WARP_SIZE>(sums[s]);
        if (lane_in_warp() == 0) by_warp[warp_in_block()][s] = warp_sum;
    }
    __syncthreads();
    if (threadIdx.x >= SUMS) return;
    double sum = 0;
    for (int warp = 0; warp < BLOCK_SIZE / WARP_SIZE; ++warp) sum += by_warp[warp][threadIdx.x];
    out[row * SUMS + threadIdx.x] = sum;
}
