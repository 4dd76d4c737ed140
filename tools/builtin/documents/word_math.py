"""Writes Word's equations (Office Math) on one line, as in (1/2)x² + √(a+b)."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from handrail.tools.builtin.documents.notation import fraction, operand, scripted
from handrail.tools.builtin.documents.package import tag
from handrail.tools.builtin.documents.word_styles import is_on, value


def math_text(element: Element, text_of: Callable[[Element], str]) -> str:
    """Return one construct of an equation. `text_of` gives the text of an element's children."""
    kind = tag(element)

    def parts(name: str, parent: Element = element) -> list[str]:
        return [text_of(child).strip() for child in parent.iterfind("{*}" + name)]

    def part(name: str) -> str:
        return "".join(parts(name))

    def setting(name: str, default: str = "") -> str:
        found = value(element, f"{kind}Pr/{name}")
        return default if found is None else found

    def scripts() -> str:
        return scripted(part("sub"), "subscript") + _power(part("sup"))

    match kind:
        case "f" if setting("type") == "noBar":
            return f"{part('num')} over {part('den')}"
        case "f":
            return fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            base = part("e")
            is_one_term = not base or base.isalnum() or len(element.findall("{*}e/{*}d")) == 1
            return (base if is_one_term else operand(base)) + scripts()
        case "sPre":
            return f" {scripts()}{part('e')}"
        case "rad":
            degree = part("deg")
            return f"root({degree}, {part('e')})" if degree else f"√({part('e')})"
        case "nary":
            return f"{setting('chr', '∫')}{scripts()} {part('e')}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts("e")) + setting("endChr", ")")
        case "func":
            argument = part("e")
            return part("fName") + (argument if argument.startswith("(") else f"({argument})")
        case "limLow":
            return f"{part('e')}_({part('lim')})"
        case "limUpp":
            return f"{part('e')}^({part('lim')})"
        case "acc":
            return operand(part("e")) + setting("chr", "\N{COMBINING CIRCUMFLEX ACCENT}")
        case "bar":
            return f"{'overline' if setting('pos') == 'top' else 'underline'}({part('e')})"
        case "m":
            return "[" + "; ".join(", ".join(parts("e", row)) for row in element.iterfind("{*}mr")) + "]"
        case "eqArr":
            return "; ".join(parts("e"))
        case "oMathPara":
            return "\n".join(parts("oMath"))
        case "phant" if not is_on(setting("show", "1")):
            return ""
    return text_of(element)


def _power(text: str) -> str:
    return "°" if text == "∘" else scripted(text, "superscript")  # equations draw the degree sign as a raised ring
