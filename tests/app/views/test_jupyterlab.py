"""The card in JupyterLab, under a real mouse. Screenshots go into each test's temporary folder."""

import json
import re

import pytest
from click.testing import CliRunner

from handrail import Agent, tool
from handrail.cli import cli
from handrail.cli.lookup import main_store
from handrail.testing import ScriptedModel, call
from support.jupyter import jupyterlab
from support.processes import until

pytestmark = pytest.mark.browser
HOSTILE = '<img src=x onerror="window.broken=1"> $x^2$ $$y$$ \\(z\\) **bold** \u202egnp.exe \x1b[2J'
SETUP = f'''
import os, time
from handrail import Agent, Approvers, Gate, tool
from handrail.testing import ScriptedModel, call

HOSTILE = {HOSTILE!r}

@tool(risk="write", timeout=10)
def refund(order: str, eur: float, note: str = "") -> str:
    """Pay money back."""
    with open("ledger", "a") as ledger:
        print(order, eur, file=ledger)
    with open("note", "wb") as file:
        file.write(note.encode())
    time.sleep(600 * (order == "slow"))
    return note or "Paid."

def start(*turns, name="default"):
    global agent
    open("ledger", "w").close()
    agent = Agent(ScriptedModel(list(turns)), [refund], store="shop.db", name=name)
    return agent.run("Please refund.")

def two_approvers():
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver
    global gate, graph, config
    open("ledger", "w").close()
    gate = Gate([tool(refund, approvers=Approvers("finance", 2))], store=":memory:", roles=dict(finance=["ann", "bob"]))
    graph = create_agent(ScriptedModel([A, "Paid."]), middleware=[gate.middleware()], checkpointer=InMemorySaver())
    graph.invoke(dict(messages=["Go"]), config := dict(configurable=dict(thread_id="1", user="dan")))
    return gate.pending()

A, B = call("refund", order="A", eur=30), call("refund", order="B", eur=5)
'''


class Notebook:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.output = page.locator(".jp-Cell").nth(1).locator(".jp-OutputArea").first

    def run(self, code, cell=1, wait=True):
        self.page.evaluate(
            """async ([code, cell, wait]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = cell;
                notebook.activeCell.model.sharedModel.setSource(code);
                const done = jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await done;
            }""",
            [code, cell, wait],
        )

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def set_up(self):
        self.wait_for_kernel()
        self.run(SETUP, cell=0)

    def reload(self):
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        self.page.reload()
        self.output.wait_for()
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def field(self, name):
        return self.output.get_by_role("textbox", name=name, exact=True)

    def button(self, label):
        return self.output.get_by_role("button", name=label, exact=True)

    def shows(self, text):
        self.output.get_by_text(text).filter(visible=True).first.wait_for()

    @property
    def paid(self):
        return (self.folder / "ledger").read_text().splitlines()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("jupyter")) as lab:
        yield lab


@pytest.fixture(scope="module")
def opened(lab):
    import nbformat

    cells = [nbformat.v4.new_code_cell(metadata={"jupyter": {"source_hidden": index == 0}}) for index in range(3)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), lab.folder / "card.ipynb")
    with lab.page("card.ipynb", height=900) as page:
        (notebook := Notebook(page, lab.folder)).set_up()
        yield notebook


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
    second = notebook.output.locator(".handrail-widget .handrail-card", has_text='order: "B"')
    second.get_by_role("textbox", name="Reason").fill("It has arrived.")
    notebook.page.screenshot(path=tmp_path / "two.png")
    second.get_by_role("button", name="Reject").click()
    notebook.shows("Rejected")
    notebook.button("Approve").click()
    notebook.shows("Heard:")
    assert "It has arrived." in notebook.output.get_by_text("Heard:").filter(visible=True).inner_text()
    assert notebook.paid == ["A 30.0"]


