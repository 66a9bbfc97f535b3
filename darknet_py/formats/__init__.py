"""Darknet's files, read and written. Nothing here knows about layers or devices."""
