"""Follows objects from frame to frame, and counts them."""
