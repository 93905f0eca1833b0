"""Search that shows the line with the fact. BM25 ranks passages, with their titles and headings."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import PurePosixPath

import bm25s
import numpy as np
import Stemmer

from parl.corpus.documents import Document
from parl.corpus.passages import Passage, passages_of
from parl.corpus.words import SYLLABLE_PAIR, words_of
from parl.errors import ParlError
from parl.swarm.tools import ToolError

MAX_QUERIES = 100
NO_MATCH = "no document matches"
# BM25's best, which are then ranked by how well the query names their title and label.
_CANDIDATES = 60
# A hit with less than this share of the best one's score would only cost tokens.
_LEAST_SHARE = 0.7
_ASKING = re.compile(r"\b(?:[Ww]h(?:at|om?|ose|y|en|ere|ich)|[Hh]ow|[Dd](?:id|oes|o)|were)\b")
_TITLE = re.compile(r"(?s)(?:---\n.{0,2000}?\n---\s+)?(?:# |[^\n]{1,200}\n=)")
_FUSION_OFFSET = 60  # reciprocal rank fusion's usual constant


@dataclass(frozen=True, slots=True)
class _Entry:
    document: Document
    title: str  # the heading over the whole document, if there is one
    passage: Passage
    page: int  # 0 where the document has only one
    has_own_label: bool  # one that no other line of the document has


class PassageSearch:
    def __init__(self, pages: dict[Document, list[str]], results: int, passage_chars: int) -> None:
        self._results = results
        self._stemmer = Stemmer.Stemmer("english")
        # Words are held as numbers: as strings, a large corpus's would take ten times its size.
        self._vocabulary: dict[str, int] = {}
        self._entries: list[_Entry] = []
        self._spans: dict[str, slice] = {}  # of each document's entries
        numbered: list[list[int]] = []
        context_of = lru_cache(lambda *names: dict.fromkeys(self._stems(" ".join(names))))
        for document, texts in pages.items():
            passages = list(passages_of(document.text, passage_chars)) or [Passage("")]
            tops = {passage.headings[0] for passage in passages if passage.headings}
            title = tops.pop() if len(tops) == 1 and _TITLE.match(document.text) else document.title
            numbers = _pages_of(passages, document.text, texts)
            self._spans[document.id] = slice(len(numbered), len(numbered) + len(passages))
            labels = Counter(passage.label for passage in passages)
            for passage, page in zip(passages, numbers, strict=True):
                is_unique = bool(label := passage.label) and labels[label] == 1
                self._entries.append(_Entry(document, title, passage, page, is_unique))
                stems = [*context_of(document.title, *passage.headings), *self._stems(passage.text)]
                numbered.append(
                    [self._vocabulary.setdefault(stem, len(self._vocabulary)) for stem in stems]
                )
        if not self._vocabulary:
            raise ParlError("the corpus has no words to search for")
        self._index = bm25s.BM25()
        self._index.index((numbered, dict(self._vocabulary)), show_progress=False)

    # Async, so that it runs without a thread and the order of results never depends on timing.
    async def search(self, query: str | list[str]) -> str:
        """Find passages by keywords, for one query or several."""
        # Models also write several queries as one text, and no keyword has a bar in it.
        queries = query.split(" | ") if isinstance(query, str) else query
        if len(queries) > MAX_QUERIES:
            raise ToolError(f"give at most {MAX_QUERIES} queries")
        return self.hits(queries)

    def hits(self, query: str | Sequence[str]) -> str:
        """Each query's best passages, fused by rank and grouped by document."""
        queries = [query] if isinstance(query, str) else query
        fused: dict[int, float] = defaultdict(float)
        for own in queries:
            for rank, number in enumerate(self._ranked(own)):
                fused[number] += 1 / (_FUSION_OFFSET + rank)
        if not fused:
            return NO_MATCH
        by_document: dict[str, list[_Entry]] = defaultdict(list)
        for number in sorted(fused, key=lambda number: -fused[number]):
            by_document[self._entries[number].document.id].append(self._entries[number])
        words = dict.fromkeys(word for own in queries for word in _keywords(own))
        unknown = [word for word in words if self._stemmer.stemWord(word) not in self._vocabulary]
        unknown = [word for word in unknown if not SYLLABLE_PAIR.fullmatch(word)]  # may be no word
        unknown = [word for word in unknown if word != "s"]  # of a possessive
        notice = [f"No document has: {', '.join(unknown)}"] if unknown else []
        shown = [own[0] for own in by_document.values()]
        elsewhere = dict.fromkeys(it for own in queries for it in self._names_lacking(own, shown))
        notice += [f"No document here has: {', '.join(elsewhere)}"] if elsewhere else []
        return "\n".join([*notice, *(_shown(own, set(words)) for own in by_document.values())])

    def _names_lacking(self, query: str, shown: list[_Entry]) -> Iterator[str]:
        """The query's capitalised words that only other documents have. Its hits are then likely
        to give the right fact of the wrong subject."""
        asked = set(self._stems(query))
        titles = (set(self._stems(name)) for it in shown for name in (it.title, it.document.title))
        if any(title and title <= asked for title in titles):  # the subject has been found
            return
        names = " ".join(word for word in _ASKING.sub("", query).split() if word[0].isupper())
        for name in words_of(names):
            if (stem := self._stemmer.stemWord(name)) in self._vocabulary:
                having = self._index.get_scores([stem])
                if not any(having[self._spans[it.document.id]].any() for it in shown):
                    yield name

    def _ranked(self, query: str) -> list[int]:
        asked = set(self._stemmer.stemWords(_keywords(query)))
        if not (known := sorted(asked & self._vocabulary.keys())):
            return []
        scores = self._index.get_scores(known)
        matching = np.flatnonzero(scores)
        count = max(_CANDIDATES, self._results)
        candidates = matching[np.argsort(-scores[matching], kind="stable")[:count]]
        ranked = {int(n): scores[n] * self._boost(self._entries[n], asked) for n in candidates}
        best = sorted(ranked, key=lambda number: -ranked[number])[: self._results]
        return [number for number in best if ranked[number] >= _LEAST_SHARE * ranked[best[0]]]

    def _boost(self, entry: _Entry, asked: set[str]) -> float:
        """Up to double for the document that the query names, and again for the line."""
        titles = (set(self._stems(name)) for name in {entry.title, entry.document.title})
        title = max(titles, key=lambda own: (len(own & asked) / max(len(own), 1), sorted(own)))
        label = set(self._stems(entry.passage.label or " ".join(entry.passage.headings[-1:])))
        rest, label = asked - title, label - title
        overlap = len(label & rest) / max(len(label | rest), 1)
        return (1 + (len(title & asked) / max(len(title), 1)) ** 2) * (1 + overlap)

    def _stems(self, text: str) -> list[str]:
        stems: list[str] = self._stemmer.stemWords(words_of(text))
        return stems


