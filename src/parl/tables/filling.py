"""Assembly: workers read a column's cells, and code decides what may enter the table."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from parl.cells import NOT_FOUND, Cell, Support, WhyEmpty
from parl.episode import StopReason, Transcript, Turn
from parl.swarm.event_loop import gather
from parl.swarm.latency import Latency
from parl.tables.collection import Collection, Match
from parl.tables.labels import label_keys
from parl.tables.lookup import SURE_LABEL
from parl.tables.plan import ITEM, Job
from parl.tables.values import Value, read_value
from parl.tables.workers import LEAST_CONFIDENCE, Finding, Row, Worker

# A model reads so many rows at a time: enough to batch, and few enough to show progress.
_ROWS_AT_ONCE = 16
_LONGEST_PHRASE = 12  # words; a labelled sentence is prose, even if a date stands in it
_KINDS = {"date": "a date", "number": "a number", "name": "a name", "yes/no": "a yes or no"}


@dataclass(frozen=True)
class Reader:
    """A worker as a swarm has it."""

    name: str
    worker: Worker
    latency: Latency
    description: str = ""


@dataclass
class Reading:
    """One cell's work. Its transcript has a turn for each worker that tried."""

    name: str
    match: Match
    transcript: Transcript
    finding: Finding = field(default_factory=Finding)


@dataclass(frozen=True)
class Column:
    """Reads one column. Each reader gets the rows that those before it left empty."""

    job: Job
    collection: Collection
    readers: Sequence[Reader]
    is_type_stated: bool  # by the user, and so not just the orchestrator's guess
    clock: Callable[[], float] = time.monotonic
    on_cell: Callable[[Cell], None] = lambda cell: None  # as soon as each is finished

    def start(self, name: str, match: Match) -> Reading:
        job = self.job
        asked = job.question.replace(ITEM, name) if ITEM in job.question else f"{name}: {job.name}"
        return Reading(name, match, Transcript(self.readers[0].name, "", asked))

    async def read(self, readings: Sequence[Reading]) -> list[Cell]:
        job, waiting = self.job, [reading for reading in readings if reading.match.row]
        has_looked_up = False
        for reading in (reading for reading in readings if not reading.match.row):
            self._finish(reading, job)
        for reader in self.readers:
            is_lookup = reader.worker.is_lookup
            size = max(len(waiting), 1) if is_lookup else _ROWS_AT_ONCE
            for at in range(0, len(waiting), size):
                batch = waiting[at : at + size]
                if reader.worker.reads_rows_apart:
                    await gather(self._read(reader, job, [one], has_looked_up) for one in batch)
                else:
                    await self._read(reader, job, batch, has_looked_up)
            if is_lookup:
                job, has_looked_up = self._retyped(job, waiting), True
            for reading in waiting:
                if _is_settled(reading.finding, job, is_lookup):
                    self._finish(reading, job)
            waiting = [reading for reading in waiting if not reading.transcript.stop_reason]
        return [self._finish(reading, job) for reading in readings]

    async def _read(
        self, reader: Reader, job: Job, readings: Sequence[Reading], has_looked_up: bool
    ) -> None:
        rows = [reading.match.row for reading in readings if reading.match.row]
        if has_looked_up and self.collection.has_label(job.name):
            rows = [_without_other_labels(row, job) for row in rows]
        pairs = [pair for pair in zip(readings, rows, strict=True) if pair[1].excerpts]
        started = self.clock()
        findings = await reader.worker.read(job, [row for _, row in pairs]) if pairs else []
        for (reading, _), finding in zip(pairs, findings, strict=True):
            turn = finding.turn or Turn(_words(finding) or NOT_FOUND)
            turn.input_tokens += finding.input_tokens
            turn.started, turn.ended = started, self.clock()
            if turn.input_tokens:
                turn.modelled_seconds = reader.latency.of_turn(Transcript("", "", ""), turn)
            reading.transcript.turns.append(turn)
            if _rank(finding, job) >= _rank(reading.finding, job):
                reading.finding, reading.transcript.name = finding, reader.name
        for reading in readings:
            is_read = not reader.worker.is_lookup and _is_fact(reading.finding, job)
            if is_read or reader is self.readers[-1]:
                self._finish(reading, job)

    def _retyped(self, job: Job, readings: Sequence[Reading]) -> Job:
        """A guessed type gives way if many rows have a label, mostly with another type's value."""
        sure = (reading.finding for reading in readings if reading.finding.confidence >= SURE_LABEL)
        fits = [_value(finding, job) is not None for finding in sure if finding.span]
        is_wrong = 2 * sum(fits) < len(fits) and 4 * len(fits) >= len(readings)
        is_guess = not (self.is_type_stated or (job.type == "yes/no" and job.where))
        return job.model_copy(update={"type": "text"}) if is_wrong and is_guess else job

    def _finish(self, reading: Reading, job: Job) -> Cell:
        cell, transcript = _cell(reading, job), reading.transcript
        limit = next(filter(None, (turn.cut_off for turn in transcript.turns)), "")
        if cell.why_empty and limit:
            cell = Cell.unfinished(reading.name, job.name, str(limit))
        transcript.answer, transcript.stop_reason = cell.value, StopReason.ANSWERED
        self.on_cell(cell)
        return cell


