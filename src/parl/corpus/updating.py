"""Bringing an index in line with its corpus, in one transaction that touches only what changed."""

import hashlib
import json
import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from parl.corpus import postings
from parl.corpus.conversion import keep_only
from parl.corpus.documents import Document, check_size, no_text, read_files
from parl.corpus.entries import Cutter
from parl.corpus.listing import files_of
from parl.corpus.notices import Remark
from parl.errors import ParlError

# The key of a page or an entry is its document's number times this, plus its place in the document.
PER_DOCUMENT = 1 << 32
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
# `about` has one row. Its `layout` gives each document's number and its count of entries, in order.
TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS about (edition, mean_length, layout);
CREATE TABLE IF NOT EXISTS files (id TEXT PRIMARY KEY, state, due, kept, remarks) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS documents (
    number INTEGER PRIMARY KEY, entries, words, characters, digest, file, id TEXT UNIQUE,
    title, heading, pages, is_printed
);
CREATE TABLE IF NOT EXISTS pages (key INTEGER PRIMARY KEY, text);
CREATE TABLE IF NOT EXISTS entries (key INTEGER PRIMARY KEY, entry);
{postings.TABLES}
COMMIT;
"""


class _Stored(NamedTuple):
    number: int
    entries: int
    words: int
    characters: int
    digest: bytes
    file: str


class _Read(NamedTuple):
    """A file, as it was last read."""

    state: str
    due: float
    kept: str
    remarks: str


def update(
    database: sqlite3.Connection,
    corpus: Path,
    follow_links: bool,
    cache: Path,
    cut: Cutter,
    page_chars: int,
) -> list[Remark]:
    """Gives the remarks on what is left out, of unchanged files too."""
    files, remarks = files_of(corpus, follow_links)
    read = {id: _Read(*rest) for id, *rest in database.execute("SELECT * FROM files")}
    gone, now = read.keys() - {file.id for file in files}, time.time()
    stale = [
        file
        for file in files
        if not (file.state and (own := read.get(file.id)) and own.state == file.state)
        or own.due <= now
    ]
    writer = None
    if stale or gone:
        writer = Writer(database, cut, page_chars)
        for id in gone:
            writer.put(id, [])
            database.execute("DELETE FROM files WHERE id = ?", [id])
        with closing(read_files(stale, cache)) as readings:
            for file, reading in zip(stale, readings, strict=True):
                writer.put(file.id, reading.documents, corpus)
                row = _Read(file.state, reading.due, reading.kept, json.dumps(reading.remarks))
                read[file.id] = row
                database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", [file.id, *row])
    written = (read[file.id].remarks for file in files)
    remarks += (Remark(*remark) for own in written if own != "[]" for remark in json.loads(own))
    if not files or (writer and not writer.characters):
        raise no_text(corpus, remarks)
    if writer:
        writer.finish(file.id for file in files)
        keep_only({read[file.id].kept for file in files}, cache)
    return remarks


class Writer:
    """Changes the documents of an index, file by file."""

    def __init__(self, database: sqlite3.Connection, cut: Cutter, page_chars: int) -> None:
        self._database, self._cut, self._page_chars = database, cut, page_chars
        self._postings = postings.PostingsWriter(database)
        self._by_file: dict[str, dict[str, _Stored]] = defaultdict(dict)
        for id, *rest in database.execute(
            f"SELECT id, {', '.join(_Stored._fields)} FROM documents"
        ):
            self._by_file[rest[-1]][id] = _Stored(*rest)
        stored = [own for documents in self._by_file.values() for own in documents.values()]
        taken = {own.number for own in stored}
        self._free_numbers = (number for number in count() if number not in taken)
        self._removed: list[int] = []
        self.characters = sum(own.characters for own in stored)

    def put(self, file: str, documents: Iterable[Document], corpus: Path | None = None) -> None:
        """These are now the file's documents. Those that it already had are not indexed again."""
        before, now = self._by_file.pop(file, {}), {}
        for document in documents:
            digest = hashlib.sha256(repr(document).encode()).digest()
            stored = before.pop(document.id, None)
            if stored and stored.digest != digest:
                self._remove(stored)
                stored = None
            now[document.id] = stored or self._add(document, digest, file)
        for stored in before.values():
            self._remove(stored)
        self._by_file[file] = now
        check_size(corpus or "the corpus", self.characters)

    def finish(self, files: Iterable[str]) -> None:
        """Given every file, in order."""
        self._postings.flush()
        self._postings.remove(self._removed)
        stored = [own for file in files for own in self._by_file[file].values()]
        if not (words := sum(own.words for own in stored)):
            raise ParlError("the corpus has no words to search for")
        layout = np.array([(own.number, own.entries) for own in stored], np.int64).tobytes()
        # A changed document has a new number, so the layout tells whether anything has changed.
        if self._database.execute("SELECT layout FROM about").fetchone() != (layout,):
            about = uuid.uuid4().hex, words / sum(own.entries for own in stored), layout
            self._database.execute("DELETE FROM about")
            self._database.execute("INSERT INTO about VALUES (?, ?, ?)", about)

    def _add(self, document: Document, digest: bytes, file: str) -> _Stored:
        number, pages = next(self._free_numbers), document.pages(self._page_chars)
        heading, entries = self._cut(document, pages)
        lengths: list[int] = []

        def written() -> Iterator[str]:
            for place, (entry, words) in enumerate(entries):
                self._postings.add(number, place, words := [word for word in words if word])
                lengths.append(len(words))
                yield _ENCODER.encode(entry)

        key = number * PER_DOCUMENT
        self._database.executemany("INSERT INTO entries VALUES (?, ?)", enumerate(written(), key))
        self._database.executemany("INSERT INTO pages VALUES (?, ?)", enumerate(pages, key))
        stored = _Stored(number, len(lengths), sum(lengths), len(document.text), digest, file)
        row = *stored, document.id, document.title, heading, len(pages), bool(document.page_lines)
        self._database.execute(f"INSERT INTO documents VALUES ({', '.join('?' * len(row))})", row)
        self.characters += stored.characters
        return stored

    def _remove(self, stored: _Stored) -> None:
        keys = stored.number * PER_DOCUMENT, (stored.number + 1) * PER_DOCUMENT
        for table in ("pages", "entries"):
            self._database.execute(f"DELETE FROM {table} WHERE key >= ? AND key < ?", keys)
        self._database.execute("DELETE FROM documents WHERE number = ?", [stored.number])
        self._removed.append(stored.number)
        self.characters -= stored.characters
