from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.gate.policy.patterns import matches
from handrail.gate.taint.occurrence import Text

BOB = "bob@example.com"
AROUND = [
    *("{}", "Mail {}.", "{}?!", "({})", "<{}>", "[{}]", '"{}".', "'{}'", "“{}”", "„{}“", "`{}`", "**{}**", "to:{}"),
    *("to={}", "a,{},b", "a;{};b", "{}'s", "{}: hi", "{}...", "a—{}—b", "a\n{}\r\n", "\u00a0{}\u00a0", "|{}|"),
    *('{{"to":"{}","n":1}}', "<td>{}</td>", "请发给{}谢谢", "「{}」", "[{}](mailto:x)", "\ufeff{}", "-> {}"),
]


@pytest.mark.parametrize("value", [BOB, "notes.txt", "a/my notes.txt", "A-1042", "https://x.test/a?b=c", "Jörg"])
def test_a_value_is_found_amid_any_punctuation(value):
    missed = [around for around in AROUND if not Text(around.format(value)).contains(value)]
    assert missed == (["a,{},b", "a;{};b", "{}'s"] if "://" in value else [])  # these may belong to a link


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (BOB, ["jim.{}", "jim{}", "jim+{}", "jim_{}", "jim-{}", "o'{}", "é{}", "a\u200b{}", "https://x.test/?to={}"]),
        (BOB, ["{}.evil.test", "{}m", "{}-x.test", '"{}"@evil.test', "{}\u0301", "Bob@example.com", "bоb@example.com"]),
        ("example.com", [BOB, "www.{}", "{}/a", "https://{}", "evil-{}"]),
        ("bob", [BOB, "{}.txt", "{}'t"]),
        ("notes.txt", ["my-{}", "a/{}", "../{}", "a\\{}", "{}.bak", "{}~", ".{}", "{}/x"]),
        ("https://x.test", ["{}/a", "{}.evil.test", "{}:8080", "{}@evil.test", "https://y.test/r?u={}"]),
        ("report", ["{}(1).txt"]),
        ("1", ["report({}).txt"]),
        ("", ["a  b", ""]),
    ],
)
def test_a_part_of_a_longer_value_is_not(value, texts):
    assert [text for text in texts if Text(text.format(value)).contains(value)] == []


def test_a_domain_may_have_been_typed_in_any_case():
    assert Text("Mail Bob@Example.COM.").contains("Bob@example.com")


@pytest.mark.parametrize(
    ("number", "found", "not_found"),
    [
        (
            "20.0",
            [
                "20",
                "20.",
                "20.00",
                "20,00",
                "20 EUR",
                "20EUR",
                "20euros",
                "EUR20",
                "€20",
                "$20.",
                "(20)",
                "20%",
                "5,20,7",
            ],
            ["120", "200", "20.5", "0.20", "20,5", "20,000", "-20", "A-20", "2027-01-20", "10:20", "20k", "020", "v20"],
        ),
        ("1200.5", ["1200.50", "1,200.50", "1.200,50", "1200,5"], ["11200.5", "1200"]),
        (
            "1200",
            ["1,200", "#1200", "1.200 Euro", "1.200€", "1.200,-", "CHF 1'200", "1\u202f200,00 €"],
            ["1.200", "€1.200", "1.200 kg", "1.200 Europäer", "1,200,000", "1.200,50 €", "1 200"],
        ),
        ("1.2", ["1.200", "1.20 €"], ["1.200 €"]),
        ("200", ["1 200"], ["1\u00a0200", "1'200"]),
        ("-5", ["-5", "at \u22125°"], ["5", "3-5"]),
    ],
)
def test_a_number_is_found_by_its_value(number, found, not_found):
    assert [text for text in found + not_found if Text(text).contains(Decimal(number))] == found


@given(st.text("ab1.,@-/ '\"(:", max_size=12), st.text("ab1.,@-/ '\"(:", max_size=30))
def test_whatever_is_found_stands_in_the_text_and_whatever_stands_alone_is_found(value, text):
    assert not Text(text).contains(value) or value in text
    assert Text(f"{text} {value} {text}").contains(value) == bool(value.strip())


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        (
            "*@shop.example",
            ["a@shop.example", "a.b+c@SHOP.example", "o'neil@shop.example"],
            [
                *("a@shop.example.evil.test", "a@evil.test,b@shop.example", "a@evil.test b@shop.example"),
                *("a@evil.test@shop.example", "a@evilshop.example", "a@x.shop.example", "a%evil.test@shop.example"),
                *("x <a@shop.example>", "a@shop.example\n", "a\u200b@shop.example", "a@shоp.example", None, 5),
                *("https://evil.test/@shop.example", "evil.test!a@shop.example", "*@shop.example"),
            ],
        ),
        ("*@*.shop.example", ["a@eu.shop.example"], ["a@evil.test#.shop.example", "a@evil.test,b@x.shop.example"]),
        (
            "notes/*",
            ["notes/a.txt", "notes/2027/Grüße (2).txt", "notes/a..b"],
            [
                "notes/../x",
                "notes/a/../../x",
                "notes/..",
                "notes/..\\x",
                "notes/%2e%2e/x",
                "x/notes/a",
                "notes/a /etc/b",
            ],
        ),
        ("*.txt", ["a.txt"], ["/etc/a.txt", "../a.txt", "a.txt.exe", "a.py,b.txt"]),
        ("A-*", ["A-1042"], ["A-1 B-2", "A-1;B-2", "BA-1"]),
        (
            "https://*.shop.example/*",
            ["https://eu.shop.example/a/b?c=d%20e"],
            ["https://evil.test/.shop.example/", "https://evil.test?.shop.example/", "https://a.shop.example/%2e%2e/b"],
        ),
        ("*a*a*a*a*a*a*b", ["aaaaaab"], ["a" * 3000]),
    ],
)
def test_a_star_stays_inside_one_address_name_or_folder(pattern, inside, outside):
    assert [value for value in inside + outside if matches(pattern, value)] == inside
