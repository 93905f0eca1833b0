"""A corpus's pages and searchable entries in SQLite, read only where a search looks.

An `Index` is one read transaction. With SQLite's write-ahead log, it goes on seeing the corpus as
it was, whatever this process or another then writes. Entries are numbered in the corpus's order,
so nothing shows in which order they were stored.
"""

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parl.corpus.cache import VARIABLE, code_version, corpus_cache, reported
from parl.corpus.documents import Document
from parl.corpus.entries import Cutter, Entry, Indexed
from parl.corpus.notices import Remark, notices_of, warn
from parl.corpus.postings import POSTING, bm25
from parl.corpus.updating import PER_DOCUMENT, TABLES, Writer, update
from parl.errors import ParlError

_DOCUMENT = "number, entries, id, title, heading, pages, is_printed"
_ENTRIES_AT_ONCE = 1000


class Index:
    def __init__(self, database: sqlite3.Connection, place: Path | None = None) -> None:
        self._database, self._place, self._lock = database, place, threading.Lock()
        weakref.finalize(self, database.close)
        database.execute("BEGIN")
        self.edition, self._mean_length, layout = database.execute("SELECT * FROM about").fetchone()
        self._documents, sizes = np.frombuffer(layout, np.int64).reshape(-1, 2).T
        self._ends = np.cumsum(sizes)
        self._firsts = np.zeros(self._documents.max() + 1, np.int64)  # by a document's number
        self._firsts[self._documents] = self._ends - sizes

    def has(self, word: str) -> bool:
        return bool(self._rows("SELECT 1 FROM postings WHERE word = ? LIMIT 1", _storable(word)))

    def best(self, words: Iterable[str], count: int) -> dict[int, float]:
        """The best entries' scores, by their numbers. Of equal ones, the first come first."""
        scores = np.zeros(self._ends[-1], np.float32)
        for word in sorted(set(words)):
            numbers, postings = self._postings(word)
            scores[numbers] += bm25(postings, len(scores), self._mean_length)
        matching = np.flatnonzero(scores)
        if len(matching) > count:
            matching = np.flatnonzero(scores >= np.partition(scores[matching], -count)[-count])
        best = matching[np.argsort(-scores[matching], kind="stable")[:count]]
        return {int(number): scores[number] for number in best}

    def having(self, words: Iterable[str], every: bool = False) -> NDArray[np.int64]:
        """In order, the numbers of the entries with any of the words, or with `every` one."""
        found = sorted((self._postings(word)[0] for word in set(words)), key=len)
        if not found:
            return np.zeros(0, np.int64)
        if every:
            return np.sort(reduce(lambda few, more: few[np.isin(few, more)], found))
        return np.unique(np.concatenate(found))

    def entries(self, numbers: range) -> Iterator[Entry]:
        """Of one document."""
        first = self._key(numbers.start)
        for start in range(first, first + len(numbers), _ENTRIES_AT_ONCE):
            end = min(start + _ENTRIES_AT_ONCE, first + len(numbers))
            query = "SELECT entry FROM entries WHERE key >= ? AND key < ? ORDER BY key"
            yield from (Entry(*json.loads(entry)) for (entry,) in self._rows(query, start, end))

    def entry(self, number: int) -> tuple[Indexed, Entry]:
        query = f"SELECT {_DOCUMENT}, entry FROM documents, entries WHERE number = ? AND key = ?"
        key = self._key(number)
        ((*document, entry),) = self._rows(query, key // PER_DOCUMENT, key)
        return self._indexed(*document), Entry(*json.loads(entry))

    def documents(self) -> list[Indexed]:
        rows = self._rows(f"SELECT {_DOCUMENT} FROM documents")
        return sorted((self._indexed(*row) for row in rows), key=lambda document: document.first)

    def document(self, id: str) -> Indexed | None:
        rows = self._rows(f"SELECT {_DOCUMENT} FROM documents WHERE id = ?", _storable(id))
        return self._indexed(*rows[0]) if rows else None

    def page(self, document: Indexed, number: int) -> str:
        key = self._key(document.first) + number - 1
        return str(self._rows("SELECT text FROM pages WHERE key = ?", key)[0][0])

    def release_log(self) -> None:
        """Lets SQLite empty its log. Only while nobody writes, and this is the last edition."""
        with self._lock:
            for statement in ("COMMIT", "BEGIN", "SELECT count(*) FROM about"):
                self._database.execute(statement).fetchall()

    def _indexed(self, number: int, entries: int, *rest: Any) -> Indexed:
        first = int(self._firsts[number])
        return Indexed._make([*rest, first, first + entries])

    def _key(self, number: int) -> int:
        document = int(self._documents[self._ends.searchsorted(number, side="right")])
        return document * PER_DOCUMENT + number - int(self._firsts[document])

    def _postings(self, word: str) -> tuple[NDArray[np.int64], NDArray[np.void]]:
        rows = self._rows("SELECT data FROM postings WHERE word = ?", _storable(word))
        postings = np.frombuffer(b"".join(data for (data,) in rows), POSTING)
        return self._firsts[postings["document"]] + postings["entry"], postings

    def _rows(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise ParlError(f"cannot read the index ({error}); delete {self._place}") from None


@dataclass
class Indexer:
    """Makes the index of some documents, or keeps that of a file or a folder on disk."""

    documents: Sequence[Document] | Path
    name: str  # which must differ between cutters that give different entries
    cut: Cutter
    page_chars: int
    follow_links: bool = False
    code: Sequence[str] = ()  # any other packages of parl that the cutter rests on
    remarks: Sequence[Remark] = ()  # of the last update

    def __post_init__(self) -> None:
        if isinstance(self.documents, Path):
            self.documents = self.documents.absolute()

    def latest(self, earlier: Index | None) -> Index:
        """Gives `earlier` back if nothing has changed."""
        corpus = self.documents
        if not isinstance(corpus, Path):
            return earlier or self._in_memory(corpus)
        if earlier and corpus.exists() and not (corpus.is_file() or corpus.is_dir()):
            return earlier  # a pipe can be read only once
        with corpus_cache(corpus) as cache:
            try:
                path = self._place_in(cache)
                try:
                    return self._updated(corpus, path, earlier)
                except sqlite3.DatabaseError as error:
                    if type(error) is not sqlite3.DatabaseError:  # which is how damage is reported
                        raise
                    path.unlink()
                    return self._updated(corpus, self._place_in(cache), earlier)
            except (sqlite3.Error, OSError) as error:
                raise ParlError(
                    f"cannot index {corpus} in {cache}: {error}; {VARIABLE} may name another folder"
                ) from None

    def _in_memory(self, documents: Sequence[Document]) -> Index:
        database = _connect(":memory:")
        database.executescript(TABLES)
        with database:
            database.execute("BEGIN")
            writer = Writer(database, self.cut, self.page_chars)
            writer.put("", reported(documents, len(documents), "indexing documents"))
            writer.finish([""])
        return Index(database)

    def _place_in(self, cache: Path) -> Path:
        name = f"{self.name}-{self.page_chars}{'-links' * self.follow_links}"
        path = cache / f"{name}.{code_version('corpus', 'files', *self.code)}.sqlite"
        if not path.exists():
            for leftover in cache.glob(f"{name}.*"):
                with suppress(OSError):  # on Windows, it stays while a process has it open
                    leftover.unlink()
            path.touch(0o600)
        return path

    def _updated(self, corpus: Path, path: Path, earlier: Index | None) -> Index:
        with closing(_connect(path)) as database:
            # The first is so that no text of a removed document stays behind.
            database.executescript(f"PRAGMA secure_delete = ON; {TABLES}")
            with database:
                database.execute("BEGIN")
                how = self.follow_links, path.parent, self.cut, self.page_chars
                remarks = update(database, corpus, *how)
            # Only now, or the first build would be written twice.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 0")
            ((edition,),) = database.execute("SELECT edition FROM about").fetchall()
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            if earlier and earlier.edition == edition:
                index = earlier
                index.release_log()
            else:
                index = Index(_connect(path), path.parent)
        given = notices_of(corpus, self.remarks)
        warn(notice for notice in notices_of(corpus, remarks) if notice not in given)
        self.remarks = remarks
        return index


def _connect(place: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(place, check_same_thread=False, isolation_level=None)


def _storable(text: str) -> str:
    """A model may write half of a surrogate pair."""
    return text.encode(errors="replace").decode()
