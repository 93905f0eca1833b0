"""Which files a corpus has, and whether each has changed, at the price of one `stat` a file."""

import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from parl.corpus import formats
from parl.corpus.cache import OWN_FOLDER
from parl.corpus.notices import Omitted, Remark
from parl.errors import ParlError
from parl.files.records import is_saved_dataset
from parl.files.text import as_text

TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")
_EXTENSION = re.compile(r"(?<=.)\.\d*[^\W\d]\w*\Z")  # Apache-2.0 and "St. Ives" have none
_TABLE_SUFFIXES = (".xlsx", ".xlsm", ".csv", ".tsv")  # alone, such a file has a document a row
_HIDDEN = (".", "~$")  # the second starts an office program's lock files
_TICK_SECONDS = 2  # of the coarsest file system's clock


class Kind(Enum):
    TEXT = auto()
    CONVERTED = auto()
    RECORDS = auto()  # a document in each


class File(NamedTuple):
    id: str
    path: str
    kind: Kind
    state: str  # changes whenever the file does; empty if that cannot be told

    @property
    def title(self) -> str:
        return as_text(_EXTENSION.sub("", self.id.rpartition("/")[2]))


def files_of(corpus: Path, follow_links: bool) -> tuple[list[File], list[Remark]]:
    """In order, with remarks on the rest. The corpus itself may always be a link."""
    path, remarks = corpus.absolute(), list[Remark]()
    if not path.is_dir():
        kind = None if path.suffix.lower() in _TABLE_SUFFIXES else _kind_of(path.suffix.lower())
        state = _state_of(path.stat(), kind) if path.is_file() else ""
        return [File(as_text(path.name), str(path), kind or Kind.RECORDS, state)], []
    found = sorted(_walk(path, follow_links, remarks), key=lambda own: own[0].split("/"))
    if is_saved_dataset(path):
        for _, link in (remark for remark in remarks if remark.why == Omitted.LINK):
            raise ParlError(f"{link} leads out of the corpus; to read it, set tools.follow_links")
        states = {name: _state_of(status, Kind.RECORDS) for name, _, status in found}
        return [File("", str(path), Kind.RECORDS, ascii(states) * all(states.values()))], []
    files: dict[str, File] = {}
    for name, place, status in found:
        extension, id = _EXTENSION.search(name.rpartition("/")[2]), as_text(name)
        if not (kind := _kind_of(extension[0].lower()) if extension else Kind.TEXT):
            remarks.append(Remark(Omitted.OTHER_KIND, name))
        elif id in files:
            remarks.append(Remark(Omitted.UNREAD, f"{place} has the same id as {files[id].path}"))
        else:
            files[id] = File(id, place, kind, _state_of(status, kind))
    return list(files.values()), remarks


def _kind_of(suffix: str) -> Kind | None:
    if suffix in TEXT_SUFFIXES:
        return Kind.TEXT
    return Kind.CONVERTED if suffix in formats.READERS else None


def _state_of(status: os.stat_result, kind: Kind | None) -> str:
    # Within the tick in which it was written, a file can change again and keep its times.
    if abs(time.time() - status.st_mtime) < _TICK_SECONDS:
        return ""
    reader = formats.version() if kind is Kind.CONVERTED else ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {reader}"


def _walk(
    corpus: Path, follow_links: bool, remarks: list[Remark]
) -> Iterator[tuple[str, str, os.stat_result]]:
    """Each file's name in the corpus, its path and its status. A folder that several links lead to
    is read once, under its own name if it has one."""
    root, seen = corpus.resolve(), set[Path]()
    waiting = deque([("", str(corpus), root)])
    while waiting:
        prefix, folder, real_folder = waiting.popleft()
        if real_folder in seen:
            continue
        seen.add(real_folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            remarks.append(Remark(Omitted.UNREAD, f"{folder}: {error.strerror}"))
            continue
        for entry in (entry for entry in entries if not entry.name.startswith(_HIDDEN)):
            try:
                status = os.stat(entry)  # noqa: PTH116  (a Path for each file doubles the time)
            except OSError as error:
                cause = " is a broken link" if entry.is_symlink() else f": {error.strerror}"
                remarks.append(Remark(Omitted.UNREAD, entry.path + cause))
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            # Windows also has junctions, which only their real path gives away.
            real = Path(entry).resolve() if is_folder or entry.is_symlink() else None
            if real and not (follow_links or real.is_relative_to(root)):
                remarks.append(Remark(Omitted.LINK, entry.path))
            elif real and is_folder:
                if not OWN_FOLDER.fullmatch(entry.name):  # the cache may lie among the documents
                    add = waiting.appendleft if real == real_folder / entry.name else waiting.append
                    add((f"{prefix}{entry.name}/", entry.path, real))
            elif stat.S_ISREG(status.st_mode):
                yield prefix + entry.name, entry.path, status
            else:
                remarks.append(Remark(Omitted.UNREAD, f"{entry.path} is not a file"))
