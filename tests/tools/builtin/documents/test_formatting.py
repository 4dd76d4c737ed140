"""Formatting that changes what Word and Excel files say."""

import io
import struct
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools.builtin.documents.excel_values import format_number
from handrail.tools.builtin.documents.formats import NoDocument, read_document
from handrail.tools.builtin.documents.notation import Run, join_runs
from support.documents import excel, unzipped, zipped

BASE = "http://schemas.openxmlformats.org"
NAMESPACES = f'xmlns:w="{BASE}/wordprocessingml/2006/main" xmlns:m="{BASE}/officeDocument/2006/math"'
UP, DOWN, STRUCK = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>', "<w:strike/>"
SHEET = "xl/worksheets/sheet1.xml"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def field(step):
    return f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>'


def math(kind, settings="", **parts):
    children = (
        f"<m:{name}>{text if '<' in text else f'<m:r><m:t>{text}</m:t></m:r>'}</m:{name}>"
        for name, text in parts.items()
    )
    return f"<m:{kind}><m:{kind}Pr>{settings}</m:{kind}Pr>{''.join(children)}</m:{kind}>"


def paragraph(xml):
    styles = f'<w:style w:styleId="Old"><w:rPr>{STRUCK}</w:rPr></w:style>'
    parts = {"document": f"<w:p>{xml}</w:p>", "styles": styles}
    data = zipped({f"word/{name}.xml": f"<w:{name} {NAMESPACES}>{body}</w:{name}>" for name, body in parts.items()})
    return read_document(data, "a")[0].text


def members(book):
    book.save(file := io.BytesIO())
    return unzipped(file)


