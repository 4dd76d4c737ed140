"""Shows rows as a short table that says what was left out."""

from dataclasses import dataclass, field

from handrail.base.secrets import cut_margin
from handrail.base.text import clip, to_json

MAX_ROWS = 100
MAX_CELL_CHARS = 1_000
MAX_RESULT_CHARS = 8_000


def fetched_length() -> int:
    """Return how many characters of a cell to fetch: enough to detect truncation, and a secret at the cut."""
    return MAX_CELL_CHARS + 1 + cut_margin()


@dataclass(frozen=True)
class Rows:
    """A query's result. It holds more rows and characters than are shown, so that truncation can be detected."""

    columns: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.rows:
            return "No rows."
        # Every column of the first row has to fit, however many there are.
        width = max(20, min(MAX_CELL_CHARS, MAX_RESULT_CHARS // max(1, len(self.columns))))
        lines = [" | ".join(_cell(name, 100) for name in self.columns)]
        room, cut = MAX_RESULT_CHARS, False
        for row in self.rows[:MAX_ROWS]:
            line = " | ".join(_cell(value, width) for value in row)
            if (room := room - len(line)) < 0 and lines[1:]:
                break
            lines.append(line)
            cut |= any(len(value or "") > width for value in row)
        if (shown := len(lines) - 1) < len(self.rows):
            lines.append(f"[Only the first {shown} rows. Use COUNT, SUM or WHERE, or LIMIT with OFFSET for the rest.]")
        if cut:
            lines.append(f"[Values that end in … were cut at {width} characters. Use substr() for the rest.]")
        return "\n".join(lines)


def _cell(value: str | None, width: int) -> str:
    """Format a value, in quotes if it could be mistaken for another cell, another row or a truncation note."""
    if value is None:
        return "NULL"
    text = clip(value, width)
    plain = text.isprintable() and text == text.strip() and "|" not in text and not text.startswith(('"', "["))
    return text if plain and text not in ("", "NULL") else to_json(text)
