"""Formulas that are written once and compiled into both the CPU and the CUDA kernels.

Numba turns ``0.1 * x`` into float64, so every constant here is a float32.
"""
