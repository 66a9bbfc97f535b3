"""From a labelled dataset to a project that is ready to train: ``init``, ``check`` and ``quickstart``."""
