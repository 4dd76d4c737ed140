"""Lets `shutil.copy`, `copy2` and `copytree` write to the scratch folder on Linux.

They end by setting the copy's mode and times. The sandbox refuses that everywhere, because Landlock cannot limit it
to one folder. So a copy there has the mode and times of a new file. No limit depends on this.
"""

import os
import shutil
from collections.abc import Callable
from typing import Any


def skip_metadata_in(scratch: str) -> None:
    def skipping(copy_metadata: Callable[..., None]) -> Callable[..., None]:
        def wrapper(src: Any, dst: Any, *, follow_symlinks: bool = True) -> None:
            if not f"{os.path.realpath(os.fsdecode(dst))}/".startswith(f"{scratch}/"):
                copy_metadata(src, dst, follow_symlinks=follow_symlinks)

        return wrapper

    vars(shutil).update(copymode=skipping(shutil.copymode), copystat=skipping(shutil.copystat))
