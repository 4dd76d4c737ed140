import ast
import shutil
from importlib import import_module

import pytest

from handrail import Agent
from handrail.testing import ScriptedModel, call
from handrail.tools import ToolError, run_python
from handrail.tools.builtin.sandbox.modules import BUNDLED, SUPPLIED
from support.effects import effect

CLEAN = 'city,eur\nKöln,1200.5\n"Bonn, Süd",2.25\nKöln,3\n'
GERMAN = "city;eur\r\nKöln;1.200,5\r\nBonn, Süd;2,25\r\n;\r\nKöln;3\r\n\r\n"
TOTALS = """
import csv
from collections import defaultdict
totals = defaultdict(float)
with open('sales.csv', mode='r', newline='', encoding='utf-8-sig') as file:
    for row in csv.DictReader(file):
        totals[row['city']] += float(row['eur'])
print(dict(totals))
"""


@pytest.fixture
def sales(workspace):
    (workspace / "sales.csv").write_text(CLEAN, encoding="utf-8")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        GERMAN.encode("windows-1252"),
        f"sep=;\r\n{GERMAN}".encode(),
        GERMAN.replace(";", "\t").encode("utf-16"),
        f"Sales 2026;\r\n;\r\n{GERMAN}".encode(),
        CLEAN.replace("city,eur\n", "city , eur\n  \n").encode(),
    ],
    ids=["clean", "bom", "mac", "german", "sep", "utf-16", "title", "spaces"],
)
def test_a_file_as_excel_saves_it_reads_like_a_clean_one(workspace, data):
    (workspace / "sales.csv").write_bytes(data)
    assert run_python(TOTALS).splitlines()[-1] == "{'Köln': 1203.5, 'Bonn, Süd': 2.25}"


def test_code_that_reads_decimal_commas_itself_gets_them(workspace):
    (workspace / "sales.csv").write_text(GERMAN, encoding="utf-8")
    code = TOTALS.replace("row['eur']", "row['eur'].replace('.', '').replace(',', '.')")
    assert run_python(code.replace("(file)", "(file, delimiter=';')")) == "{'Köln': 1203.5, 'Bonn, Süd': 2.25}"


def test_one_column_of_decimal_commas_is_not_split(workspace):
    (workspace / "a.csv").write_text("eur\n1,5\n2\n")
    assert run_python("import csv\nsum(float(r['eur']) for r in csv.DictReader(open('a.csv')))").endswith("\n3.5")


def summed(workspace, files, column="float(r['eur']) for r in csv.DictReader(open(name))"):
    """The sum of each file, in one sandbox."""
    for number, text in enumerate(files):
        (workspace / f"{number}.csv").write_text(text, encoding="utf-8")
    result = run_python(f"import csv\n[sum({column}) for name in [f'{{n}}.csv' for n in range({len(files)})]]")
    return ast.literal_eval(result.splitlines()[-1])


def test_no_total_is_counted_twice(workspace):
    files = [
        "city,eur\nA,1\nB,2\nC,4\nTotal,7\n",
        "city,eur\nA,1\nB,2\nC,4\n,7\n",
        "city,eur\nInsgesamt,7\nA,1\nB,2\nC,4\n",
        "year,city,eur\n2026,A,1\n2026,B,2\n2026,C,4\n2026,Sum:,7\n",
        "city;eur\nA;1,5\nA;1,5\nA Ergebnis;3\nB;4\nB Ergebnis;4\nGesamtergebnis;7,00\n",
        "firm,year,eur\nShell,2026,3\nTotal,2026,4\n",
    ]
    assert summed(workspace, files) == [7] * len(files)
    assert run_python("import csv\nlen(list(csv.reader(open('0.csv'))))") == (
        "[Skipped as totals of the other rows: Total, 7]\n4"
    )


def test_exports_of_banks_and_spreadsheets_give_the_right_sum(workspace):
    files = [
        'city,eur\nA,"1.200,5"\nB,"2,25"\n',
        "city;eur\nA;1\u00a0200,5\nB;2,25\n",
        "city;eur;fee\nA;1.200;2,5 €\nB;2,75;n/a\n",
        "name, first;eur\nA;1200,5\nB;2,25\n",
        "Konto;123\nStand;9,50 EUR\n\nday;who;why;eur\n1.2.2026;A;x;1.200,50\n2.2.2026;B;y;2,25\n",
        "Details,,,Values\nid,city,day,eur\n1,A,Mo,1200.5\n2,B,Tu,2.25\n",
        "eur,tags\n1200.5,a;b;c\n2.25,d;e;f\n",
        "city;eur;rate\nA;1200.5;1.250\nB;2.25;1.125\n",
    ]
    assert summed(workspace, files) == [1202.75] * len(files)
    plain = "float(r['eur'].replace(',', '').replace('€', '')) for r in csv.DictReader(open(name))"
    assert summed(workspace, ["a;eur\nA;1.200 €\nB;2,75 €\n", 'a,eur\nA,"1,200"\nB,2.75\n'], plain) == [1202.75] * 2
    chosen = "float(r['eur']) for r in csv.DictReader(open(name)) if r['city'] == 'A'"
    assert summed(workspace, ['eur, city\n1, A\n2,"B, C"\n'], chosen) == [1]


