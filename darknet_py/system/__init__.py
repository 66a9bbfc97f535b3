"""The machine: its files, memory, cores and caches. Nothing here knows about networks."""
