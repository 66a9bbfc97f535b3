"""The ``check`` command's work: training's own check, then what only a closer look can tell."""