@pytest.mark.parametrize(
    "code",
    [
        "rows = list(csv.reader(f))\nsum(float(r[1]) for r in rows[3:-1])",
        "r = csv.reader(f)\nnext(r)\nnext(r)\nhead = next(r)\nsum(float(x[1]) for x in r if x[0] != 'Total')",
        "r = csv.reader(f)\nfor _ in range(3):\n  next(r)\nrows = list(r)\nrows.pop()\nsum(float(x[1]) for x in rows)",
        "sum(float(r['eur']) for r in csv.DictReader(f) if r['eur'].replace('.', '', 1).isdigit() and r['city'][:-1])",
    ],
    ids=range(4),
)
def test_code_that_skips_the_title_or_the_total_itself_loses_no_row(workspace, code):
    (workspace / "a.csv").write_text("Sales;\n;\ncity;eur\nAa;1,5\nBb;2\nCc;4\nTotal;7,5\n")
    assert run_python(f"import csv\nf = open('a.csv')\n{code}").splitlines()[-1] == "7.5"


def test_a_number_with_two_readings_is_not_guessed(workspace):
    for number in ("1,234", "1.234"):
        (workspace / "sales.csv").write_text(f"city;eur\nBonn;{number}\n")
        with pytest.raises(ToolError, match=f"{number} in this file may be a decimal or thousands.*decimal=','"):
            run_python(TOTALS)
    assert run_python(TOTALS.replace("(file)", "(file, decimal=',')")).endswith("{'Bonn': 1234.0}")
    assert run_python(TOTALS.replace("(file)", "(file, decimal='.')")) == "{'Bonn': 1.234}"


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("list(open('sales.csv'))[-1].strip(), sum(1 for _ in enumerate(open('sales.csv')))", "('Köln,3', 4)"),
        ("import csv, pathlib\nlen(list(csv.reader(pathlib.Path('sales.csv').open(encoding='cp1252'))))", "4"),
        (
            "import csv, statistics as s\nr = csv.reader(open('sales.csv'))\nnext(r)\ns.median(float(x[1]) for x in r)",
            "3.0",
        ),
        ("from pathlib import Path\nlen(Path('sales.csv').read_text(encoding='latin-1').splitlines())", "4"),
        ("import csv, io\nlist(csv.DictReader(io.StringIO('a,b\\n1\\n')))", "[{'a': '1', 'b': None}]"),
        ("import csv, io\nf = io.StringIO()\ncsv.writer(f).writerow([1, 'a,b'])\nf.getvalue()", '1,"a,b"'),
        ("import csv\nd = csv.Sniffer().sniff('a;b\\n1;2\\n')\nlist(csv.reader(['x;y'], d))", "[['x', 'y']]"),
        (
            "import glob, os\nglob.glob('*.csv'), os.listdir('.'), os.path.getsize('sales.csv') > 9",
            "(['sales.csv'], ['sales.csv'], True)",
        ),
        (
            "from operator import itemgetter\nimport heapq\nheapq.nlargest(1, [(1, 2), (0, 3)], key=itemgetter(1))",
            "[(0, 3)]",
        ),
        (
            "from statistics import *\n"
            "correlation([1, 2, 3], [6, 4, 2]), linear_regression([1, 2], [3, 5]).slope, mean([1, 3])",
            "(-1.0, 2.0, 2)",
        ),
        ("from collections import OrderedDict, Counter\nd = OrderedDict(Counter('aab'))\ndel d['b']\nd", "{'a': 2}"),
        ("next(n for n in range(9) if n > 4)", "5"),
        ("```python\n  import sys\n  sys.stdout.write('a')\n  sys.exit()\n  print('b')\n```", "a"),
        ("x = 1", "The code ran, but printed nothing. Use print() to see a result."),
    ],
)
def test_the_usual_ways_work(sales, code, result):
    assert run_python(code) == result


