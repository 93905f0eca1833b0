"""A document as passages: lines, list items, table rows and runs of sentences, under headings."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from parl.corpus.documents import Document, pages_of

# Blocks only, and without the rules that would hide text or take indented prose for code.
_MARKDOWN = MarkdownIt().enable("table").disable(["inline", "code", "html_block", "reference"])
_LABEL = re.compile(r"(?P<label>(?:(?!\. )[^:\n]){1,100}):[*_]{0,2}(?: |$)")
_TITLE = re.compile(r"(?s)(?:---\n.{0,2000}?\n---\s+)?(?:# |[^\n]{1,200}\n=)")
_NAME_CHARS = 40
_LEAD = re.compile(rf"[^:.]{{1,{_NAME_CHARS}}}:[*_]*|(\*\*|__)[^*_.]{{1,{_NAME_CHARS}}}\1")
_SENTENCE_END = re.compile(
    r"""(?<=[.!?。\u0964\u061f\u06d4\u0589\u1362\u104b\u17d4]) |(?<=[.!?]["'”\u2019]) """
)
# Prose that was wrapped by hand or by a program fills its lines at least this far.
_WRAPPED_CHARS = 50
_OPEN_ENDS = (":", ",", ";", " and", " or", " &")


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    headings: tuple[str, ...] = ()
    line: int = field(default=0, compare=False)  # where it starts, or what it was cut from
    cells: tuple[tuple[str, str], ...] = field(default=(), compare=False)  # a row's, by column

    @property
    def label(self) -> str:
        """What stands before the colon, in a line such as `Population: 12,000`."""
        return label_of(self.text)


def passages_of(text: str, size: int) -> Iterator[Passage]:
    """No passage is longer than `size`."""
    blocks = _with_leads(_blocks(text, size), size)
    # A paragraph of fields is a record if another starts with the same label. That line names it.
    starts = Counter((own[0].headings, own[0].label) for own in blocks if _is_fields(own))
    for block in blocks:
        first, *rest = block
        if (
            _is_fields(block)
            and starts[first.headings, first.label] > 1
            and len(first.text) <= size
        ):
            block = [replace(line, headings=(*line.headings, first.text)) for line in rest]
        for line in block:
            yield from (replace(line, text=piece) for piece in _pieces(line.text, size))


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
    tokens = iter(_MARKDOWN.parse(text))
    for token in tokens:
        lines: list[tuple[int, str]] = []
        at = token.map[0] if token.map else at
        if token.type == "heading_open":
            level, name = int(token.tag[1]), next(tokens).content
            # Front matter, or fields above a rule, only look like an underlined heading.
            if len(name) > size or (token.markup in "-=" and label_of(name)):
                lines = _unwrapped(name)
            elif name:
                if bare_level >= level:
                    yield _Block([Passage(outline.pop(bare_level), (*outline.values(),), at)], 0)
                outline = {above: it for above, it in outline.items() if above < level}
                outline[level], bare_level = name, level
        elif token.type == "table_open":
            bare_level = 0
            yield from (_Block([row], -1) for row in _rows(tokens, (*outline.values(),)))
        elif token.type in ("list_item_open", "list_item_close"):
            depth, number = depth + token.nesting, token.info and f"{token.info}{token.markup} "
        elif token.content:
            lines, number = _unwrapped(number + token.content), ""
        if lines:
            bare_level = 0
            headings, start = (*outline.values(),), at + (token.type == "fence")
            yield _Block([Passage(line, headings, start + n) for n, line in lines], depth)
    if bare_level:
        yield _Block([Passage(outline.pop(bare_level), (*outline.values(),), at)], 0)


def _with_leads(blocks: Iterable[_Block], size: int) -> list[list[Passage]]:
    """A line such as `Products:` says nothing alone, so it joins the list or paragraph after it."""
    waiting, joined = deque(blocks), []
    while waiting:
        (*lines, last), depth = waiting.popleft()
        lead = _LEAD.fullmatch(last.text)
        name = (
            last.text.strip("*_: ") if lead or (depth > 0 and len(last.text) <= _NAME_CHARS) else ""
        )
        under: list[Passage] = []
        while name and waiting and waiting[0].lines[0].headings == last.headings:
            is_next = lead and not under and waiting[0].depth == depth == 0
            if not (is_next or waiting[0].depth > depth >= 0):
                break
            under += waiting.popleft().lines
            if is_next:
                break
        listed = f"{name}: {'; '.join(line.text for line in under)}"
        if under and len(listed) <= size and not any(line.label for line in under):
            lines.append(replace(last, text=listed))
        else:
            named = (
                replace(it, text=f"{name}{',' if it.label else ':'} {it.text}") for it in under
            )
            lines += named if under else [last]
        joined.append(lines)
    return joined


def _rows(tokens: Iterator[Token], headings: tuple[str, ...]) -> list[Passage]:
    """Each row, with its columns' names."""
    table: list[tuple[int, list[str]]] = []
    for token in tokens:
        if token.type == "table_close":
            break
        if token.type == "tr_open":
            table.append((token.map[0] if token.map else 0, []))
        elif token.type == "inline":
            table[-1][1].append(token.content)
    (start, header), *rows = table

    def named(cells: list[str]) -> str:
        if len(header) == 2:  # a label and its value
            column = "" if header[1].casefold() == "value" else header[1]
            return f"{', '.join(filter(None, [cells[0], column]))}: {cells[1]}"
        pairs = zip(header, cells, strict=False)
        return "; ".join(f"{name}: {cell}".lstrip(": ") for name, cell in pairs if cell)

    passages = [
        Passage(named(cells), headings, line, tuple(zip(header, cells, strict=False)))
        for line, cells in rows
        if any(cells)
    ]
    return passages or [Passage("; ".join(header), headings, start)]


def _is_fields(lines: list[Passage]) -> bool:
    return len(lines) > 1 and all(line.label for line in lines)


def label_of(text: str) -> str:
    found = _LABEL.match(text)
    return found["label"] if found else ""


def _unwrapped(paragraph: str) -> list[tuple[int, str]]:
    """Its lines with their numbers, with those joined that only continue the one before."""
    lines: list[tuple[int, list[str]]] = []
    for number, line in enumerate(map(str.strip, paragraph.split("\n"))):
        if not line:
            continue
        before = lines[-1][1][-1] if lines else ""
        is_open = before and (line[0].islower() or before.rstrip("*_").endswith(_OPEN_ENDS))
        could_continue = is_open or len(before) >= _WRAPPED_CHARS
        if could_continue and not _LABEL.match(line):
            lines[-1][1].append(line)
        else:
            lines.append((number, [line]))
    return [(number, " ".join(parts)) for number, parts in lines]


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
