"""Documents from a corpus file or a folder, cut into pages."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from parl.corpus.cache import corpus_cache, reported
from parl.corpus.conversion import converted, keep_only
from parl.corpus.formats import READERS
from parl.corpus.listing import TEXT_SUFFIXES, File, Kind, files_of
from parl.corpus.notices import Omitted, Remark, notices_of, warn
from parl.errors import ParlError
from parl.files.records import read_records
from parl.files.text import MAX_FILE_MIB, decode, read_bytes

_TEXT = ("text", "contents", "content", "body")


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    page_lines: tuple[int, ...] = ()  # where the file's own pages start, if it has any
    first_line: int = field(default=0, compare=False)  # its number, in a text file

    def pages(self, size: int) -> list[str]:
        """Its own pages, or else pages of at most `size` characters."""
        if not self.page_lines:
            return pages_of(self.text, size)
        lines = self.text.split("\n")
        spans = pairwise([*self.page_lines, len(lines)])
        return ["\n".join(lines[start:end]).strip() for start, end in spans]


class Reading(NamedTuple):
    """What came of one file."""

    documents: Sequence[Document] = ()
    remarks: Sequence[Remark] = ()
    due: float = math.inf  # the time at which to read it again, even if it has not changed
    kept: str = ""  # the name of its converted text in the cache


def read_documents(path: Path, follow_links: bool = False) -> list[Document]:
    documents, kept, size = list[Document](), set(), 0
    with corpus_cache(path) as cache:
        files, remarks = files_of(path, follow_links)
        for reading in read_files(files, cache):
            documents += reading.documents
            remarks += reading.remarks
            kept.add(reading.kept)
            check_size(path, size := size + sum(len(own.text) for own in reading.documents))
        if not size:
            raise no_text(path, remarks)
        keep_only(kept, cache)
    warn(notices_of(path, remarks))
    return documents


def read_files(files: Sequence[File], cache: Path) -> Generator[Reading, None, None]:
    others = [Path(file.path) for file in files if file.kind is Kind.CONVERTED]
    with closing(converted(others, cache)) as results:
        for file in reported(files, len(files), "reading files"):
            if file.kind is Kind.CONVERTED:
                yield _read_converted(file, next(results))
            else:
                yield _read_text(file) if file.kind is Kind.TEXT else _read_records(Path(file.path))


def check_size(corpus: Path | str, characters: int) -> None:
    if characters > MAX_FILE_MIB << 20:
        raise ParlError(f"{corpus} holds over {MAX_FILE_MIB} MiB of text, the most that is read")


def no_text(corpus: Path, remarks: Sequence[Remark]) -> ParlError:
    if [remark.why for remark in remarks] == [Omitted.UNREAD]:
        return ParlError(remarks[0].what)
    hint = f" in {', '.join([*TEXT_SUFFIXES, *READERS])} files" if corpus.is_dir() else ""
    causes = [remark for remark in remarks if remark.why != Omitted.EMPTY]
    return ParlError("\n".join([f"{corpus} has no text{hint}", *notices_of(corpus, causes)]))


def pages_of(text: str, size: int) -> list[str]:
    """Pages of at most `size` characters, ended at a line, a sentence or a word if possible."""
    pages, start = [], 0
    while len(text) - start > size:
        breaks = (text.rfind(mark, start + size // 2, start + size) for mark in ("\n", ". ", " "))
        end = next((place + 1 for place in breaks if place >= 0), start + size)
        pages.append(text[start:end].strip())
        start = end
    return list(filter(None, [*pages, text[start:].strip()])) or [""]


def _read_text(file: File) -> Reading:
    path, data = Path(file.path), None
    try:
        data = read_bytes(path)
        text = decode(data, path).rstrip()
    except ParlError as error:
        is_passing = data is None  # as when another program has locked the file
        return Reading([], [Remark(Omitted.UNREAD, str(error))], 0 if is_passing else math.inf)
    first_line = 1 + text.count("\n", 0, len(text) - len(text.lstrip()))
    document = Document(file.id, file.title, text.lstrip(), (), first_line)
    return Reading([document], [] if text else [Remark(Omitted.EMPTY, file.path)])


def _read_converted(file: File, result: dict[str, Any]) -> Reading:
    if "problem" in result:
        problem = Remark(Omitted.UNREAD, f"{file.path} {result['problem']}")
        return Reading([], [problem], result["due"], result["kept"])
    text = result["text"].encode(errors="replace").decode()
    remarks = [Remark(Omitted.PART, f"{file.path}: {part}") for part in result["left_out"]]
    if not (text or remarks):
        remarks = [Remark(Omitted.EMPTY, file.path)]
    document = Document(file.id, file.title, text, (*result["page_lines"],))
    return Reading([document], remarks, kept=result["kept"])


def _read_records(path: Path) -> Reading:
    documents: dict[str, Document] = {}
    remarks: list[Remark] = []
    for number, record in enumerate(read_records(path, [_TEXT]), start=1):
        try:
            if not record.has(*_TEXT) or record.get(*_TEXT, "title") is None:
                raise record.missing("text")
            id = str(record.text("id", "doc_id")) or str(number)
            document = Document(id, record.text("title"), record.text(*_TEXT))
        except ParlError as error:
            remarks.append(Remark(Omitted.RECORD, str(error)))
            continue
        if not document.text:
            remarks.append(Remark(Omitted.RECORD, str(record.error("it has only a title"))))
        # Which of two texts an id stands for would be a guess.
        if documents.setdefault(id, document) != document:
            raise record.error(f"the id {id!r} was already used")
    if not documents:
        raise ParlError(remarks[0].what)
    return Reading(list(documents.values()), remarks)
