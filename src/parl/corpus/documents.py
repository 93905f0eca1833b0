"""Documents from a corpus file or a folder of text, cut into pages."""

import logging
from dataclasses import dataclass
from pathlib import Path

from parl.errors import ParlError
from parl.files.records import is_saved_dataset, read_records
from parl.files.text import MAX_FILE_MIB, read_text

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")
_TEXT = ("text", "contents", "content", "body")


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
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    texts = [name for name in visible if name.suffix.lower() in _TEXT_SUFFIXES]
    if sum((folder / name).stat().st_size for name in texts) > MAX_FILE_MIB << 20:
        raise ParlError(f"{folder} holds over {MAX_FILE_MIB} MiB of text, the most that is read")
    if texts and (others := sorted(set(visible) - set(texts))):
        logging.getLogger("parl").warning(
            "%s: left out %d files that are not plain text, such as %s",
            folder,
            len(others),
            others[0],
        )
    return [Document(n.as_posix(), n.stem, read_text(folder / n).strip()) for n in texts]


def _read_corpus_file(path: Path) -> list[Document]:
    documents: dict[str, Document] = {}
    for number, record in enumerate(read_records(path, [_TEXT]), start=1):
        if not record.has(*_TEXT) or record.get(*_TEXT, "title") is None:
            raise record.missing("text")
        id = record.text("id", "doc_id") or str(number)
        if id in documents:
            raise record.error(f"the id {id!r} was already used")
        documents[id] = Document(id, record.text("title"), record.text(*_TEXT))
    return list(documents.values())
