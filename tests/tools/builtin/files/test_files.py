import errno
import os
import re
import stat
import struct
import time

import pytest

from handrail.tools import ToolError, delete_file, list_files, read_file, write_file
from handrail.tools.definition.tool import RESULT_LIMIT
from support.effects import effect

pytestmark = pytest.mark.usefixtures("workspace")
TABLE = "Name;Preis\nMüsli;3,50 €\n"


def all_pages(tool, path):
    pages = [tool(path)]
    while more := re.search(r"call again with page=(\d+)\.\]$", pages[-1]):
        pages.append(tool(path, int(more[1])))
    assert len(pages) > 1
    assert max(map(len, pages)) < RESULT_LIMIT
    return [page.rpartition("\n[Page ")[0] for page in pages]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_text_from_notepad_or_excel_reads_like_clean_text(workspace, encoding):
    (workspace / "a.csv").write_bytes(TABLE.replace("\n", "\r\n").encode(encoding))
    assert read_file("a.csv") == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("separator", ["\n", ""])
def test_pages_add_up_to_the_file_and_split_no_character(workspace, encoding, separator):
    text = separator.join(f"{number}€😀ü😀" for number in range(9000))
    mark = "\ufeff" if "16" in encoding else ""
    (workspace / "long.txt").write_bytes((mark + text.replace("\n", "\r\n")).encode(encoding))
    assert separator.join(all_pages(read_file, "long.txt")) == text


def test_a_page_of_a_huge_file_comes_at_once(workspace):
    with (workspace / "huge.log").open("wb") as file:
        file.write(b"line\n" * 10_000)
        file.truncate(2**31)
    assert read_file("huge.log").endswith("line\n[Page 1 of 134218. For more, call again with page=2.]")


@pytest.mark.parametrize("data", [b"\x7fELF\2\1\1\0\0", b"PK\3\4\x14\0"])
def test_a_binary_file_is_called_so(workspace, data):
    (workspace / "a").write_bytes(data)
    with pytest.raises(ToolError, match="binary file"):
        read_file("a")


def test_a_stray_nul_does_not_make_text_binary(workspace):
    (workspace / "a").write_bytes(b"one\0\ntwo")
    assert read_file("a") == "one\0\ntwo"


def test_reading_says_what_to_try(workspace):
    (workspace / "a.txt").touch()
    assert read_file("a.txt") == "[a.txt is empty.]"
    for arguments, message in [(["b"], "no file b"), (["."], "is a folder"), (["a.txt", 2], "Use page 1")]:
        with pytest.raises(ToolError, match=message):
            read_file(*arguments)


def test_a_listing_gives_paths_that_the_other_tools_take(workspace):
    for name in ["b.txt", "A.txt", "docs/c.md"]:
        write_file(name, "")
    (workspace / "out").symlink_to("../outside.txt")
    assert list_files() == "A.txt\nb.txt\ndocs/"
    assert list_files("docs") == "docs/c.md"


def test_a_long_listing_comes_in_pages(workspace):
    names = [f"{number:03}{'x' * 120}" for number in range(200)]
    for name in names:
        (workspace / name).touch()
    assert "\n".join(all_pages(list_files, ".")).split() == names


