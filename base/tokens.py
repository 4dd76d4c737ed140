"""Token estimates, for fitting a request into a context window without the model's tokenizer."""

import string

_NOT_DENSE = bytes(set(range(256)) - set((string.digits + string.punctuation).encode()))


def text_tokens(text: str) -> int:
    """Estimate the tokens of any text, erring high. Digits and punctuation take far more tokens than words do."""
    data = text.encode()
    return len(data) // 4 + len(data.translate(None, _NOT_DENSE)) * 3 // 5


def definition_tokens(chars: int) -> int:
    """Estimate the tokens of tool definitions from the length of their JSON, whose punctuation tokenizes well."""
    return chars * 3 // 10
