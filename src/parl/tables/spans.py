"""The worker for prose. A reader marks values in a few windows of each row, and a checker judges
whether each one's sentence bears it out."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from parl.tables.marks import Asked, Calibration, Candidate, Check, Marks, candidates, whole_list
from parl.tables.plan import Job
from parl.tables.statements import statements
from parl.tables.values import read_value, typed_spans
from parl.tables.windows import Window, best_windows
from parl.tables.wording import claim_of, question_of
from parl.tables.workers import Finding, Row, Worker

WINDOWS = 3
_ROWS_AT_ONCE = 8  # a cancelled table stops after so many
_TITLE_CHARS = 80
# Below this, a span is not a doubtful value but only the model's least bad.
_HOPELESS = 0.1
_TIE = 0.1  # two values whose confidences are this close are both held back
# One, since the models use every core, and each thread would keep kernels and a heap of its own.
_THREAD = ThreadPoolExecutor(1)
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class SpanModel(Protocol):
    calibration: Calibration

    def mark(self, asked: Sequence[Asked]) -> list[Marks]: ...

    def check(self, claims: Sequence[tuple[str, str]]) -> list[Check]:
        """For each passage and claim."""
        ...


class Weighed(NamedTuple):
    window: Window
    candidate: Candidate
    check: Check | None

    @property
    def words(self) -> str:
        return self.window.text[slice(*self.candidate.span)]


class Evidence(NamedTuple):
    """What the models made of one row."""

    windows: list[Window]
    values: list[Weighed]
    tokens_read: int


class SpanWorker(Worker):
    def __init__(self, load: Callable[[], SpanModel]) -> None:
        self._model = cache(load)

    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        findings = []
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            reading = _THREAD.submit(self._read, job, rows[at : at + _ROWS_AT_ONCE])
            findings += await asyncio.wrap_future(reading)
        return findings

    def weigh(self, job: Job, rows: Sequence[Row]) -> list[Evidence]:
        chosen = [best_windows(job, row, WINDOWS) for row in rows]
        asked = [
            [
                Asked(question_of(job, row.subject), window.text, _title(row, window, window.text))
                for window in windows
                if typed_spans(window.text, job.type) != []
            ]
            for row, windows in zip(rows, chosen, strict=True)
        ]
        marks = _together(lambda batch: self._model().mark(batch), asked)
        found = [
            candidates(job, row.subject, [each.passage for each in read], marked)
            for row, read, marked in zip(rows, asked, marks, strict=True)
        ]
        claims = [
            [claim for value in values if (claim := _claim(job, row, windows, value))[1]]
            for row, windows, values in zip(rows, chosen, found, strict=True)
        ]
        checks = _together(self._check, claims)
        return [
            Evidence(
                windows,
                [
                    Weighed(windows[value.passage], value, checked[index] if checked else None)
                    for index, value in enumerate(values)
                ],
                sum(marks.tokens_read for marks in marked)
                + sum(check.tokens_read for check in checked),
            )
            for windows, values, marked, checked in zip(chosen, found, marks, checks, strict=True)
        ]

    def _read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        if job.type == "yes/no":
            return [statements(job, row, self._check) for row in rows]
        weighed = zip(rows, self.weigh(job, rows), strict=True)
        return [self._finding(job, row, evidence) for row, evidence in weighed]

    def _check(self, claims: Sequence[tuple[str, str]]) -> list[Check]:
        return self._model().check(claims)

    def _finding(self, job: Job, row: Row, evidence: Evidence) -> Finding:
        windows, values, tokens = evidence
        if not values:
            closest = windows[0].sentences[0].source if windows else row.excerpts[0].source
            return Finding(closest, input_tokens=tokens)
        calibration = self._model().calibration
        ranked = [
            (calibration.confidence(weighed.candidate, weighed.check), weighed)
            for weighed in values
        ]
        (confidence, best), *others = sorted(ranked, key=lambda pair: -pair[0])
        text, span = best.window.text, best.candidate.span
        source, span = best.window.locate(
            *(whole_list(text, *span) if job.type == "list" else span)
        )
        if confidence <= _HOPELESS:
            return Finding(source, None, confidence, input_tokens=tokens)
        close = (
            weighed.words
            for own, weighed in others
            if confidence - own < _TIE and job.type != "list"
        )
        other = next((words for words in close if not _are_same(words, best.words, job)), "")
        doubt = other and f"{other!r} is as likely"
        return Finding(source, span, confidence, doubt=doubt, input_tokens=tokens)


def _are_same(one: str, other: str, job: Job) -> bool:
    value = read_value(one, job.type)
    is_known = value is not None and value.normalised is not None
    return one in other or other in one or (is_known and value == read_value(other, job.type))


def _title(row: Row, window: Window, text: str) -> str:
    title = window.sentences[0].source.heading[:_TITLE_CHARS]
    return title if row.subject and not text.startswith((title, row.subject)) else ""


def _claim(job: Job, row: Row, windows: list[Window], value: Candidate) -> tuple[str, str]:
    window = windows[value.passage]
    grounds = window.around(*value.span)
    if title := _title(row, window, grounds):
        grounds = f"{title}. {grounds}"
    return grounds, claim_of(job, row.subject, window.text[slice(*value.span)])


def _together(run: Callable[[list[_In]], list[_Out]], groups: list[list[_In]]) -> list[list[_Out]]:
    """In one batch, unless there is nothing to run."""
    batch = [item for group in groups for item in group]
    results = iter(run(batch) if batch else [])
    return [list(islice(results, len(group))) for group in groups]
