"""Search that ranks whole pages and shows a snippet of each, for models that were trained on it."""

import re

import bm25s
import numpy as np

from parl.corpus.documents import Document
from parl.corpus.words import words_of
from parl.errors import ParlError

_SENTENCE_START = re.compile(r"^|(?<=[.!?。] )|(?<=。)(?! )")


def page_heading(document: Document, number: int, of: int) -> str:
    place = f" (page {number} of {of})" if of > 1 else ""
    return f"[{document.id}] {document.title}".rstrip() + place


class PageSearch:
    def __init__(self, pages: dict[Document, list[str]], results: int, snippet_chars: int) -> None:
        self._results = results
        self._snippet_chars = snippet_chars
        self._pages = [
            (page_heading(document, number, len(texts)), text)
            for document, texts in pages.items()
            for number, text in enumerate(texts, start=1)
        ]
        # Words are held as numbers: as strings, a large corpus's would take ten times its size.
        self._vocabulary: dict[str, int] = {}
        numbered = [
            [self._vocabulary.setdefault(word, len(self._vocabulary)) for word in words_of(text)]
            for text in (f"{d.title} {page}" for d, texts in pages.items() for page in texts)
        ]
        if not self._vocabulary:
            raise ParlError("the corpus has no words to search for")
        self._index = bm25s.BM25()
        self._index.index((numbered, dict(self._vocabulary)), show_progress=False)

    # Async, so that it runs without a thread and the order of results never depends on timing.
    async def search(self, query: str) -> str:
        """Find documents by keywords. Each hit starts with the document's [id]."""
        return self.hits(query)

    def hits(self, query: str) -> str:
        words = {word for word in words_of(query) if word in self._vocabulary}
        if not words:
            return "no document matches"
        scores = self._index.get_scores(sorted(words))
        matching = np.flatnonzero(scores)
        best = matching[np.argsort(-scores[matching], kind="stable")[: self._results]]
        pages = (self._pages[index] for index in best)
        return "\n".join(f"{heading}: {self._snippet(text, words)}" for heading, text in pages)

    def _snippet(self, text: str, words: set[str]) -> str:
        """From the first sentence at which the most of the query's words are in view."""
        text, size = " ".join(text.split()), self._snippet_chars
        starts = (found.start() for found in _SENTENCE_START.finditer(text))
        start = max(starts, key=lambda at: len(words.intersection(words_of(text[at : at + size]))))
        shown = text[start : start + size]
        if start + size < len(text):
            shown = (shown.rpartition(" ")[0] or shown) + "…"
        return "…" + shown if start else shown
