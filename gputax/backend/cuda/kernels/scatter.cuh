// A scattered minimum. Floats take part by their bits, which order those that are not negative.
//
// Constants: WORD, the signed integer type of the values' size.

// target[places[i]] = min(target[places[i]], values[i]). A thread takes one of the n values.
KERNEL(BLOCK_SIZE) minimum_at(WORD* target, const int* places, const WORD* values, i64 n) {
    const i64 i = thread_in_grid();
    if (i >= n) return;
    WORD* least = target + places[i];
    if (values[i] < *least) atomicMin(least, values[i]);  // the test spares most threads the atomic
}
