"""Puts the fragments of a PDF's page into reading order, and keeps the columns of its tables.

What stands at one height is one row, whenever it was drawn: that keeps a form's value with its label. Columns of
running text are the exception, and keep the file's order. Distances are in multiples of the font size.
"""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import median

from handrail.tools.builtin.documents.bidi import is_right_to_left
from handrail.tools.builtin.documents.notation import table_row
from handrail.tools.builtin.documents.pdf_lines import Fragment, Rule, Span, fragments

Row = list[Fragment]
Column = tuple[float, float]
"""The left and right edge, in points."""

_SAME_ROW = 0.5
_MAX_LINE_SPACING = 1.9
_MAX_ROW_SPACING = 4
_MIN_PROSE_WIDTH = 10
_MAX_MARKER_WIDTH = 2.5
_MAX_COLUMNS = 100
_DIVIDED_WORD = re.compile("\xad\n?(.?)")


def page_text(spans: list[Span], rules: list[Rule], check_time: Callable[[], None]) -> str:
    """Return the text of spans that share an angle. `check_time` raises once the reading takes too long."""
    found = list(fragments(spans, rules))
    lines: list[str] = []
    for rows, is_prose in _sections(found, check_time):
        for table in [[row] for row in rows] if is_prose else _tables(rows):
            check_time()
            lines += _table_lines(table)
    return _DIVIDED_WORD.sub(_join_divided_word, "\n".join(lines))


def _join_divided_word(match: re.Match[str]) -> str:
    """A hyphen at a line's end divides a word only between small letters. In "A-12" it is part of the text."""
    before = match.string[match.start() - 1 : match.start()]
    return match[1] if match[1].islower() and before.islower() else f"-{match[1]}"


def _sections(found: list[Fragment], check_time: Callable[[], None]) -> Iterator[tuple[list[Row], bool]]:
    """Yield the rows of each column of running text and of each stretch between two, and which of the two it is."""
    printed = [fragment for fragment in found if not fragment.filled]
    sections: list[tuple[list[Fragment], bool]] = [([], False)]
    for block in _blocks(printed):
        check_time()
        if _is_prose(block) and _has_text_beside(block, printed):
            sections += [(block, True), ([], False)]
        else:
            sections[-1][0].extend(block)
    if len(sections) == 1:
        yield _rows(found), False
        return
    places = {fragment: section for section, _ in sections for fragment in section}
    for value in (fragment for fragment in found if fragment.filled):
        check_time()
        places[min(printed, key=lambda label: _distance(label, value))].append(value)
    order = {fragment: index for index, fragment in enumerate(found)}
    for section, is_prose in sections:
        # From the foot of one column the text goes on at the head of the next, so height is no guide here.
        rows = sorted(_rows(section), key=lambda row: min(map(order.__getitem__, row)))
        yield _sort_neighbours(rows), is_prose


def _sort_neighbours(rows: list[Row]) -> list[Row]:
    """Sort by height within each stretch of rows that does not jump upward by more than a few lines."""
    stretches: list[list[Row]] = []
    for row in rows:
        if not stretches or row[0].baseline - stretches[-1][-1][0].baseline > _MAX_ROW_SPACING * row[0].size:
            stretches.append([])
        stretches[-1].append(row)
    return [row for stretch in stretches for row in sorted(stretch, key=lambda row: -row[0].baseline)]


def _distance(label: Fragment, value: Fragment) -> float:
    """Return how far a label is from a value. A label on the same line counts as much nearer."""
    return max(value.left - label.right, 3 * (label.left - value.right), 0) + 20 * abs(label.baseline - value.baseline)


