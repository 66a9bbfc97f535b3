"""The CUDA back end. Importing this package loads nothing, so ``probe`` works without numba-cuda."""
