"""Runs a model's code in a new CPython process that the operating system confines."""
