"""`collections`. Every dict keeps its order."""

from collections import *  # noqa: F403

OrderedDict = dict  # type: ignore[assignment,misc]