def _blocks(found: list[Fragment]) -> Iterator[list[Fragment]]:
    """Group fragments that are drawn one below the other, as a paragraph is."""
    block: list[Fragment] = []
    for index, fragment in enumerate(found):
        if block:
            last, following = block[-1], found[index + 1 : index + 2]
            drop = (last.baseline - fragment.baseline) / fragment.size
            edge = max(each.right for each in block[-5:] + following)
            is_below = _SAME_ROW < drop < _MAX_LINE_SPACING and fragment.left < edge and block[0].left < fragment.right
            # Justified text has wide gaps too.
            goes_on = abs(drop) <= _SAME_ROW and 0 < fragment.left - last.right < 3 * last.size
            if not (is_below or (goes_on and fragment.right <= max(each.right for each in block[-9:]) + 1)):
                yield block
                block = []
        block.append(fragment)
    if block:
        yield block


def _is_prose(block: list[Fragment]) -> bool:
    widths = [(row[-1].right - row[0].left) / row[0].size for row in _rows(block)]
    is_even = len(widths) >= 3 and median(widths[:-1]) >= max(_MIN_PROSE_WIDTH, 0.75 * max(widths))
    is_long = len(widths) >= 6 and median(widths) >= 0.8 * _MIN_PROSE_WIDTH
    return (is_even or is_long) and len(block) < 1.5 * len(widths)


def _has_text_beside(block: list[Fragment], found: list[Fragment]) -> bool:
    """Whether other text flows beside the block. Short entries on the block's own lines are a table's cells."""
    left, right = min(each.left for each in block), max(each.right for each in block)
    heights, size = sorted(each.baseline for each in block), block[0].size
    count = 0
    for other in found:
        if heights[0] - size <= other.baseline <= heights[-1] + size and (other.right <= left or other.left >= right):
            near = bisect_left(heights, other.baseline - _SAME_ROW * size)
            is_on_a_line = near < len(heights) and heights[near] <= other.baseline + _SAME_ROW * size
            count += other.right - other.left >= _MIN_PROSE_WIDTH * other.size or not is_on_a_line
    return count >= 2


def _rows(found: list[Fragment]) -> list[Row]:
    """Group fragments by height, from the top. Each row runs from left to right."""
    rows: list[Row] = []
    for fragment in sorted(found, key=lambda each: -each.baseline):
        first = rows[-1][0] if rows else None
        tolerance = 0.75 if fragment.filled or (first and first.filled) else _SAME_ROW  # fields are placed by eye
        if first and first.baseline - fragment.baseline <= tolerance * min(first.size, fragment.size):
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda each: each.left) for row in rows]


def _tables(rows: list[Row]) -> Iterator[list[Row]]:
    """Group the rows that may share columns. Any other row is a group of its own."""
    table: list[Row] = []
    for index, row in enumerate(rows):
        if table and not (_continues(table, row) or _resumes(table, rows[index : index + 3])):
            yield table
            table = []
        table.append(row)
    if table:
        yield table


def _resumes(table: list[Row], rows: list[Row]) -> bool:
    """Whether the table goes on in its columns after a line or two across them, such as a remark on a row."""
    widest = max(table[-20:], key=len)
    if len(widest) < 3 or len(rows[0]) > 1 or rows[0][0].size > 1.05 * widest[0].size:
        return False
    for above, row in pairwise([table[-1], *rows]):
        if not 0 < above[0].baseline - row[0].baseline < 2.5 * widest[0].size:
            break
        if len(row) > 1:
            hits = (sum(_overlaps(cell, (each.left, each.right)) for each in widest[:_MAX_COLUMNS]) for cell in row)
            return len(row) > 2 and all(count == 1 for count in hits)
    return False


