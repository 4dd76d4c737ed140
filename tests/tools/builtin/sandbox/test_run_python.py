import shutil
import sqlite3
from contextlib import closing

import openpyxl
import pytest

from handrail import Agent
from handrail.testing import ScriptedModel, call
from handrail.tools import ToolError, run_python
from handrail.tools.builtin.sandbox.file_formats import describe_files
from support.effects import effect

PLAIN = 'city,eur\nKöln,1200.5\n"Bonn, Süd",2.25\nTotal Wine,3\n'
GERMAN = "city;eur\r\nKöln;1.200,5\r\nBonn, Süd;2,25\r\nKöln;3\r\n"
TOTAL = "import csv\nprint(sum(float(row['eur']) for row in csv.DictReader(open('sales.csv'))))"


@pytest.fixture
def sales(workspace):
    (workspace / "sales.csv").write_text(PLAIN, encoding="utf-8")


@pytest.mark.parametrize(
    ("code", "result"),
    [
        (TOTAL, "1205.75"),
        ("print('a')\n6 * 7", "a\n42"),
        ("import sys\nsys.stdout.write('a')", "a"),
        ("```python\n  import sys\n  print('a')\n  sys.exit()\n  print('b')\n```", "a"),
        ("x = 1", "The code ran, but printed nothing. Use print() to see a result."),
    ],
    ids=range(5),
)
def test_the_result_is_what_was_printed_and_the_final_value(sales, code, result):
    assert run_python(code) == result


@pytest.mark.slow
def test_pandas_reads_a_table_and_a_workbook(workspace, sales):
    book = openpyxl.Workbook()
    for row in (["city", "eur"], ["Ulm", 1.5], ["Ulm", 2]):
        book.active.append(row)
    book.save(workspace / "sales.xlsx")
    code = """
        import pandas as pd
        print(pd.read_csv('sales.csv').eur.sum(), pd.read_excel('sales.xlsx').groupby('city').eur.sum().to_dict())
    """
    assert run_python(code) == "1205.75 {'Ulm': 3.5}"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (TOTAL.replace("eur", "EUR"), r"KeyError: 'EUR'\nLine 2: print.*\n\[File sales.csv.*'city,eur'"),
        ("open('sale.csv')", r"(?s)No such file or directory: 'sale.csv'.*: sales\.csv"),
        ("def f():\n  import nowhere\nf()", "Line 2: import nowhere\nThe sandbox has no module nowhere"),
        ("print('so far')\n1 / 0", r"(?s)ZeroDivisionError.*Printed before that:\nso far"),
        ("input()", "Nobody can type"),
        ("raise SystemExit('no rows')", r"(?s)status 1.*no rows"),
        ("import os\nos.abort()", "Python crashed: Abort"),
        ("print(1", r"SyntaxError.*\nLine 1: print\(1"),
        ("(" * 500 + ")" * 500, "nested"),
        ("# nothing", "empty"),
    ],
    ids=range(10),
)
def test_an_error_says_where_it_is_and_what_to_try(sales, code, said):
    with pytest.raises(ToolError, match=said):
        run_python(code)


def test_nobody_is_asked_about_code_that_cannot_start(workspace):
    with pytest.raises(ToolError, match=r"no module worker.*csv.*pandas"):
        effect(run_python, code="import json, pandas, worker")
    with pytest.raises(ToolError, match="'return' outside function"):
        effect(run_python, code="return 1")
    (workspace / "worker.py").write_text("VALUE = 7")
    assert effect(run_python, code="import worker").preview.endswith("no network\nimport worker")
    assert run_python("import worker\nworker.VALUE") == "7"


