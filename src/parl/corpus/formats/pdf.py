"""PDF files. They hold only placed letters, so headings are told by size and tables by rules."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pdfplumber
import pypdfium2

from parl.corpus.formats.markdown import Converted, Writer, check_pages, one_line
from parl.corpus.formats.tables import Grid
from parl.errors import ParlError

# In the order in which it was written, which follows a page's columns. Gaps are in letter sizes.
_WORDS = {"use_text_flow": True, "x_tolerance_ratio": 0.15, "return_chars": True}
_HEADING_SCALE, _HEADING_CHARS = 1.12, 200
_PARAGRAPH_GAP = 0.6
_MARGIN = 0.08  # of a page's height, where running heads and page numbers stand
_BROKEN_WORD = re.compile(r"([^\W\d]+)-\n([a-z]+)")


@dataclass
class _Line:
    text: str
    size: float
    top: float
    bottom: float
    is_in_margin: bool


@dataclass
class _Table:
    rows: list[list[str | None]]
    has_header: bool


def read_pdf(path: Path) -> Converted:
    try:
        with pypdfium2.PdfDocument(path) as quickly:  # which counts pages without reading them
            check_pages(len(quickly))
    except pypdfium2.PdfiumError as error:
        raise ParlError(f"is not a readable PDF: {error}") from None
    pages, scanned = [], []
    with pdfplumber.open(path) as file:
        title = str(file.metadata.get("Title") or "")
        for page in file.pages:
            pages.append(_blocks(page))
            if not pages[-1] and page.images:
                scanned.append(page.page_number)
            page.close()
    if scanned and not any(pages):
        raise ParlError("is a scan without text; run OCR on it")
    pages = _without_running_heads(pages)
    first_page = " ".join(it.text for page in pages[:1] for it in page if isinstance(it, _Line))
    # Programs put file names and their templates' titles there too.
    title = title if one_line(title).casefold() in first_page.casefold() else ""
    writer = _written(pages)
    writer.left_out += [f"page {number} is a scan, which needs OCR" for number in scanned]
    return writer.finish(title, is_paged=True)


def _blocks(page: Any) -> list[_Line | _Table]:
    tables = {it.bbox: own for it in page.find_tables() if (own := _table(page, it))}
    blocks: list[_Line | _Table] = []
    placed = set()
    for word in page.extract_words(**_WORDS):
        x, y = (word["x0"] + word["x1"]) / 2, (word["top"] + word["bottom"]) / 2
        last, size = blocks[-1] if blocks else None, round(word["chars"][0]["size"], 1)
        if box := next((it for it in tables if it[0] <= x <= it[2] and it[1] <= y <= it[3]), None):
            blocks += [] if box in placed else [tables[box]]
            placed.add(box)
        elif isinstance(last, _Line) and last.top <= y <= last.bottom:
            last.text, last.size = f"{last.text} {word['text']}", min(last.size, size)
        else:
            is_in_margin = not _MARGIN < y / page.height < 1 - _MARGIN
            blocks.append(_Line(word["text"], size, word["top"], word["bottom"], is_in_margin))
    return blocks


def _table(page: Any, found: Any) -> _Table | None:
    """None for a box or a frame, which has rules too."""
    rows = found.extract(x_tolerance_ratio=_WORDS["x_tolerance_ratio"])
    filled = [count for row in rows if (count := sum(map(bool, row))) > 1]
    if len(filled) < len(rows) / 2 or sum(filled) < 3:
        return None

    def is_bold(box: Any) -> bool:
        inside = (it for it in page.chars if box[0] <= it["x0"] and box[1] <= it["top"] <= box[3])
        return "bold" in next((it["fontname"] for it in inside if it["x1"] <= box[2]), "").lower()

    marks = [bool(row.cells[-1]) and is_bold(row.cells[-1]) for row in found.rows[:2]]
    return _Table(rows, marks == [True, False])


def _without_running_heads(pages: list[list[_Line | _Table]]) -> list[list[_Line | _Table]]:
    def form(block: _Line | _Table) -> str:
        is_in_margin = isinstance(block, _Line) and block.is_in_margin
        return re.sub(r"\d+", "0", block.text) if is_in_margin and isinstance(block, _Line) else ""

    counts = Counter(text for page in pages for text in set(map(form, page)) if text)
    running = {text for text, count in counts.items() if count > max(len(pages) * 0.75, 2)}
    # The first page keeps its own, which may be the only place that names the document.
    return pages[:1] + [[it for it in page if form(it) not in running] for page in pages[1:]]


def _written(pages: list[list[_Line | _Table]]) -> Writer:
    lines = [block for page in pages for block in page if isinstance(block, _Line)]
    letters: Counter[float] = Counter()
    for line in lines:
        letters[line.size] += len(line.text)
    body = max(letters, key=letters.__getitem__, default=0.0)
    words = {word for line in lines for word in re.findall(r"\w+", line.text.lower())}

    def mended(found: re.Match[str]) -> str:
        """The hyphen is the word's own, unless the document has the word without it."""
        whole = found[1] + found[2]
        return whole if whole.lower() in words else f"{found[1]}-{found[2]}"

    writer, before = Writer([]), None
    for page in pages:
        writer.new_page()
        for number, block in enumerate(_paragraphs(page)):
            if isinstance(block, _Table):
                rows = [[cell or "" for cell in row] for row in block.rows]
                grid = Grid(rows, marked={0} if block.has_header else set())
                writer.table(grid, may_continue=not number and isinstance(before, _Table))
            elif block.size >= _HEADING_SCALE * body and len(block.text) <= _HEADING_CHARS:
                writer.heading(-round(block.size), block.text)
            else:
                writer.paragraph(_BROKEN_WORD.sub(mended, block.text))
            before = block
    return writer


def _paragraphs(page: list[_Line | _Table]) -> list[_Line | _Table]:
    joined: list[_Line | _Table] = []
    for block in page:
        last = joined[-1] if joined else None
        if isinstance(block, _Line) and isinstance(last, _Line):
            is_alike = max(block.size, last.size) < _HEADING_SCALE * min(block.size, last.size)
            if is_alike and abs(block.top - last.bottom) < _PARAGRAPH_GAP * block.size:
                joined[-1] = _Line(f"{last.text}\n{block.text}", last.size, 0, block.bottom, False)
                continue
        joined.append(block)
    return joined
