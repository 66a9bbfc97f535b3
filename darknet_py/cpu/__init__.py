"""The CPU back end: Numba kernels on explicit SIMD vectors, run by a pool of threads."""
