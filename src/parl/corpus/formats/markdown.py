"""The Markdown that every format is written as."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from parl.corpus.formats.blocks import Block, Code, Heading, PageBreak, Paragraph
from parl.corpus.formats.symbols import UNKNOWN
from parl.corpus.formats.tables import Grid, Table, is_wording
from parl.errors import ParlError

MAX_PAGES = 5000
_DEEPEST_LIST = 8
# What would start a heading, a rule, a fence or a quotation. A no-break space before it stops that.
_MARKUP = re.compile(r"(?m)^[ \t]*(?=[#>]|```|~~~|[-=_*|: ]{3,}$|[-=]+$)")
# A tab between one label's value and the next label.
_NEXT_FIELD = re.compile(r"(:[ \t]*+[^\t:\n]++)\t\s*+(?=[^\t:\n]{1,40}:(?!\S))")


class Converted(NamedTuple):
    text: str
    page_lines: Sequence[int] = ()  # the line at which each page starts, from 0
    left_out: Sequence[str] = ()  # each part that was not read, with its place and the reason


@dataclass
class Writer:
    """Collects a document's blocks, page by page."""

    pages: list[list[Heading | str]] = field(default_factory=lambda: [[]])
    left_out: list[str] = field(default_factory=list)
    _last_table: Table | None = None

    def write(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            match block:
                case Heading(level, name):
                    self.heading(level, name)
                case Paragraph(text, depth, marker) if text.strip():
                    text = _as_plain_text(_NEXT_FIELD.sub("\\1\n", text.strip()))
                    self.markdown(_indented(text, depth, marker))
                case Code(text) if text.strip():
                    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                    self.markdown(f"{fence}\n{text.strip()}\n{fence}")
                case PageBreak():
                    self.new_page()
                case Grid():
                    self.table(block, self._goes_on(block))

    def _goes_on(self, grid: Grid) -> bool:
        """Whether it starts with amounts, right after another table."""
        last = next((page[-1] for page in reversed(self.pages) if page), "")
        top = grid.rows[0] if grid.rows and not (grid.is_sheet or grid.partly_bold) else []
        has_amounts = not all(map(is_wording, top)) and not top[0].strip().endswith(":")
        return has_amounts and isinstance(last, str) and last.endswith(" |")

    def new_page(self) -> None:
        self.pages.append([])

    def heading(self, level: int, name: str) -> None:
        if name := one_line(name):
            self.pages[-1].append(Heading(level, name))

    def paragraph(self, text: str) -> None:
        self.markdown(_as_plain_text(text.strip()))

    def table(self, grid: Grid, may_continue: bool = False) -> None:
        """With `may_continue`, it takes the last table's header unless it has another."""
        table = self._last_table = Table.of(grid, self._last_table if may_continue else None)
        self.markdown(_pairs(table.titles))
        breaks, page = sorted(grid.page_breaks), 0
        for number, rows in groupby(table.rows, lambda row: bisect_right(breaks, row.number)):
            self.pages += ([] for _ in range(number - page))
            page = number
            for header, own in groupby(rows, lambda row: row.header):
                cells = [row.cells for row in own]
                self.markdown(_rows(header, cells) if header else _pairs(cells))
        self.pages += ([] for _ in breaks[page:])
        if table.header and not table.rows and not may_continue:
            self.paragraph("; ".join(filter(None, table.header)))

    def markdown(self, text: str) -> None:
        if text.strip():
            self.pages[-1].append(re.sub(r"\r\n?|[\v\f]", "\n", text))

    def finish(self, title: str = "", is_paged: bool = False) -> Converted:
        """It starts with its title: the only top heading if that comes first, or else `title`."""
        headings = [block for page in self.pages for block in page if isinstance(block, Heading)]
        levels = sorted({heading.level for heading in headings})
        tops = [heading for heading in headings if heading.level == levels[0]]
        if len(tops) == 1 and tops[0] is headings[0] and tops[0] in self.pages[0]:
            self.pages[0].remove(tops[0])
            title, levels = tops[0].name, levels[1:]
        if title := one_line(title):
            self.pages[0].insert(0, f"# {title}")

        def written(block: Heading | str) -> str:
            if isinstance(block, str):
                return f"{block}\n\n"
            return f"{'#' * min(levels.index(block.level) + 1 + bool(title), 6)} {block.name}\n\n"

        texts = ["".join(map(written, page)) for page in self.pages]
        starts = accumulate((text.count("\n") for text in texts[:-1]), initial=0)
        has_unknown = any(UNKNOWN in text for text in texts)
        unknown = [f"signs that have no known letter, shown as {UNKNOWN}"] * has_unknown
        left_out = tuple(dict.fromkeys(self.left_out + unknown))
        return Converted("".join(texts).rstrip(), list(starts) if is_paged else (), left_out)


def _as_plain_text(text: str) -> str:
    return _MARKUP.sub("\xa0", text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def check_pages(count: int) -> None:
    if count > MAX_PAGES:
        raise ParlError(f"has {count:,} pages, and at most {MAX_PAGES:,} are read")


def _indented(text: str, depth: int, marker: str) -> str:
    """Markdown has markers only such as "-" and "2.", so any other is a part of the text."""
    if marker and not re.fullmatch(r"-|\d{1,9}[.)]", marker):
        marker = f"- {_as_plain_text(marker)}"
    indent = "    " * min(depth, _DEEPEST_LIST)
    return (f"{indent[4:]}{marker} " if marker else indent) + text.replace("\n", f"\n{indent}")


def _rows(header: list[str], rows: list[list[str]]) -> str:
    names = [*header, ""]
    used = [at for at in range(len(names)) if any(row[at:] and row[at] for row in rows)]
    # A named column without values stays, since a blank there says that the value is absent.
    used = sorted({*used, *(names.index(name) for name in header if name)})
    lines = chain([names, ["---"] * len(names)], rows)
    cells = ((row[at].replace("|", "\\|") if row[at:] else "" for at in used) for row in lines)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _pairs(rows: list[list[str]]) -> str:
    """Labels and values. A form may have several of them side by side."""
    lines: list[str] = []
    for row in rows:
        label, *rest = [cell for cell in row if cell] or [""]
        is_form = label.endswith(":") or len(rest) == 1
        line, mark = (label.rstrip(": "), ": ") if is_form and rest else (label, "; ")
        for cell in rest:
            if is_form and cell.endswith(":"):
                lines.append(line)
                line, mark = cell.rstrip(": "), ": "
            else:
                line, mark = f"{line}{mark}{cell}", "; "
        lines.append(line)
    # With its colon, a label that has no value would take the next line for one.
    return _as_plain_text("\n\n".join(line.rstrip(":") for line in lines))
