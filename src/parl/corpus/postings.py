"""For each word, the entries that have it, kept in SQLite so that one document's can be changed.

They hold counts and not scores, since a score depends on every other document. A word has a row
for each block, and a block is what was written at one time, up to a size. So taking a document out
rewrites only rows of bounded length, and a search reads few.
"""

import math
import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

TABLES = """
CREATE TABLE IF NOT EXISTS postings (word TEXT, block INTEGER, data BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS by_word ON postings (word, block);
CREATE TABLE IF NOT EXISTS words (document INTEGER, block INTEGER, words TEXT);
CREATE INDEX IF NOT EXISTS by_document ON words (document, block);
"""
POSTING = np.dtype([(name, np.uintc) for name in ("document", "entry", "count", "length")])
_BLOCK_POSTINGS = 1 << 19
_K1, _B = 1.5, 0.75


def bm25(postings: NDArray[np.void], entries: int, mean_length: float) -> NDArray[np.float32]:
    """One word's part of the scores, by Lucene's formula. Stored swarms were trained on these very
    values, rounding included."""
    rarity = np.float32(math.log(1 + (entries - len(postings) + 0.5) / (len(postings) + 0.5)))
    counts, lengths = postings["count"], postings["length"]
    saturation = counts / (_K1 * ((1 - _B) + _B * lengths / mean_length) + counts)
    return np.asarray(rarity * saturation, np.float32)


class PostingsWriter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._size = database, 0
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self._words: dict[int, set[str]] = defaultdict(set)

    def add(self, document: int, entry: int, words: Sequence[str]) -> None:
        counts, postings, length = Counter(words), self._postings, len(words)
        for word, count in counts.items():
            postings[word].extend((document, entry, count, length))
        self._words[document].update(counts)
        self._size += len(counts)
        if self._size > _BLOCK_POSTINGS:
            self.flush()

    def flush(self) -> None:
        # Each block that is left has a row whose number is at least its own.
        (block,) = self._database.execute("SELECT ifnull(max(rowid), 0) + 1 FROM words").fetchone()
        rows = ((word, block, self._postings.pop(word)) for word in sorted(self._postings))
        self._database.executemany("INSERT INTO postings VALUES (?, ?, ?)", rows)
        words = ((number, block, "\n".join(own)) for number, own in self._words.items())
        self._database.executemany("INSERT INTO words VALUES (?, ?, ?)", words)
        self._words.clear()
        self._size = 0

    def remove(self, documents: Iterable[int]) -> None:
        run, by_block = self._database.execute, defaultdict(list)
        for document in documents:
            for (block,) in run("SELECT block FROM words WHERE document = ?", [document]):
                by_block[block].append(document)
        for block, own in by_block.items():
            words, is_kept = set(), np.ones(max(own) + 2, bool)
            is_kept[own] = False
            for document in own:
                where = "FROM words WHERE document = ? AND block = ?"
                (listed,) = run(f"SELECT words {where}", [document, block]).fetchone()
                words.update(listed.split("\n"))
                run(f"DELETE {where}", [document, block])
            for word in sorted(words - {""}):
                query = "SELECT rowid, data FROM postings WHERE word = ? AND block = ?"
                row, data = run(query, [word, block]).fetchone()
                postings = np.frombuffer(data, POSTING)
                if rest := postings[is_kept.take(postings["document"], mode="clip")].tobytes():
                    run("UPDATE postings SET data = ? WHERE rowid = ?", [rest, row])
                else:
                    run("DELETE FROM postings WHERE rowid = ?", [row])
