"""The training run: its checks, its loop, and the files that it writes."""
