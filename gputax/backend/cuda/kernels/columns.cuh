// Reductions down the columns of a matrix, in a fixed order.
// Thread t takes elements t, t + stride, t + 2 stride... The stride is a whole number of rows, so each
// thread stays in one column, and the output is a shorter matrix with the same columns.

// out is 2 x stride: the least values, then the greatest. A NaN gives -infinity and infinity.
KERNEL(256) extent(const real* values, i64 size, i64 stride, real* out) {
    const i64 first = thread_place();
    if (first >= stride) return;
    real low = INFINITE, high = -INFINITE;
    bool missing = false;
    _Pragma("unroll 8") for (i64 i = first; i < size; i += stride) {
        const real value = values[i];
        low = fmin(low, value), high = fmax(high, value), missing |= value != value;
    }
    out[first] = missing ? -INFINITE : low;
    out[stride + first] = missing ? INFINITE : high;
}

KERNEL(256) fold(const double* values, i64 size, i64 stride, double* out) {
    const i64 first = thread_place();
    if (first >= stride) return;
    double sum = 0;
    _Pragma("unroll 8") for (i64 i = first; i < size; i += stride) sum += values[i];
    out[first] = sum;
}
