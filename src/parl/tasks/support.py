"""Where each value of an answer came from, found in what its agents read.

The model is never asked for a source, so it cannot make one up.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import regex

from parl.cells import NOT_FOUND, Cell, FilledTable, Support
from parl.corpus.passages import Passage, label_of, passages_of
from parl.corpus.words import terms_of
from parl.episode import Call, Source, Transcript
from parl.swarm.notes import KEEP_NOTE
from parl.swarm.references import MISSING
from parl.tables.labels import GENERIC
from parl.tables.names import LEGAL_FORMS, short_key, without_asides
from parl.tasks.scoring.cells import NUMBER_IN_TEXT, normalise, plain_number, stands_in, uncited
from parl.tasks.scoring.markdown import WrittenTable, written_table

NO_VALUE = {"", "-", "n/a", "unknown", NOT_FOUND, MISSING}
_LONGEST_VALUE = 200  # of an answer that is no table; a longer one is prose
_PASSAGE_CHARS = 1000
_NEXT_FIELD = re.compile(r"; (?=[^:;]{1,100}: )")
_WORD = r"[\p{Lu}\d](?:[\w&-]|\.\d)*"
_NAME = regex.compile(rf"(?P<opens>(?:^|[.?!:]\s)\W*)?\b(?P<name>{_WORD}(?: {_WORD})*)")
_QUOTED_OR_LAST = re.compile(r'"([^"]+)"|\b(?:of|for) (?!the |an? )((?:\.\d|[^,.?])+)[.?]?$')
_ASKING = re.compile(r"Wh(?:at|om?|ose|y|en|ere|ich)|How|I")


@dataclass
class Read:
    """A passage that an agent was shown, and what else says whom it is about."""

    source: Source
    about: str
    is_document: bool = False  # and not the result of another tool
    around: str = ""  # the rest of its section, and the sections above that

    @cached_property
    def text(self) -> str:
        return normalise(self.source.passage)

    @cached_property
    def terms(self) -> set[str]:
        return set(terms_of(f"{self.about} {self.source.passage}"))

    @cached_property
    def pieces(self) -> list["Read"]:
        """A page as its lines, rows and paragraphs, since each may be about something else."""
        if not (self.is_document and "\n" in self.source.passage):
            return [self]
        passages, pieces = list(passages_of(self.source.passage, _PASSAGE_CHARS)), []
        prose: dict[tuple[str, ...], str] = {}
        for passage in (passage for passage in passages if not _is_row(passage)):
            prose[passage.headings] = f"{prose.get(passage.headings, '')} {normalise(passage.text)}"
        for passage in passages:
            heading = " > ".join(
                filter(None, dict.fromkeys([self.source.heading, *passage.headings]))
            )
            source = replace(self.source, heading=heading, passage=passage.text)
            around = (prose.get(passage.headings[:n], "") for n in range(len(passage.headings) + 1))
            pieces.append(Read(source, f"{self.about} {heading}", True, " ".join(around)))
        return pieces

    @cached_property
    def fields(self) -> list["_Field"]:
        """Each of a table row's values, or else the whole passage."""
        text = self.source.passage
        if not self.is_document:
            return [_Field(self, self.text)]
        if text.startswith("|"):  # a table whose header is on an earlier page
            return [_Field(self, self.text, "|", _row_keys(text.split("|")[1:]))]
        if len(parts := _NEXT_FIELD.split(text)) == 1:
            row, _, column = label_of(text).rpartition(", ")  # as a table of two columns has them
            return [_Field(self, self.text, column, _row_keys([row]))]
        row_keys = _row_keys([part.split(": ")[-1] for part in parts])
        return [_Field(self, normalise(part), label_of(part), row_keys) for part in parts]

    def names(self, subject: str) -> bool:
        """A document called "Acme" is about "Acme GmbH" too, but not about "Acme Steel"."""
        words = without_asides(subject).split()
        while words[1:] and words[-1].replace(".", "").casefold() in LEGAL_FORMS:
            words.pop()
        name, title = " ".join(words).rstrip(","), self.source.heading.partition(" > ")[0]
        is_title = bool(title) and short_key(title) == short_key(name)
        return is_title or self.terms.issuperset(terms_of(name)) or stands_in(name, self.around)


class _Field(NamedTuple):
    read: Read
    text: str
    label: str = ""
    row_keys: frozenset[str] = frozenset()


def _row_keys(cells: list[str]) -> frozenset[str]:
    """Of its first cell, and of its second too if the first is only a number or a code."""
    return frozenset(map(short_key, cells[: 2 if re.search(r"\d", cells[0]) else 1])) - {""}


def _is_row(passage: Passage) -> bool:
    """A form's lines, in contrast, are all about one subject."""
    is_form = [column.casefold() for column, _ in passage.cells[1:]] in (["value"], [""])
    return passage.text.startswith("|") or (bool(passage.cells) and not is_form)


