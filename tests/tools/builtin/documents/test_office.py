import re
from datetime import date, datetime, time, timedelta
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools import ToolError, read_file, search_documents
from handrail.tools.builtin.pages import split_text
from support.documents import excel, unzipped, word, zipped

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
SHEET = "xl/worksheets/sheet1.xml"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def read_parts(workspace, **parts):
    members = {f"word/{name}.xml": f"<w:{name} {W}>{xml}</w:{name}>" for name, xml in parts.items()}
    (workspace / "a.docx").write_bytes(zipped(members))
    return read_file("a.docx")


def test_word_gives_paragraphs_tables_and_margins_in_order(workspace):
    document = word("Angebot für Müller")
    table = document.add_table(3, 3)
    for index, text in enumerate(["Item", "Net", "Gross", "Desk", "", "119"]):
        table.cell(*divmod(index, 3)).text = text
    table.cell(2, 0).merge(table.cell(2, 1)).text = "Sum"
    table.cell(2, 2).text = "119"
    document.add_paragraph("Pay", "List Number")
    document.add_paragraph("Collect", "List Number")
    document.add_paragraph("Thanks", "List Bullet")
    document.sections[0].header.paragraphs[0].text = "Head"
    document.sections[0].footer.paragraphs[0].text = "Foot"
    document.save(workspace / "OFFER.DOC")
    assert read_file("OFFER.DOC").splitlines() == [
        *["Head", "Angebot für Müller"],
        *["| Item | Net | Gross |", "| Desk |  | 119 |", "| Sum |  | 119 |"],
        *["1. Pay", "2. Collect", "- Thanks", "Foot"],
    ]


def test_word_reads_as_its_reader_sees_it(workspace):
    box = f"<w:txbxContent><w:p>{run('box')}</w:p></w:txbxContent>"
    body = f"""<w:p>{run("Pay ")}<w:del>{run("10")}</w:del><w:ins>{run("20")}</w:ins>{run("hidden", "<w:vanish/>")}
        {run(" now", '<w:vanish w:val="0"/>')}<w:r><w:footnoteReference w:id="2"/></w:r></w:p>
        <w:sdt><w:sdtContent><w:p><w:hyperlink>{run("field")}</w:hyperlink></w:p></w:sdtContent></w:sdt>
        <w:p><w:r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></w:r></w:p>"""
    notes = f'<w:footnote w:id="0"><w:p/></w:footnote><w:footnote w:id="2"><w:p>{run("net")}</w:p></w:footnote>'
    text = read_parts(workspace, document=body, footnotes=notes)
    assert text == "Pay 20 now[footnote 1]\nfield\nbox\n[footnote 1] net"


def test_text_that_a_style_hides_is_left_out(workspace):
    styles = """<w:style w:styleId="Hidden"><w:rPr><w:vanish/></w:rPr></w:style>
        <w:style w:styleId="Note"><w:basedOn w:val="Hidden"/></w:style>
        <w:style w:styleId="Tiny"><w:rPr><w:sz w:val="2"/></w:rPr></w:style>"""
    note, tiny = '<w:rStyle w:val="Note"/>', '<w:rStyle w:val="Tiny"/>'
    body = f"""<w:p>{run("a")}{run("no", note)}{run("no", tiny)}{run("b", tiny + '<w:sz w:val="20"/>')}</w:p>
        <w:p><w:pPr><w:pStyle w:val="Note"/></w:pPr>{run("no")}
        {run("c", '<w:vanish w:val="0"/>')}{run("d", note)}</w:p>"""
    assert read_parts(workspace, document=body, styles=styles) == "ab\ncd"


WHITE, BLUE = '<w:color w:val="FFFFFF"/>', '<w:shd w:val="clear" w:fill="003399"/>'
PALE = f"<w:p>{run('pale', WHITE)}</w:p>"
TABLE = "<w:tbl><w:tblPr>{}</w:tblPr><w:tr><w:tc><w:tcPr>{}</w:tcPr>{}</w:tc></w:tr></w:tbl>".format


