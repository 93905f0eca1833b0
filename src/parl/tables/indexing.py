"""A document as a table's workers see it: its labelled values, and whom its parts are about."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

import regex

from parl.corpus.documents import Document
from parl.corpus.entries import Cut, Entry
from parl.corpus.passages import NUMBERING, Passage, heading_of, passages_of
from parl.tables.labels import label_keys
from parl.tables.names import LEGAL_FORMS, name_words, short_key

PASSAGE_CHARS = 2000
_OPENING_CHARS = 2000
_NAME_CHARS = 150
_NAMING = re.compile(r"(?i)(?:(?:full|legal|company|product) )?name|title|subject")
_PARTY = re.compile(r"(?i)vendor|supplier|company|customer|client|employee")
_NAME = r"\p{Lu}[\w&'.-]*(?: (?:& |of |de |van |von )?[\p{Lu}\d][\w&'.-]*){0,6}"
_COMPANY = regex.compile(rf"\b(?!(?i:the|this|such|our) ){_NAME}?,? (?i:{'|'.join(LEGAL_FORMS)})\b")
_INTRODUCED = regex.compile(rf"({_NAME})(?: \(|,? (?:is|was|are|were) )")
_EMPHASIS = re.compile(r"(\*\*?|__?|`)(?=\S)((?:(?!\1).)+)\1")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()]*\)")

LabelledSpan = tuple[str, int, int]
_Part = tuple[Passage, list[LabelledSpan]]


class Kind(StrEnum):
    FILE = "file"
    TITLE = "title"  # the document's own heading, or a line such as `Name: …` that opens it
    FOLDER = "folder"
    SECTION = "section"
    ROW = "row"
    MENTION = "mention"  # a company or a subject that the opening introduces, or a table's row


class Subject(NamedTuple):
    """It starts at the entry that has it. A `size` of 0 is the whole document."""

    name: str
    kind: str
    size: int = 0
    noun: str = ""  # the heading over a table row's name


def cut(document: Document, pages: list[str]) -> Cut:
    """The index's words are its subjects' names and its labels, since nothing else is looked up."""
    passages = list(passages_of(document.text, PASSAGE_CHARS)) or [Passage("")]
    heading, parts = heading_of(document, passages), list(_with_fields(passages))
    heading = (heading == document.title and _named_in_first_line(document, passages)) or heading
    return heading, _entries(document, heading, parts)


def _entries(
    document: Document, heading: str, parts: list[_Part]
) -> Iterator[tuple[Entry, list[str]]]:
    starting: dict[int, list[Subject]] = defaultdict(list)
    for at, subject in _subjects(document, heading, parts):
        starting[at].append(subject)
    for at, (passage, fields) in enumerate(map(_written_out, parts)):
        subjects = [
            subject
            for subject in (*starting.pop(at, ()), *_row_subjects(passage))
            if len(subject.name) <= _NAME_CHARS or subject.kind is Kind.FILE
        ]
        page = bisect_right(document.page_lines, passage.line)
        line = document.first_line and document.first_line + passage.line
        words = {word for label, _, _ in fields for word in _label_words(":", label)}
        words |= {word for subject in subjects for word in _words(subject)}
        yield Entry(passage.text, page, passage.headings, False, line, fields, subjects), [*words]


@lru_cache(maxsize=1024)
def _label_words(mark: str, label: str) -> tuple[str, ...]:
    return tuple(mark + key for key in label_keys(label))


def _named_in_first_line(document: Document, passages: list[Passage]) -> str:
    """A plain text's subject, if its title line, its file's name and a sentence all agree on it."""
    first, *rest = (passage.text for passage in passages[:3])
    in_file = set(name_words(document.title))
    for name in regex.findall(_NAME, first) if len(first) <= _NAME_CHARS else ():
        opens = rf"(?:^|\. ){re.escape(name)} [a-z]"
        if in_file.intersection(name_words(name)[:1]) and any(
            re.search(opens, sentence) for sentence in rest
        ):
            return str(name)
    return ""


def _words(subject: Subject) -> Iterator[str]:
    yield f"={short_key(subject.name)}"
    yield from name_words(subject.name)
    if subject.noun:
        yield from _label_words("#", subject.noun)


def _subjects(
    document: Document, heading: str, parts: list[_Part]
) -> Iterator[tuple[int, Subject]]:
    path, passages = PurePosixPath(document.id), [passage for passage, _ in parts]
    opening, own_names = list(map(_written_out, parts[:20])), {document.title, document.id} - {""}
    yield from ((0, Subject(name, Kind.FILE)) for name in sorted(own_names))
    yield from ((0, Subject(name, Kind.FOLDER)) for name in path.parts[:-1])
    if heading != document.title:
        yield 0, Subject(heading, Kind.TITLE)
    for passage, fields in opening[:5]:
        if len(fields) == 1 and _NAMING.fullmatch(fields[0][0]) and len(passage.headings) < 2:
            yield 0, Subject(passage.text[fields[0][1] : fields[0][2]], Kind.TITLE)
    prose = [passage.text for passage, fields in opening if not fields]
    mentions = _COMPANY.findall("\n".join(prose)[:_OPENING_CHARS])
    mentions += [found[1] for text in prose[:2] if (found := _INTRODUCED.match(text))]
    yield from ((0, Subject(name, Kind.MENTION)) for name in dict.fromkeys(mentions))
    for depth in range(max(len(passage.headings) for passage in passages)):
        at = 0
        for headings, own in groupby(passage.headings[: depth + 1] for passage in passages):
            size = len(list(own))
            if len(headings) > depth and (depth or headings[0] != heading):
                if (bare := NUMBERING.sub("", headings[-1])) != headings[-1]:
                    yield at, Subject(bare.strip("*_` "), Kind.SECTION, size)
                noun, _, name = headings[-1].rpartition(": ")  # as a record's first line has it
                yield at, Subject(name.strip("*_` "), Kind.SECTION, size, noun.strip("*_"))
            at += size


def _row_subjects(passage: Passage) -> Iterator[Subject]:
    for noun, name in (naming := _row_names(passage)):
        yield Subject(_plain(name), Kind.ROW, 1, _plain(noun))
    for noun, name in (cell for cell in passage.cells if cell[1] and cell not in naming):
        if _PARTY.fullmatch(noun):
            yield Subject(_plain(name), Kind.MENTION, 1, noun)


def _row_names(passage: Passage) -> list[tuple[str, str]]:
    return passage.naming_cells + [cell for cell in passage.cells[1:] if _NAMING.fullmatch(cell[0])]


def _with_fields(passages: list[Passage]) -> Iterator[_Part]:
    """A label that is repeated line after line, as `Requires: …` is, has one list as its value."""
    held: list[Passage] = []
    for _, own in groupby(passages, lambda passage: (passage.line, passage.values)):
        first, *rest = pieces = list(own)
        is_field = first.label and not (first.values or (rest and not rest[0].label))
        if held and not (is_field and _continues(held[-1], first)):
            yield _labelled(held)
            held = []
        if first.values:
            yield first, []
        elif is_field and not rest:
            held.append(first)
        else:  # a value that was cut in pieces is prose
            yield from (_labelled([piece]) if is_field else (piece, []) for piece in pieces)
    if held:
        yield _labelled(held)


def _continues(before: Passage, passage: Passage) -> bool:
    is_next = passage.line == before.line + 1 and passage.headings == before.headings
    return is_next and passage.label == before.label


def _labelled(lines: list[Passage]) -> _Part:
    bare = (replace(line, text=_plain(line.text)) for line in lines)  # a whole line may be bold
    lines = [own if own.label else line for own, line in zip(bare, lines, strict=True)]
    label = _plain(NUMBERING.sub("", lines[0].label)).strip("*_")
    values = (_plain(line.text[len(line.label) + 1 :].lstrip("*_").strip()) for line in lines)
    text = f"{label}: {'; '.join(values)}".rstrip()
    return replace(lines[0], text=text), [(label, min(len(label) + 2, len(text)), len(text))]


def _written_out(part: _Part) -> _Part:
    """A row gets its fields only now, since a long table's would not fit in memory together."""
    passage, text, fields = part[0], "", []
    if not passage.values:
        return part
    for label, value in ((_plain(label), _plain(value)) for label, value in passage.cells):
        text += f"{'; ' * bool(text)}{label}{': ' * bool(label)}"
        fields.append((label, len(text), len(text := text + value)))
    if len(fields) == 2:  # which may also be a label and its value
        fields.append((_plain(passage.values[0]).rstrip(":"), *fields[1][1:]))
    return replace(passage, text=text), fields


def _plain(text: str) -> str:
    """Without the Markdown around the whole of it."""
    if marked := _EMPHASIS.fullmatch(text):
        text = text if marked[1] == "__" and marked[2].islower() else marked[2]
    return linked[1] if (linked := _LINK.fullmatch(text)) else text