def _keywords(query: str) -> list[str]:
    """Without the words that only make it a question, unless they are capitals, as in WHO."""
    return words_of(_ASKING.sub("", query)) or words_of(query)


def _pages_of(passages: Sequence[Passage], text: str, pages: list[str]) -> list[int]:
    """The page on which `read` shows each passage's start."""
    if len(pages) == 1:
        return [0] * len(passages)
    line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
    page_ends = list(
        accumulate(pages, lambda at, page: text.index(page, at) + len(page), initial=0)
    )
    texts, at, numbers = [" ".join(page.split()) for page in pages], 0, []
    for passage in passages:
        start = line_starts[min(passage.line, len(line_starts) - 1)]
        at = min(max(at, bisect_right(page_ends, start) - 1), len(pages) - 1)
        # Within a long paragraph, it is found by its first words.
        at = next((n for n in range(at, len(pages))[:3] if passage.text[:30] in texts[n]), at)
        numbers.append(at + 1)
    return numbers


def _shown(entries: list[_Entry], asked: set[str]) -> str:
    """A passage comes after its headings, unless its label says enough."""
    id, title, page = entries[0].document.id, entries[0].title, entries[0].page
    name = "" if PurePosixPath(id).stem == title else title
    lines = [" ".join(filter(None, [f"[{id}]", name, f"page {page}" if page else ""]))]
    for entry in entries:
        heading = " > ".join(name for name in entry.passage.headings if name != title)
        is_needed = not entry.has_own_label or asked.intersection(words_of(heading))
        is_shown = heading and is_needed
        lines.append(f"{heading} > {entry.passage.text}" if is_shown else entry.passage.text)
    return "\n".join(filter(None, lines))