def rows(parts):
    return read_document(zipped(parts), "a")[0].text.splitlines()[1:]


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (run("10") + run("-", UP) + run("6 ", UP) + run("m"), "10⁻⁶ m"),
        (run("H") + run("2", DOWN) + run("O") + run("®", UP), "H₂O®"),
        (run("2") + run("n+", UP) + run("1", UP), "2^(n+1)"),
        (run("19") + run("99", '<w:position w:val="8"/>'), "19⁹⁹"),
        (run("4", STRUCK) + run("9 € ", "<w:dstrike/>") + run("39 €"), "[crossed out: 49 €] 39 €"),
        (run("49", '<w:rStyle w:val="Old"/>'), "[crossed out: 49]"),
        (run("49", '<w:rStyle w:val="Old"/><w:strike w:val="0"/>'), "49"),
        (run("50 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "50 µg"),
        (run("³ 50 m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "≥ 50 µg"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:sym w:font="Wingdings" w:char="F021"/></w:r>', "☑[symbol]"),
        ('<w:ddList><w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/></w:ddList>', "Yes"),
        (field("begin") * 2 + field("separate") + run("7") + field("end") + field("separate") + run("8"), "8"),
        (f"<w:r><w:ruby><w:rt>{run('ひ')}</w:rt><w:rubyBase>{run('日')}</w:rubyBase></w:ruby></w:r>", "日(ひ)"),
        (run("3") + math("f", num="1", den="2"), "3(1/2)"),
        (math("f", num="a+b", den=math("sSup", e="10", sup="-4")), "((a+b)/(10⁻⁴))"),
        (math("rad", deg="3", e="27") + math("rad", deg="", e="x+1"), "root(3, 27)√(x+1)"),
        (math("nary", '<m:chr m:val="∑"/>', sub="i=1", sup="9", e="i"), "∑_(i=1)⁹ i"),
        (math("sSup", e=math("d", e="a+b"), sup="2"), "(a+b)²"),
        (f"<m:oMath><m:r><w:rPr>{STRUCK}</w:rPr><m:t>5</m:t></m:r></m:oMath>", "[crossed out: 5]"),
    ],
)
def test_word_keeps_what_formatting_means(xml, text):
    assert paragraph(xml) == text


@given(st.lists(st.tuples(st.text("12a ", max_size=4), st.sampled_from(["baseline", "superscript"]), st.booleans())))
def test_it_does_not_matter_where_runs_are_split(runs):
    letters = [Run(letter, script, struck) for text, script, struck in runs for letter in text]
    assert join_runs(letters) == join_runs(Run(*each) for each in runs)


@pytest.mark.parametrize(
    ("number", "code", "text"),
    [
        (50, '0.0 "µg"', "50 µg"),
        (3, '0 "days"', "3 days"),
        (7, '"No. "0', "No. 7"),
        (5, '0"%"', "5 %"),
        (-5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "-5 $"),
        (5, "#,##0.00\\ [$CHF-807]", "5 CHF"),
        (2_500_000, '$0.0,,"M"', "2500000 $"),
        (12345678, "00000\\-0000", "01234-5678"),
        (0.5, "# ?/?", "0.5"),
        (1e-7, "0.00E+00", "1e-07"),
        (1234567890123456, "General", "1234567890123456"),
        (83.45 / 86400, "mm:ss.00", "00:01:23.450"),
        (1.5, "[h]:mm", "36:00:00"),
        (1e9, "yyyy-mm-dd", "1000000000"),
    ],
)
def test_a_number_keeps_its_value_and_its_unit(number, code, text):
    assert format_number(number, code, since_1904=False) == text


def test_excel_keeps_what_formatting_means():
    from openpyxl.cell.rich_text import CellRichText, TextBlock
    from openpyxl.cell.text import InlineFont
    from openpyxl.styles import Font
    from openpyxl.utils.datetime import MAC_EPOCH

    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    book = excel(A=[[power, 49, "a|b", datetime(2027, 3, 1, 9)], ["filtered"]])
    book.epoch, book["A"]["B1"].font, book["A"].row_dimensions[2].hidden = MAC_EPOCH, Font(strike=True), True
    assert rows(members(book)) == [
        "| 10⁶ | [crossed out: 49] | a\\|b | 2027-03-01 09:00 |",
        "| filtered | (hidden row)",
    ]


@pytest.mark.parametrize(
    "rename", [str.upper, lambda name: name.replace("/", "\\"), lambda name: name.replace("xl/", "")]
)
def test_parts_are_found_as_excel_finds_them(rename):
    parts = members(excel(A=[["walrus"]]))
    if "xl" not in rename("xl/").lower():
        parts = {name: data.replace(b"xl/", b"") for name, data in parts.items()}
    assert rows({rename(name): data for name, data in parts.items()}) == ["| walrus |"]


def test_cells_as_other_programs_write_them():
    data = """<row><c s=""><v>1</v></c><c t="inlineStr"><is><t>a_x000D_b</t></is></c><c r="D1" t="b"><v>1</v></c></row>
        <row><c r="A2"><f t="shared" si="0">A1*2</f></c><c r="B2"><f t="shared" si="0"/></c></row>"""
    sheet = f'<worksheet xmlns="{BASE}/spreadsheetml/2006/main"><sheetData>{data}</sheetData></worksheet>'
    assert rows(members(excel(A=[])) | {SHEET: sheet}) == [
        "| 1 | a b |  | TRUE |",
        "| =A1*2 (not calculated) | =B1*2 (not calculated) |",
    ]


def test_bytes_and_a_name_are_enough_for_any_format():
    assert read_document("Müsli\r\n".encode("cp1252"), "a.txt")[0].text == "Müsli\n"
    assert read_document(zipped(members(excel(A=[["a", "b"], [1, 2]]))), "a")[0].column_names == "| a | b |"
    assert read_document(b'Sheet "A"\n| a | b |', "a")[0].column_names == ""
    with pytest.raises(NoDocument):
        read_document(bytes(range(256)), "a.bin")


def test_an_xls_file_reads_like_an_xlsx_file():
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("Konto")
    sheet.write(0, 0, 0.19, xlwt.easyxf(num_format_str="0%"))
    sheet.write(0, 1, datetime(2027, 3, 1), xlwt.easyxf(num_format_str="M/D/YY"))
    sheet.write(0, 3, 49, xlwt.easyxf("font: struck_out on"))
    sheet.write_rich_text(1, 0, ["10", ("6", xlwt.easyfont("escapement superscript")), " µg"])
    sheet.write(1, 1, True)
    book.save(file := io.BytesIO())
    assert read_document(file.getvalue(), "a")[0].text.splitlines() == [
        'Sheet "Konto" (2 rows)',
        "| 19% | 2027-03-01 |  | [crossed out: 49] |",
        "| 10⁶ µg | TRUE |",
    ]


@pytest.mark.parametrize("count", [0, 2, 4, 10**6])
def test_a_wrong_count_of_strings_in_an_xls_file_does_no_harm(count):
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("A")
    for column, text in enumerate(["a", "ü" * 9_000, "c"]):  # the second one goes on in another record
        sheet.write(0, column, text)
    book.save(file := io.BytesIO())
    counts, data = struct.pack("<ii", 3, 3), file.getvalue()
    assert data.count(counts) == 1
    assert read_document(data.replace(counts, struct.pack("<ii", 3, count)), "a") == read_document(data, "a")
