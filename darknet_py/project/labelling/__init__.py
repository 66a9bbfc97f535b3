"""Extends a dataset with a model's boxes: ``detect --save-labels``."""
