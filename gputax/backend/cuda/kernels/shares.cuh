// Applies a membership rule to a table of energies (n x k, rows `stride` apart); rule_pair and rule_row are
// generated from rules.py. Eight lanes take a row.
// With labels, it assigns. Without, it turns the energies into weighted pulls and adds up the costs.

KERNEL(256, 4) share(
    real* table, i64 n, i64 k, i64 stride, const real* weights, double excess,
    double* cost_sums, int* labels, real* costs, real* memberships) {
    const bool live = thread_place() / 8 < n;
    const i64 row = thread_place() / 8, count = live ? k : 0;
    const int lane = threadIdx.x % 8;
    real* line = table + row * stride;

    real least = INFINITE, total = 0, part, pull, factor, cost;
    int label = 0;
    for (int j = lane; j < count; j += 8)
        if (line[j] < least) least = line[j], label = j;
    lanes_least<8>(least, label);
    for (int j = lane; j < count; j += 8) {
        rule_pair(line[j], least, excess, part, pull);
        total += part;
        line[j] = labels ? part : pull;
    }
    total = lanes_sum<8>(total);
    if (!live) return;
    rule_row(least, total, excess, factor, cost);

    if (labels) {
        if (lane == 0) labels[row] = label, costs[row] = cost;
        for (int j = lane; memberships && j < k; j += 8) memberships[row * k + j] = line[j] / total;
    } else {
        const real weight = weights ? weights[row] : 1;
        if (lane == 0) cost_sums[row] += (double)weight * cost;
        for (int j = lane; j < k; j += 8) line[j] *= factor * weight;
    }
}
