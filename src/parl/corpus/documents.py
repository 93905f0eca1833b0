"""Documents from a corpus file or a folder, cut into pages."""

import hashlib
import logging
import os
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from parl.corpus.cache import corpus_cache
from parl.corpus.conversion import converted
from parl.corpus.formats import READERS
from parl.errors import ParlError
from parl.files.records import is_saved_dataset, read_records
from parl.files.text import MAX_FILE_MIB, as_text, read_text

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")
_EXTENSION = re.compile(r"\.\d*[^\W\d]\w*")  # Apache-2.0 and "St. Ives" have none
_TEXT = ("text", "contents", "content", "body")
_TABLE_SUFFIXES = (".xlsx", ".xlsm", ".csv", ".tsv")  # alone, such a file has a document a row
_HIDDEN = (".", "~$")  # the second starts an office program's lock files
_NAMED = 10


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


def read_documents(path: Path) -> list[Document]:
    with corpus_cache(path) as cache:
        documents, notices = read_corpus(path, cache)
    for notice in notices:
        logging.getLogger("parl").warning("%s", notice)
    return documents


def read_corpus(path: Path, cache: Path) -> tuple[list[Document], list[str]]:
    """The documents, and notices of what was left out."""
    suffix = path.suffix.lower()
    if _is_folder(path):
        unread: list[str] = []
        documents, notices = _read_files(path, _files_in(path, unread), unread, cache)
    elif suffix in _TEXT_SUFFIXES or (suffix in READERS and suffix not in _TABLE_SUFFIXES):
        documents, notices = _read_files(path.parent, [path], [], cache)
    else:
        documents, notices = _read_corpus_file(path)
    if not any(document.text for document in documents):
        hint = f" in {', '.join([*_TEXT_SUFFIXES, *READERS])} files" if path.is_dir() else ""
        raise ParlError(f"{path} has no text{hint}")
    return documents, notices


def stamp_of(path: Path) -> str:
    """Changes whenever a file of the corpus does. Empty if that cannot be told, as of a pipe."""
    unread: list[str] = []
    files = _files_in(path, unread) if path.is_dir() else [path] * path.is_file()
    states = ((file, file.stat()) for file in files)
    seen = [(str(file), it.st_size, it.st_mtime_ns, it.st_ctime_ns) for file, it in states]
    return hashlib.sha256(repr([seen, unread]).encode()).hexdigest() if files else ""


def pages_of(text: str, size: int) -> list[str]:
    """Pages of at most `size` characters, ended at a line, a sentence or a word if possible."""
    pages, start = [], 0
    while len(text) - start > size:
        breaks = (text.rfind(mark, start + size // 2, start + size) for mark in ("\n", ". ", " "))
        end = next((place + 1 for place in breaks if place >= 0), start + size)
        pages.append(text[start:end].strip())
        start = end
    return list(filter(None, [*pages, text[start:].strip()])) or [""]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_saved_dataset(path)


def _read_files(
    folder: Path, files: list[Path], unread: list[str], cache: Path
) -> tuple[list[Document], list[str]]:
    texts = [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES]
    bare = [file for file in files if not _EXTENSION.fullmatch(file.suffix)]
    others = [file for file in files if file.suffix.lower() in READERS]
    too_much = ParlError(f"{folder} holds over {MAX_FILE_MIB} MiB of text, the most that is read")
    if sum(file.stat().st_size for file in texts if file.exists()) > MAX_FILE_MIB << 20:
        raise too_much
    found: dict[Path, tuple[str, tuple[int, ...], int]] = {}
    parts, empty, size = [], [], 0
    for file in (*texts, *bare):
        try:
            text = read_text(file).rstrip()
        except ParlError as error:
            unread.append(str(error))
            continue
        if (size := size + len(text)) > MAX_FILE_MIB << 20:
            raise too_much
        found[file] = text.lstrip(), (), 1 + text.count("\n", 0, len(text) - len(text.lstrip()))
    for file, result in zip(others, converted(others, cache / "converted"), strict=True):
        if "problem" in result:
            unread.append(f"{file} {result['problem']}")
            continue
        if (size := size + len(result["text"])) > MAX_FILE_MIB << 20:
            raise too_much
        found[file] = result["text"].encode(errors="replace").decode(), (*result["page_lines"],), 0
        if result["left_out"]:
            parts.append(f"{file}: {_listed(result['left_out'], '; ')}")
        elif not result["text"]:
            empty.append(str(file))
    if unread and not any(text for text, *_ in found.values()):
        raise ParlError(unread[0])
    documents = [
        Document(as_text(file.relative_to(folder).as_posix()), _title_of(file), *found[file])
        for file in sorted(found)
    ]
    unknown = [
        str(file.relative_to(folder)) for file in sorted({*files} - {*texts, *bare, *others})
    ]
    return documents, [
        *_left_out(folder, "files of other kinds", unknown),
        *_left_out(folder, "entries that cannot be read", unread, is_whole=True),
        *_left_out(folder, "files without text", empty, is_whole=True),
        *_left_out(folder, "files' parts", parts, is_whole=True),
    ]


def _title_of(file: Path) -> str:
    return as_text(file.stem if _EXTENSION.fullmatch(file.suffix) else file.name)


def _files_in(folder: Path, unread: list[str]) -> list[Path]:
    """Through links too. A folder that several lead to is read once, under its own name if any."""
    files, seen, waiting = [], set(), [folder]
    while waiting:
        top = waiting.pop(0)
        walk = os.walk(top, onerror=lambda it: unread.append(f"{it.filename}: {it.strerror}"))
        for place, folders, names in walk:
            if (real := Path(place).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
            waiting += (Path(place, name) for name in folders if Path(place, name).is_symlink())
            for file in (Path(place, name) for name in names if not name.startswith(_HIDDEN)):
                if os.path.isfile(file):  # noqa: PTH113  (`is_file` raises for some broken links)
                    files.append(file)
                else:
                    unread.append(f"{file} is a broken link, or not a file")
    return sorted(files)


def _read_corpus_file(path: Path) -> tuple[list[Document], list[str]]:
    documents: dict[str, Document] = {}
    unread: list[str] = []
    for number, record in enumerate(read_records(path, [_TEXT]), start=1):
        try:
            if not record.has(*_TEXT) or record.get(*_TEXT, "title") is None:
                raise record.missing("text")
            id = str(record.text("id", "doc_id")) or str(number)
            document = Document(id, record.text("title"), record.text(*_TEXT))
        except ParlError as error:
            unread.append(str(error))
            continue
        # Which of two texts an id stands for would be a guess.
        if documents.setdefault(id, document) != document:
            raise record.error(f"the id {id!r} was already used")
    if not documents:
        raise ParlError(unread[0])
    return list(documents.values()), _left_out(path, "records without text", unread)


def _left_out(source: Path, what: str, names: list[str], is_whole: bool = False) -> list[str]:
    """A notice, if there are any. A whole one names them all, as each needs its own remedy."""
    listed = "".join(f"\n  {name}" for name in names) if is_whole else f" {_listed(names, '; ')}"
    return [f"{source}: left out {len(names)} {what}:{listed}"] if names else []


def _listed(names: list[str], mark: str) -> str:
    more = [f"and {len(names) - _NAMED} more"] if names[_NAMED:] else []
    return mark.join([*names[:_NAMED], *more])
