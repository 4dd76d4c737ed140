"""Makes PDF, Word and Excel files, with other libraries than those that read them where there is one."""

import io
import re
import zipfile


def pdf(*pages, **options):
    """A page is its text, or a function that draws on a ReportLab canvas."""
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(file := io.BytesIO(), **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            for index, line in enumerate(page.splitlines()):
                canvas.drawString(50, 780 - 14 * index, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def word(*paragraphs):
    import docx

    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return document


def excel(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def hits(result):
    """The file and page of each hit in a result of search_documents."""
    return [(file, int(page)) for file, page in re.findall(r"^\[(.+), page (\d+)\]$", result, re.MULTILINE)]


def files(result):
    return [file for file, _ in hits(result)]
