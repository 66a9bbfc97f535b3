"""Kernels for small layers, in which a thread takes a strip of rows through several stages in its cache."""
