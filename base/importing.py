"""Imports the big libraries without the garbage collector's help."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def imported(name: str) -> ModuleType:
    """An import makes objects that last, and looking through them again and again takes a sixth of its time."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if not gc.get_freeze_count():  # what the program has frozen stays so
            gc.freeze()
            gc.unfreeze()  # now they are in the oldest generation, unvisited
        gc.enable()
