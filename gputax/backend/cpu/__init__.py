"""The passes on the CPU: NumPy and BLAS for small jobs, Numba for large ones."""
