"""Exported files as models: each runs in its own runtime, under the code that serves a cfg."""
