"""A document as passages: lines, list items, table rows and runs of sentences, under headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from parl.tasks.documents import pages_of

# Blocks only, and without the rules that would hide text or take indented prose for code.
_MARKDOWN = MarkdownIt().enable("table").disable(["inline", "code", "html_block", "reference"])
_LABEL = re.compile(r"(?P<label>(?:(?!\. )[^:\n]){1,100}):[*_]{0,2}(?: |$)")
_SENTENCE_END = re.compile(r"""(?<=[.!?。]) |(?<=[.!?]["'”\u2019]) """)
# Prose that was wrapped by hand or by a program fills its lines at least this far.
_WRAPPED_CHARS = 50


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    headings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """What stands before the colon, in a line such as `Population: 12,000`."""
        found = _LABEL.match(self.text)
        return found["label"] if found else ""


def passages_of(text: str, size: int) -> Iterator[Passage]:
    """No passage is longer than `size`. A table's row names its columns."""
    outline: dict[int, str] = {}
    bare_level, number = 0, ""  # of a heading with nothing under it yet; of a list's item
    tokens = iter(_MARKDOWN.parse(text))
    for token in tokens:
        lines: list[str] = []
        if token.type == "heading_open":
            level, name = int(token.tag[1]), next(tokens).content
            # Front matter, or fields above a rule, only look like an underlined heading.
            if len(name) > size or (token.markup in "-=" and _LABEL.match(name)):
                lines = _unwrapped(name)
            elif name:
                if bare_level >= level:
                    yield Passage(outline.pop(bare_level), tuple(outline.values()))
                outline = {above: it for above, it in outline.items() if above < level}
                outline[level], bare_level = name, level
        elif token.type == "table_open":
            lines = _rows(tokens)
        elif token.type == "list_item_open":
            number = token.info and f"{token.info}{token.markup} "
        elif token.content:
            lines, number = _unwrapped(number + token.content), ""
        headings = tuple(outline.values())
        for line in lines:
            bare_level = 0
            yield from (Passage(piece, headings) for piece in _pieces(line, size))
    if bare_level:
        yield Passage(outline.pop(bare_level), tuple(outline.values()))


def _rows(tokens: Iterator[Token]) -> list[str]:
    table: list[list[str]] = []
    for token in tokens:
        if token.type == "table_close":
            break
        if token.type == "tr_open":
            table.append([])
        elif token.type == "inline":
            table[-1].append(token.content)
    header, *rows = table
    if len(header) == 2:  # a label and its value
        return [": ".join(filter(None, row)) for row in table]
    named = (zip(header, row, strict=False) for row in rows)
    lines = [
        "; ".join(f"{name}: {cell}".lstrip(": ") for name, cell in row if cell) for row in named
    ]
    return lines or ["; ".join(header)]


def _unwrapped(paragraph: str) -> list[str]:
    """Its lines, with those joined that only continue the one before."""
    lines: list[list[str]] = []
    for line in filter(None, map(str.strip, paragraph.split("\n"))):
        before = lines[-1][-1] if lines else ""
        could_continue = len(before) >= _WRAPPED_CHARS or (before and line[0].islower())
        if could_continue and not _LABEL.match(line):
            lines[-1].append(line)
        else:
            lines.append([line])
    return [" ".join(parts) for parts in lines]


def _pieces(line: str, size: int) -> Iterator[str]:
    """Whole sentences, as many at a time as fit."""
    piece = ""
    for sentence in _SENTENCE_END.split(" ".join(line.split())):
        for part in pages_of(sentence, size):
            if piece and len(piece) + 1 + len(part) > size:
                yield piece
                piece = ""
            piece = f"{piece} {part}".lstrip()
    if piece:
        yield piece
