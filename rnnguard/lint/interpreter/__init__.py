"""Python's syntax, run on the values of `core`."""
