"""Configured secrets are masked in every form, and wherever a text is cut."""

import base64
import html
import json
import random
import shlex
import sqlite3
from contextlib import closing
from itertools import product
from urllib.parse import quote, quote_plus

import pytest

from handrail import Agent, untrusted
from handrail.base import secrets
from handrail.base.secrets import MASK, excerpt, hide_known, remember_key
from handrail.base.text import clip
from handrail.testing import ScriptedModel
from handrail.tools import query_database, read_file, run_python, skills
from handrail.tools.builtin.documents.limits import PAGE_SIZE
from handrail.tools.builtin.pages import split_text
from handrail.tools.skills import _MAX_BODY_CHARS

KEY = "sk-proj-Zx81kQp0Lm3Vb7Nc5Rt2Yw9Hd4"
PASSWORD = "QQ\"ü\\ <&'/%ZZ"
ESCAPES = [
    str,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
    lambda text: repr(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    quote,
    quote_plus,
    html.escape,
    lambda text: text.replace('"', '""'),
]


@pytest.fixture(autouse=True)
def configured(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {KEY, PASSWORD})


def test_a_secret_is_masked_after_any_two_escapings():
    for first, second in product(ESCAPES, repeat=2):
        assert hide_known(f"a {second(first(PASSWORD))} b") == f"a {MASK} b"
    assert "QQ" not in hide_known(json.dumps(json.dumps(json.dumps(PASSWORD))))
    assert hide_known(shlex.quote(PASSWORD)) == f"'{MASK}'"


@pytest.mark.parametrize("user", ["", "a:", "me:", "ann:"])
def test_a_secret_is_masked_in_base64_and_hex(user):
    data = f"{user}{KEY}".encode()
    assert len(hide_known(base64.b64encode(data).decode()).replace(MASK, "")) <= 10
    assert hide_known(data.hex()) == user.encode().hex() + MASK


def test_part_of_a_random_key_is_masked_but_its_public_prefix_is_not():
    assert hide_known(f"{KEY[:22]}... {KEY[-13:]} sk-proj-yourkey") == f"{MASK}... {MASK} sk-proj-yourkey"


@pytest.mark.parametrize(
    "text",
    [
        "%s",
        "PGPASSWORD=%s psql",
        "postgresql://postgres:%s@db/postgres",
        "postgres%3A%2F%2Fapp%3A%s%40db",
        '{"user": "postgres", "dbPass": "%s"}',
        '"{\\"password\\": \\"%s\\"}"',
        "{&quot;password&quot;: &quot;%s&quot;}",
        "image: postgres\nPOSTGRES_PASSWORD: %s",
        "<password>%s</password>",
        "ALTER USER postgres PASSWORD '%s'",
        "The password is %s.",
        "run --token %s",
        "curl -u postgres:%s",
        "Authorization: Bearer %s",
        "db:5432:postgres:postgres:%s",
        "user | password\nann | other\npostgres | %s",
        "We moved to postgres. See postgresql.conf, /var/lib/postgres and the key postgres features.",
        'password authentication failed for user "postgres"',
        "monkey: postgres",
    ],
)
def test_a_password_that_could_be_a_word_is_masked_only_as_a_credential(text):
    remember_key("postgres")
    assert hide_known(text.replace("%s", "postgres")) == text.replace("%s", MASK)


def test_masking_twice_changes_nothing():
    remember_key("secret")
    assert hide_known(hide_known("No secret: password=secret")) == f"No secret: password={MASK}"


@pytest.mark.parametrize("password", ["qwhzkdlrmvbxnpta", "qXzRkWpL", "sunshine1"])
def test_a_password_that_cannot_be_a_word_is_masked_everywhere(password):
    remember_key(password)
    assert hide_known(f"Try {password} now") == f"Try {MASK} now"


def test_no_cut_shows_part_of_a_secret():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choice(["." * rng.randrange(1, 30), rng.choice(ESCAPES)(PASSWORD), KEY]) for _ in range(6))
        start, end = sorted(rng.sample(range(len(text)), 2))
        assert not excerpt(text, start, end).replace(MASK, "").strip(".")
        assert set(clip(text, end + 1)) <= set(f".…{MASK}") or len(text) == end + 1
        assert not "".join(split_text(text, 20)).replace(MASK, "").strip(".")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_secret_across_a_files_page_break_is_on_neither_page(tmp_path, encoding):
    length = PAGE_SIZE if encoding == "utf-8" else PAGE_SIZE // 2 - 1
    (tmp_path / "a.txt").write_text("a" * (length - 5) + PASSWORD + "b" * 5000, encoding)
    first, second = (read_file.using(workspace=tmp_path)("a.txt", page) for page in (1, 2))
    assert f"a{MASK}\n" in first
    assert second.startswith(f"{MASK}b")


def test_a_secret_at_the_end_of_a_cut_cell_is_masked(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
        database.execute("CREATE TABLE t AS SELECT ? AS v", ["a" * 995 + PASSWORD])
    shown = query_database.using(database_url=f"sqlite:///{tmp_path / 'a.db'}")("SELECT v FROM t")
    assert "aaa" in shown
    assert "QQ" not in shown


def test_a_secret_at_either_cut_of_printed_output_is_masked(tmp_path):
    code = f"s = {PASSWORD!r}\nprint('a' * 5995 + s + 'b' * 9000 + s + 'c' * 1995)"
    shown = run_python.using(workspace=tmp_path)(code)
    assert f"a{MASK}\n" in shown
    assert f"\n{MASK}c" in shown


def test_a_secret_in_a_skill_is_masked_in_its_description_and_at_the_cut(tmp_path):
    body = "a" * (_MAX_BODY_CHARS - 5) + PASSWORD
    (tmp_path / "SKILL.md").write_text(f"---\nname: a\ndescription: Use {KEY}\n---\n{body}", "utf-8")
    [skill] = skills(tmp_path)
    assert KEY not in skill.description
    assert f"a{MASK}" in skill()


def test_untrusted_text_is_masked_even_if_the_secret_became_known_later():
    message = untrusted(f"{KEY} later-pa55word")
    assert KEY not in message.text
    remember_key("later-pa55word")
    model = ScriptedModel(["ok"])
    Agent(model, [], store=":memory:").run(["Why?", message])
    assert f"{MASK} {MASK}" in model.requests[0][-1].text
