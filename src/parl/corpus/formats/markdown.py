"""The Markdown that every format is written as."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from parl.errors import ParlError

MAX_PAGES = 5000
# What would start a heading, a rule, a fence or a quotation. A no-break space before it stops that.
_MARKUP = re.compile(r"(?m)^[ \t]*(?=[#>]|```|~~~|[-=_*|: ]{3,}$|[-=]+$)")


class Converted(NamedTuple):
    text: str
    page_lines: Sequence[int] = ()  # the line at which each page starts, from 0
    scanned_pages: Sequence[int] = ()  # those with a picture and no text


class Heading(NamedTuple):
    level: int
    name: str


@dataclass
class Writer:
    """Collects a document's blocks, page by page."""

    pages: list[list[Heading | str]] = field(default_factory=lambda: [[]])

    def new_page(self) -> None:
        self.pages.append([])

    def heading(self, level: int, name: str) -> None:
        if name := one_line(name):
            self.pages[-1].append(Heading(level, name))

    def paragraph(self, text: str) -> None:
        self.markdown(as_plain_text(text.strip()))

    def markdown(self, text: str) -> None:
        if text.strip():
            self.pages[-1].append(re.sub(r"\r\n?|[\v\f]", "\n", text))

    def finish(self, title: str = "", is_paged: bool = False) -> Converted:
        """It starts with its title: the only top heading if that comes first, or else `title`."""
        headings = [it for page in self.pages for it in page if isinstance(it, Heading)]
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
        return Converted("".join(texts).rstrip(), list(starts) if is_paged else ())


def table(rows: Sequence[Sequence[str | None]], has_header: bool) -> str:
    """Two columns without a header are labels and their values. Wider tables always have one."""
    cells = [own for row in rows if any(own := [one_line(cell or "") for cell in row])]
    width = max((at + 1 for row in cells for at, cell in enumerate(row) if cell), default=0)
    cells = [row + [""] * (width - len(row)) for row in cells]
    used = [at for at in range(width) if any(row[at] for row in cells)]
    cells = [[row[at] for at in used] for row in cells]
    if len(used) == 2 and not (has_header and len(cells) > 1):
        lines = (": ".join(filter(None, [label.rstrip(": "), value])) for label, value in cells)
        return as_plain_text("\n\n".join(lines))
    if len(used) < 2 or len(cells) < 2:
        return as_plain_text("\n\n".join("; ".join(row) for row in cells))
    cells.insert(1, ["---"] * len(used))
    return "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in cells)


def as_plain_text(text: str, guard: str = "\xa0") -> str:
    return _MARKUP.sub(guard, text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def check_pages(count: int) -> None:
    if count > MAX_PAGES:
        raise ParlError(f"has {count:,} pages, and at most {MAX_PAGES:,} are read")


def _escaped(cell: str) -> str:
    return cell.replace("|", "\\|")
