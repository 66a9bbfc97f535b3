"""What ``init`` chooses for a dataset, and why."""
