"""A corpus's pages and searchable entries in SQLite, with their BM25 scores.

On disk, both are read only where a search looks. They are made anew when a file has changed, and
the entries of unchanged documents are then copied.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self

import bm25s
import numpy as np
from numpy.typing import NDArray

from parl.corpus.cache import code_version, corpus_cache, reported
from parl.corpus.documents import Document, read_corpus, stamp_of
from parl.errors import ParlError
from parl.files import atomic

_DATABASE, _ABOUT = "entries.sqlite", "about.json"
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE documents (id TEXT PRIMARY KEY, title, heading, pages, is_printed, first, end, digest);
CREATE TABLE pages (document TEXT, number INTEGER, text, PRIMARY KEY (document, number));
CREATE TABLE entries (number INTEGER PRIMARY KEY, document TEXT, entry, words);
"""


class Entry(NamedTuple):
    """What a search ranks: a passage, or a page."""

    text: str
    page: int  # counted from 1, as `read` does
    headings: Sequence[str] = ()
    has_own_label: bool = False  # one that no other line of the document has
    # The rest are for tables.
    line: int = 0  # counted from 1, in a text file
    fields: Sequence[tuple[str, int, int]] = ()  # each label, and where its value starts and ends
    subjects: Sequence[tuple[str, str, int, str]] = ()  # those that start here


class Indexed(NamedTuple):
    """A document in the index."""

    id: str
    title: str
    heading: str  # the one over the whole document, or else its title
    pages: int
    is_printed: bool  # whether those are the file's own pages
    first: int  # of its entries' numbers
    end: int


# From a document and its pages: its heading, and its entries with their words.
Cutter = Callable[[Document, list[str]], tuple[str, list[tuple[Entry, list[str]]]]]


class Index:
    def __init__(self, database: sqlite3.Connection, scores: bm25s.BM25) -> None:
        self._database, self._scores = database, scores
        self.vocabulary: dict[str, int] = scores.vocab_dict

    @classmethod
    def of(cls, documents: Sequence[Document], cut: Cutter, page_chars: int) -> Self:
        """In memory."""
        database = _connect(":memory:")
        return cls(database, _build(database, documents, cut, page_chars))

    @classmethod
    def open(cls, corpus: Path, name: str, cut: Cutter, page_chars: int, *code: str) -> Self:
        """`name` must differ between cutters that give different entries. `code` names any other
        package of parl that the cutter rests on."""
        with corpus_cache(corpus) as home:
            folder, stamp = home / f"{name}-{page_chars}", stamp_of(corpus)
            about, index = {}, None
            with suppress(OSError, ValueError, EOFError, sqlite3.Error):  # it is new, or damaged
                about, index = json.loads((folder / _ABOUT).read_bytes()), cls._load(folder)
            version = code_version("corpus", *code)
            is_usable = about.get("code") == version
            if not (index and is_usable and stamp and about["stamp"] == stamp):
                documents, notices = read_corpus(corpus, home)
                about = {"code": version, "stamp": stamp, "notices": notices}
                with atomic.new_directory(folder) as new, closing(_connect(new / _DATABASE)) as it:
                    earlier = folder / _DATABASE if is_usable else None
                    try:
                        scores = _build(it, documents, cut, page_chars, earlier)
                    except sqlite3.Error as error:
                        raise ParlError(f"cannot write the index in {folder}: {error}") from None
                    scores.save(new, show_progress=False)
                    (new / _ABOUT).write_text(json.dumps(about))
                    if folder.exists():  # a process that has it open goes on reading it
                        atomic.remove_directory(folder.rename(home / "earlier"))
                index = cls._load(folder)
        for notice in about["notices"]:
            logging.getLogger("parl").warning("%s", notice)
        return index

    @classmethod
    def _load(cls, folder: Path) -> Self:
        database = _connect(f"{(folder / _DATABASE).absolute().as_uri()}?immutable=1")
        database.execute("SELECT max(number) FROM entries").fetchall()
        scores = bm25s.BM25.load(folder, mmap=True, allow_pickle=False, show_progress=False)
        return cls(database, scores)

    def scores(self, words: list[str]) -> NDArray[np.float32]:
        """Of every entry, for words of the vocabulary."""
        scores: NDArray[np.float32] = self._scores.get_scores(words)
        return scores

    def best(self, words: Iterable[str], count: int) -> dict[int, float]:
        """The best entries' scores, by their numbers. Of equal ones, the first come first."""
        if not (known := sorted(word for word in set(words) if word in self.vocabulary)):
            return {}
        scores = self.scores(known)
        matching = np.flatnonzero(scores)
        best = matching[np.argsort(-scores[matching], kind="stable")[:count]]
        return {int(number): scores[number] for number in best}

    def having(self, words: Iterable[str], every: bool = False) -> list[int]:
        """The numbers of the entries with any of the words, or with `every` one."""
        wanted = set(words)
        known = sorted(word for word in wanted if word in self.vocabulary)
        if not known or (every and len(known) < len(wanted)):
            return []
        # Scoring would take a step for each entry of the corpus. A word's own are in order.
        numbers, starts = (np.asarray(self._scores.scores[it]) for it in ("indices", "indptr"))
        columns = (self.vocabulary[word] for word in known)
        found, *others = sorted((numbers[starts[at] : starts[at + 1]] for at in columns), key=len)
        for other in others:
            if every:
                found = found[other.take(other.searchsorted(found), mode="clip") == found]
            else:
                found = np.union1d(found, other)
        return list(map(int, found))

    def entries(self, numbers: range) -> Iterator[Entry]:
        query = "SELECT entry FROM entries WHERE number >= ? AND number < ? ORDER BY number"
        rows = self._database.execute(query, [numbers.start, numbers.stop])
        return (Entry(*json.loads(entry)) for (entry,) in rows)

    def documents(self) -> list[Indexed]:
        rows = self._database.execute("SELECT * FROM documents ORDER BY first")
        return [Indexed(*row[:7]) for row in rows]

    def entry(self, number: int) -> tuple[Indexed, Entry]:
        query = "SELECT * FROM documents, entries WHERE number = ? AND id = document"
        row = self._database.execute(query, [number]).fetchone()
        return Indexed(*row[:7]), Entry(*json.loads(row[-2]))

    def document(self, id: str) -> Indexed | None:
        row = self._database.execute("SELECT * FROM documents WHERE id = ?", [id]).fetchone()
        return Indexed(*row[:7]) if row else None

    def page(self, document: Indexed, number: int) -> str:
        query = "SELECT text FROM pages WHERE document = ? AND number = ?"
        return str(self._database.execute(query, [document.id, number]).fetchone()[0])