def _continues(table: list[Row], row: Row) -> bool:
    drop = (table[-1][0].baseline - row[0].baseline) / row[0].size
    if len(table[0]) == 1 or not 0 < drop < _MAX_ROW_SPACING:
        return False
    widest = max(table[-20:], key=len)
    if len(row) == 1:  # a cell's second line, or a row with one entry, but no heading or paragraph
        spacing = max(((one[0].baseline - other[0].baseline) for one, other in pairwise(table[-20:])), default=0)
        is_near = drop <= max(1.15 * spacing / row[0].size, 2.2 if len(table) == 1 else _MAX_LINE_SPACING)
        covered = sum(_overlaps(row[0], (cell.left, cell.right)) for cell in widest)
        return is_near and covered <= 1 and row[0].size <= 1.1 * max(cell.size for cell in widest)
    # After a gap, cells that straddle the columns start another table.
    straddles = any(
        sum(_overlaps(cell, (each.left, each.right)) for each in other[:_MAX_COLUMNS]) > 1
        for one, other in ((row, widest), (widest, row))
        for cell in one[:_MAX_COLUMNS]
    )
    return not (straddles and drop > 2.5)


def _table_lines(table: list[Row]) -> list[str]:
    columns = _columns(table) if len(table) > 1 and max(map(len, table)) <= _MAX_COLUMNS else []
    grid = [[list[Fragment]() for _ in columns] for _ in table]
    for row, cells in zip(table, grid, strict=True) if columns else ():
        for fragment in row:
            cells[next((at for at, each in enumerate(columns) if _overlaps(fragment, each)), 0)].append(fragment)
    grid = _join_centred_rows(table, grid)
    _join_split_columns(grid)
    width = len(grid[0])
    is_list = width == 2 and columns[0][1] - columns[0][0] < _MAX_MARKER_WIDTH * table[0][0].size
    if width < 2 or is_list:
        return [_join(row) for row in table]
    step = -1 if is_right_to_left(" ".join(fragment.text for row in table for fragment in row)) else 1
    return [table_row(_join(cell).replace("\xad", "-") for cell in cells[::step]) for cells in grid]


def _columns(table: list[Row]) -> list[Column]:
    """Find the columns, from the fullest rows first. A cell that spans several does not join them."""
    columns: list[Column] = []
    for row in sorted(table, key=lambda row: -len(row)):
        for fragment in row:
            hits = [index for index, column in enumerate(columns) if _overlaps(fragment, column)]
            if not hits and len(columns) < _MAX_COLUMNS:
                insort(columns, (fragment.left, max(fragment.right, fragment.left + 0.1)))
            elif len(hits) == 1:
                left, right = columns[hits[0]]
                columns[hits[0]] = min(left, fragment.left), max(right, fragment.right)
    return columns


def _join_centred_rows(table: list[Row], grid: list[list[list[Fragment]]]) -> list[list[list[Fragment]]]:
    """Join rows that overlap in height: a cell of one line is centred beside a cell of two."""
    joined = grid[:1]
    for (above, row), cells in zip(pairwise(table), grid[1:], strict=True):
        if above[0].baseline - row[0].baseline < 0.85 * min(above[0].size, row[0].size):
            joined[-1] = [first + second for first, second in zip(joined[-1], cells, strict=True)]
        else:
            joined.append(cells)
    return joined


def _join_split_columns(grid: list[list[list[Fragment]]]) -> None:
    """Join a heading without entries to the entries without a heading beside it: they are aligned differently."""
    head, *body = grid
    index = 0
    while body and index < len(head) - 1:
        kinds = [(bool(head[at]), any(cells[at] for cells in body)) for at in (index, index + 1)]
        if sorted(kinds) == [(False, True), (True, False)] and (index or head[0]):
            for cells in grid:
                cells[index] += cells.pop(index + 1)
        index += 1


def _overlaps(fragment: Fragment, column: Column) -> bool:
    return fragment.left < column[1] and column[0] <= fragment.right


def _join(row: Row) -> str:
    """Join with spaces, but two numbers with a tab: "12 400" would read as one."""
    step = -1 if is_right_to_left(" ".join(fragment.text for fragment in row)) else 1
    texts = [fragment.text for line in _rows(row) for fragment in line[::step]]
    gaps = ["\t" if one[-1].isdigit() and other[0].isdigit() else " " for one, other in pairwise(texts)]
    return "".join(map(str.__add__, texts, [*gaps, ""], strict=False))
