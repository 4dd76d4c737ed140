import os
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from handrail.tools import ToolError, read_file
from handrail.tools.builtin.documents import pdf as pdf_reader
from handrail.tools.builtin.documents import worker as reader
from handrail.tools.builtin.documents.formats import document_pages
from handrail.tools.builtin.documents.paging import show_pages
from handrail.tools.builtin.documents.pdf import pdf_text
from handrail.tools.definition.tool import RESULT_LIMIT
from support.documents import pdf


def scan(canvas):
    canvas.rect(50, 50, 400, 700, fill=True)


@pytest.mark.parametrize("name", ["a.pdf", "A.PDF", "a.txt", "a.docx", "a"])
def test_a_pdf_is_known_by_its_content(workspace, name):
    (workspace / name).write_bytes(pdf("Müsli\n3,50 €"))
    assert read_file(name) == "Müsli\n3,50 €"


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.xls"])
def test_text_under_a_documents_name_is_text(workspace, name):
    (workspace / name).write_text("a\tb")
    assert read_file(name) == "a\tb"


def test_a_page_is_the_pdfs_own_and_those_that_fit_follow(workspace):
    (workspace / "a.pdf").write_bytes(pdf("one", scan, "three"))
    assert read_file("a.pdf") == (
        "[Page 1]\none\n\n[Page 2]\n[No text on this page. It may be a scan or a picture.]\n\n"
        "[Page 3]\nthree\n[Pages 1 to 3 of 3.]"
    )
    assert read_file("a.pdf", 3) == "[Page 3]\nthree\n[Page 3 of 3.]"
    with pytest.raises(ToolError, match="Use page 1 to 3"):
        read_file("a.pdf", 4)


def test_following_the_footers_gives_each_line_once_even_of_an_overfull_page(workspace):
    def poster(canvas):
        canvas.setFontSize(3)
        for row in range(200):
            canvas.drawString(10, 820 - 4 * row, f"<p{row}> " + "word " * 30)

    pages = ["\n".join(f"<{page}.{row}> " + "word " * 12 for row in range(50)) for page in range(8)]
    (workspace / "a.pdf").write_bytes(pdf(poster, *pages))
    results = [read_file("a.pdf")]
    while more := re.search(r"page=(\d+)\.\]$", results[-1]):
        results.append(read_file("a.pdf", int(more[1])))
    marks = re.findall("<.*?>", "".join(results))
    assert len(marks) == len(set(marks)) == 600
    assert max(map(len, results)) < RESULT_LIMIT
    assert "[Continued on page 10.]" in results[0]
    assert read_file("a.pdf", 9).startswith("[Page 9]\n<7.0>")


def test_a_part_of_a_long_pdf_is_read_alone_and_as_in_the_whole(workspace, monkeypatch):
    data = pdf(*("\n".join(f"<{page}.{row}> " + "word " * 12 for row in range(50)) for page in range(1, 21)))
    (workspace / "a.pdf").write_bytes(data)
    whole, laid_out, page_text = document_pages(data, "a.pdf"), [], pdf_reader.page_text
    monkeypatch.setattr(pdf_reader, "page_text", lambda *arguments: laid_out.append(1) or page_text(*arguments))
    assert [read_file("a.pdf", page) for page in (1, 9, 20)] == [show_pages(whole, "", page) for page in (1, 9, 20)]
    assert len(laid_out) <= 13


def test_a_scan_is_refused_but_empty_pages_at_the_end_are_shown(workspace):
    (workspace / "a.pdf").write_bytes(pdf("one", scan))
    assert "No text on this page" in read_file("a.pdf", 2)
    (workspace / "a.pdf").write_bytes(pdf(scan, scan))
    with pytest.raises(ToolError, match="probably a scan"):
        read_file("a.pdf", 2)


def test_a_changed_file_is_read_anew(workspace):
    for text in ("old", "newer"):
        (workspace / "a.pdf").write_bytes(pdf(text))
        assert read_file("a.pdf") == text


def test_a_pdf_that_cannot_be_read_says_why():
    from reportlab.lib.pdfencrypt import StandardEncryption

    for data, message in [(pdf(scan), "a scan"), (pdf("a", encrypt="pw"), "password"), (pdf("a")[:300], "damaged")]:
        with pytest.raises(ToolError, match=message):
            pdf_text(data)
    assert pdf_text(pdf("no printing", encrypt=StandardEncryption("", "owner", canPrint=0))) == "no printing"


def test_what_was_typed_into_a_form_is_read():
    def form(canvas):
        canvas.drawString(50, 705, "Name:")
        canvas.acroForm.textfield(name="name", value="Erika Muster", x=100, y=700, height=20)

    assert pdf_text(pdf(form)).split() == ["Name:", "Erika", "Muster"]


def test_only_text_that_a_reader_sees_is_read():
    def page(canvas):
        canvas.drawString(50, 700, "plain")
        canvas.drawString(-500, 680, "outside")
        canvas.rect(40, 590, 200, 30, fill=True)
        canvas.setFillColorRGB(1, 1, 1)
        canvas.drawString(50, 650, "white")
        canvas.drawString(50, 600, "heading")
        canvas.setFillColorRGB(0, 0, 0)
        canvas.drawString(50, 550, "recognised", mode=3)
        canvas.setFontSize(1)
        canvas.drawString(50, 500, "tiny")
        canvas.scale(10, 10)
        canvas.drawString(5, 40, "scaled")

    assert pdf_text(pdf(page)).split() == ["plain", "heading", "recognised", "scaled"]


@pytest.mark.slow
def test_many_threads_read_at_once():
    files = [pdf(*(f"file {file} page {page}" for page in range(10))) for file in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(pdf_text, files * 4)) == [pdf_text(file) for file in files] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [("worker.MAX_MEMORY", 100 * 2**20, "fits in 100 MiB"), ("limits.TIMEOUT", 0, "in 0 seconds")],
)
def test_a_small_file_that_unpacks_hugely_is_stopped(monkeypatch, limit, value, said):
    content = zlib.compress(b"0 0 9 9 re f\n" * 3_000_000)
    data = b"""%%PDF-1.4
        1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj 2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
        3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R>> endobj
        4 0 obj <</Length %d /Filter /FlateDecode>> stream\n%s\nendstream endobj trailer <</Root 1 0 R>>"""
    with monkeypatch.context() as patch, pytest.raises(ToolError, match=said):
        module, name = limit.split(".")
        patch.setattr(import_module(f"handrail.tools.builtin.documents.{module}"), name, value)
        pdf_text(data % (len(content), content))
    assert pdf_text(pdf("next")) == "next"


@pytest.mark.slow
def test_one_worker_reads_file_after_file_and_is_replaced_when_it_dies():
    pdf_text(pdf("one"))
    worker = reader._idle[os.getpid()]
    assert pdf_text(pdf("two")) == "two" and reader._idle[os.getpid()] is worker
    assert os.name == "nt" or os.getpgid(worker.pid) != os.getpgid(0)  # out of the reach of Ctrl-C
    worker.kill()
    worker.wait()
    assert pdf_text(pdf("three")) == "three"
