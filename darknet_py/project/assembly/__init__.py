"""Assembles the dataset of a new project: joins its sources, splits it, and writes its copies."""
