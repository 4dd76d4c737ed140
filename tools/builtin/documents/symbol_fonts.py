# ruff: noqa: RUF001
"""Translates fonts that draw other signs than their characters say: in Symbol, "m" is the µ of "50 µg"."""

_SYMBOL_LOW = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪�⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
_WINGDINGS = b"(*JKLlnoqx\x9f\xa7\xa8\xd8\xdf\xe0\xe8\xfb\xfc\xfd\xfe"
_FONTS = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)),
    # Of the picture fonts, only the ticks, boxes, bullets and arrows are known.
    "wingdings": dict(zip(_WINGDINGS, "☎✉☺😐☹●■☐☐☒•▪☐➢←→➔✗✓☒☑", strict=True)),
    "wingdings 2": dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {},
    "webdings": dict(zip(b"acr", "✓☐✗", strict=True)),
}
_PRIVATE_USE = range(0xF020, 0xF100)
"""Where Windows puts the characters of such a font."""


def translate_symbols(text: str, font: str) -> str:
    """Return the signs that `font` draws for `text`. An unknown picture becomes "[symbol]"."""
    if (signs := _FONTS.get(font.lower())) is None:
        return text

    def translate(character: str) -> str:
        code = ord(character) - 0xF000 if ord(character) in _PRIVATE_USE else ord(character)
        return signs.get(code, "[symbol]") if 0x20 < code <= 0xFF else chr(code)

    return "".join(map(translate, text))
