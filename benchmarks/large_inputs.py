"""Times the mailbox, the sandbox and PDFs at two sizes, and prints a Markdown table: python benchmarks/large_inputs.py

It needs Dovecot. "Python" is the median of three calls of the tool, after one that loads libraries and lets Dovecot
build its index. "Command line" is one `handrail run`, in which a scripted model makes that call and answers.
"""

import itertools
import os
import re
import statistics
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from handrail.testing import call
from handrail.tools import calculate, read_email, read_file, run_python, search_documents, search_emails
from support.chat_server import chat_server
from support.command import handrail
from support.documents import pdf
from support.imap import imap_server

LINE = "The parties agree that 12 of the goods are delivered within thirty days"
_indexes = itertools.count()


def seconds(work):
    began = perf_counter()
    work()
    return perf_counter() - began


def row(model, label, tool, arguments, expected, *, cold=False):
    """Print one row. A `cold` call is timed once, without a search index."""

    def in_python():
        assert expected in (result := tool(**arguments)), result

    def in_command():
        model.turns += [call(tool.name, arguments), "Done."]
        handrail("run", "--allow", "run_python", "Go")
        assert expected in (result := model.requests[-1]["messages"][-1]["content"]), result

    def timed(work):
        if cold:
            os.environ["HANDRAIL_WORKSPACE"] = str(Path(os.environ["HANDRAIL_WORKSPACE"]).rename(f"{next(_indexes)}"))
        return seconds(work)

    python = timed(in_python) if cold else statistics.median([timed(in_python) for _ in range(4)][1:])
    print(f"| {label} | {python:.3f} s | {timed(in_command):.1f} s |", flush=True)


def use_workspace(name):
    Path(name).mkdir()
    os.environ["HANDRAIL_WORKSPACE"] = name
    return Path(name)


def mailbox(model, dovecot, count):
    """Fifty mails of 2 kB a day, up to now. The search finds one of the oldest."""
    inbox, now = dovecot.account(), datetime.now(UTC)
    for number in range(count):
        mail = f"From: a{number % 99}@x.test\nSubject: Mail {number}\n\n{'needle' * (number == 7)}\n" + f"{LINE}\n" * 28
        inbox.add(mail.encode(), received=now - timedelta(days=(count - 1 - number) / 50))
    os.environ["HANDRAIL_IMAP_URL"] = inbox.url
    newest, size = f"Mail {count - 1}", f"{count:,} mails"
    row(model, f"List the newest of {size}", search_emails, {}, newest)
    row(model, f"List those since yesterday, of {size}", search_emails, {"since": "yesterday"}, newest)
    row(model, f"Search the text of {size}", search_emails, {"query": "needle"}, "Mail 7")
    row(model, f"Read one of {size}", read_email, {"id": re.search(r"(?m)^id (\S+)", search_emails())[1]}, newest)
    del os.environ["HANDRAIL_IMAP_URL"]


def sandbox(model, count):
    workspace = use_workspace(f"{count} files")
    for number in range(count):
        (folder := workspace / f"{number // 100}").mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(LINE)
    row(model, f"Start the sandbox on {count:,} files", run_python, {"code": "print(6 * 7)"}, "42")


def document(model, count):
    """Pages of 45 lines, about 600 words."""
    pages = (f"Sheet {number}\n" + f"{LINE}\n" * 44 for number in range(1, count + 1))
    (use_workspace(f"{count} pages") / "a.pdf").write_bytes(pdf(*pages))
    size = f"a PDF of {count:,} pages"
    row(model, f"Read the start of {size}", read_file, {"path": "a.pdf"}, "Sheet 1\n")
    row(model, f"Read the middle of {size}", read_file, {"path": "a.pdf", "page": count // 2}, f"Sheet {count // 2}\n")
    row(model, f"Index and search all of {size}", search_documents, {"query": "Sheet 77"}, "page 77]", cold=True)


def main():
    with tempfile.TemporaryDirectory() as folder, chat_server() as model, imap_server() as dovecot:
        os.chdir(folder)
        Path("config.toml").touch()
        for name in [name for name in os.environ if name.startswith("HANDRAIL_")]:
            del os.environ[name]
        model.models["test"]["model_info"]["llama.context_length"] = 32_768
        os.environ.update(model.env, HANDRAIL_MODEL="ollama:test", SSL_CERT_FILE=str(dovecot.root / "ca.pem"))
        os.environ.update(HANDRAIL_CONFIG=f"{folder}/config.toml", HANDRAIL_STORE=f"{folder}/store.db")
        os.environ["XDG_DATA_HOME"] = f"{folder}/data"
        use_workspace("empty")
        print("| Work | Python | Command line |\n|---|---|---|")
        row(model, "A sum, for comparison", calculate, {"expression": "6 * 7"}, "42")
        for count in (5_000, 50_000):
            mailbox(model, dovecot, count)
        for count in (100, 1_000, 10_000):
            sandbox(model, count)
        for count in (100, 1_000):
            document(model, count)


if __name__ == "__main__":
    main()