def test_a_write_is_byte_exact_and_creates_folders(workspace):
    assert write_file("a/b/c.txt", "ü\r\nx\ny") == "Created a/b/c.txt (7 bytes)."
    assert (workspace / "a/b/c.txt").read_bytes() == b"\xc3\xbc\r\nx\ny"
    assert [file.name for file in (workspace / "a/b").iterdir()] == ["c.txt"]


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux")
def test_a_write_keeps_an_acl_and_counts_as_a_change(workspace):
    (path := workspace / "a").write_text("old")
    os.utime(path, (0, 0))
    entries = [(1, 6, -1), (2, 6, 12345), (4, 0, -1), (16, 6, -1), (32, 0, -1)]  # one other user may, the group may not
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("the file system has no ACLs")
    write_file("a", "new")
    assert (os.getxattr(path, "system.posix_acl_access"), path.stat().st_mtime > 0) == (acl, True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_a_write_keeps_the_mode_and_a_link(workspace):
    (workspace / "run.sh").touch(0o700)
    (workspace / "link").symlink_to("run.sh")
    assert write_file("link", "new") == "Overwrote run.sh (3 bytes)."
    assert stat.S_IMODE((workspace / "run.sh").stat().st_mode) == 0o700
    assert (workspace / "link").is_symlink()


def test_a_failed_write_changes_nothing(workspace, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_file("a.txt", "old")
    monkeypatch.setattr(os, "fsync", full)
    for path in ("a.txt", "new/folder/b.txt"):
        with pytest.raises(ToolError, match="No space left"):
            write_file(path, "new")
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"a.txt": "old"}


@pytest.mark.parametrize(
    ("path", "message"), [("a.txt", "read-only"), ("a.txt/b", "is a file"), ("new/", "folder"), ("", "folder")]
)
def test_a_write_that_cannot_work_is_refused_before_anyone_is_asked(workspace, path, message):
    (workspace / "a.txt").touch(0o444)
    with pytest.raises(ToolError, match=message):
        effect(write_file, path=path, content="x")


def test_overwriting_is_destructive_and_previewed_as_a_diff(workspace):
    new = effect(write_file, path="a.txt", content="1\n2\n")
    assert (new.risk, new.repeatable) == (None, False)
    assert new.preview == f"Create {workspace / 'a.txt'}\n@@ -0,0 +1,2 @@\n+1\n+2"
    write_file("a.txt", "1\n2\n")
    again = effect(write_file, path="a.txt", content="1\n3")
    assert again.risk == "destructive"
    assert again.preview.endswith("@@ -1,2 +1,2 @@\n 1\n-2\n+3\n\\ No newline at end of file")


@pytest.mark.parametrize(
    ("old", "shown"),
    [
        (b"\xc3\xbc\r\n", "Line ends change from CRLF to LF.\n@@ -1,1 +1,1 @@\n-ü␍\n+ü"),
        (b"\xfc\n", "The encoding changes from windows-1252 to utf-8."),
        (b"\xef\xbb\xbf\xc3\xbc\n", "The byte order mark is removed."),
        (b"\xc3\xbc\n", "The content stays the same."),
        (b"\0\1", "All 2 bytes in it are lost"),
    ],
)
def test_a_preview_reveals_what_the_eye_would_miss(workspace, old, shown):
    (workspace / "a").write_bytes(old)
    assert shown in effect(write_file, path="a", content="ü\n").preview


def test_long_files_are_compared_quickly():
    lines = [f"{number}\n" for number in range(40_000)]
    write_file("a", "".join(lines))
    started = time.process_time()
    one_change = effect(write_file, path="a", content="".join([*lines[:20_000], "x\n", *lines[20_001:]]))
    shuffled = effect(write_file, path="a", content="".join(lines[1::2] + lines[::2]))
    assert time.process_time() - started < 2
    assert one_change.preview.endswith("@@\n 19997\n 19998\n 19999\n-20000\n+x\n 20001\n 20002\n 20003")
    assert shuffled.preview.count("\n+") == 40_000


@pytest.mark.parametrize("tool", [write_file, delete_file])
def test_the_basis_follows_the_content_and_the_place(workspace, tool):
    def basis():
        return effect(tool, path="folder/a", content="new").basis

    write_file("one/a", "old")
    write_file("two/a", "old")
    (workspace / "folder").symlink_to("one")
    first = basis()
    write_file("one/a", "odd")
    assert basis() != first
    write_file("one/a", "old")
    assert basis() == first
    (workspace / "folder").unlink()
    (workspace / "folder").symlink_to("two")
    assert basis() != first


def test_deleting_removes_one_file_and_never_a_folder(workspace):
    write_file("a/b.txt", "four")
    assert effect(delete_file, path="a/b.txt").preview == f"Delete {workspace / 'a/b.txt'} (4 bytes, for good)"
    with pytest.raises(ToolError, match="is a folder"):
        delete_file("a")
    assert delete_file("a/b.txt") == "Deleted a/b.txt."
    assert not (workspace / "a/b.txt").exists()


def test_deleting_a_link_keeps_its_target(workspace):
    (workspace / "link").symlink_to("../outside.txt")
    assert "only the link" in effect(delete_file, path="link").preview
    delete_file("link")
    assert not (workspace / "link").is_symlink()
    assert (workspace.parent / "outside.txt").read_text() == "outside"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_read_without_a_warning(workspace, caplog, encoding):
    (workspace / "a").write_bytes("".encode(encoding))
    assert (read_file("a"), caplog.text) == ("[a is empty.]", "")


def test_a_missing_folder_is_told_the_path_of_the_top_folder(workspace):
    with pytest.raises(ToolError, match=r'no folder workspace. Use the path "\."'):
        list_files("workspace")
