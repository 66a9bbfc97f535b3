"""Measures where a network's time goes, on any device."""