def test_a_faulty_number_is_named_at_its_field_and_a_cancelled_edit_is_forgotten(notebook, tmp_path):
    notebook.run("start(B, 'That is paid.')")
    notebook.button("Edit").click()
    for typed in ("", "abc", "NaN"):
        notebook.field("eur").fill(typed)
        notebook.button("Review changes").click()
        notebook.button("Review changes").click(trial=True)
        assert notebook.output.get_by_role("alert").inner_text() == "Enter a number, such as 20 or 12.5."
        assert notebook.field("eur").get_attribute("aria-invalid") == "true"
        assert notebook.field("eur").input_value() == typed
    notebook.page.screenshot(path=tmp_path / "faulty.png")
    notebook.field("eur").fill("500")
    notebook.button("Cancel").click()
    notebook.button("Edit").click()
    notebook.field("order").fill("C")
    notebook.button("Review changes").click(trial=True)
    notebook.button("Review changes").press("Enter")
    notebook.button("Approve as edited").click()
    notebook.shows("That is paid.")
    assert notebook.paid == ["C 5.0"]


def test_a_long_text_is_edited_on_its_lines_and_reviewed_as_a_difference(notebook, tmp_path):
    text = "\r\nDear Zoë ❤️\r\n" + "We are sorry about your parcel.\r\n" * 12 + "You get 30\xa0€ on Monday.\r\nBye"
    notebook.run(f"start(call('refund', order='A', eur=30, note={text!r}), 'That is paid.')")
    notebook.button("Edit").click()
    shown = notebook.field("note").input_value()
    assert shown == text.replace("\r\n", "\n")
    notebook.field("note").fill(shown.replace("Monday", "Friday"))
    notebook.button("Review changes").click()
    notebook.button("Back").click(trial=True)
    notebook.page.screenshot(path=tmp_path / "difference.png")
    assert notebook.output.locator("del, ins").all_inner_texts() == ["Monday", "Friday"]
    notebook.button("Approve as edited").click()
    notebook.shows("That is paid.")
    assert (notebook.folder / "note").read_bytes().decode() == text.replace("Monday", "Friday")


def test_a_click_while_a_cell_runs_is_acknowledged_and_locks_its_card(notebook, tmp_path):
    notebook.run("start(A, 'That is paid.')")
    notebook.run("open('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.05)", cell=2, wait=False)
    until((notebook.folder / "busy").exists)
    try:
        notebook.button("Approve").click()
        notebook.shows("“Approve” was sent")
        notebook.page.wait_for_function("() => !document.querySelector('.handrail-widget button').disabled")  # debounce
        assert notebook.button("Reject").is_disabled() and notebook.paid == []
        notebook.page.screenshot(path=tmp_path / "busy.png")
    finally:
        (notebook.folder / "busy").unlink()
    notebook.shows("That is paid.")
    assert notebook.paid == ["A 30.0"]


def test_an_agents_inbox_shows_as_cards(notebook):
    notebook.run("start(A, B, 'That is paid.', name='inbox'), agent.run('And B.')\nagent.pending()")
    notebook.button("Approve").nth(1).click()
    notebook.shows("That is paid.")
    assert notebook.paid == ["B 5.0"] and notebook.button("Approve").count() == 1


def test_two_people_approve_on_a_gates_card(notebook, tmp_path):
    notebook.run("two_approvers()")
    notebook.shows("2 of 2 approvals from finance")
    for name, shown in [("dan", "someone else has to"), ("ann", "1 of 2 approvals from finance"), ("bob", "Decided")]:
        notebook.field("Your name").fill(name)
        notebook.button("Approve").click()
        notebook.shows(shown)
        notebook.page.screenshot(path=tmp_path / f"{name}.png")
    notebook.shows("by ann, bob")
    notebook.run("graph.invoke(None, config);", cell=2)
    assert notebook.paid == ["A 30.0"]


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
def test_hostile_text_stays_text_in_either_theme(notebook, theme, tmp_path):
    page = notebook.page
    page.emulate_media(color_scheme=theme)
    page.locator(f"body[data-jp-theme-light={json.dumps(theme == 'light')}]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    notebook.run(
        "from IPython.display import HTML\n"
        "display(start([HOSTILE, call('refund', order='A', eur=1, note=HOSTILE)]), HTML('$control$'))"
    )
    notebook.button("Edit").click()
    assert notebook.field("note").input_value() == HOSTILE
    notebook.field("note").fill(f"{HOSTILE} </pre>{HOSTILE}")
    notebook.button("Review changes").click(trial=True)
    page.screenshot(path=tmp_path / "edit.png")
    notebook.button("Review changes").click()
    notebook.button("Back").click(trial=True)
    notebook.output.locator("mjx-container").first.wait_for()
    assert notebook.output.locator(".handrail :is(img, mjx-container, strong)").count() == 0
    assert page.evaluate("window.broken") is None
    shown = notebook.output.inner_text()
    assert "$x^2$ $$y$$ \\(z\\) **bold** \\u202egnp.exe \\x1b[2J" in shown and "\u202e" not in shown
    colour = "element => getComputedStyle(element).color.match(/\\d+/)[0] > 128"
    assert notebook.output.locator(".handrail-widget .handrail-card pre").first.evaluate(colour) == (theme == "dark")


