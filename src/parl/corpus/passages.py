"""A document as passages: lines, list items, table rows and runs of sentences, under headings."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from parl.corpus.documents import Document, pages_of
from parl.corpus.row_names import naming_columns

if TYPE_CHECKING:
    from parl.corpus.markdown_tokens import BlockToken

_KEYWORD = r"(?:else|try|finally|except(?: [A-Z(][^:]*)?):"  # of a code sample that nothing marks
# Of a list's item or a section. 2.5 may be an amount, unless a capitalised word follows.
NUMBERING = re.compile(
    r"^(?:\(?(?:\d{1,3}(?:\.\d+)*|[a-z]|[ivx]+)[.)] |\d+(?:\.\d+)+ (?=[A-Z][a-z]{2}))"
)
_WORDS = rf"(?:{NUMBERING.pattern})?(?:(?!\. )[^:\n]){{1,100}}"
_LABEL = re.compile(rf"(?!{_KEYWORD})(?P<label>{_WORDS}):[*_]{{0,2}}(?: |$)")
# In reStructuredText, what is indented after this is code.
_BEFORE_CODE = re.compile(r"(?s)(?!\.\. ).*::|\.\. (?:code|code-block|sourcecode)::.*")
_TITLE = re.compile(r"(?s)(?:---\n.{0,2000}?\n---\s+)?(?:# |[^\n]{1,200}\n=)")
_NAME_CHARS = 40
_LEAD = re.compile(rf"[^:.]{{1,{_NAME_CHARS}}}:[*_]*|(\*\*|__)[^*_.]{{1,{_NAME_CHARS}}}\1")
_SENTENCE_END = re.compile(
    r"""(?<=[.!?。\u0964\u061f\u06d4\u0589\u1362\u104b\u17d4]) |(?<=[.!?]["'”\u2019]) """
)
# Prose that was wrapped by hand or by a program fills its lines at least this far.
_WRAPPED_CHARS = 50
_OPEN_ENDS = (":", ",", ";", " and", " or", " &")
_HANGING = 8  # the indent of a header's further lines, however short its label is
_ROW_NAME_CHARS = 80


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    headings: tuple[str, ...] = ()
    line: int = field(default=0, compare=False)  # where it starts, or what it was cut from
    is_code: bool = field(default=False, compare=False)
    # The rest are for a table's row.
    columns: tuple[str, ...] = field(default=(), compare=False)
    values: tuple[str, ...] = field(default=(), compare=False)
    naming: tuple[int, ...] = field(default=(), compare=False)  # columns that help the first

    @property
    def cells(self) -> tuple[tuple[str, str], ...]:
        return tuple(zip(self.columns, self.values, strict=True))

    @property
    def label(self) -> str:
        """What stands before the colon, in a line such as `Population: 12,000`."""
        return "" if self.is_code else label_of(self.text)

    @property
    def naming_cells(self) -> list[tuple[str, str]]:
        """A row's first cell, and its second too if the first is only a number or a code. Where
        the first column repeats, also those that tell the rows apart."""
        filled = [at for at, value in enumerate(self.values) if value]
        is_code = len(self.values) > 2 and re.search(r"\d", self.values[filled[0]])
        return [
            (self.columns[at], self.values[at])
            for at in sorted({*filled[: 2 if is_code else 1], *self.naming})
            if 0 < len(self.values[at]) <= _ROW_NAME_CHARS
        ]


def passages_of(text: str, size: int) -> Iterator[Passage]:
    """No passage is longer than `size`."""
    blocks = _with_leads(_blocks(text, size), size)
    # A paragraph of fields is a record if another starts with the same label. That line names it.
    starts = Counter((own[0].headings, own[0].label) for own in blocks if _is_fields(own))
    while blocks:
        first, *rest = block = blocks.popleft()
        if (
            _is_fields(block)
            and starts[first.headings, first.label] > 1
            and len(first.text) <= size
        ):
            block = [replace(line, headings=(*line.headings, first.text)) for line in rest]
        for line in block:
            is_long_row = line.values and len(line.text) > size
            pieces = _row_pieces(line, size) if is_long_row else _pieces(line.text, size)
            yield from (line if own == line.text else replace(line, text=own) for own in pieces)


def heading_of(document: Document, passages: Sequence[Passage]) -> str:
    """The heading over the whole document, or else its title."""
    tops = {passage.headings[0] for passage in passages if passage.headings}
    return tops.pop() if len(tops) == 1 and _TITLE.match(document.text) else document.title


class _Block(NamedTuple):
    lines: list[Passage]
    depth: int  # of the lists that it lies in


def _blocks(text: str, size: int) -> Iterator[_Block]:
    outline: dict[int, str] = {}
    bare_level = 0  # of a heading with nothing under it yet
    depth, number, at = 0, "", 0
    code_after = math.inf  # the indent of the paragraph that announced code
    from parl.corpus.markdown_tokens import tokens_of

    tokens, source = tokens_of(text), re.split(r"\r\n?|\n", text)
    while tokens:
        token, is_code = tokens.popleft(), False
        lines: list[tuple[int, str]] = []
        at = at if token.line is None else token.line + (token.type == "fence")
        if token.type == "heading_open":
            level, name = int(token.tag[1]), tokens.popleft().content
            # Front matter, or fields above a rule, only look like an underlined heading.
            if len(name) > size or (token.markup in "-=" and label_of(name)):
                lines = _unwrapped(name, _indents(name, source, at))
            elif name:
                if bare_level >= level:
                    yield _Block([Passage(outline.pop(bare_level), (*outline.values(),), at)], 0)
                outline = {above: title for above, title in outline.items() if above < level}
                outline[level], bare_level = name, level
        elif token.type == "table":
            bare_level = 0
            yield from (_Block([row], -1) for row in _rows(token, (*outline.values(),)))
        elif token.type in ("list_item_open", "list_item_close"):
            depth += 1 if token.type == "list_item_open" else -1
            number = token.info and f"{token.info}{token.markup} "
        elif token.content:
            indents = _indents(token.content, source, at)
            lines, number = _unwrapped(number + token.content, indents), ""
            is_code = indents[0] > code_after or _is_fenced_code(token, text)
            if not is_code:
                code_after = indents[0] if _BEFORE_CODE.fullmatch(token.content) else math.inf
        if lines:
            bare_level = 0
            headings = (*outline.values(),)
            yield _Block([Passage(line, headings, at + n, is_code) for n, line in lines], depth)
    if bare_level:
        yield _Block([Passage(outline.pop(bare_level), (*outline.values(),), at)], 0)


def _indents(content: str, source: list[str], start: int) -> list[int]:
    """The column at which each of a block's lines starts in the document."""
    lines = content.split("\n")
    pairs = zip(lines, source[start : start + len(lines)], strict=False)
    return [len(whole.partition(line.strip() or "\n")[0].expandtabs()) for line, whole in pairs]


def _is_fenced_code(token: "BlockToken", text: str) -> bool:
    """Not the long rule under a title, and not a page that is preformatted as a whole."""
    is_sample = len(token.markup) == 3 and len(token.content) < 0.9 * len(text)
    return token.type == "fence" and bool(token.info.strip() or is_sample)


def _with_leads(blocks: Iterable[_Block], size: int) -> deque[list[Passage]]:
    """A line such as `Products:` says nothing alone, so it joins the list or paragraph after it."""
    waiting, joined = deque(blocks), deque[list[Passage]]()
    while waiting:
        (*lines, last), depth = waiting.popleft()
        lead = _LEAD.fullmatch(last.text)
        name = (
            last.text.strip("*_: ") if lead or (depth > 0 and len(last.text) <= _NAME_CHARS) else ""
        )
        under: list[Passage] = []
        name = "" if last.is_code else name
        while name and waiting and waiting[0].lines[0].headings == last.headings:
            is_next = lead and not under and waiting[0].depth == depth == 0
            if not (is_next or waiting[0].depth > depth >= 0):
                break
            under += waiting.popleft().lines
            if is_next:
                break
        listed = f"{name}: {'; '.join(line.text for line in under)}"
        if under and len(listed) <= size and not any(label_of(line.text) for line in under):
            lines.append(replace(last, text=listed))
        else:
            named = (
                replace(line, text=f"{name}{',' if line.label else ':'} {line.text}")
                for line in under
            )
            lines += named if under else [last]
        joined.append(lines)
    return joined


def _rows(table: "BlockToken", headings: tuple[str, ...]) -> list[Passage]:
    """Each row, with its columns' names."""
    (start, header), *rows = table.rows
    rows = [row for row in rows if any(row[1])]
    naming = naming_columns(header, [cells for _, cells in rows])

    def named(cells: Sequence[str]) -> str:
        if len(header) == 2:  # a label and its value
            column = "" if header[1].casefold() == "value" else header[1]
            return f"{', '.join(filter(None, [cells[0], column]))}: {cells[1]}"
        return _fields(zip(header, cells, strict=False))

    passages = [
        Passage(named(cells), headings, line, False, header, cells, own)
        for (line, cells), own in zip(rows, naming, strict=True)
    ]
    return passages or [Passage("; ".join(header), headings, start)]


def _fields(cells: Iterable[tuple[str, str]]) -> str:
    return "; ".join(f"{name}: {cell}".lstrip(": ") for name, cell in cells if cell)


def _row_pieces(row: Passage, size: int) -> Iterator[str]:
    """Each has the row's name, and each piece of a long cell its column's too."""
    piece = name = _fields(naming := row.naming_cells)
    rest = [cell for cell in row.cells if cell[1] and cell not in naming]
    if not (name and rest) or len(name) + max(len(column) for column, _ in rest) + 4 > 0.75 * size:
        yield from _pieces(row.text, size)
        return
    for column, cell in rest:
        for part in _pieces(cell, size - len(f"{name}; {column}: ")):
            if len(piece) + len(more := f"; {_fields([(column, part)])}") > size:
                yield piece
                piece = name
            piece += more
    yield piece


def _is_fields(lines: list[Passage]) -> bool:
    return len(lines) > 1 and all(line.label for line in lines)


def label_of(text: str) -> str:
    found = _LABEL.match(text)
    return found["label"] if found else ""


def _unwrapped(paragraph: str, indents: list[int]) -> list[tuple[int, str]]:
    """Its lines with their numbers, with those joined that only continue the one before."""
    lines: list[tuple[int, list[str]]] = []
    for number, line in enumerate(map(str.strip, paragraph.split("\n"))):
        if not line:
            continue
        if not lines or _LABEL.match(line) or line[0] == "|":  # as in a table without its header
            lines.append((number, [line]))
            continue
        start, parts = lines[-1]
        label, hang = label_of(parts[0]), indents[number] - indents[start]
        is_open = line[0].islower() or parts[-1].rstrip("*_").endswith(_OPEN_ENDS)
        if is_open or len(parts[-1]) >= _WRAPPED_CHARS:
            parts.append(line)
        elif label and 0 < hang <= len(label) + _HANGING:  # a list with an item on each line
            parts[-1:] = f"{parts[-1]};", line
        else:
            lines.append((number, [line]))
    return [(number, " ".join(parts)) for number, parts in lines]


def _pieces(line: str, size: int) -> Iterator[str]:
    """Whole sentences, as many at a time as fit."""
    piece, line = "", " ".join(line.split())
    for sentence in _SENTENCE_END.split(line) if len(line) > size else [line]:
        for part in pages_of(sentence, size):
            if piece and len(piece) + 1 + len(part) > size:
                yield piece
                piece = ""
            piece = f"{piece} {part}".lstrip()
    if piece:
        yield piece
