"""Where each value of an answer came from, found in what its agents read.

The model is never asked for a source, so it cannot make one up.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from parl.cells import NOT_FOUND, Cell, FilledTable, Support
from parl.corpus.words import stems_of
from parl.episode import Call, Source, Transcript
from parl.swarm.notebook import KEEP_NOTE
from parl.swarm.references import MISSING
from parl.tasks.scoring.cells import NUMBER_IN_TEXT, normalise, plain_number, stands_in, uncited
from parl.tasks.scoring.markdown import WrittenTable, written_table

NO_VALUE = {"", "-", "n/a", "unknown", NOT_FOUND, MISSING}
_LONGEST_VALUE = 200  # of an answer that is no table; a longer one is prose
_PASSAGE_CHARS = 1000


@dataclass
class Read:
    """A passage that an agent was shown, and what else says whom it is about."""

    source: Source
    about: str

    @cached_property
    def text(self) -> str:
        return normalise(self.source.passage)

    @cached_property
    def stems(self) -> set[str]:
        return set(stems_of(f"{self.about} {self.source.passage}"))

    def names(self, subject: set[str]) -> bool:
        """A document called "Acme" is about "Acme GmbH" too."""
        title = set(stems_of(self.source.heading.partition(" > ")[0]))
        return subject <= self.stems or (bool(title) and title <= subject)


def cells_of(top: Transcript) -> list[Cell]:
    """A table's cells outside its first column, row by row; or a short answer as one cell."""
    if filled := answering_table(top):
        return filled.cells
    answer, evidence = (top.answer or "").strip(), _Evidence(top)
    if table := written_table(answer):
        # An orchestrator that wrote the table out itself may have kept the workers' cells.
        read = {
            (it.row, it.column, it.value): it for c in top.calls if c.table for it in c.table.cells
        }
        return [read.get((it.row, it.column, it.value), it) for it in _table_cells(table, evidence)]
    if not answer or len(answer) > _LONGEST_VALUE or "\n" in answer:
        return []
    return [_cell("", "", answer, evidence.everything, top.prompt)]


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
        for part in top.parts:
            own = self._by_item.setdefault(normalise(part.item), []) if part.item else self._general
            own += shown_by(part)
        self.everything = [*self._general, *(it for own in self._by_item.values() for it in own)]

    def of_row(self, key: str) -> list[Read]:
        """What was read for that item, or outside any fan-out; all, if it was no item."""
        own = self._by_item.get(normalise(key))
        return self.everything if own is None else own + self._general


def shown_by(call: Call) -> Iterator[Read]:
    """A sub-agent's reply is no evidence, and neither is an agent's own note."""
    if call.subagent:
        yield from (read for part in call.subagent.parts for read in shown_by(part))
    elif call.sources is not None:
        yield from (Read(it, f"{it.document} {it.heading}") for it in call.sources)
    elif call.result and not (call.failed or call.is_delegation or call.name == KEEP_NOTE.name):
        # Unlike a search, a tool is taken to answer about what it was asked.
        asked = " ".join(map(str, call.arguments.values()))
        yield Read(Source(f"{call.name}({asked})", None, "", call.result), asked)


def _table_cells(table: WrittenTable, evidence: _Evidence) -> Iterator[Cell]:
    for key, *values in table.rows:
        reads = evidence.of_row(uncited(key)[-1])
        for column, value in zip(table.columns[1:], values, strict=True):
            yield _cell(key, column, value, reads, column)


def _cell(row: str, column: str, value: str, reads: list[Read], asked: str) -> Cell:
    forms = [normalise(form).removesuffix(".") for form in uncited(value)]
    if forms[-1] in NO_VALUE:
        return Cell(row, column, value, Support.EMPTY)
    wanted, subject = set(stems_of(asked)), set(stems_of(uncited(row)[-1]))
    for form in forms:
        holding = [read for read in reads if holds(read.text, form)]
        if holding := holding or [it for it in reads if holds(normalise(it.source.heading), form)]:
            best = max(holding, key=lambda read: (read.names(subject), len(wanted & read.stems)))
            support = Support.SUPPORTED if best.names(subject) else Support.OTHER_SUBJECT
            return Cell(row, column, value, support, narrowed(best.source, form))
    return Cell(row, column, value, Support.UNSUPPORTED)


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
            parts = (it for it in re.split(mark, passage) if holds(normalise(it), value))
            passage = next(parts, passage)
    return Source(source.document, source.page, source.heading, passage.strip())
