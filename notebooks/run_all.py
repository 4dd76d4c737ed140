"""Runs the walkthroughs, and saves each with its outputs.

    uv run --extra vision python notebooks/run_all.py [NOTEBOOK ...]

A walkthrough is left as it was if a cell fails, or if an output names a folder of this machine.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

FOLDER = Path(__file__).absolute().parent
LOCAL_FOLDERS = (FOLDER.parent, Path.home(), tempfile.gettempdir(), sys.prefix)
TEXT = ("text/plain", "text/html")
# Widgets cannot be read without their kernel, so the saved cards are the plain ones.
NO_WIDGETS = "--IPKernelApp.exec_lines=import sys; sys.modules.update(anywidget=None, ipywidgets=None)"


def run(path: Path) -> str | None:
    """Return what is wrong, or None once the notebook is saved."""
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": 3600, "record_timing": False, "coalesce_streams": True, "extra_arguments": [NO_WIDGETS]}
    try:
        NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}, **options).execute()
    except CellExecutionError as error:
        return str(error)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # Progress bars and warnings belong to this machine, so they go to the terminal.
        sys.stderr.writelines(output.text for output in cell.outputs if output.get("name") == "stderr")
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        texts = [output.get("text") or output.get("data", {}).get(kind, "") for output in cell.outputs for kind in TEXT]
        if named := [folder for folder in LOCAL_FOLDERS if any(f"{folder}{os.sep}" in text for text in texts)]:
            return f"The output of cell {cell.execution_count} names {named[0]}."
    nbformat.write(notebook, path)
    return None


if __name__ == "__main__":
    failed = False
    for path in map(Path, sys.argv[1:] or sorted(FOLDER.glob("*.ipynb"))):
        problem = run(path)
        print(f"{path.name}: {problem or 'saved'}", flush=True)
        failed |= bool(problem)
    sys.exit(failed)