@pytest.mark.parametrize(
    ("body", "seen"),
    [
        (PALE, False),
        ("<w:p>" + run("pale", '<w:rStyle w:val="Pale"/>') + "</w:p>", False),
        ("<w:p>" + run("pale", WHITE + '<w:shd w:val="clear" w:fill="ffffff"/>') + "</w:p>", False),
        (TABLE("", '<w:shd w:val="clear" w:fill="auto"/>', PALE), False),
        ('<w:background w:color="FFFFFF"/>' + PALE, False),
        ("<w:p>" + run("pale", '<w:rStyle w:val="Pale"/><w:color w:val="auto"/>') + "</w:p>", True),
        ("<w:p>" + run("pale", WHITE + '<w:highlight w:val="black"/>') + "</w:p>", True),
        (f"<w:p><w:pPr>{BLUE}</w:pPr>{run('pale', WHITE)}</w:p>", True),
        (TABLE("", BLUE, PALE), True),
        (TABLE('<w:tblStyle w:val="Banded"/>', "", PALE), True),
        (f"<w:p><w:r><w:rPr>{WHITE}</w:rPr><w:txbxContent>{PALE}</w:txbxContent></w:r></w:p>", True),
        ('<w:background w:color="000000"/>' + PALE, True),
        (PALE + '<w:p><w:r><anchor behindDoc="1"/></w:r></w:p>', True),
    ],
)
def test_white_text_is_read_only_with_something_behind_it(workspace, body, seen):
    styles = f"""<w:style w:styleId="Pale"><w:rPr>{WHITE}</w:rPr></w:style>
        <w:style w:styleId="Banded"><w:tblStylePr><w:tcPr>{BLUE}</w:tcPr></w:tblStylePr></w:style>"""
    assert ("pale" in read_parts(workspace, document=body, styles=styles)) == seen


def test_a_deleted_clause_takes_no_number_also_in_a_list_style(workspace):
    level = '<w:lvl w:ilvl="0"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:lvlText w:val="{}"/></w:lvl>'
    numbering = f"""<w:abstractNum w:abstractNumId="0"><w:numStyleLink w:val="Law"/></w:abstractNum>
        <w:abstractNum w:abstractNumId="1"><w:styleLink w:val="Law"/>{level.format("%1.")}</w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>
        <w:num w:numId="2"><w:abstractNumId w:val="1"/>
            <w:lvlOverride w:ilvl="0">{level.format("(%1)")}</w:lvlOverride></w:num>"""
    clause = '<w:p><w:pPr><w:numPr><w:numId w:val="{}"/></w:numPr><w:rPr>{}</w:rPr></w:pPr>{}</w:p>'.format
    body = clause(1, "", run("a")) + clause(1, "<w:del/>", f"<w:del>{run('b')}</w:del>") + clause(2, "", run("c"))
    assert read_parts(workspace, document=body, numbering=numbering) == "1. a\n(2) c"


def test_clauses_have_the_numbers_that_word_shows(workspace):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (form, text) in enumerate([("decimal", "§ %1"), ("lowerLetter", "%1.%2)"), ("upperRoman", "%3.")])
    )
    numbering = f"""<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>
        <w:num w:numId="2"><w:abstractNumId w:val="0"/>
            <w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>"""
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr></w:pPr>{run("x")}</w:p>'
        for key, depth in ["10", "11", "11", "12", "12", "10", "11", "20"]
    )
    labels = read_parts(workspace, document=body, numbering=numbering).replace(" x", "").splitlines()
    assert labels == ["§ 1", "1.a)", "1.b)", "I.", "II.", "§ 2", "2.a)", "§ 1"]


def test_excel_gives_each_sheet_and_values_that_need_no_locale(workspace):
    book = excel(
        Times=[[date(2026, 3, 1), datetime(2026, 3, 1, 9, 30), time(9, 5), timedelta(hours=26)]],
        Numbers=[[0.19, 1067, 1234.5, 0.1 + 0.2, 0, True], [], [None, "two\nlines", None]],
        Old=[],
    )
    for cell, form in zip(book["Numbers"][1], ["0%", "00000", "#,##0.00 [$€-407]", "[$-407]0.0"], strict=False):
        cell.number_format = form
    book["Old"].sheet_state = "hidden"
    book.save(workspace / "a.XLSX")
    assert read_file("a.XLSX").splitlines() == [
        *["[Page 1]", 'Sheet "Times" (1 row)', "| 2026-03-01 | 2026-03-01 09:30 | 09:05 | 26:00:00 |", ""],
        *["[Page 2]", 'Sheet "Numbers" (2 rows)', "| 19% | 01067 | 1234.5 € | 0.3 | 0 | TRUE |", "|  | two lines |"],
        *["", "[Page 3]", 'Sheet "Old" (0 rows, hidden)', "[Pages 1 to 3 of 3.]"],
    ]


