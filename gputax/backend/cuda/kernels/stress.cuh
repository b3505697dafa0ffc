// Backend.stress, with a warp for each row of the block; stress_terms is generated from stress.py.
// `axes` is the projection, AXES x n.

KERNEL(256, 1) stress(const real* block, i64 count, i64 n, i64 first, const real* axes, double scale, double exponent, double* out) {
    const i64 row = thread_place() / 32;
    if (row >= count) return;
    real own[AXES], sums[3 + AXES] = {};
    UNROLLED for (int a = 0; a < AXES; ++a) own[a] = axes[a * n + first + row];
    for (i64 j = threadIdx.x % 32; j < n; j += 32) {
        const real given = block[row * n + j] * (real)scale;
        real gaps[AXES], square = 0, weight, term, pull;
        UNROLLED for (int a = 0; a < AXES; ++a) gaps[a] = own[a] - axes[a * n + j], square = fma(gaps[a], gaps[a], square);
        stress_terms(given, sqrt(square), exponent, weight, term, pull);
        sums[0] += weight, sums[1] += term, sums[2] += weight * given * given;
        UNROLLED for (int a = 0; a < AXES; ++a) sums[3 + a] = fma(pull, gaps[a], sums[3 + a]);
    }
    UNROLLED for (int s = 0; s < 3 + AXES; ++s) {
        const double sum = lanes_sum<32>((double)sums[s]);
        if (threadIdx.x % 32 == 0) out[row * (3 + AXES) + s] = sum;
    }
}
