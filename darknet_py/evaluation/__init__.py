"""Scores for a detector on labelled images."""
