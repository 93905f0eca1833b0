"""Word, PowerPoint and Excel files, and delimited tables."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import docx
import pptx
from docx.table import Table

from parl.corpus.formats.markdown import Converted, Writer, as_plain_text, check_pages
from parl.corpus.formats.tables import Grid
from parl.errors import ParlError
from parl.files.delimited import read_rows
from parl.files.text import MAX_FILE_MIB, read_text
from parl.files.workbook import shown_sheets

_HEADING = re.compile(r"Heading (\d)|Title")
_PAGE_BREAK = ".//w:lastRenderedPageBreak"


def read_docx(path: Path) -> Converted:
    """Its pages are those that Word last laid out. Other programs record none."""
    _check_archive(path)
    document, writer = docx.Document(str(path)), Writer()
    for block in document.iter_inner_content():
        if isinstance(block, Table):
            _write_word_table(writer, block)
            continue
        heading = _HEADING.fullmatch((block.style and block.style.name) or "")
        for number, text in enumerate(_texts_by_page(block._element)):
            if number:
                writer.new_page()
            if heading:
                writer.heading(int(heading[1] or 0), text)
            elif text.strip() and block._element.xpath("./w:pPr/w:numPr"):
                writer.markdown(f"- {as_plain_text(text)}")
            else:
                writer.paragraph(text)
    return writer.finish(document.core_properties.title, is_paged=len(writer.pages) > 1)


def read_pptx(path: Path) -> Converted:
    """Each slide is a page, with its speaker's notes."""
    _check_archive(path)
    deck, writer = pptx.Presentation(str(path)), Writer()
    check_pages(len(deck.slides))
    for number, slide in enumerate(deck.slides):
        if number:
            writer.new_page()
        if (title := slide.shapes.title) is not None:
            is_cover = not number and title.placeholder_format.type.name == "CENTER_TITLE"
            writer.heading(1 if is_cover else 2, title.text)
        for shape in _shapes([it for it in slide.shapes if it != title]):
            if getattr(shape, "has_table", False):
                rows = [[cell.text for cell in row.cells] for row in shape.table.rows]
                writer.table(Grid(rows, marked={0} if shape.table.first_row else set()))
            for paragraph in shape.text_frame.paragraphs if shape.has_text_frame else ():
                writer.paragraph(paragraph.text)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            writer.paragraph(notes.text)
    return writer.finish(is_paged=True)


def read_xlsx(path: Path) -> Converted:
    """Each sheet is a section, with one table under any rows of a single cell."""
    writer = Writer()
    sheets = shown_sheets(path)
    for name, rows in sheets.items():
        writer.heading(1, name if len(sheets) > 1 else "")
        _write_sheet(writer, rows)
    return writer.finish()


def read_delimited(path: Path) -> Converted:
    _write_sheet(writer := Writer(), read_rows(read_text(path), path))
    return writer.finish()


def _write_sheet(writer: Writer, rows: list[list[str]]) -> None:
    writer.table(Grid(rows, is_sheet=True))


def _texts_by_page(element: Any) -> list[str]:
    """With tracked insertions, links and fields, which python-docx's own text partly lacks."""
    texts = [""]
    marks = ("w:t", "w:tab", "w:br", "w:noBreakHyphen", "w:lastRenderedPageBreak")
    shown = ".//w:r[not(ancestor::w:moveFrom or ancestor::*[local-name()='Fallback'])]"
    for mark in element.xpath(f"{shown}/*[{' or '.join(f'self::{it}' for it in marks)}]"):
        if mark.tag.endswith("PageBreak"):
            texts.append("")
        else:
            texts[-1] += str(mark)
    return texts


def _write_word_table(writer: Writer, block: Any) -> None:
    rows = [[_cell_text(cell) for cell in row.cells] for row in block.rows]
    marks = [row._tr.xpath("./w:trPr/w:tblHeader | ./w:tc[last()]//w:b") for row in block.rows[:2]]
    has_header = list(map(bool, marks)) == [True, False]
    breaks = {number for number, row in enumerate(block.rows) if row._tr.xpath(_PAGE_BREAK)}
    writer.table(Grid(rows, marked={0} if has_header else set(), page_breaks=breaks))


def _cell_text(cell: Any) -> str:
    return " ".join("".join(_texts_by_page(it)) for it in cell._tc.xpath(".//w:p"))


def _shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in shapes:
        yield from _shapes(shape.shapes) if hasattr(shape, "shapes") else [shape]


def _check_archive(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise ParlError("is damaged, encrypted or in an old format; save it again")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_MIB << 20:
            raise ParlError(f"unpacks to over {MAX_FILE_MIB} MiB, the most that is read")
