"""What a PDF says through the place of its words."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools.builtin.documents.pdf import pdf_text
from handrail.tools.builtin.documents.pdf_layout import page_text
from handrail.tools.builtin.documents.pdf_lines import Rule, Span
from support.documents import pdf


def lines(draw):
    return pdf_text(pdf(draw)).splitlines()


def write(canvas, y, *runs):
    """Each run is its text, size and rise."""
    text = canvas.beginText(50, y)
    for words, size, rise in runs:
        text.setFont("Helvetica", size)
        text.setRise(rise)
        text.textOut(words)
    text.setRise(0)
    canvas.drawText(text)


def test_raised_and_lowered_text_does_not_melt_into_a_number():
    def page(canvas):
        write(canvas, 700, ("10", 12, 0), ("-6", 8, 4), (" m of H", 12, 0), ("2", 8, -2), ("O", 12, 0))
        write(canvas, 650, ("1", 8, 4), ("2021 estimate", 12, 0))
        write(canvas, 600, ("Large", 16, 0), (" and small", 9, 0))

    assert lines(page) == ["10⁻⁶ m of H₂O", "¹2021 estimate", "Large and small"]


def test_a_fraction_is_one_but_a_sum_is_not():
    def page(canvas):
        canvas.drawString(50, 700, "Add 3")
        canvas.setFontSize(8)
        canvas.drawString(84, 706, "1")
        canvas.drawString(84, 695, "2")
        canvas.line(83.5, 703.5, 89, 703.5)
        canvas.setFontSize(12)
        canvas.drawString(94, 700, "cups")
        canvas.drawString(50, 600, "120")
        canvas.line(50, 597, 70, 597)
        canvas.drawString(50, 585, "380")

    assert lines(page) == ["Add 3(1/2) cups", "120", "380"]


def test_a_line_through_text_crosses_it_out_but_an_underline_or_a_grid_does_not():
    def page(canvas):
        for y, height, right in [(700, 4, 93), (650, -1, 93), (600, 4, 500)]:
            canvas.drawString(50, y, "49.90 € 39.90 €")
            canvas.line(50, y + height, right - 2, y + height)

    assert lines(page) == ["[crossed out: 49.90 €] 39.90 €", "49.90 € 39.90 €", "49.90 € 39.90 €"]


def test_a_reviewers_stroke_crosses_text_out():
    from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName

    def page(canvas):
        canvas.drawString(50, 700, "void valid")
        canvas._addAnnotation(PDFDictionary({"Subtype": PDFName("StrikeOut"), "Rect": PDFArray([50, 697, 72, 711])}))

    assert lines(page) == ["[crossed out: void] valid"]


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("angle", [0, 90])
def test_a_table_keeps_its_empty_cells(by_column, angle):
    rows = [["Item", "Debit", "Credit"], ["Rent", "400", ""], ["Salary", "", "2,000"], ["", "7", ""]]
    cells = [(row, column, text) for row, texts in enumerate(rows) for column, text in enumerate(texts) if text]

    def page(canvas):
        canvas.translate(200, 300)
        canvas.rotate(angle)
        for row, column, text in sorted(cells, key=lambda cell: cell[by_column]):
            if row and column:
                canvas.drawRightString(100 * column + 80, -18 * row, text)
            else:
                canvas.drawString(100 * column, -18 * row, text)

    assert lines(page) == [f"| {' | '.join(row)} |" for row in rows]


def two_columns(canvas):
    for x, side in [(50, "left"), (300, "right")]:
        for line in range(4):
            canvas.drawString(x, 500 - 14 * line, f"{side} column of running text, line {line}")


def test_columns_of_text_are_read_one_after_the_other():
    assert [line[0] + line[-1] for line in lines(two_columns)] == ["l0", "l1", "l2", "l3", "r0", "r1", "r2", "r3"]


@pytest.mark.parametrize("small_print", [False, True])
def test_a_forms_values_stay_with_their_labels(small_print):
    def page(canvas):
        for y, label in [(700, "Paid:"), (640, "Still owed:"), (580, "Urgent"), (550, "Private")]:
            canvas.drawString(50, y, label)
        if small_print:
            two_columns(canvas)
        canvas.acroForm.textfield(name="a", value="400", x=200, y=635, height=18)
        canvas.acroForm.textfield(name="b", value="unseen", x=200, y=695, height=18, annotationFlags="hidden")
        canvas.acroForm.checkbox(name="c", checked=True, x=30, y=578, size=12)
        canvas.acroForm.checkbox(name="d", checked=False, x=30, y=548, size=12)

    assert lines(page)[:4] == ["Paid:", "Still owed: 400", "☒ Urgent", "☐ Private"]


def test_ticks_are_read_on_a_page_that_has_lost_its_form():
    def page(canvas):
        for x, label in [(50, "yes"), (150, "no")]:
            canvas.acroForm.checkbox(name=label, checked=label == "no", x=x, y=698, size=12)
            canvas.drawString(x + 16, 700, label)

    assert pdf_text(pdf(page).replace(b"/AcroForm", b"/Forgotte")) == "☐ yes ☒ no"


def test_a_hyphen_at_a_lines_end_stays_unless_it_divides_a_word():
    assert pdf_text(pdf("an agree-\nment on E-\nMail in room A-\n12")) == "an agreement on E-Mail in room A-12"


@pytest.mark.parametrize(
    ("shown", "read"),
    [
        ("سلام"[::-1] + " 1,250.50 " + "المبلغ"[::-1], "المبلغ 1,250.50 سلام"),
        ("(דואמ) בוט Handrail Pro םולש", "שלום Handrail Pro טוב (מאוד)"),
        ("The words םלוע םולש mean hello", "The words שלום עולם mean hello"),
        ("\ufee1\ufefc\ufeb3", "سلام"),
    ],
)
def test_arabic_and_hebrew_come_in_the_order_of_reading(shown, read):
    matplotlib = pytest.importorskip("matplotlib", reason="it brings a font with these scripts")
    from reportlab.pdfbase import pdfmetrics, ttfonts

    if "DejaVu" not in pdfmetrics.getRegisteredFontNames():
        pdfmetrics.registerFont(ttfonts.TTFont("DejaVu", Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")))

    def page(canvas):
        canvas.setFont("DejaVu", 12)
        canvas.drawString(50, 700, shown)

    assert lines(page) == [read]


def test_a_roots_bar_says_how_far_it_reaches():
    def page(canvas):
        for y, under, rest in [(700, "x + 1", " = 3"), (650, "2", " + 1")]:
            canvas.setFont("Symbol", 12)
            canvas.drawString(50, y, "√")
            canvas.setFont("Helvetica", 12)
            canvas.drawString(56.6, y, under + rest)
            canvas.line(56.6, y + 11, 56.6 + canvas.stringWidth(under), y + 11)

    assert lines(page) == ["√(x + 1) = 3", "√2 + 1"]


def unmapped(font, codes):
    """A PDF whose font has no Unicode for its glyphs, which are squares except for a blank number 3."""
    return b"""%%PDF-1.4
        1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj 2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
        3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 999 99] /Contents 4 0 R /Resources <</Font <</F 5 0 R>>>>>>
        endobj 4 0 obj <<>> stream\nBT /F 12 Tf 9 50 Td <%s> Tj ET\nendstream endobj
        5 0 obj <</Type /Font /Subtype /Type3 /BaseFont /%s /FontMatrix [.001 0 0 .001 0 0] /FontBBox [0 0 500 500]
        /FirstChar 0 /LastChar 127 /Widths [%s] /Encoding <</Differences [0 %s]>> /CharProcs <</on 6 0 R /off 7 0 R>>>>
        endobj 6 0 obj <<>> stream\n500 0 0 0 500 500 d1 0 0 500 500 re f\nendstream endobj
        7 0 obj <<>> stream\n500 0 0 0 0 0 d1\nendstream endobj trailer <</Root 1 0 R>>""" % (
        *(codes.hex().encode(), font.encode(), b"500 " * 128, b"/on " * 3 + b"/off " + b"/on " * 124),
    )


@pytest.mark.parametrize(
    ("font", "codes", "read"),
    [
        ("CMEX10", b"\x08XZ\x09", "{∑∫}"),
        ("CMEX10", b"!", "\ufffd"),
        ("CMMI10", b"%", "\ufffd"),
        ("CMSY10", b"h0i", "⟨\N{PRIME}⟩"),
        ("CMR10", b"Total", "Total"),
        ("ArialMT", b"0217+\x0368", "\ufffd"),
    ],
)
def test_a_glyphs_number_does_not_pass_for_a_character(font, codes, read):
    assert pdf_text(unmapped(font, codes)) == read


def test_a_tall_bar_is_one_bar():
    bars = [[Span(chr(0xF000C), x, x + 3, y, 12, "", "CMEX10", False) for y in (103, 97)] for x in (0, 9)]
    spans = [*bars[0], Span("R", 3, 9, 100, 12, "", "MSBM10", False), *bars[1]]
    assert page_text(spans, [], lambda: None) == "\N{DIVIDES}\N{DOUBLE-STRUCK CAPITAL R}\N{DIVIDES}"


PLACES = st.integers(0, 120)


@given(
    st.lists(st.tuples(PLACES, st.integers(0, 130), PLACES, st.sampled_from([6, 8, 12]), st.booleans()), max_size=30),
    st.lists(st.tuples(PLACES, PLACES, st.integers(1, 40)), max_size=4),
)
def test_no_layout_loses_or_doubles_a_word(words, strokes):
    spans = [
        Span(f"<w{index}w>", x, x + width, y, size, " ", "", filled)
        for index, (x, width, y, size, filled) in enumerate(words)
    ]
    text = page_text(spans, [Rule(x, y, x + length, y) for x, y, length in strokes], lambda: None)
    assert [text.count(f"<w{index}w>") for index in range(len(words))] == [1] * len(words)
