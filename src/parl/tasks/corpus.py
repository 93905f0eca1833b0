"""Search and read tools over documents. BM25 ranks their pages."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN

from parl.errors import ParlError
from parl.swarm.tools import Tool, ToolError
from parl.tasks.documents import Document, pages_of

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_SENTENCE_START = re.compile(r"^|(?<=[.!?。] )")
_STOPWORDS = frozenset(STOPWORDS_EN)


@dataclass(frozen=True)
class _Page:
    document: Document
    number: int
    of: int
    text: str

    @property
    def heading(self) -> str:
        place = f" (page {self.number} of {self.of})" if self.of > 1 else ""
        return f"[{self.document.id}] {self.document.title}".rstrip() + place


class Corpus:
    def __init__(
        self, documents: Sequence[Document], results: int, snippet_chars: int, page_chars: int
    ) -> None:
        self._results = results
        self._snippet_chars = snippet_chars
        self._by_id: dict[str, list[_Page]] = {}
        for document in documents:
            texts = pages_of(document.text, page_chars)
            pages = [_Page(document, n, len(texts), text) for n, text in enumerate(texts, start=1)]
            self._by_id[document.id] = pages
        self._pages = [page for pages in self._by_id.values() for page in pages]
        # Words are held as numbers: as strings, a large corpus's would take ten times its size.
        self._vocabulary: dict[str, int] = {}
        numbered = [
            [self._vocabulary.setdefault(word, len(self._vocabulary)) for word in _words(text)]
            for text in (f"{page.document.title} {page.text}" for page in self._pages)
        ]
        if not self._vocabulary:
            raise ParlError("the corpus has no words to search for")
        self._index = bm25s.BM25()
        self._index.index((numbered, dict(self._vocabulary)), show_progress=False)

    @property
    def tools(self) -> list[Tool]:
        return [Tool(self.search), Tool(self.read)]

    # Async, so that they run without a thread and the order of results never depends on timing.
    async def search(self, query: str) -> str:
        """Find documents by keywords. Each hit starts with the document's [id]."""
        return self.hits(query)

    async def read(self, id: str, page: int = 1) -> str:
        """Read one page of a document."""
        pages = self._by_id.get(id) or self._by_id.get(id.strip("[] "))
        if pages is None:
            raise ToolError(f"no document has the id {id!r}; use search first")
        if not 1 <= page <= len(pages):
            raise ToolError(f"{id} has pages 1 to {len(pages)}")
        return f"{pages[page - 1].heading}: {pages[page - 1].text}"

    def hits(self, query: str) -> str:
        words = {word for word in _words(query) if word in self._vocabulary}
        if not words:
            return "no document matches"
        scores = self._index.get_scores(sorted(words))
        matching = np.flatnonzero(scores)
        best = matching[np.argsort(-scores[matching], kind="stable")[: self._results]]
        pages = [self._pages[index] for index in best]
        return "\n".join(f"{page.heading}: {self._snippet(page.text, words)}" for page in pages)

    def _snippet(self, text: str, words: set[str]) -> str:
        """From the first sentence at which the most of the query's words are in view."""
        text, size = " ".join(text.split()), self._snippet_chars
        starts = (found.start() for found in _SENTENCE_START.finditer(text))
        start = max(starts, key=lambda at: len(words.intersection(_words(text[at : at + size]))))
        shown = text[start : start + size]
        if start + size < len(text):
            shown = (shown.rpartition(" ")[0] or shown) + "…"
        return "…" + shown if start else shown


def _words(text: str) -> list[str]:
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return [word for word in _WORD.findall(plain) if word not in _STOPWORDS]
