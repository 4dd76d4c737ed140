"""The card in JupyterLab, under a real mouse. Screenshots go into each test's temporary folder."""

import json

import pytest

from handrail import Agent, tool
from handrail.testing import ScriptedModel
from support.jupyter import jupyterlab
from support.processes import until

pytestmark = pytest.mark.browser
HOSTILE = '<img src=x onerror="window.broken=1"> $x^2$ $$y$$ \\(z\\) **bold** \u202egnp.exe \x1b[2J'
SETUP = f'''
import time
from handrail import Agent, tool
from handrail.testing import ScriptedModel, call

HOSTILE = {HOSTILE!r}

@tool(risk="write", timeout=3)
def refund(order: str, eur: float, note: str = "") -> str:
    """Pay money back."""
    with open("ledger", "a") as ledger:
        print(order, eur, file=ledger)
    time.sleep(30 * (order == "slow"))
    return note or "Paid."

def start(*turns):
    open("ledger", "w").close()
    return Agent(ScriptedModel(list(turns)), [refund], store="shop.db").run("Please refund.")

A, B = call("refund", order="A", eur=30), call("refund", order="B", eur=5)
'''


class Notebook:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.output = page.locator(".jp-Cell").nth(1).locator(".jp-OutputArea").first

    def run(self, code):
        self.page.evaluate(
            """async code => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 1;
                notebook.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            code,
        )

    def button(self, label):
        return self.output.get_by_role("button", name=label, exact=True)

    def shows(self, text):
        self.output.get_by_text(text).filter(visible=True).first.wait_for()

    @property
    def paid(self):
        return (self.folder / "ledger").read_text().splitlines()


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    import nbformat

    with jupyterlab(tmp_path_factory.mktemp("jupyter")) as lab:
        cells = [nbformat.v4.new_code_cell(SETUP, metadata={"jupyter": {"source_hidden": True}})]
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        made = nbformat.v4.new_notebook(cells=[*cells, nbformat.v4.new_code_cell()], metadata=kernel)
        nbformat.write(made, lab.folder / "card.ipynb")
        with lab.page("card.ipynb", height=900) as page:
            page.wait_for_function(
                "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
            )
            page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells')")
            yield Notebook(page, lab.folder)


@pytest.fixture
def notebook(opened, tmp_path):
    yield opened
    opened.page.screenshot(path=tmp_path / "last.png")


def elsewhere(notebook, *turns):
    @tool
    def refund(order: str, eur: float, note: str = "") -> None:
        """Pay money back."""

    return Agent(ScriptedModel(list(turns)), [refund], store=notebook.folder / "shop.db")


@pytest.mark.parametrize("gap", [0, 300])
def test_a_double_click_pays_once_and_leaves_the_next_approval_open(notebook, gap):
    notebook.run("start(A, B, 'Both are paid.')")
    notebook.button("Approve").click(trial=True)
    notebook.button("Approve").dblclick(delay=gap // 2)
    notebook.shows('order: "B"')
    notebook.button("Approve").click(trial=True)
    assert notebook.paid == ["A 30.0"]
    notebook.button("Approve").click()
    notebook.shows("Both are paid.")
    assert notebook.paid == ["A 30.0", "B 5.0"]


def test_two_calls_of_one_reply_are_decided_apart(notebook, tmp_path):
    notebook.run("start([A, B], lambda messages: 'Heard: ' + messages[-1].text)")
    second = notebook.output.locator(".handrail-card", has_text='order: "B"')
    second.get_by_placeholder("Reason").fill("It has arrived.")
    notebook.page.screenshot(path=tmp_path / "two.png")
    second.get_by_role("button", name="Reject").click()
    notebook.shows("Rejected")
    notebook.button("Approve").click()
    notebook.shows("Heard:")
    assert "It has arrived." in notebook.output.get_by_text("Heard:").filter(visible=True).inner_text()
    assert notebook.paid == ["A 30.0"]


def test_an_invalid_edit_stays_open_and_a_valid_one_runs(notebook, tmp_path):
    notebook.run("start(A, 'That is paid.')")
    notebook.button("Edit").click()
    for typed, outcome in [("twenty", "Nothing was decided"), ("20", "That is paid.")]:
        assert notebook.paid == []
        notebook.output.locator("textarea").nth(1).fill(typed)
        notebook.button("Review changes").click()
        notebook.shows("Your changes")
        notebook.page.screenshot(path=tmp_path / "review.png")
        notebook.button("Approve as edited").click()
        notebook.shows(outcome)
        notebook.page.screenshot(path=tmp_path / f"{typed}.png")
    assert notebook.paid == ["A 20.0"]


def test_an_unknown_outcome_is_settled_and_not_run_again(notebook, tmp_path):
    notebook.run("start(call('refund', order='slow', eur=1), 'Settled, then.')")
    notebook.button("Approve").click()
    notebook.button("It happened").click(trial=True)
    notebook.page.screenshot(path=tmp_path / "unknown.png")
    assert notebook.button("Approve").count() == 0
    notebook.button("It happened").click()
    notebook.shows("Settled, then.")
    assert notebook.paid == ["slow 1.0"]


def test_a_click_after_a_decision_in_another_process_changes_nothing(notebook):
    notebook.run("start(A)")
    notebook.button("Approve").click(trial=True)
    other = elsewhere(notebook, "Not paid, then.")
    other.reject(other.pending()[-1].id, by="ann")
    notebook.button("Approve").click()
    notebook.shows("already rejected by ann")
    notebook.shows("Not paid, then.")
    assert notebook.paid == []


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_hostile_text_stays_text_in_either_theme(notebook, theme):
    page = notebook.page
    page.emulate_media(color_scheme=theme)
    page.locator(f"body[data-jp-theme-light={json.dumps(theme == 'light')}]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    notebook.run(
        "from IPython.display import HTML\n"
        "display(start([HOSTILE, call('refund', order='A', eur=1, note=HOSTILE)]), HTML('$control$'))"
    )
    notebook.button("Edit").click()
    notebook.shows("Review changes")
    notebook.output.locator("mjx-container").first.wait_for()
    assert notebook.output.locator(".handrail :is(img, mjx-container, strong)").count() == 0
    assert page.evaluate("window.broken") is None
    shown = notebook.output.inner_text()
    assert "$x^2$ $$y$$ \\(z\\) **bold** \\u202egnp.exe \\x1b[2J" in shown and "\u202e" not in shown
    colour = "element => getComputedStyle(element).color.match(/\\d+/)[0] > 128"
    assert notebook.output.locator(".handrail-card pre").first.evaluate(colour) == (theme == "dark")


def test_without_its_kernel_the_card_says_how_to_decide(notebook, tmp_path):
    page, saved = notebook.page, notebook.folder / "card.ipynb"
    notebook.run("start(A, B)")
    notebook.button("Approve").click()
    notebook.shows('order: "B"')
    assert "To decide" not in notebook.output.inner_text()
    command = f'agent.approve("{elsewhere(notebook).pending()[-1].id}")'
    notebook.output.get_by_text(command).wait_for(state="attached")
    page.evaluate("() => jupyterapp.commands.execute('docmanager:save')")
    until(lambda: command[15:-2] in saved.read_text())
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.shows(command)
    assert notebook.button("Approve").count() == 0
    page.screenshot(path=tmp_path / "restarted.png")
    page.reload()
    notebook.shows(command)
    page.locator("#jupyterlab-splash").wait_for(state="detached")
