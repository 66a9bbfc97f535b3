"""One training run on several processes, which MPI has started."""
