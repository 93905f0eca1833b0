"""Search that shows the line with the fact. BM25 ranks passages, with their titles and headings."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import PurePosixPath

from parl.corpus.documents import Document
from parl.corpus.entries import Cut, Entry, Indexed
from parl.corpus.index import Index
from parl.corpus.page_search import NO_MATCH, source_of
from parl.corpus.passages import Passage, heading_of, label_of, passages_of
from parl.corpus.words import SYLLABLE_PAIR, terms_of, words_of
from parl.swarm.tools import Sourced

# BM25's best, which are then ranked by how well the query names their title and label.
_CANDIDATES = 60
# A hit with less than this share of the best one's score would only cost tokens.
_LEAST_SHARE = 0.7
_ASKING = re.compile(r"\b(?:[Ww]h(?:at|om?|ose|y|en|ere|ich)|[Hh]ow|[Dd](?:id|oes|o)|were)\b")
_BEFORE_A_NUMBER = re.compile(r"(?<=[^\W\d_]{2})(?=\d)")  # as in the file name rfc42
_FUSION_OFFSET = 60  # reciprocal rank fusion's usual constant


def cut(document: Document, pages: list[str], chars: int) -> Cut:
    passages = list(passages_of(document.text, chars)) or [Passage("")]
    return heading_of(document, passages), _entries(document, passages, pages)


def hits(index: Index, query: str | Sequence[str], results: int) -> str:
    """Each query's best passages, fused by rank and grouped by document."""
    queries = [query] if isinstance(query, str) else query
    fused: dict[int, float] = defaultdict(float)
    for own in queries:
        for rank, number in enumerate(_ranked(index, own, results)):
            fused[number] += 1 / (_FUSION_OFFSET + rank)
    if not fused:
        return Sourced(NO_MATCH)
    by_document: dict[Indexed, list[Entry]] = defaultdict(list)
    for number in sorted(fused, key=lambda number: -fused[number]):
        document, entry = index.entry(number)
        by_document[document].append(entry)
    words = dict.fromkeys(word for own in queries for word in words_of(_keywords(own)))
    unknown = [word for word in words if not all(map(index.has, terms_of(word)))]
    unknown = [word for word in unknown if not SYLLABLE_PAIR.fullmatch(word)]  # may be no word
    unknown = [word for word in unknown if word != "s"]  # of a possessive
    notice = [f"No document has: {', '.join(unknown)}"] if unknown else []
    shown = list(by_document)
    elsewhere = dict.fromkeys(name for own in queries for name in _names_lacking(index, own, shown))
    notice += [f"No document here has: {', '.join(elsewhere)}"] if elsewhere else []
    texts = (_shown(document, own, set(words)) for document, own in by_document.items())
    sources = [
        source_of(document, entry.page, entry.text, entry.headings)
        for document, own in by_document.items()
        for entry in own
    ]
    return Sourced("\n".join([*notice, *texts]), sources)


def _names_lacking(index: Index, query: str, shown: list[Indexed]) -> Iterator[str]:
    """The query's capitalised words that only other documents have. Its hits are then likely
    to give the right fact of the wrong subject."""
    asked = set(terms_of(query))
    titles = (set(terms_of(name)) for hit in shown for name in _spellings(hit.title, hit.heading))
    if any(title and title <= asked for title in titles):  # the subject has been found
        return
    names = " ".join(word for word in _ASKING.sub("", query).split() if word[0].isupper())
    for name, stem in zip(words_of(names), terms_of(names), strict=False):
        having = index.having([stem])
        is_shown = (((own.first <= having) & (having < own.end)).any() for own in shown)
        if len(having) and not any(is_shown):
            yield name


def _ranked(index: Index, query: str, results: int) -> list[int]:
    asked = set(terms_of(_keywords(query)))
    scores = index.best(asked, max(_CANDIDATES, results))
    ranked = {n: score * _boost(*index.entry(n), asked) for n, score in scores.items()}
    best = sorted(ranked, key=lambda number: -ranked[number])[:results]
    return [number for number in best if ranked[number] >= _LEAST_SHARE * ranked[best[0]]]


def _entries(
    document: Document, passages: list[Passage], pages: list[str]
) -> Iterator[tuple[Entry, list[str]]]:
    labels, titles = Counter(passage.label for passage in passages), _spellings(document.title)
    context_of = lru_cache(lambda *names: dict.fromkeys(terms_of(" ".join(names))))
    for passage, page in zip(passages, _pages_of(passages, document, pages), strict=True):
        is_unique = bool(label := passage.label) and labels[label] == 1
        terms = [*context_of(*titles, *passage.headings), *terms_of(passage.text)]
        if names := [(name, "row", 1, noun) for noun, name in passage.naming_cells]:
            # Once for each value, or BM25 would count a row's length against its name.
            terms += terms_of(" ".join(name for name, *_ in names)) * passage.text.count("; ")
        yield Entry(passage.text, page, passage.headings, is_unique, subjects=names), terms


def _boost(document: Indexed, entry: Entry, asked: set[str]) -> float:
    """Up to double for the document, section or row that is asked for, and again for the label."""
    titles = (set(terms_of(name)) for name in _spellings(document.title, document.heading))
    title = max(titles, key=lambda own: (len(own & asked) / max(len(own), 1), sorted(own)))
    names = [*entry.headings, *(name for name, *_ in entry.subjects)]
    sections = [own for name in names if (own := set(terms_of(name))) <= asked]
    title = max([title, *sections], key=lambda own: len(own) * (own <= asked))
    fields = entry.text.split("; ") if entry.subjects else [entry.text]
    labels = [*filter(None, map(label_of, fields))] or [" ".join(entry.headings[-1:])]
    rest, stems = asked - title, (set(terms_of(label)) - title for label in labels)
    overlap = max(len(label & rest) / max(len(label | rest), 1) for label in stems)
    return (1 + (len(title & asked) / max(len(title), 1)) ** 2) * (1 + overlap)


def _spellings(title: str, *others: str) -> list[str]:
    return list(dict.fromkeys([title, _BEFORE_A_NUMBER.sub(" ", title), *others]))


def _keywords(query: str) -> str:
    """Without the words that only make it a question, unless they are capitals, as in WHO."""
    return rest if words_of(rest := _ASKING.sub("", query)) else query


def _pages_of(passages: Sequence[Passage], document: Document, pages: list[str]) -> list[int]:
    """The page on which `read` shows each passage's start."""
    if len(pages) == 1:
        return [1] * len(passages)
    if document.page_lines:
        return [bisect_right(document.page_lines, passage.line) for passage in passages]
    text = document.text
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


def _shown(document: Indexed, entries: list[Entry], asked: set[str]) -> str:
    """A passage comes after its headings, unless its label says enough."""
    id, title, page = document.id, document.heading, entries[0].page * (document.pages > 1)
    name = "" if PurePosixPath(id).stem == title else title
    lines = [" ".join(filter(None, [f"[{id}]", name, f"page {page}" if page else ""]))]
    for entry in entries:
        heading = " > ".join(name for name in entry.headings if name != title)
        is_needed = not entry.has_own_label or asked.intersection(words_of(heading))
        is_shown = heading and is_needed
        lines.append(f"{heading} > {entry.text}" if is_shown else entry.text)
    return "\n".join(filter(None, lines))
