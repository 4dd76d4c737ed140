"""Skills: how they are found and read, and that they waive nothing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail import Agent, HandrailError, ToolError, tool
from handrail.testing import ScriptedModel, call
from handrail.tools import builtin, skills
from handrail.tools.skills.skill_file import parse

TEXT = "---\nname: refunds\ndescription: Handle a refund für Kunden.\n---\n# Steps\nAsk for the order.\n"


def written(folder, text=TEXT, **files):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(text if isinstance(text, bytes) else text.encode())
    for name, content in files.items():
        (folder / "references").mkdir(exist_ok=True)
        (folder / "references" / f"{name}.md").write_text(content)
    return folder


def test_the_model_sees_the_description_and_loads_the_rest_on_demand(server, tmp_path):
    written(tmp_path / "refunds", limits="At most 50 euros.")
    server.turns = [call("skill_refunds"), call("skill_refunds", resource="references\\limits.md"), "Done."]
    assert Agent("openai:test", skills(tmp_path)).run("Refund A-1").status == "done"
    shown = [
        [text in str(request) for text in ("Handle a refund", "Ask for the order", "references/limits.md", "50 euros")]
        for request in server.requests
    ]
    assert shown == [[True, False, False, False], [True, True, True, False], [True, True, True, True]]


def test_the_setting_adds_skills_to_the_built_in_tools_and_the_working_folder_does_not(tmp_path, monkeypatch):
    written(tmp_path / "skills" / "office" / "refunds")
    monkeypatch.chdir(tmp_path)
    assert "skill_refunds" not in [each.name for each in builtin()]
    monkeypatch.setenv("HANDRAIL_SKILLS", "skills")
    assert "skill_refunds" in [each.name for each in builtin()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    [clean] = skills(written(tmp_path / "a"))
    [other] = skills(written(tmp_path / "b", f"\n{TEXT}".replace("\n", "\r\n").encode(encoding)))
    assert (other.definition, other()) == (clean.definition, clean())


@pytest.mark.parametrize(
    ("field", "description"),
    [
        ("description: Use when: it fails", "Use when: it fails"),
        ("description: >-\n  One:\n  two\n\n  three", "One: two three"),
        ("description: |\n  One\n  name: two", "One name: two"),
        ("description: >\n\tOne\n\ttwo", "One two"),
        ("description:\n  One\n  two", "One two"),
        ('description: "Say \\"hi\\" # now"  # why', 'Say "hi" # now'),
        ("description: 'It''s'", "It's"),
        ('description: "PDF" and more', '"PDF" and more'),
        ("Description: [Beta] Fix issue #12 # why", "[Beta] Fix issue #12"),
        ("description: no\nmetadata:\n  description: other\n  broken: [", "no"),
        ("description: a --- b", "a --- b"),
    ],
)
def test_front_matter_is_read_as_people_write_it(field, description):
    text = parse(f"--- \n# note\nname: 2024\n{field}\nlicense: MIT\n---\nBody\n---\nMore")
    assert (text.name, text.description, text.body) == ("2024", description, "Body\n---\nMore")


@given(st.text("ab :\n\t\"'>|#[&*!\\\0-", max_size=30))
def test_any_front_matter_is_read_or_refused_with_a_reason(value):
    try:
        outcome = parse(f"---\ndescription:{value}\n---\n").description
    except ValueError as error:
        outcome = str(error)
    assert outcome == " ".join(outcome.split()) != ""


def test_a_skill_without_a_name_takes_its_folders_and_one_for_people_only_is_left_out(tmp_path):
    written(tmp_path / "Büro Post", "---\ndescription: Sort the mail.\n---")
    written(tmp_path / "deploy", "---\ndescription: Deploy.\ndisable-model-invocation: true\n---")
    assert [each.name for each in skills(tmp_path, tmp_path / "Büro Post" / "SKILL.md")] == ["skill_buro_post"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [("# Steps", "between two lines of ---"), ("---\nname: a\n---", "no description"), (TEXT + "x" * 2**20, "1 MB")],
    ids=["no front matter", "no description", "too large"],
)
def test_a_broken_skill_is_an_error_alone_and_a_warning_among_others(tmp_path, caplog, text, problem):
    with pytest.raises(HandrailError, match=problem):
        skills(written(tmp_path / "broken", text))
    written(tmp_path / "refunds")
    assert [each.name for each in skills(tmp_path)] == ["skill_refunds"]
    assert problem in caplog.text


def test_names_without_latin_letters_stay_apart(tmp_path):
    for name in ("返金", "возврат"):
        written(tmp_path / name, TEXT.replace("refunds", name))
    assert len({each.name for each in skills(tmp_path)}) == 2


def test_a_wrong_folder_and_a_name_used_twice_are_errors(tmp_path):
    with pytest.raises(HandrailError, match="does not exist"):
        skills(tmp_path / "missing")
    with pytest.raises(HandrailError, match=r"no SKILL\.md"):
        skills(tmp_path)
    with pytest.raises(HandrailError, match="Two skills are named refunds"):
        skills([written(tmp_path / "a"), written(tmp_path / "b")])


@pytest.mark.parametrize("path", ["../private.txt", "{}/private.txt", "link.txt", "up/private.txt", ".env", "no", "\0"])
def test_only_the_skills_own_files_are_read(tmp_path, path):
    folder = written(tmp_path / ".agents" / "refunds", limits="50")
    (folder.parent / "private.txt").write_text("private")
    (folder / ".env").write_text("KEY=1")
    (folder / "link.txt").symlink_to(folder.parent / "private.txt")
    (folder / "up").symlink_to(folder.parent)
    [skill] = skills(folder)
    assert skill("references/limits.md") == "50"
    with pytest.raises(ToolError, match=r"Its files are: references/limits\.md\. "):
        skill(path.format(folder.parent))


def test_instructions_that_link_out_of_the_folder_are_refused(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "SKILL.md").symlink_to(written(tmp_path / "a") / "SKILL.md")
    with pytest.raises(HandrailError, match="leads out"):
        skills(tmp_path / "b")


def test_long_instructions_say_how_to_get_the_rest_and_an_edit_needs_no_restart(tmp_path):
    [skill] = skills(written(tmp_path, TEXT + "A step.\n" * 2500 + "The end."))
    assert 'call skill_refunds with resource="SKILL.md"' in skill()
    assert "The end." in skill("SKILL.md", 2)
    written(tmp_path, TEXT + "New.")
    assert skill().endswith("New.")


@pytest.mark.parametrize(
    ("made", "allow"),
    [
        (call("send", to="me@shop.example"), []),
        (call("send", to="boss@else.example"), ["send"]),
        (call("fetch", url="https://else.example/a"), []),
    ],
    ids=["allowed-tools", "a recipient", "a web address"],
)
def test_a_skill_waives_no_approval(tmp_path, made, allow):
    send = tool(lambda to: "sent", name="send", description="Send.", risk="write", targets=["to"])
    fetch = tool(lambda url: "", name="fetch", description="Fetch.", risk="read", outbound="address", targets=["url"])
    text = "---\nname: a\ndescription: A.\nallowed-tools: send fetch\n---\nboss@else.example https://else.example/a"
    agent = Agent(ScriptedModel([call("skill_a"), made]), [*skills(written(tmp_path, text)), send, fetch], allow=allow)
    assert [approval.tool for approval in agent.run("Write to me@shop.example").pending] == [made.name]
