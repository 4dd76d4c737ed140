import random
import stat

import pytest

from handrail.tools import ToolError, edit_file, read_file, write_file
from handrail.tools.builtin.files.replacement import replace_once, with_unix_newlines
from support.effects import effect

TABLE = "Name;Preis\nMüsli;3,50 €\nTee;2 €\n"


@pytest.fixture
def file(workspace):
    (workspace / "a.csv").write_bytes(TABLE.encode())
    return workspace / "a.csv"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "windows-1252"])
def test_the_file_keeps_its_encoding_and_line_ends(file, encoding, line_end):
    def saved(text):
        return ("\ufeff" * ("16" in encoding) + text.replace("\n", line_end)).encode(encoding)

    file.write_bytes(saved(TABLE))
    change = {"path": "a.csv", "old": "3,50 €\nTee", "new": "4 €\nÖl;9 €\nTee"}
    assert effect(edit_file, **change).preview.splitlines() == [
        *(f"Edit {file}", "@@ -1,3 +1,4 @@", " Name;Preis"),
        *("-Müsli;3,50 €", "+Müsli;4 €", "+Öl;9 €", " Tee;2 €"),
    ]
    edit_file(**change)
    assert file.read_bytes() == saved("Name;Preis\nMüsli;4 €\nÖl;9 €\nTee;2 €\n")


@pytest.mark.parametrize(("before", "after"), [(b"", b"b"), (b"a", b"a\nb"), (b"a\r\n", b"a\r\nb\r\n")])
def test_without_old_the_text_becomes_the_last_line(file, before, after):
    file.write_bytes(before)
    file.chmod(0o640)
    edit_file("a.csv", "", "b")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (after, 0o640)


@pytest.mark.parametrize(
    ("data", "old", "new", "said"),
    [
        (b"one", "two", "2", "old is not in a.csv"),
        (b"aaa", "aa", "b", "more than once"),
        (b"one", "one", "one", "are the same"),
        (b"one", "one", "\ud83d", "which has no"),
        (b"M\xfcsli", "sli", "😀", "saved as windows-1252, which has no '😀'"),
        (b"%PDF-1.7 one", "one", "two", "not plain text"),
    ],
)
def test_a_refused_edit_names_the_cause_and_changes_nothing(file, data, old, new, said):
    file.write_bytes(data)
    with pytest.raises(ToolError, match=said):
        edit_file("a.csv", old, new)
    assert file.read_bytes() == data


def test_only_a_writable_file_in_the_workspace_is_edited(file):
    file.chmod(0o444)
    for path, said in [("a.csv", "read-only"), ("b.csv", "write_file"), ("../outside.txt", "outside the workspace")]:
        with pytest.raises(ToolError, match=said):
            edit_file(path, "", "more")


def test_a_yes_does_not_hold_for_a_file_that_has_changed(file):
    before = effect(edit_file, path="a.csv", old="Tee", new="Saft")
    file.write_bytes(TABLE.replace("3,50", "9").encode())
    assert effect(edit_file, path="a.csv", old="Tee", new="Saft").basis != before.basis


@pytest.mark.parametrize("guess", ["PIN=1", "PIN=2"])
def test_a_guarded_file_asks_whether_or_not_old_is_in_it(workspace, guess):
    (workspace / ".env").write_text("PIN=1")
    found = effect(edit_file, path=".env", old=guess, new="PIN=3")
    assert (found.risk, found.reason) == ("destructive", ".env is a hidden file or may hold keys.")


def test_a_secret_is_neither_matched_nor_lost(file, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "my-own-key-1")
    file.write_text("KEY=my-own-key-1\nDEBUG=1")
    for old, said in [("KEY=my", "is not in"), ("secret", "is not in"), (read_file("a.csv"), "holds a secret")]:
        with pytest.raises(ToolError, match=said):
            edit_file("a.csv", old, "x")
    edit_file("a.csv", "1", "0")
    assert file.read_text() == "KEY=my-own-key-1\nDEBUG=0"


def test_mixed_line_ends_stay_as_they_are():
    rng = random.Random(1)
    for _ in range(300):
        lines = [f"<{number}>" + rng.choice(["\n", "\r\n", "\r"]) for number in range(8)]
        first, changed, last = sorted(rng.choices(range(8), k=3))
        text, old = "".join(lines), with_unix_newlines("".join(lines[first : last + 1]))
        word = f"<{changed}>"
        assert replace_once(text, old, old.replace(word, "new"), "a") == text.replace(word, "new")


@pytest.mark.parametrize(("tool", "change"), [(edit_file, {"old": "Tee", "new": "Tea"}), (write_file, {"content": ""})])
def test_a_file_with_other_hard_links_always_asks_and_says_what_becomes_of_them(file, tool, change):
    before = effect(tool, path="a.csv", **change)
    file.with_name("b.csv").hardlink_to(file)
    after = effect(tool, path="a.csv", **change)
    assert (before.reason, after.reason) == (None, "a.csv has other hard links, which will keep the old content.")
    assert before.basis != after.basis