def test_a_formula_gives_its_result_or_else_itself(workspace):
    excel(A=[[1, 2], [], ["=A1+B1", "=A1*B1", "=T(A1)", "end"]]).save(path := workspace / "a.xlsx")
    members = unzipped(path)
    xml = re.sub(r"(<f>A1\+B1</f>)<v.*?(</c>)", r"\1<v>3</v>\2", members[SHEET].decode())
    xml = xml.replace('<c r="C3"', '<c r="C3" t="str"')
    path.write_bytes(zipped(members | {SHEET: re.sub('dimension ref="[^"]*"', 'dimension ref="A1"', xml)}))
    assert read_file("a.xlsx").splitlines()[1:] == ["| 1 | 2 |", "| 3 | =A1*B1 (not calculated) |  | end |"]


def test_each_page_of_a_long_sheet_names_the_columns(workspace):
    rows = [[number, "x" * 100] for number in range(300)]
    excel(A=[["Report"], ["Number", "Text"], *rows]).save(workspace / "a.xlsx")
    assert read_file("a.xlsx", 2).splitlines()[1:3] == ['Sheet "A" (302 rows), continued', "| Number | Text |"]


def test_a_workbook_that_takes_too_long_is_refused_and_not_indexed_again(workspace, monkeypatch):
    excel(A=[["walrus"]]).save(workspace / "a.xlsx")
    with monkeypatch.context() as patch:
        patch.setattr(import_module("handrail.tools.builtin.documents.limits"), "TIMEOUT", -1)
        with pytest.raises(ToolError, match=r"more than can be read in .* seconds"):
            read_file("a.xlsx")
        search_documents("walrus")
    assert search_documents("walrus").endswith("too large: a.xlsx.]")


def test_a_strict_workbook_is_read(workspace):
    excel(A=[["walrus"]]).save(path := workspace / "a.xlsx")
    usual, strict = b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"
    path.write_bytes(zipped({name: data.replace(usual, strict) for name, data in unzipped(path).items()}))
    assert read_file("a.xlsx").endswith("| walrus |")


def test_a_cell_in_the_far_corner_costs_no_memory(workspace):
    book = excel(A=[["first"]])
    book["A"]["ZZ50000"] = "last"
    book.save(workspace / "a.xlsx")
    assert read_file("a.xlsx").endswith("| last |")


def test_a_file_that_cannot_be_read_says_why(workspace):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for name, data, message in [
        ("a.doc", OLD_OFFICE, "old Office format.*saved as"),
        ("a.xlsx", OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.odt", zipped({"content.xml": ""}), "office format.*saved as"),
        ("a.zip", zipped({"a.txt": "a"}), "binary file"),
        ("b.docx", zipped({"word/document.xml": "<a>"}), "damaged"),
        ("c.docx", zipped({"word/document.xml": "<a/>"})[:40], "damaged"),
        ("d.xlsx", zipped({"xl/workbook.xml": ""}), "damaged"),
        ("e.docx", zipped({"word/document.xml": bytes(11_000_000)}), "hundreds of times its size"),
        ("f.docx", zipped({"word/document.xml": f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><a>&e9;</a>'}), "damaged"),
    ]:
        (workspace / name).write_bytes(data)
        with pytest.raises(ToolError, match=f"^{name} .*{message}"):
            read_file(name)


@given(st.text("ab. \n", max_size=200), st.integers(2, 40))
def test_pieces_add_up_and_fit(text, most):
    cut = list(split_text(text, most))
    assert "".join(cut) == text
    assert max(map(len, cut)) <= most
