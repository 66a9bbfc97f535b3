"""ONNX files, built from the list of ops. Nothing here runs a kernel or imports Numba."""