def _connect(place: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(place, uri=isinstance(place, str), check_same_thread=False)


def _build(
    database: sqlite3.Connection,
    documents: Sequence[Document],
    cut: Cutter,
    page_chars: int,
    earlier: Path | None = None,
) -> bm25s.BM25:
    database.executescript(_TABLES)
    known = {}
    if earlier:
        database.execute("ATTACH ? AS earlier", [str(earlier)])
        found = database.execute("SELECT digest, heading, first, end FROM earlier.documents")
        known = {digest: rest for digest, *rest in found}
    # Words are held as numbers: as strings, a large corpus's would take ten times its size.
    vocabulary: dict[str, int] = {}
    numbered: list[list[int]] = []
    for document in reported(documents, len(documents), "indexing documents"):
        id, pages, first = document.id, document.pages(page_chars), len(numbered)
        digest = hashlib.sha256(repr(document).encode()).digest()
        if digest in known:
            heading, *span = known[digest]
            query = "SELECT entry, words FROM earlier.entries WHERE number >= ? AND number < ?"
            entries = database.execute(query, span).fetchall()
        else:
            heading, own = cut(document, pages)
            entries = [(json.dumps(it, ensure_ascii=False), "\n".join(words)) for it, words in own]
        for _, words in entries:
            own_words = filter(None, words.split("\n"))
            numbered.append([vocabulary.setdefault(word, len(vocabulary)) for word in own_words])
        is_printed = bool(document.page_lines)
        row = id, document.title, heading, len(pages), is_printed, first, len(numbered), digest
        database.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        numbered_pages = ((id, number, text) for number, text in enumerate(pages, start=1))
        database.executemany("INSERT INTO pages VALUES (?, ?, ?)", numbered_pages)
        rows = ((number, id, *entry) for number, entry in enumerate(entries, start=first))
        database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
    database.commit()
    if not vocabulary:
        raise ParlError("the corpus has no words to search for")
    scores = bm25s.BM25()
    scores.index((numbered, vocabulary), show_progress=False)
    return scores
