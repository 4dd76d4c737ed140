"""Source that runs inside the sandbox, never in Handrail. It supplies what models use and Monty lacks.

A module `for_NAME` answers `import NAME`. All of them keep to Monty's subset of Python.
"""
