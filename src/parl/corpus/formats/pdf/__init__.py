"""PDF files. They hold only placed letters and lines, of which `layout` makes text and tables."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pypdfium2
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser

from parl.corpus.formats import ocr
from parl.corpus.formats.layout.document import document_of
from parl.corpus.formats.layout.page import blocks_of
from parl.corpus.formats.layout.shapes import Block, Sheet
from parl.corpus.formats.markdown import Converted, check_pages
from parl.corpus.formats.pdf import annotations, pictures
from parl.corpus.formats.pdf.content import Painter
from parl.corpus.formats.pdf.hidden import without_camouflaged
from parl.corpus.formats.pdf.objects import Layers, entries, text
from parl.errors import ParlError


def read_pdf(path: Path) -> Converted:
    try:
        shown = pypdfium2.PdfDocument(path)  # which draws pages, and counts them without reading
    except pypdfium2.PdfiumError as error:
        raise ParlError(f"is not a readable PDF: {error}") from None
    with shown, path.open("rb") as file:
        check_pages(len(shown))
        document = PDFDocument(PDFParser(file))
        reader = _Reader(document, shown)
        for page in PDFPage.create_pages(document):
            reader.read(page)
        if reader.unread_scan and not reader.has_text:
            raise ParlError(f"is a scan{reader.unread_scan}")
        title = next((text(info["Title"]) for info in document.info if "Title" in info), "")
        return document_of(reader.pages, [*reader.left_out(), *_unread_parts(document)], title)


class _Reader:
    def __init__(self, document: PDFDocument, shown: pypdfium2.PdfDocument) -> None:
        self._shown, self._layers = shown, Layers(document.catalog)
        self._painter = Painter(self._layers)
        self._deadline = ocr.deadline()
        self._parts: dict[str, list[int]] = defaultdict(list)
        self.pages: list[list[Block]] = []
        self.unread_scan, self.has_text = "", False

    def read(self, page: PDFPage) -> None:
        number, before = len(self.pages) + 1, self.pages[-1] if self.pages else []
        painting = self._painter.paint(page)
        sheet, view = painting.sheet, pictures.View(self._shown, number - 1, painting.sheet.box)
        sheet.glyphs = without_camouflaged(painting, view)
        for part in annotations.add_to(sheet, page, painting.matrix, self._layers):
            self._parts[part].append(number)
        is_scan, has_body = pictures.is_scan(painting), pictures.has_body(sheet)
        scanned: list[Block] = []
        if is_scan:
            scanned = self._recognised(view, sheet, number, before)
        elif pictures.has_large_picture(painting):
            self._parts["a picture"].append(number)
        own = blocks_of(sheet, before) if has_body or scanned or not is_scan else []
        self.pages.append(scanned + own)
        self.has_text = self.has_text or bool(self.pages[-1])

    def _recognised(
        self, view: pictures.View, sheet: Sheet, number: int, before: list[Block]
    ) -> list[Block]:
        """What OCR finds on the page beside its own text."""
        if obstacle := ocr.obstacle(self._deadline):
            blocks, reason = list[Block](), obstacle
        else:
            blocks, is_whole = ocr.recognise(view.without(sheet.glyphs), before)
            reason = "" if blocks else ocr.NO_TEXT
            if blocks and not is_whole:
                self._parts[ocr.UNSURE].append(number)
        if reason:
            self.unread_scan = reason
            self._parts[f"a scan{reason}"].append(number)
        return blocks

    def left_out(self) -> Iterator[str]:
        return (f"{_pages(numbers)}: {part}" for part, numbers in self._parts.items())


def _pages(numbers: list[int]) -> str:
    groups = groupby(enumerate(numbers), lambda entry: entry[1] - entry[0])
    runs = [[number for _, number in run] for _, run in groups]
    named = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {named}"


def _unread_parts(document: PDFDocument) -> Iterator[str]:
    form = entries(document.catalog.get("AcroForm"))
    if "XFA" in form and not form.get("Fields"):
        yield "a form that only Adobe's programs show (XFA); print it to a PDF there"
    if "EmbeddedFiles" in entries(document.catalog.get("Names")):
        yield "attached files"
