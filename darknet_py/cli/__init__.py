"""The command line, and everything that prints. Commands import the library only when they run."""
