"""Puts Arabic and Hebrew from the order in which a page shows it into the order in which it is read."""

import re
import unicodedata

_CLASSES = {"L": "L", "R": "R", "AL": "R", "NSM": "M", "EN": "N", "AN": "N", "ES": "S", "CS": "S", "ET": "T"}
_NUMBER = "T*N+(?:SN+)*T*"
_LEFT_TO_RIGHT_RUN = re.compile(f"L(?:[^R]*[LN])?T*|{_NUMBER}")
_RIGHT_TO_LEFT_RUN = re.compile("M*R(?:[^L]*R)?")
_MIRRORED = str.maketrans("()[]{}", ")(][}{")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_PRESENTATION_FORM = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]")


def has_right_to_left(text: str) -> bool:
    return bool(_RIGHT_TO_LEFT.search(text))


def is_right_to_left(text: str) -> bool:
    """Whether most of the text's words run from right to left."""
    if not has_right_to_left(text):
        return False
    words = [_classes(word) for word in text.split()]
    return sum("R" in word for word in words) >= sum("L" in word for word in words)


def reading_order(visual: str) -> list[int]:
    """Return the indexes of a line's characters, given from left to right, in the order of reading."""
    classes, order = _classes(visual), list(range(len(visual)))
    spans = [(0, len(visual))] if is_right_to_left(visual) else [m.span() for m in _RIGHT_TO_LEFT_RUN.finditer(classes)]
    for start, end in spans:
        for run in _LEFT_TO_RIGHT_RUN.finditer(classes, start, end):  # reversed twice, these keep their order
            order[run.start() : run.end()] = reversed(order[run.start() : run.end()])
        order[start:end] = reversed(order[start:end])
    return order


def mirror_brackets(text: str) -> str:
    """Turn brackets that close before they open. A PDF may store either a bracket's meaning or its shape."""
    first = re.search(r"[()\[\]{}]", text)
    return text.translate(_MIRRORED) if first and first[0] in ")]}" and re.search(r"[(\[{]", text) else text


def plain_letters(text: str) -> str:
    """Replace ligatures and Arabic's positional forms by the letters that people type."""
    return _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)


def _classes(text: str) -> str:
    return "".join(_CLASSES.get(unicodedata.bidirectional(character), " ") for character in text)
