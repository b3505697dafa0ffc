// Sweep.advance on the device, so that the host need not wait for each iteration.
// status holds: whether to halt, the steps taken, the last shift; then, per cluster, its shift or -1 if empty.

// A warp moves a centre to its mean.
KERNEL(256) move(const double* sums, i64 k, i64 d, i64 spherical, double deadband, real* centres, double* status) {
    const i64 j = thread_place() / 32;
    if (j >= k || status[0]) return;
    const double *own = sums + j * (1 + d), mass = own[0];
    real* centre = centres + j * d;
    const auto mean = [&](i64 f) { return centre[f] + (mass > 0 ? own[1 + f] / mass : 0); };

    double length = 1, shift = 0;
    if (spherical) {
        double squares = 0;
        for (i64 f = threadIdx.x % 32; f < d; f += 32) squares += mean(f) * mean(f);
        length = sqrt(lanes_sum<32>(squares));
    }
    for (i64 f = threadIdx.x % 32; f < d && length > 0; f += 32) {
        const double before = centre[f], moved = mean(f) / length;
        if (fabs(moved - before) <= deadband * fabs(moved)) continue;
        centre[f] = moved;
        shift += (centre[f] - before) * (centre[f] - before);
    }
    shift = lanes_sum<32>(shift);
    if (threadIdx.x % 32 == 0) status[3 + j] = mass > 0 ? shift : -1;
}

KERNEL(32) judge(i64 k, double threshold, double* status) {
    const bool halted = status[0];
    double shift = 0;
    int empty = 0;
    for (i64 j = threadIdx.x; j < k; j += 32) shift += fmax(status[3 + j], 0.0), empty += status[3 + j] < 0;
    shift = lanes_sum<32>(shift), empty = lanes_sum<32>(empty);
    if (threadIdx.x || halted) return;
    status[0] = empty || shift <= threshold, status[1] += 1, status[2] = shift;
}
