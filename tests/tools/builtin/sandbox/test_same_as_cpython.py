"""Model-written snippets print the same in the sandbox as in an unconfined interpreter."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from handrail.tools import run_python

FILES = {
    "app.log": "GET /a took 120\nGET /b took 80\nGET /c took 300\n",
    "fuel.csv": "id,shop,price\n1,Total Wine,1.459\n2,Köln,1.729\n3,,1.650\n",
    "data/a.json": '{"b": [1, 2.50], "a": null}',
    "data/deep/b.txt": "one two\r\ntwo\r\n",
}
SNIPPETS = r"""
f = open('app.log'); next(l for l in f if '/a' in l); print(sum(int(l.split()[-1]) for l in f))
import re; print([re.search(r'(\d+)$', l)[1] for l in open('app.log')], re.sub(r'(a)', r'\1_x', 'a'))
import csv; print(list(csv.DictReader(open('fuel.csv'))))
import csv, sys; csv.writer(sys.stdout, lineterminator='\n').writerows([[1, 'a,b']])
import json; print(json.dumps(json.load(open('data/a.json')), sort_keys=True, indent=1))
print(open('data/deep/b.txt', newline='').readlines(), open('fuel.csv', encoding='latin-1').read())
import os; print(sorted((top, sorted(files)) for top, _, files in os.walk('.')))
import os; print(sum(os.path.getsize(n) for n in os.listdir() if os.path.isfile(n) and not os.path.islink(n)))
import os; print(sum(e.stat(follow_symlinks=False).st_size for e in os.scandir() if e.is_file(follow_symlinks=False)))
from pathlib import Path; print(sorted((str(p), p.is_symlink(), p.lstat().st_size) for p in Path().rglob('*.*')))
from pathlib import Path; print(Path('data/a.json').resolve().relative_to(Path.cwd()), Path('app.log').stat().st_mtime)
import glob; print(sorted(glob.glob('**/*.txt', recursive=True)))
import os; print(open(os.path.join(os.path.dirname(__file__), 'app.log')).readline(), __name__)
import sqlite3; print(sqlite3.connect('shop.db').execute('SELECT sum(eur) FROM orders').fetchall())
import sqlite3; print(sqlite3.connect(':memory:').execute('SELECT 7 / 2').fetchone())
from datetime import *; print(datetime.strptime('3 Mar 26', '%d %b %y').isocalendar(), date(2028, 3, 1) - timedelta(1))
from datetime import datetime; import zoneinfo; print(datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Berlin')))
from decimal import Decimal; import fractions; print(round(Decimal('2.675'), 2), fractions.Fraction(0.5))
import random, statistics; random.seed(1); print(statistics.quantiles(random.sample(range(99), 9)))
import hashlib, uuid; print(hashlib.sha256(open('app.log', 'rb').read()).hexdigest(), uuid.uuid4().version)
import dataclasses; print(dataclasses.asdict(dataclasses.make_dataclass('P', ['x'])(1)))
import pickle; P = type('P', (), {}); print(type(pickle.loads(pickle.dumps(P()))))
import asyncio; print(asyncio.run(asyncio.to_thread(sum, [1, 2])))
from concurrent.futures import ThreadPoolExecutor; print(list(ThreadPoolExecutor(4).map(abs, [-1, -2])))
import bz2, gzip, lzma; print([m.decompress(m.compress(b'a')) for m in (bz2, gzip, lzma)])
import io, zipfile; z = zipfile.ZipFile(io.BytesIO(), 'w'); z.write('app.log'); print(z.read('app.log'))
import tempfile; d = tempfile.TemporaryDirectory(); open(d.name + '/a', 'w').close(); print(d.cleanup())
import shutil, tempfile; print(open(shutil.copyfile('app.log', tempfile.mkdtemp() + '/a')).read())
import mimetypes, unicodedata; print(mimetypes.guess_type('a.pdf'), unicodedata.name('½'), 'ß'.upper())
import xml.etree.ElementTree as ET; print(ET.fromstring('<a b="1"/>').attrib)
import calendar, platform; print(calendar.month(2027, 1), platform.python_version())
import numpy as np; print(np.linalg.solve([[2, 0], [0, 4]], [1, 1]), np.random.default_rng(1).integers(9, size=3))
""".strip().splitlines()


@pytest.fixture(autouse=True)
def files(workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    (workspace / "data" / "shortcut").symlink_to("deep")
    with closing(sqlite3.connect(workspace / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders AS SELECT 1.5 AS eur")


def cpython(code, workspace):
    command = [sys.executable, "-X", "utf8", "-"]
    return subprocess.check_output(command, input=code.encode(), cwd=workspace).decode().rstrip()


def test_all_in_one_script(workspace):
    code = "\n".join(SNIPPETS)
    assert run_python(code) == cpython(code, workspace)


@pytest.mark.slow
@pytest.mark.parametrize("code", SNIPPETS, ids=range(len(SNIPPETS)))
def test_each_alone(workspace, code):
    assert run_python(code) == cpython(code, workspace)
