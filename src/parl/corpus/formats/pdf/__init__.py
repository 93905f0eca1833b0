"""PDF files. They hold only placed letters and lines, of which `layout` makes text and tables."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pypdfium2
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import dict_value
from pdfminer.psexceptions import PSException

from parl.corpus.formats import ocr
from parl.corpus.formats.layout.document import document_of
from parl.corpus.formats.layout.page import blocks_of
from parl.corpus.formats.layout.shapes import Block, Box, Sheet, Text, runs_of
from parl.corpus.formats.markdown import Converted, check_pages
from parl.corpus.formats.pdf import annotations, pictures
from parl.corpus.formats.pdf.content import Painter
from parl.corpus.formats.pdf.fonts import readable
from parl.corpus.formats.pdf.hidden import without_camouflaged
from parl.corpus.formats.pdf.objects import Layers, text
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
        if reader.unread_scan and not any(reader.pages):
            raise ParlError(f"is a scan{reader.unread_scan}")
        title = next((text(info["Title"]) for info in document.info if "Title" in info), "")
        left_out = [f"{_pages(numbers)}: {part}" for part, numbers in reader.parts.items()]
        return document_of(reader.pages, [*left_out, *_unread_parts(document)], title)


class _Reader:
    def __init__(self, document: PDFDocument, shown: pypdfium2.PdfDocument) -> None:
        self._shown, self._layers = shown, Layers(document.catalog)
        self._painter = Painter(self._layers)
        self._deadline = ocr.deadline()
        self.parts: dict[str, list[int]] = defaultdict(list)
        self.pages: list[list[Block]] = []
        self.unread_scan = ""

    def read(self, page: PDFPage) -> None:
        number, before = len(self.pages) + 1, self.pages[-1] if self.pages else []
        try:
            painting = self._painter.paint(page)
        except (ArithmeticError, AssertionError, LookupError, PSException, TypeError, ValueError):
            self.parts["the layout, since the page is damaged"].append(number)
            self.pages.append(self._plain_lines(number - 1))
            return
        sheet, view = painting.sheet, pictures.View(self._shown, number - 1, painting.sheet.box)
        sheet.glyphs = without_camouflaged(painting, view)
        for part in annotations.add_to(sheet, page, painting.matrix, self._layers):
            self.parts[part].append(number)
        is_scan, has_body = pictures.is_scan(painting), pictures.has_body(sheet)
        scanned: list[Block] = []
        if is_scan:
            scanned = self._recognised(view, sheet, number, before)
        elif pictures.has_large_picture(painting):
            self.parts["a picture"].append(number)
        own = blocks_of(sheet, before) if has_body or scanned or not is_scan else []
        self.pages.append(scanned + own)

    def _plain_lines(self, index: int) -> list[Block]:
        """PDFium forgives what pdfminer does not."""
        lines = self._shown[index].get_textpage().get_text_bounded().splitlines()
        return [Text(readable(line), 0, Box(0, 0, 0, 0), 0, is_alone=True) for line in lines]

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
                self.parts[ocr.UNSURE].append(number)
        if reason:
            self.unread_scan = reason
            self.parts[f"a scan{reason}"].append(number)
        return blocks


def _pages(numbers: list[int]) -> str:
    runs = runs_of(numbers, lambda run, number: number == run[-1] + 1)
    named = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {named}"


def _unread_parts(document: PDFDocument) -> Iterator[str]:
    form = dict_value(document.catalog.get("AcroForm"))
    if "XFA" in form and not form.get("Fields"):
        yield "a form that only Adobe's programs show (XFA); print it to a PDF there"
    if "EmbeddedFiles" in dict_value(document.catalog.get("Names")):
        yield "attached files"