def test_a_decision_from_python_reaches_the_card_and_its_saved_copy(notebook):
    notebook.run("start(A, 'That is paid.')")
    notebook.button("Approve").wait_for()
    notebook.run("agent.approve(agent.pending()[-1].id, by='ann');", cell=2)
    notebook.shows("by ann")
    notebook.output.locator(".handrail-static").get_by_text("That is paid.").wait_for(state="attached")
    assert "Approval needed" not in notebook.output.text_content()


@pytest.mark.parametrize("end", ["restartKernel", "shutdown"])
def test_a_card_decided_after_a_reload_is_saved_and_needs_no_kernel(notebook, end, tmp_path):
    page = notebook.page
    notebook.run("start(A, B)")
    notebook.button("Approve").wait_for()
    notebook.reload()
    notebook.button("Approve").click()
    notebook.shows('order: "B"')
    assert "If it is still open" not in notebook.output.inner_text()
    command = f'agent.approve("{elsewhere(notebook).pending()[-1].id}")'
    page.evaluate(f"() => jupyterapp.shell.currentWidget.sessionContext.{end}()")
    notebook.shows(command)
    assert notebook.button("Approve").count() == 0
    page.screenshot(path=tmp_path / "ended.png")
    notebook.reload()
    notebook.shows(command)
    notebook.output.get_by_text("model not found").wait_for(state="attached")
    shown = notebook.output.inner_text()
    assert ("Call: done" in shown, shown.count("Approval needed"), "model not found" in shown) == (True, 1, False)
    if end != "shutdown":  # the last test of this notebook
        notebook.set_up()


def test_the_walkthroughs_links_open_the_manual(lab, tmp_path):
    with lab.page("notebooks/03-when-things-go-wrong.ipynb") as page:
        link = page.locator(".jp-RenderedMarkdown a[href*='docs/']").first
        link.wait_for()
        name = re.search(r"docs/[\w/-]+\.md", link.get_attribute("href"))[0]
        title = (lab.folder / name).read_text("utf-8").partition("\n")[0].removeprefix("# ").replace("`", "")
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        page.locator(".handrail").first.screenshot(path=tmp_path / "untrusted.png")
        link.click()
        page.locator(".jp-MarkdownViewer h1", has_text=title).wait_for()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_the_timeline_fits_a_phone(lab, shop, theme, tmp_path):
    long = call("refund", order="A", eur=30, note=f"https://example.com/{'a' * 90}")
    agent = Agent(ScriptedModel([RuntimeError("The model is gone."), long, call("erase", order="A")]), shop.tools)
    run = agent.run("Refund A.", thread=agent.run("Hello", user="dan").thread)
    agent.approve(run.pending[0].id, {"eur": 20}, by="ann")
    main_store.cache_clear()
    with lab.page(None, width=390, height=844) as page:
        page.emulate_media(color_scheme=theme)
        page.set_content(CliRunner().invoke(cli, ["log", run.thread, "--html", "-"]).stdout)
        page.screenshot(path=tmp_path / "phone.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert min(page.locator("pre").evaluate_all("all => all.map(text => text.offsetWidth)")) > 300
