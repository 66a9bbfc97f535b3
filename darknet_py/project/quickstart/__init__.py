"""A first run that needs no download: drawn shapes, and a small network that learns them."""
