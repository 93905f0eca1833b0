"""Documents from a corpus file or a folder of text, cut into pages."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from parl.errors import ParlError
from parl.files.records import is_saved_dataset, read_records
from parl.files.text import MAX_FILE_MIB, as_text, read_text

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")
_TEXT = ("text", "contents", "content", "body")
_HIDDEN = (".", "~$")  # the second starts an office program's lock files
_NAMED = 10


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str


def read_documents(path: Path) -> list[Document]:
    if path.is_dir() and not is_saved_dataset(path):
        documents = _read_folder(path)
    elif path.suffix.lower() in _TEXT_SUFFIXES:
        documents = [Document(path.name, path.stem, read_text(path).strip())]
    else:
        documents = _read_corpus_file(path)
    if not any(document.text for document in documents):
        hint = f" in {', '.join(_TEXT_SUFFIXES)} files" if path.is_dir() else ""
        raise ParlError(f"{path} has no text{hint}")
    return documents


def pages_of(text: str, size: int) -> list[str]:
    """Pages of at most `size` characters, ended at a line, a sentence or a word if possible."""
    pages, start = [], 0
    while len(text) - start > size:
        breaks = (text.rfind(mark, start + size // 2, start + size) for mark in ("\n", ". ", " "))
        end = next((place + 1 for place in breaks if place >= 0), start + size)
        pages.append(text[start:end].strip())
        start = end
    return list(filter(None, [*pages, text[start:].strip()])) or [""]


def _read_folder(folder: Path) -> list[Document]:
    unread: list[str] = []
    files = _files_in(folder, unread)
    texts = [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES]
    if sum(file.stat().st_size for file in texts) > MAX_FILE_MIB << 20:
        raise ParlError(f"{folder} holds over {MAX_FILE_MIB} MiB of text, the most that is read")
    if texts and (others := [str(it.relative_to(folder)) for it in sorted({*files} - {*texts})]):
        _left_out(folder, "files that are not plain text", others)
    documents = []
    for file in texts:
        try:
            text = read_text(file).strip()
        except ParlError as error:
            unread.append(str(error))
        else:
            names = map(as_text, (file.relative_to(folder).as_posix(), file.stem))
            documents.append(Document(next(names), next(names), text))
    if unread and not any(document.text for document in documents):
        raise ParlError(unread[0])
    _left_out(folder, "entries that cannot be read", unread)
    return documents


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


def _read_corpus_file(path: Path) -> list[Document]:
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
    _left_out(path, "records without text", unread)
    return list(documents.values())


def _left_out(source: Path, what: str, names: list[str]) -> None:
    if names:
        more = f"; and {len(names) - _NAMED} more" if names[_NAMED:] else ""
        listed = "; ".join(names[:_NAMED]) + more
        logging.getLogger("parl").warning(
            "%s: left out %d %s: %s", source, len(names), what, listed
        )
