"""Search that ranks whole pages and shows a snippet of each, for models that were trained on it."""

import re
from collections.abc import Sequence

from parl.corpus.documents import Document
from parl.corpus.entries import Cut, Entry, Indexed
from parl.corpus.index import Index
from parl.corpus.words import words_of
from parl.episode import Source
from parl.swarm.tools import Sourced

NO_MATCH = "no document matches"
_SENTENCE_START = re.compile(r"^|(?<=[.!?。] )|(?<=。)(?! )")


def page_heading(document: Indexed, number: int) -> str:
    place = f" (page {number} of {document.pages})" if document.pages > 1 else ""
    return f"[{document.id}] {document.title}".rstrip() + place


def source_of(document: Indexed, page: int, passage: str, headings: Sequence[str] = ()) -> Source:
    heading = " > ".join(filter(None, dict.fromkeys([document.heading, *headings])))
    return Source(document.id, page if document.is_printed else None, heading, passage)


def cut(document: Document, pages: list[str], chars: int) -> Cut:
    entries = (Entry(text, number) for number, text in enumerate(pages, start=1))
    return document.title, ((own, words_of(f"{document.title} {own.text}")) for own in entries)


def hits(index: Index, query: str, results: int, snippet_chars: int) -> str:
    words = set(words_of(query))
    lines, sources = [], []
    for document, entry in map(index.entry, index.best(words, results)):
        snippet = _snippet(entry.text, words, snippet_chars)
        lines.append(f"{page_heading(document, entry.page)}: {snippet}")
        sources.append(source_of(document, entry.page, snippet))
    return Sourced("\n".join(lines), sources) if lines else Sourced(NO_MATCH)


def _snippet(text: str, words: set[str], size: int) -> str:
    """From the first sentence at which the most of the query's words are in view."""
    text = " ".join(text.split())
    starts = (found.start() for found in _SENTENCE_START.finditer(text))
    start = max(starts, key=lambda at: len(words.intersection(words_of(text[at : at + size]))))
    shown = text[start : start + size]
    if start + size < len(text):
        shown = (shown.rpartition(" ")[0] or shown) + "…"
    return "…" + shown if start else shown
