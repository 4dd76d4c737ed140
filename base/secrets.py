"""Keeps keys and passwords out of the store, logs, errors and a model's history.

A known secret is masked when it is plain, escaped once or twice, in base64 or hex, or cut by a page break. A part of
a random key is masked from 12 characters on. A secret of up to 14 letters that could be a word, such as `postgres`,
is masked only where it stands as a credential. One under six characters is masked only inside its URL in an error.
An exception's message also loses bearer tokens, `password=` values, and the values of variables named like keys.
"""

import os
import re
from urllib.parse import unquote

from handrail.base.secret_search import CONTEXT, find_secret

MASK = "[secret]"
_PROVIDER_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OLLAMA_API_KEY", "HF_TOKEN", "PGPASSWORD")
_URLS = (
    "OPENAI_BASE_URL",
    "ANTHROPIC_BASE_URL",
    "OLLAMA_HOST",
    "HANDRAIL_SMTP_URL",
    "HANDRAIL_IMAP_URL",
    "HANDRAIL_STORE",
)
# What the manuals of local servers say to put where no key is needed.
_PLACEHOLDERS = {"ollama", "lm-studio", "lmstudio", "not-needed", "no-key", "anything", "placeholder", "unused"}
_SECRET_NAME = re.compile(r"KEY$|TOKEN$|SECRET|PASSW", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)(\S{1,256})(?=@)")
_KEY_PATTERNS = re.compile(
    r"""(\b(?:Bearer|Basic)\ (?=[\w.~+/=-]{12})
        |(?:api[_-]?key|access[_-]?key|token|secret|passw(?:or)?d|pwd)(?:=["']?|["']?:\s?["'])
        |(?:api[_-]?key|passw(?:or)?d):\s
        |\b(?=(?:sk|pk|rk|hf|gh[pousr]|xox[abprs])[-_][\w-]{16}|AKIA[0-9A-Z]{16})
        )[^\s"'&,;]+""",
    re.IGNORECASE | re.VERBOSE,
)
# Masking a password such as "abc" would garble ordinary text, and give the password away.
_MIN_LENGTH = 6
_known: set[str] = set()


def remember_password(url: str) -> None:
    """From now on, hide the password that this URL holds."""
    _known.update(_password_in(url))


def remember_key(key: str) -> None:
    """From now on, hide this key. The long lines of one such as a PEM block are also hidden one by one."""
    _known.update([key, *re.findall(r"(?m)^\S{40,}(?=\r?$)", key)])


def known_secrets() -> frozenset[str]:
    """What has been remembered, for a worker process that has to hide it too."""
    return frozenset(_known)


def hide_known(text: str) -> str:
    """Mask the keys and passwords from settings. Anything else in the text stays as it is."""
    return _mask(text, _configured())


def excerpt(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with known secrets masked, including one that the cut goes through."""
    reach = cut_margin()
    left = max(start - reach, 0)
    return _mask(text[left : end + reach], _configured(), start - left, end - left)


def cut_margin() -> int:
    """How many characters beyond a cut `excerpt` needs, to recognise the longest secret in an escaped form."""
    return max((CONTEXT + 12 * len(secret) for secret in _configured() if secret), default=0)


def redact(text: str) -> str:
    """Mask all that looks like a secret. For error messages, where masking too much costs little."""
    text = _mask(hide_known(text), {value for name, value in os.environ.items() if _SECRET_NAME.search(name)})
    return _KEY_PATTERNS.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def describe(error: BaseException) -> str:
    """An exception's type and message, without secrets."""
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))


def _password_in(url: str) -> tuple[str, ...]:
    match = _URL_PASSWORD.search(url if "://" in url else f"://{url}")
    return (match[2], unquote(match[2])) if match else ()


def _configured() -> set[str]:
    passwords = [password for name in _URLS for password in _password_in(os.environ.get(name, ""))]
    return {*_known, *passwords, *(os.environ.get(name, "").strip() for name in _PROVIDER_KEYS)}


def _mask(text: str, secrets: set[str], start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]`, with one mask for each stretch that belongs to a secret."""
    end = len(text) if end is None else end
    hidden = (secret for secret in secrets if len(secret) >= _MIN_LENGTH and secret.lower() not in _PLACEHOLDERS)
    parts: list[str] = []
    for first, last in sorted(span for secret in hidden for span in find_secret(secret, text)):
        if first < end and last > start:
            if first >= start or not parts:
                parts += [text[start:first], MASK]
            start = last
    return "".join([*parts, text[start:end]])