def _without_other_labels(row: Row, job: Job) -> Row:
    """Where documents have a label for the column, their other labels are other facts."""
    keys = label_keys(job.name)
    excerpts = [
        excerpt
        for excerpt in row.excerpts
        if not excerpt.fields
        or any(label_keys(labelled.label) & keys for labelled in excerpt.fields)
    ]
    return replace(row, excerpts=excerpts)


def _is_settled(finding: Finding, job: Job, is_lookup: bool) -> bool:
    """A blank or contradicted label is an answer too: a model could only guess past it."""
    if finding.confidence < LEAST_CONFIDENCE:
        return False
    return (is_lookup and bool(finding.doubt or not finding.span)) or _is_fact(finding, job)


def _rank(finding: Finding, job: Job) -> tuple[bool, bool, bool, float]:
    return _is_fact(finding, job), bool(finding.span), bool(finding.source), finding.confidence


def _is_fact(finding: Finding, job: Job) -> bool:
    is_sure = finding.confidence >= LEAST_CONFIDENCE and not finding.doubt
    return is_sure and _value(finding, job) is not None


def _words(finding: Finding) -> str:
    return finding.source.passage[slice(*finding.span)] if finding.source and finding.span else ""


def _value(finding: Finding, job: Job) -> Value | None:
    words = _words(finding)
    if finding.verdict is not None and words:
        return Value(finding.verdict)
    is_sentence = words.endswith(".") and len(words.split()) > _LONGEST_PHRASE
    if not words or (is_sentence and job.type in ("date", "number") and not re.match(r"\d", words)):
        return None
    return read_value(words, job.type)


def _cell(reading: Reading, job: Job) -> Cell:
    finding, match = reading.finding, reading.match
    empty = Cell(reading.name, job.name, NOT_FOUND, Support.EMPTY, finding.source, job.type)
    if not match.row:
        return replace(empty, why_empty=match.why_empty, note=match.note)
    empty = replace(empty, span=finding.span, worker=reading.transcript.name)
    if not (finding.span or finding.doubt):
        return replace(empty, why_empty=WhyEmpty.NOTHING_FOUND)
    empty, value = replace(empty, confidence=round(finding.confidence, 3)), _value(finding, job)
    if not (value and _is_fact(finding, job)):
        note = finding.doubt or ("" if value else f"it is not {_KINDS.get(job.type, 'a value')}")
        return replace(empty, why_empty=WhyEmpty.DOUBTFUL, note=note)
    shown = _words(finding) if job.type != "yes/no" else "yes" if value.normalised else "no"
    return replace(
        empty,
        value=" ".join(shown.split()),
        support=Support.SUPPORTED,
        normalised=value.normalised,
        unit=value.unit,
    )
