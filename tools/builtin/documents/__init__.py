"""Turns a file into pages of text. Its content decides the format, except that a mail needs the name `.eml`.

- Text may be UTF-8, Windows-1252, or UTF-16 with a byte order mark, and of any size. A page has about 16,000 bytes.
- A PDF gives its text in reading order, with tables and form values. It stores only where letters stand, so tables,
  powers and right-to-left text are inferred. A merged cell counts as its first column, a chart's labels may read as a
  table, and matrices, nested fractions and the limits of a sum lose their shape.
- A Word file gives paragraphs with their numbers, tables, equations, form fields, text boxes, SmartArt labels,
  footnotes, headers and footers. Tracked changes count as accepted. A page has up to 16,000 characters.
- An Excel file gives each sheet's rows, with hidden ones marked. Numbers are unrounded, and keep their percent sign,
  currency, unit and leading zeros. A formula gives its saved result, or `=A1*B1 (not calculated)`. Conditional
  formatting is not read.
- A mail gives its headers and text, and then the text of each attachment.
- JPEG, PNG, WebP, AVIF, GIF, BMP and TIFF give the picture, upright and without metadata.

Formatting that carries meaning is kept: `10⁶`, `H₂O`, `2^(n+1)`, `3(1/2)`, `[crossed out: 49 €] 39 €`, `☒`, and `|
Rent | | 400 |` for a row. A sign that the file does not name is `[symbol]`, or U+FFFD in a PDF. Text under 2 points,
white text on nothing, text off the page, and Word's comments and hidden text are left out.

A file is refused above 200 MB packed or unpacked, 50 million characters, 20,000 PDF pages, 60 MB of Word's XML, 20
million cells or 150 megapixels, or if a part of over 10 MB is packed more than 500 to 1. A PDF or Excel file has 90
seconds. PDF and `.xls` files are read in a separate process with 1 GiB of memory, so that a malformed one cannot
crash Handrail. Of a PDF, `read_file` and `read_email` read only the pages that they show, unless one of those is
overfull or none has text. Other documents are read whole, and the last four stay in memory for their next pages.
"""