def cells_of(top: Transcript) -> list[Cell]:
    """A table's cells outside its first column, row by row; or a short answer as one cell."""
    if filled := answering_table(top):
        return filled.cells
    answer, evidence = (top.answer or "").strip(), _Evidence(top)
    if table := written_table(answer):
        # An orchestrator that wrote the table out itself may have kept the workers' cells.
        read = {
            (cell.row, cell.column, cell.value): cell
            for c in top.calls
            if c.table
            for cell in c.table.cells
        }
        return [
            read.get((cell.row, cell.column, cell.value), cell)
            for cell in _table_cells(table, evidence)
        ]
    if not answer or len(answer) > _LONGEST_VALUE or "\n" in answer:
        return []
    return [_single_fact(answer, top, evidence.everything)]


def answering_table(top: Transcript) -> FilledTable | None:
    """The table with which `fill_table` answered, if it did, and did so once."""
    tables = [call.table for call in top.calls if call.table and call.answer is not None]
    return tables[0] if len(tables) == 1 else None


def supported_share(cells: Sequence[Cell]) -> float | None:
    """Of the cells that give a value."""
    given = [cell.support for cell in cells if cell.support is not Support.EMPTY]
    return given.count(Support.SUPPORTED) / len(given) if given else None


def passages_read(top: Transcript) -> list[Source]:
    """By any of the agents, each once."""
    return list(dict.fromkeys(read.source for read in _Evidence(top).everything))


class _Evidence:
    def __init__(self, top: Transcript) -> None:
        self._by_item: dict[str, list[Read]] = {}
        self._general: list[Read] = []
        for cell in (cell for call in top.calls if call.table for cell in call.table.cells):
            if cell.source:
                self._by_item.setdefault(normalise(cell.row), []).append(
                    Read(cell.source, cell.row)
                )
        self._turn_of: dict[str, int] = {}  # in which each item was first asked about
        for number, turn in enumerate(top.turns):
            for part in turn.parts:
                item = (part.item or "").split(" | ")[0] if part.item_is_row else part.item
                own = self._by_item.setdefault(normalise(item), []) if item else self._general
                own += (
                    (_about(read, item) for read in shown_by(part))
                    if part.item_is_row
                    else shown_by(part)
                )
                self._turn_of.setdefault(normalise(item or ""), number)
        self.everything = [
            *self._general,
            *(read for own in self._by_item.values() for read in own),
        ]

    def of_rows(self, names: Sequence[str]) -> Iterator[list[Read]]:
        """For each, what was read for that item, or for a later one that it led to, or outside any
        fan-out. For one that was no item, all."""
        rows = {"", *map(normalise, names)}
        others = [item for item in self._turn_of if item not in rows]
        for name in names:
            if (own := self._by_item.get(key := normalise(name))) is None:
                yield self.everything
                continue
            for item in others:
                is_later = self._turn_of[item] > self._turn_of.get(key, 0)
                if is_later and any(item in read.text and holds(read.text, item) for read in own):
                    own = own + [_about(read, name) for read in self._by_item[item]]
            yield own + self._general


def _about(read: Read, name: str | None) -> Read:
    return replace(read, about=f"{read.about} {name}")


def shown_by(call: Call) -> Iterator[Read]:
    """A sub-agent's reply is no evidence, and neither is an agent's own note."""
    if call.subagent:
        yield from (read for part in call.subagent.parts for read in shown_by(part))
    elif call.sources is not None:
        yield from (
            Read(source, f"{source.document} {source.heading}", True) for source in call.sources
        )
    elif call.result and not (call.failed or call.is_delegation or call.name == KEEP_NOTE.name):
        # Unlike a search, a tool is taken to answer about what it was asked.
        asked = " ".join(map(str, call.arguments.values()))
        yield Read(Source(f"{call.name}({asked})", None, "", call.result), asked)


def _table_cells(table: WrittenTable, evidence: _Evidence) -> Iterator[Cell]:
    columns = table.columns[1:]
    names = [uncited(row[0])[-1] for row in table.rows]
    for (key, *values), name, own in zip(table.rows, names, evidence.of_rows(names), strict=True):
        reads = [piece for read in own for piece in read.pieces]
        doubt = _doubt_about_bars(values, columns, reads)
        for column, value in zip(columns, values, strict=True):
            cell = _cell(Cell(key, column, value, Support.EMPTY), reads, [name], column, columns)
            is_unsure = doubt and cell.support is not Support.EMPTY
            yield replace(cell, support=Support.UNSUPPORTED, note=doubt) if is_unsure else cell