def test_a_model_is_shown_an_export_and_then_reads_it_right(workspace):
    (workspace / "sales.csv").write_bytes(GERMAN.encode("cp1252"))
    corrected = """
        import csv
        rows = csv.DictReader(open('sales.csv', encoding='cp1252'), delimiter=';')
        print(sum(float(row['eur'].replace('.', '').replace(',', '.')) for row in rows))
    """
    script = [call("run_python", code=TOTAL), call("run_python", code=corrected), "Done."]
    agent = Agent(ScriptedModel(script), [run_python])
    run = agent.run("What is the total?")
    while run.pending:
        run = agent.approve(run.pending[0].id)
    first, second = (message.text for message in run.messages if message.type == "tool")
    assert "encoding='cp1252', delimiter=';'. First lines: ['city;eur', 'Köln;1.200,5'," in first
    assert "csv.DictReader(open('sales.csv', encoding='cp1252'), delimiter=';')" in first
    assert "1205.75\n[File sales.csv" in second


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (PLAIN.encode("utf-8-sig"), "encoding='utf-8-sig', delimiter=','. First lines: ['city,eur',"),
        (GERMAN.replace(";", "\t").encode("utf-16"), r"encoding='utf-16', delimiter='\t'"),
        (f"Sales, 2026\r\n\r\n{GERMAN}".encode(), "delimiter=';'. First lines: ['Sales, 2026', '', 'city;eur',"),
        (b"eur\n1,5\n2\n", "First lines: ['eur', '1,5', '2']"),
        (b'city,eur\nA,"1,200"\n', "Some numbers have a comma"),
        (b"city,eur\nA,1\nB,2.5\nAll,3.5\n", "Last line: 'All,3.5'. The numbers in the last line equal the sums"),
        (("a;b\n" + "ööö;1\n" * 50_000 + "Ende;2\n").encode(), "encoding='utf-8', delimiter=';'"),
        (("a;b\n" + "ööö;1\n" * 50_000 + "Ende;2\n").encode("utf-16"), "Last line: 'Ende;2'"),
        (("a,b\n" + "x,1\n" * 99_000 + "Köln,2\n").encode("cp1252"), "encoding='cp1252'"),
    ],
    ids=["bom", "utf-16", "title", "one column", "commas", "total", "long", "long utf-16", "late umlaut"],
)
def test_a_table_that_is_not_plain_is_described_even_after_success(tmp_path, data, said):
    (tmp_path / "a.csv").write_bytes(data)
    [note] = describe_files({"a.csv": str(tmp_path / "a.csv")}, failed=False)
    assert said in note


@pytest.mark.parametrize(
    "data", [PLAIN.encode(), b"", b"\n", b"a\n1\n", bytes(range(256)), b"a,b\n" + b"1,2\n" * 100_000], ids=range(6)
)
def test_a_plain_empty_or_binary_file_is_not_described(tmp_path, data):
    (tmp_path / "a.csv").write_bytes(data)
    assert describe_files({"a.csv": str(tmp_path / "a.csv")}, failed=False) == []


def test_a_closed_database_in_wal_mode_is_read_as_the_error_advises(workspace):
    with closing(sqlite3.connect(workspace / "a.db")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t AS SELECT 7")
    code = "import sqlite3\nsqlite3.connect({!r}, uri=True).execute('SELECT * FROM t').fetchone()"
    with pytest.raises(ToolError, match="immutable=1"):
        run_python(code.format("a.db"))
    assert run_python(code.format("file:a.db?immutable=1")) == "(7,)"


def test_without_a_workspace_it_still_computes(workspace):
    shutil.rmtree(workspace)
    assert run_python("import os\n6 * 7, os.listdir()") == "(42, [])"


def test_the_clock_is_the_users():
    code = "from datetime import datetime\ndatetime.now().astimezone().strftime('%z')"
    zones = ("Asia/Tokyo", "UTC+2", "UTC-3:30")
    assert [run_python.using(timezone=zone)(code) for zone in zones] == ["+0900", "+0200", "-0330"]


def test_files_can_be_copied_to_the_scratch_folder_but_not_changed_in_the_workspace(workspace):
    (workspace / "data").mkdir()
    (workspace / "data/a.txt").write_text("380")
    code = """
        import glob, shutil, tempfile
        folder = tempfile.mkdtemp()
        shutil.copy("data/a.txt", folder)
        shutil.copy2("data/a.txt", f"{folder}/b.txt")
        shutil.copytree("data", f"{folder}/c")
        print([open(name).read() for name in glob.glob(f"{folder}/**/*.txt", recursive=True)])
    """
    assert run_python(code) == "['380', '380', '380']"
    with pytest.raises(ToolError, match="PermissionError"):
        run_python("import shutil\nshutil.copymode('data', 'data/a.txt')")


@pytest.mark.parametrize(
    ("table", "is_shown"),
    [
        ("Sales,\ncity,eur\nBonn,4\n", True),
        ("city,sum\n,EUR\nBonn,4\n", True),
        ('city,eur\nBonn,"1,200.50"\n', True),
        ("city,eur\nBonn,4.5\nUlm,\n", False),
    ],
)
def test_a_table_whose_numbers_are_mixed_with_text_is_shown(workspace, table, is_shown):
    (workspace / "a.csv").write_text(table)
    assert ("First lines" in run_python("print(len(open('a.csv').read()))")) == is_shown
