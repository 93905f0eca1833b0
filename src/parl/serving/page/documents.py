"""What the page shows of the documents: a list with fitting columns, and one's text or page."""

import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import mode
from typing import Any

from parl.cells import ColumnType, Source
from parl.corpus.listing import files_of
from parl.corpus.notices import Omitted
from parl.tables.collection import ANY_KEY, Collection, source_of
from parl.tables.labels import GENERIC, label_stems
from parl.tables.values import is_placeholder, typed_spans
from parl.tables.workers import Row
from parl.wire.guards import Refusal

_SAMPLED_ROWS, _LEAST_SHARE = 100, 0.1
_MOST_SUGGESTED, _LABEL_WORDS = 10, 4
_PASSAGES = 60  # at a time
_PICTURE_SECONDS = 20
_CAUSES: dict[str, str] = {  # the other remarks say it themselves
    Omitted.OTHER_KIND: " is not a kind of file that parl reads",
    Omitted.LINK: " is a link that leads out of the corpus",
    Omitted.EMPTY: " has no text",
    Omitted.PART: " (the rest is read)",
}


def overview(collection: Collection) -> dict[str, Any]:
    rows = collection.listing(ANY_KEY)
    noun, columns = _shared_fields(collection, list(rows))
    return {
        "key": ANY_KEY,
        "edition": collection.index.edition,
        "count": len(collection.index.documents()),
        "rows": [(name, *listed) for name, listed in rows.items()],
        "unread": _unread(collection),
        "columns": list(columns.items()),
        "questions": _questions(noun, list(columns), list(rows)),
    }


def passages(collection: Collection, source: Source, start: int | None) -> dict[str, Any]:
    """From `start`, or else around the source's passage, whose number is `at` if it is still there.
    They come from the index, so a span in one is as exact as it was for the worker."""
    index = collection.index
    if not (document := index.document(source.document)):
        raise _gone()
    numbers, at = range(document.first, document.end), None
    if source.passage and start is None:
        same = {
            number: source_of(document, entry)
            for number, entry in enumerate(index.entries(numbers))
            if entry.text == source.passage
        }
        fits = {
            number: (own.place == source.place, own.heading == source.heading)
            for number, own in same.items()
        }
        at = max(fits, key=fits.__getitem__, default=None)
    start = max((at or 0) - _PASSAGES // 2 if start is None else start, 0)
    shown = numbers[start : start + _PASSAGES]
    return {
        "at": at,
        "isPdf": bool(document.is_printed) and document.id.lower().endswith(".pdf"),
        "start": start,
        "earlier": max(start - _PASSAGES, 0) if start else None,
        "later": start + _PASSAGES if numbers[start + _PASSAGES :] else None,
        "passages": [
            {"headings": entry.headings, "text": entry.text}
            for entry in (index.entries(shown) if shown else ())
        ],
    }


def picture(collection: Collection, source: Source, page: int, span: tuple[int, int]) -> bytes:
    """As JSON. PDFium is not thread-safe, and a file can make it take any time, so each page gets
    a process."""
    (start, end), text = span, source.passage
    asked = [
        _pdf_path(collection, source.document),
        page,
        text[:start],
        text[start:end],
        text[end:],
    ]
    command = [sys.executable, "-P", "-m", "parl.corpus.page_picture"]
    options: dict[str, Any] = {"capture_output": True, "timeout": _PICTURE_SECONDS, "check": True}
    try:
        return bytes(subprocess.run(command, input=json.dumps(asked).encode(), **options).stdout)
    except subprocess.SubprocessError:
        raise Refusal(502, "this page of the PDF cannot be drawn", "upstream_error") from None


def _pdf_path(collection: Collection, id: str) -> str:
    """A caller's text never becomes a path: it only picks one of the corpus's files."""
    for file in files_of(collection.path, collection.follow_links)[0]:
        if file.id == id and id.lower().endswith(".pdf"):
            return file.path
    raise _gone()


def _unread(collection: Collection) -> list[str]:
    """Without the server's own folders."""
    path = collection.path
    prefix = f"{path if path.is_dir() else path.parent}{os.sep}"
    return [what.replace(prefix, "") + _CAUSES.get(why, "") for why, what in collection.remarks]


def _shared_fields(collection: Collection, names: list[str]) -> tuple[str, dict[str, str]]:
    """What the rows are called, and the labels that many of them have, each with its type."""
    sample = names[:: max(len(names) // _SAMPLED_ROWS, 1)]
    nouns, fields = Counter[str](), defaultdict[frozenset[str], list[tuple[str, str]]](list)
    for name in sample:
        own = {}
        for label, value in _fields_of(collection.match(name, is_listed=True).row):
            stems = frozenset(label_stems(label))
            if value == name:
                nouns[label.lower()] += 1
            else:
                own[stems - GENERIC or stems] = label, value
        for key, field in own.items():
            fields[key].append(field)
    least, columns = max(min(2, len(sample)), _LEAST_SHARE * len(sample)), {}
    for shared in sorted(fields.values(), key=len, reverse=True)[:_MOST_SUGGESTED]:
        if len(shared) >= least:
            labels, values = zip(*shared, strict=True)
            columns[mode(labels)] = _type_of(values)
    return next((noun for noun, _ in nouns.most_common() if noun != ANY_KEY), "document"), columns


def _fields_of(row: Row | None) -> Iterator[tuple[str, str]]:
    for excerpt in row.excerpts if row else ():
        for field in excerpt.fields:
            value, words = excerpt.source.passage[slice(*field.span)], field.label.split()
            if value and len(words) <= _LABEL_WORDS and any(map(str.isalpha, field.label)):
                yield field.label, value


def _type_of(values: Sequence[str]) -> str:
    """With it, the same fact is read more exactly from prose. Empty unless every value fits."""
    kinds: tuple[ColumnType, ...] = "date", "number"
    given = [value for value in values if not is_placeholder(value)] or [""]
    fits = (
        kind for kind in kinds if all(typed_spans(own, kind) == [(0, len(own))] for own in given)
    )
    return next(fits, "")


def _questions(noun: str, columns: list[str], names: list[str]) -> list[str]:
    if not columns:
        return []
    return [
        f"{' and '.join(columns[:2])} of every {noun}",
        f"{columns[-1]} of {' and '.join(names[:2])}",
    ]


def _gone() -> Refusal:
    return Refusal(404, "this document is not in the corpus", "document_not_found")
