"""Runs exported files in their own runtimes, behind the same interface as a cfg with its weights."""