def test_every_module_that_is_promised_can_be_imported():
    assert run_python("\n".join(f"import {name}" for name in (BUNDLED | SUPPLIED) - {"__future__"}) + "\n1") == "1"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            "import csv\n\n# a note\nfor r in csv.DictReader(open('sales.csv')):\n  r['EUR']",
            r"Line 5: r\['EUR'\]\n.* 'city', 'eur'",
        ),
        ("open('sale.csv')", r"(?s)No such file or directory: 'sale.csv'.*: sales\.csv"),
        ("def f():\n  import socket\nf()", "no module socket, and no network"),
        ("def f():\n  yield 1", r"(?s)yield.*subset of Python"),
        ("print('so far')\n1 / 0", r"(?s)ZeroDivisionError.*Printed before that:\nso far"),
        ("print(1", r"SyntaxError.*\nLine 1: print\(1"),
        ("'a' * 10**10", "The sandbox has 1024 MiB"),
        ("(" * 500 + ")" * 500, "nested"),
    ],
    ids=range(8),
)
def test_an_error_says_where_it_is_and_what_to_try(sales, code, said):
    with pytest.raises(ToolError, match=said):
        run_python(code)


def test_nobody_is_asked_about_code_that_needs_pandas(workspace):
    with pytest.raises(ToolError, match=r"no pandas.*csv\.DictReader"):
        effect(run_python, code="import pandas as pd\nprint(pd.read_csv('sales.csv'))")
    (workspace / "helpers.py").write_text("VALUE = 7")
    assert effect(run_python, code="import helpers").preview.endswith("no network\nimport helpers")
    assert run_python("import helpers\nhelpers.VALUE") == "7"


def test_hidden_key_own_and_outside_files_do_not_exist(workspace, sales, monkeypatch):
    monkeypatch.setenv("HANDRAIL_STORE", str(workspace / "store.db"))
    monkeypatch.setenv("SOME_TOKEN", "value")
    Agent(ScriptedModel(["Hello."])).run("Hello")
    (workspace / ".git").mkdir()
    for name in (".env", "server.pem", ".git/config"):
        (workspace / name).write_text("secret")
    (workspace / "out").symlink_to(workspace.parent)
    (workspace / "plain.txt").symlink_to(workspace / ".env")
    paths = [".env", "server.pem", ".git/config", "store.db", "out/outside.txt", "plain.txt", "../outside.txt"]
    code = f"""
        import os, pathlib
        seen = []
        for path in {[*paths, str(workspace.parent / "outside.txt"), str(workspace / "sales.csv")]}:
            try:
                seen.append(len(open(path, 'rb').read()) > 0)
            except FileNotFoundError:
                seen.append(os.path.exists(path))
        seen, [p.name for p in pathlib.Path('.').rglob('*')], os.listdir(), dict(os.environ), os.getenv('SOME_TOKEN')
    """
    assert ast.literal_eval(run_python(code)) == ([False] * 8 + [True], ["sales.csv"], ["sales.csv"], {}, None)


def test_nothing_can_be_written(workspace, sales):
    for code in ("open('sales.csv', 'r+')", "open('new.txt', 'w')", "os.remove('sales.csv')", "os.mkdir('new')"):
        with pytest.raises(ToolError, match="cannot change files"):
            run_python(f"import os\n{code}")
    assert [path.read_text(encoding="utf-8") for path in workspace.iterdir()] == [CLEAN]


def test_without_a_workspace_it_still_computes(workspace):
    shutil.rmtree(workspace)
    assert run_python("import os\n6 * 7, os.path.exists('.')") == "(42, False)"


@pytest.mark.parametrize("code", ["while True: pass", "import time\ntime.sleep(5)", "import os\nwhile 1: os.listdir()"])
def test_time_is_limited(workspace, monkeypatch, code):
    monkeypatch.setattr(import_module("handrail.tools.builtin.sandbox.interpreter"), "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ToolError, match="stopped after"):
        run_python(code)


def test_long_output_keeps_its_start_and_its_end():
    result = run_python("for n in range(20000): print(n)")
    assert result.startswith("0\n1\n") and result.endswith("19999") and "left out" in result and len(result) < 8100


def test_the_clock_is_the_users():
    code = "from datetime import datetime\ndatetime.now().astimezone().utcoffset()"
    assert [run_python.using(timezone=zone)(code) for zone in ("Asia/Tokyo", "UTC+2")] == ["9:00:00", "2:00:00"]


def test_it_runs_after_a_yes(sales):
    agent = Agent(ScriptedModel([call("run_python", {"code": TOTALS}), "Done."]), [run_python])
    run = agent.approve(agent.run("Total by city").pending[0].id)
    assert "1203.5" in run.messages[-2].text