def _doubt_about_bars(values: list[str], columns: list[str], reads: list[Read]) -> str:
    """Why the row's values may not stand under their own headings."""
    if columns[0] and any(value for value, name in zip(values, columns, strict=True) if not name):
        return "its row has more values than the table has columns"
    texts = [read.text for read in reads if read.is_document and label_of(read.source.passage)]
    pairs = (" | ".join(pair) for pair in pairwise(values) if all(pair))
    is_split = any(stands_in(pair, text) for pair in pairs for text in texts)
    return "a value with a bar in it was split between columns" * is_split


def _single_fact(answer: str, top: Transcript, shown: list[Read]) -> Cell:
    """Its subject is one of the names in the question."""
    reads = [piece for read in shown for piece in read.pieces]
    names = _names_in(top, reads) if any(read.is_document for read in reads) else []
    cell = _cell(Cell("", "", answer, Support.EMPTY), reads, names or [""], top.prompt)
    if cell.source and cell.support is Support.OTHER_SUBJECT:
        # The question may have given a clue, which another line of the document has.
        own = (read.fields[0] for read in reads if read.source.document == cell.source.document)
        clues = (field.text for field in own if field.label and not field.row_keys)
        if any(stands_in(name, text) for text in clues for name in names):
            return replace(cell, support=Support.SUPPORTED)
    return cell


def _names_in(top: Transcript, reads: list[Read]) -> list[str]:
    """Capitalised words that are no label; or else a quotation, what follows "of", or numbers."""
    asked = (
        str(call.arguments) for agent in top.walk() for call in agent.parts if not call.subagent
    )
    searched, names = set(terms_of(" ".join(asked))), []
    labels = {normalise(field.label) for read in reads for field in read.fields}
    for found in _NAME.finditer(top.prompt):
        first, _, rest = found["name"].partition(" ")
        # Any word has a capital at the start of a sentence, but only a name is searched for.
        is_name = found["opens"] is None or searched.issuperset(terms_of(first) or [""])
        name = found["name"] if is_name else rest
        if terms_of(name) and not (_ASKING.fullmatch(name) or normalise(name) in labels):
            names.append(name)
    others = ["".join(groups) for groups in _QUOTED_OR_LAST.findall(top.prompt)]
    return [name for name in names if not name[0].isdigit()] or others or names


def _cell(
    cell: Cell, reads: list[Read], subjects: list[str], asked: str, columns: Sequence[str] = ()
) -> Cell:
    forms = [normalise(form).removesuffix(".") for form in uncited(cell.value)]
    if forms[-1] in NO_VALUE:
        return cell
    wanted, keys = set(terms_of(asked)), set(map(short_key, subjects)) - {""}
    fields = [field for read in reads for field in read.fields]
    own_columns = {
        (field.read.source.document, field.label) for field in fields if field.row_keys & keys
    }

    def is_own(field: _Field) -> bool:
        """Where a table has a row or a column of that very name, no other will do."""
        if field.row_keys and (field.read.source.document, field.label) in own_columns:
            return bool(field.row_keys & keys)
        if field.row_keys and any(short_key(other.label) in keys for other in field.read.fields):
            return short_key(field.label) in keys
        return any(map(field.read.names, subjects))

    def rank(field: _Field) -> tuple[bool, int, int]:
        return (
            is_own(field),
            len(wanted.intersection(terms_of(field.label))),
            len(wanted & field.read.terms),
        )

    for form in forms:
        whole = (_Field(read, f"{read.text}\n{normalise(read.source.heading)}") for read in reads)
        holding = [field for field in fields if holds(field.text, form)]
        if holding := holding or [field for field in whole if holds(field.text, form)]:
            best = max(holding, key=rank)
            cell = replace(cell, source=narrowed(best.read.source, form))
            label = set(terms_of(best.label)) - GENERIC
            if (
                label
                and not label & wanted
                and label in (set(terms_of(column)) - GENERIC for column in columns)
            ):
                note = f"the document has it under {best.label}"
                return replace(cell, support=Support.UNSUPPORTED, note=note)
            support = Support.SUPPORTED if is_own(best) else Support.OTHER_SUBJECT
            return replace(cell, support=support)
    return replace(cell, support=Support.UNSUPPORTED)


def holds(text: str, value: str) -> bool:
    """Both are normalised. A number may have other thousands' commas."""
    if stands_in(value, text):
        return True
    number = plain_number(value)
    return number is not None and number in map(plain_number, NUMBER_IN_TEXT.findall(text))


def narrowed(source: Source, value: str) -> Source:
    """Of a whole page or result, the paragraph or the line with the value."""
    passage = source.passage
    for mark in (r"\n\s*\n", r"\n", r"(?<=[.!?]) "):
        if "\n" in passage or len(passage) > _PASSAGE_CHARS:
            parts = (part for part in re.split(mark, passage) if holds(normalise(part), value))
            passage = next(parts, passage)
    return Source(source.document, source.page, source.heading, passage.strip())
