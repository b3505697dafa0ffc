"""The passes on CUDA: launch code here, kernels in `kernels/`."""
