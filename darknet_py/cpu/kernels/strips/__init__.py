"""Small layers: a thread takes a strip of rows through several kernels in its cache."""
