"""Finds where a known secret stands in a text: as it is, escaped, encoded, or in part."""

import base64
import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from html.entities import html5
from urllib.parse import unquote

Span = tuple[int, int]

_MAX_WORD_LENGTH = 14
"""Letters. Generated passwords that have only letters, such as a mail provider's app passwords, are longer."""
_CREDENTIAL_NAME = r"""(?:passw(?:or[dt]|d)s?|passphrase|apikey
    |(?-i:(?<![a-z])|(?=[A-Z]))(?:pass|pwd|pw|secret|token|key|auth|authorization|credentials?))"""
_BEFORE_CREDENTIAL = re.compile(
    rf"""(?:{_CREDENTIAL_NAME}(?:["'`*\]\ \t]*(?:[=:>]+|\ is\ )|["'],|["']\ value=)[\ \t]*(?:b?["'`*\[(\ ])*
        |(?:password|passwd|bearer|identified\ by|\s-[\w-]*{_CREDENTIAL_NAME})[\ \t]+["'`]?
        |\s-p["']?                               # mysql -pWORD
        |\s(?:-u|--user)[\ =]["']?[^\s:]+:       # curl -u user:WORD
        |\s[^\s:]+:(?:\d+|\*):[^\s:]+:[^\s:]+:   # a line of .pgpass
        )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_COLUMN_NAME = re.compile(rf"[\w ]*{_CREDENTIAL_NAME}", re.IGNORECASE | re.VERBOSE)
CONTEXT = 100
"""How many characters before a word can show that it is a credential."""
_BLOCK = 6
_RANDOM = re.compile(r"\d[A-Za-z]|[a-z][A-Z]")


def find_secret(secret: str, text: str) -> Iterator[Span]:
    """Yield the spans of the text that give the secret away. They may overlap."""
    for form in _encodings(secret):
        yield from _occurrences(form, text)
    if _could_be_a_word(secret):
        yield from _as_credential(secret, text)
        return
    # No escaping changes letters and digits, so most texts are ruled out without compiling a pattern.
    if max(re.split(r"[^A-Za-z0-9]", secret), key=len) in text:
        yield from (match.span() for match in _pattern(secret).finditer(text))
    yield from _fragments(secret, text)


def _occurrences(part: str, text: str) -> Iterator[Span]:
    start = text.find(part)
    while start >= 0:
        yield start, start + len(part)
        start = text.find(part, start + len(part))


@lru_cache(1024)
def _encodings(secret: str) -> frozenset[str]:
    """The secret's bytes in hex, and in base64 at each of the three offsets that they can have in longer data."""
    data = secret.encode(errors="replace")
    forms = {data.hex(), data.hex().upper()}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(data).decode())
        for offset, skipped in enumerate((0, 2, 3)):
            forms.add(encode(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3])
    return frozenset(forms)


@lru_cache(1024)
def _pattern(secret: str) -> re.Pattern[str]:
    pattern = "".join(_character_pattern(character, 2) for character in secret)
    return re.compile(rf"(?<![0-9]){pattern}(?![0-9])" if secret.isdigit() else pattern)


@lru_cache(1024)
def _character_pattern(character: str, depth: int) -> str:
    """A pattern for one character after up to `depth` rounds of escaping, of any kinds."""
    if character.isascii() and character.isalnum():
        return character
    plain = r"\\{1,8}" if character == "\\" else re.escape(character)
    if not depth:
        return plain
    escapes = sorted(_escapes(character), key=lambda escape: (-len(escape), escape))
    forms = ["".join(_character_pattern(each, depth - 1) for each in escape) for escape in escapes]
    return f"(?:(?i:{'|'.join(forms)})|{plain})"


def _escapes(character: str) -> set[str]:
    """How JSON, Python, URLs, HTML, Markdown, SQL, CSV and shells write a character."""
    code, data = ord(character), character.encode(errors="replace")
    escapes = {
        json.dumps(character)[1:-1],
        ascii(character)[1:-1],
        f"\\u{code:04x}",
        "".join(f"\\x{byte:02x}" for byte in data),
        "".join(f"%{byte:02x}" for byte in data),
        f"&#{code};",
        f"&#{code:03};",
        f"&#x{code:x};",
        *(f"&{name.lower()}" for name, value in html5.items() if value == character and name.endswith(";")),
        *{" ": ["+"], '"': ['""'], "'": ["''", "'\\''", "'\"'\"'"]}.get(character, []),
    }
    # A run of backslashes has its own pattern. A second way to match it would make the search backtrack.
    return (escapes | {f"\\{character}"}) - {character, "\\\\"}


def _fragments(secret: str, text: str) -> Iterator[Span]:
    """Parts of a random key of 12 characters or more, as are left where another program has cut the text."""
    if not _looks_random(secret):
        return
    for at in range(0, len(secret) - _BLOCK + 1, _BLOCK):
        before, after = secret[:at][::-1], secret[at:]
        for start, _ in _occurrences(after[:_BLOCK], text):
            end = start + _common_length(after, text[start : start + len(after)])
            start -= _common_length(before, text[max(start - at, 0) : start][::-1])
            if end - start >= 2 * _BLOCK and _looks_random(text[start:end]):
                yield start, end


def _common_length(left: str, right: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


def _looks_random(text: str) -> bool:
    """Whether it is one token that keeps switching between digits and cases, unlike a prefix such as sk-proj-."""
    return bool(re.fullmatch(r"[\w+/=.-]+", text)) and len(_RANDOM.findall(text)) >= 2


def _could_be_a_word(secret: str) -> bool:
    return secret.isalpha() and len(secret) <= _MAX_WORD_LENGTH and (secret[1:].islower() or secret.isupper())


def _as_credential(word: str, text: str) -> Iterator[Span]:
    """Where a password such as "postgres" is used as one. Masking it elsewhere would garble text, and reveal it."""
    if word.isascii() and word not in text:
        return
    for match in _pattern(word).finditer(text):
        start, end = match.span()
        before, after = _unescaped(text[max(start - CONTEXT, 0) : start]), _unescaped(text[end : end + CONTEXT])
        if after[:1].isalnum() or (before.endswith("[") and after.startswith("]")):  # a longer word, or the mask
            continue
        alone = len(text) <= CONTEXT and not (before + after).strip("\"' \r\n")
        in_url = after.startswith("@") and before.endswith(":") and not before.endswith("mailto:")
        if alone or in_url or _BEFORE_CREDENTIAL.search(f" {before}"):
            yield start, end
    for delimiter in "|,;\t":
        yield from _in_credential_column(word, text, delimiter)


def _in_credential_column(word: str, text: str, delimiter: str) -> Iterator[Span]:
    """Cells that hold the word, in a table's column with a name such as "password"."""
    columns: list[int] = []
    width = position = 0
    for line in text.split("\n"):
        cells = line.split(delimiter)
        values = [cell.strip("\"' \r") for cell in cells]
        if len(cells) != width or (width == 1 and not columns):
            width = len(cells)
            columns = [i for i, name in enumerate(values) if len(name) <= CONTEXT and _COLUMN_NAME.fullmatch(name)]
        else:
            for index in (index for index in columns if values[index] == word):
                start = position + sum(map(len, cells[:index])) + index + cells[index].index(word)
                yield start, start + len(word)
            columns = columns if line.strip() else []
        position += len(line) + 1


def _unescaped(text: str) -> str:
    for _ in range(2):
        text = html.unescape(unquote(text))
    return re.sub(r"\\+([nrt])?", lambda match: "\n" if match[1] else "", text)
