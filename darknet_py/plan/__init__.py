"""Turns layers into a list of ops, through a few plain passes. Any that only buys speed can be left out."""
