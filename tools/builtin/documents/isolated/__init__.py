"""Code that runs in the worker process. It imports nothing from Handrail, so that the process starts quickly."""
