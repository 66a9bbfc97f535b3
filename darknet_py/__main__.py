"""Runs the command line for ``python -m darknet_py``."""

from darknet_py.cli.main import main

main()
