"""The walkthroughs run from the top, and are saved with clean outputs."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from support.processes import ROOT

FOLDER = ROOT / "notebooks"
# What each has to show for its text to be true. None of it depends on how the model words an answer.
SHOWN = {
    "01-the-loop": ["Order A-1042 is in a van", "2 requests · 1 call", "image/png"],
    "02-several-tools": ["Model · 2 calls", "3 requests · 2 calls", "Weather(city='Oslo', degrees=-3)"],
    "03-when-things-go-wrong": ["no tool named track_parcel", "Repaired", "attempt 3", "('limit', '')"],
    "04-approval": ["already approved by ann", "Edited and approved", "Rejected", "the result of fetch_url"],
    "05-choosing-a-model": ["Ollama does not answer", "SmolLM2-135M-Instruct", " right", "image/png"],
    "06-your-own-data": ["query_database(sql=", "[returns.md, page 1]", "120 in stock", "image/jpeg"],
    "07-your-own-agent": ["dan asked for", "Yes from ann", "('approved', [])", "['ann', 'bob'] done"],
}
SCRIPTED = "03-when-things-go-wrong"


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell["outputs"]]


def shown(notebook):
    """The outputs' text. A picture stands as its type."""
    bundles = [output.get("data") or {"text": output.get("text", "")} for output in outputs(notebook)]
    texts = [as_text(kind, "".join(value)) for bundle in bundles for kind, value in bundle.items()]
    return " ".join(" ".join(texts).split())


def as_text(kind, value):
    """Only HTML has tags. The `<` in a download's progress bar opens none."""
    if kind == "text/html":
        return re.sub(r"<[^>]+>", " ", value)
    return value if "text" in kind else kind


def executed(name, folder, change=lambda cells: cells):
    import nbclient
    import nbformat

    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    notebook.cells = change(notebook.cells)
    resources = {"metadata": {"path": shutil.copytree(FOLDER, folder / "notebooks")}}
    return nbclient.NotebookClient(notebook, timeout=1200, resources=resources).execute()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_is_saved_with_the_outputs_of_one_clean_run(path):
    notebook = json.loads(path.read_text("utf-8"))
    cells, text = code_cells(notebook), shown(notebook)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert [output for output in outputs(notebook) if "traceback" in output or output.get("name") == "stderr"] == []
    assert [words for words in SHOWN[path.stem] if words not in text] == []
    assert re.findall(r"/(?:tmp|home|root|Users|work|var)/\S*|widget-view", text) == []
    links = re.findall(r"\]\((?!https:)([^)#]+)", json.dumps([cell["source"] for cell in notebook["cells"]]))
    assert [link for link in links if not (FOLDER / link).exists()] == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name == SCRIPTED else pytest.mark.model) for name in SHOWN]
)
def test_it_runs_from_the_top(name, tmp_path):
    text = shown(executed(name, tmp_path))
    assert [words for words in SHOWN[name] if words not in text] == [], text


@pytest.mark.slow
def test_run_all_saves_plain_cards_and_no_path_of_this_machine(tmp_path):
    """This also runs the last walkthrough, with a script in place of its model."""
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    gate, leaky = folder / "07-your-own-agent.ipynb", folder / "leaky.ipynb"
    testing = "__import__('handrail.testing').testing"
    model = f"{testing}.ScriptedModel([{testing}.call('refund', order_id='A-1042', eur=800), 'Paid.'])"
    gate.write_text(gate.read_text("utf-8").replace('\\"local\\"', model), "utf-8")
    notebook = json.loads(gate.read_text("utf-8"))
    notebook["cells"] = [code_cells(notebook)[0] | {"source": "import os; os.getcwd()"}]
    leaky.write_text(before := json.dumps(notebook))

    done = subprocess.run([sys.executable, folder / "run_all.py", leaky, gate], capture_output=True, text=True)
    assert (done.returncode, leaky.read_text()) == (1, before) and "cell 1 names" in done.stdout, done.stderr
    test_it_is_saved_with_the_outputs_of_one_clean_run(gate)


@pytest.mark.vision
def test_the_photo_gets_its_boxes(tmp_path):
    def without_the_language_model(cells):
        *_, setup, drawing = code_cells({"cells": cells})
        setup.source = setup.source.partition("else:")[0]
        drawing.source += "\nprint(label, photo.getpixel((int(x1) + 1, int(y2) - 1)))"
        return [setup, drawing]

    assert re.search(r"\d% \(0, 255, 255\)", shown(executed("06-your-own-data", tmp_path, without_the_language_model)))
