"""From a dataset as a labelling program exports it to a Darknet project."""
