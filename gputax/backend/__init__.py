"""The fused passes that every algorithm is written against, on the CPU and on CUDA."""
