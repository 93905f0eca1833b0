"""Pages of lines and tables as one document. Headings are told by their size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from parl.corpus.formats.layout.continued import continuations
from parl.corpus.formats.layout.hyphens import Hyphens
from parl.corpus.formats.layout.running import without_running
from parl.corpus.formats.layout.scripts import without_unspaced_breaks
from parl.corpus.formats.layout.shapes import Block, Cells, Edge, Text, runs_of
from parl.corpus.formats.markdown import Converted, Writer, one_line

_HEADING_SCALE, _HEADING_CHARS, _HEADING_LINES = 1.12, 200, 3
_PARAGRAPH_GAP = 0.6
_FIGURE = re.compile(r"(?!\d{4}$)\W*\d[\d\W]*\w{0,2}")  # set large, it is still a value
_SPLIT_END = re.compile(r"[^\W\d][-\u2010\xad]$")


def document_of(pages: list[list[Block]], left_out: Iterable[str], title: str = "") -> Converted:
    pages = without_running(pages)
    body = _body_size([block for page in pages for block in page])
    continued = continuations(pages, body)
    pages = [list(_paragraphs(page)) for page in pages]
    _join_split_words([own for page in pages for own in page if not own.edge], body)
    hyphens = Hyphens(text for page in pages for block in page for text in _texts(block))

    def mended(text: str) -> str:
        return without_unspaced_breaks(hyphens.mended(text)).replace("\t", " ")

    writer = Writer([], list(left_out))
    for page in pages:
        writer.new_page()
        for block in page:
            if isinstance(block, Cells):
                block.grid.rows = [list(map(mended, row)) for row in block.grid.rows]
                writer.table(block.grid, may_continue=id(block) in continued)
            elif _is_heading(block, body):
                writer.heading(-round(block.size), mended(block.text))
            else:
                writer.paragraph(mended(block.text))
    first_page = one_line(" ".join(text for own in pages[:1] for b in own for text in _texts(b)))
    # Programs put file names and their templates' titles there too.
    is_shown = one_line(title).casefold() in first_page.casefold()
    return writer.finish(title if is_shown else "", is_paged=True)


def _body_size(blocks: list[Block]) -> float:
    """Tables are often set a little smaller, so they count only if all else is headings."""
    sizes: dict[type, Counter[float]] = {Text: Counter(), Cells: Counter()}
    for block in blocks:
        sizes[type(block)][block.size] += sum(map(len, _texts(block)))
    text, cells = (max(own, key=own.__getitem__, default=0.0) for own in sizes.values())
    is_mostly_tables = sizes[Cells].total() > sizes[Text].total()
    return cells if is_mostly_tables and not 0 < text < 1.25 * cells else text


def _texts(block: Block) -> list[str]:
    return [block.text] if isinstance(block, Text) else [t for row in block.grid.rows for t in row]


def _is_heading(block: Text, body: float) -> bool:
    is_large = block.size >= _HEADING_SCALE * body
    is_apart = block.is_alone or block.edge is Edge.FOOT
    is_short = block.text.count("\n") < _HEADING_LINES and len(block.text) <= _HEADING_CHARS
    return is_large and is_short and not is_apart and not _FIGURE.fullmatch(block.text)


def _paragraphs(page: list[Block]) -> Iterator[Block]:
    for run in runs_of(page, lambda run, block: _follows(block, run[-1])):
        lines = [block for block in run if isinstance(block, Text)]
        yield replace(lines[0], text="\n".join(line.text for line in lines)) if lines else run[0]


def _follows(line: Block, last: Block) -> bool:
    if not (isinstance(line, Text) and isinstance(last, Text)):
        return False
    is_alike = max(line.size, last.size) < _HEADING_SCALE * min(line.size, last.size)
    is_near = abs(line.box.top - last.box.bottom) < _PARAGRAPH_GAP * line.size
    return is_alike and is_near and not (line.is_alone or last.is_alone)


def _join_split_words(blocks: list[Block], body: float) -> None:
    """A word may go on in the next column, on the next page, or after wide line spacing."""
    prose = [own for own in blocks if isinstance(own, Text) and own.size > 0.92 * body]
    for before, after in pairwise(prose):
        if _SPLIT_END.search(before.text[-2:]) and after.text[:1].islower():
            end, *rest = after.text.split(maxsplit=1)
            before.text, after.text = f"{before.text}\n{end}", "".join(rest)
