"""The worker that needs no model: it looks up labelled lines and table cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from parl.cells import Source
from parl.corpus.passages import NUMBERING
from parl.tables.labels import GENERIC, label_keys, label_stems
from parl.tables.plan import Job
from parl.tables.workers import Excerpt, Field, Finding, Row, Worker

# How well a label fits a heading, which is also the confidence in its value.
_SAME, _SAME_IN_CONTEXT, _PLAINER, _AS_QUERIED, _NARROWER, _RELATED = 0.99, 0.95, 0.9, 0.8, 0.6, 0.3
_OTHER_FACT = {*label_stems("former previous prior old last next"), "no", "not", "non"}
_MOST_WORDS_UNDER_A_HEADING = 8
_SHOWN_CHARS = 40
SURE_LABEL = _SAME_IN_CONTEXT


class _Candidate(NamedTuple):
    fit: float
    source: Source
    span: tuple[int, int]
    is_cell: bool  # of a table, whose row may be about anything

    @property
    def words(self) -> str:
        return self.source.passage[slice(*self.span)]

    @property
    def depth(self) -> tuple[int, bool]:
        return self.source.heading.count(" > "), self.is_cell


class LookupWorker(Worker):
    is_lookup = True

    def __init__(self, has_label: Callable[[str], bool]) -> None:
        """`has_label` says whether any document has a label. Then no like one stands in for it."""
        self._has_label = has_label

    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        fits: dict[tuple[str, str], float] = {}
        is_exact = self._has_label(job.name)

        def fit(label: str, heading: str) -> float:
            place = label, heading.partition(" > ")[2]
            if place not in fits:
                fits[place] = _fit(job, *place, is_exact)
            return fits[place]

        return [_checked(_best(row, fit), job) for row in rows]


def _checked(finding: Finding, job: Job) -> Finding:
    """Phone is a phone number, but Customer is no customer number."""
    words = finding.source.passage[slice(*finding.span)] if finding.source and finding.span else "0"
    is_figure = finding.confidence == _PLAINER and job.name.casefold().endswith(" number")
    is_unfit = is_figure and not any(map(str.isdigit, words))
    return replace(finding, confidence=_RELATED) if is_unfit else finding


def _fit(job: Job, label: str, headings: str, is_exact: bool) -> float:
    wanted, own = set(label_stems(job.name)), set(label_stems(label))
    if label_keys(label) & label_keys(job.name):
        return _SAME
    if own and own < wanted <= own.union(label_stems(headings)):
        return _SAME_IN_CONTEXT
    if wanted & own - GENERIC and (
        (own < wanted and wanted - own <= GENERIC)
        or (wanted < own and own - wanted <= GENERIC | {"by", "to"})
    ):
        return _PLAINER
    if job.query and label_keys(label) & label_keys(job.query):
        return _RELATED if is_exact else _AS_QUERIED
    if wanted and wanted < own:
        if _OTHER_FACT & own - wanted:
            return _RELATED
        # "Unit price" is a price, and "Price index" is not.
        head = label_stems(label.partition(",")[0].partition(" of ")[0].partition("(")[0])[-1:]
        return _NARROWER if wanted.issuperset(head) and not is_exact else _RELATED
    return 0.0


def _best(row: Row, fit: Callable[[str, str], float]) -> Finding:
    found = [
        _Candidate(own, excerpt.source, field.span, len(excerpt.fields) > 1)
        for excerpt, field in _fields(row)
        if (own := fit(field.label, excerpt.source.heading))
    ]
    if not found:
        return Finding()
    # What stands at the top is about the whole, and what stands under a heading about a part.
    best, *others = sorted(
        found, key=lambda candidate: (-candidate.fit, not candidate.words, candidate.depth)
    )
    if not best.words:
        return Finding(best.source, confidence=best.fit)
    doubt = ""
    for other in others:
        is_outranked = other.depth > best.depth and other.source.document == best.source.document
        differs = other.words.casefold() not in ("", best.words.casefold())
        if other.fit == best.fit and differs and not is_outranked:
            doubt = f"{other.source.place} has {other.words[:_SHOWN_CHARS]!r}"
            break
    if _is_about_a_part(best, row):
        doubt = f"it is about {best.source.heading.rpartition(' > ')[2]}"
    return Finding(best.source, best.span, best.fit, doubt=doubt)


def _fields(row: Row) -> Iterator[tuple[Excerpt, Field]]:
    """A heading with a few words under it is a label too."""
    for heading, group in groupby(row.excerpts, lambda excerpt: excerpt.source.heading):
        first, *rest = section = list(group)
        yield from ((excerpt, field) for excerpt in section for field in excerpt.fields)
        text = first.source.passage
        is_short = not (rest or first.fields) and text.count(" ") < _MOST_WORDS_UNDER_A_HEADING
        if is_short and " > " in heading:
            label = NUMBERING.sub("", heading.rpartition(" > ")[2])
            yield first, Field(label, (0, len(text.rstrip("."))))


def _is_about_a_part(found: _Candidate, row: Row) -> bool:
    """A section that repeats the labels above it describes something else in the same way."""
    own, above = set[str](), set[str]()
    for excerpt in row.excerpts if " > " in found.source.heading else ():
        source, labels = excerpt.source, (field.label for field in excerpt.fields)
        if source.document == found.source.document:
            if source.heading == found.source.heading:
                own.update(labels)
            elif found.source.heading.startswith(f"{source.heading} > "):
                above.update(labels)
    return len(own & above) > 1
