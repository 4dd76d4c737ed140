"""Addresses are judged here as plain values: nothing is looked up or connected to."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.base.urls import parse, parsed
from handrail.tools.builtin.web.address_policy import AddressPolicy, is_public

NOT_PUBLIC = """
0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9 169.254.169.254 168.63.129.16 172.16.0.1
192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255
:: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::ffff:0:7f00:1 64:ff9b::a00:1 64:ff9b:1::808:808 2002:7f00:1::
2001::1 2001:db8::1 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1 ff0e::1 100::1
"""


def test_only_public_addresses_are_public():
    assert [address for address in NOT_PUBLIC.split() if is_public(ip_address(address))] == []
    assert all(is_public(ip_address(a)) for a in ("8.8.8.8", "172.32.0.1", "2606:4700::1", "64:ff9b::808:808"))


@pytest.mark.parametrize(
    ("entry", "url", "address", "permitted"),
    [
        ("wiki.corp", "http://Wiki.corp./a", "10.0.0.1", True),
        ("wiki.corp", "http://a.wiki.corp", "10.0.0.1", False),
        ("*.corp", "http://a.wiki.corp", "10.0.0.1", True),
        ("*.corp", "http://notcorp", "10.0.0.1", False),
        ("localhost:8000", "http://localhost:8000", "::1", True),
        ("localhost:8000", "http://localhost:6379", "::1", False),
        ("http://wiki.corp/", "http://wiki.corp:8080", "10.0.0.1", False),
        ("127.0.0.1:8000", "http://localhost:8000", "127.0.0.1", True),
        ("10.1.0.0/16", "http://a.test", "::ffff:10.1.2.3", True),
        ("10.1.0.0/16", "http://a.test", "10.2.0.1", False),
        ("127.0.0.1", "http://a.test", "127.0.0.2", False),
        ("::1", "http://[::1]:81", "::1", True),
        ("[::1]:80", "http://[::1]:81", "::1", False),
    ],
)
def test_a_setting_opens_what_it_names_and_no_more(entry, url, address, permitted):
    assert AddressPolicy([entry]).permits(parse(url), address) is permitted


@pytest.mark.parametrize(
    ("text", "spelt"),
    [
        (" Example.COM ", "https://example.com/"),
        ("<HTTP://example.com:80?a=b c>", "http://example.com/?a=b%20c"),
        ("münchen.de/Straße#x", "https://xn--mnchen-3ya.de/Stra%C3%9Fe#x"),
        ("https://a.test/%c3%9f/../@b", "https://a.test/%C3%9F/../@b"),
        ("localhost:8000/a", "http://localhost:8000/a"),
        ("http://[0:0::1]:8/", "http://[::1]:8/"),
        *[
            (f"http://{odd}/", "http://127.0.0.1/")
            for odd in ("2130706433", "0x7f.1", "0177.0.0.1", "127.1.", "①27。0.0.1")
        ],
    ],
)
def test_an_address_has_one_spelling(text, spelt):
    assert str(parse(text)) == spelt


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "file:///etc/hosts",
            "ftp://a.test",
            "data:text/html,a",
            "javascript:a()",
            "http:a.test",
            "/a",
            "http://",
        ),
        *("http://me:pw@a.test", "a.test@b.test", "http://a.test\\@b.test", "http://a.test:99999", "http://1.2.3.4.5"),
        *("http://a.test/\r\nHost: b", "http://a b", "http://%31%32%37.0.0.1", "http://[fe80::1%25eth0]", "a" * 9000),
    ],
)
def test_what_is_no_plain_web_address_is_refused(text):
    assert parsed(text) is None


@given(st.lists(st.sampled_from([*"a1./:?#%@[]<> \\ß\ud800", "http://", "0x", "%2f", "a.test"])).map("".join))
def test_the_spelling_is_stable_and_fit_for_a_request_line(text):
    if url := parsed(text):
        assert parse(str(url)) == url
        assert str(url).isascii() and " " not in str(url)
