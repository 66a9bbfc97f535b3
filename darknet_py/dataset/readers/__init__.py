"""The readers of datasets: one for each format, and the steps that they share."""
