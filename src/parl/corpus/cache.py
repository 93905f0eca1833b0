"""Where what has been worked out from a corpus is kept, and progress while it is worked out.

The user may keep anything in the same place. A folder is parl's only if its name is the digest of
the corpus that a note in it names.
"""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import platformdirs
from filelock import FileLock

from parl.files import atomic

VARIABLE = "PARL_CACHE"
OWN_FOLDER = re.compile(r"parl-[0-9a-f]{16}")
_NOTE, _LOCK = "corpus.json", "lock"
_ABSENT_DAYS = 30
_REPORT_SECONDS = 5
Item = TypeVar("Item")


@contextmanager
def corpus_cache(corpus: Path) -> Iterator[Path]:
    """The corpus's own, private folder, which no other process uses meanwhile."""
    named = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("parl")
    root, source = Path(named, "corpora").expanduser().absolute(), Path(os.path.realpath(corpus))
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_held(root, source))
        except OSError as error:
            stand_in = Path(_stand_in(root, error.strerror).name)
            folder = stack.enter_context(_held(stand_in, source))
        yield folder


@cache
def code_version(*packages: str) -> str:
    """Changes with the code of those packages of parl, so that nothing stale is reused."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in packages for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def reported(items: Iterable[Item], total: int, work: str) -> Iterator[Item]:
    """Says how far it has come, if it takes long."""
    last = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if done < total and time.monotonic() - last > _REPORT_SECONDS:
            last = time.monotonic()
            logging.getLogger("parl").warning("%s %d/%d", work, done, total)


@contextmanager
def _held(root: Path, source: Path) -> Iterator[Path]:
    folder = root / f"parl-{_digest(os.fsencode(source))}"
    root.mkdir(0o700, parents=True, exist_ok=True)
    _tidy(root, is_thorough=not folder.exists())
    if folder.is_symlink():
        raise OSError(errno.ELOOP, f"{folder.name} is a link")
    folder.mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)  # it holds the documents' text; this fails if it is another user's
    with FileLock(folder / _LOCK, mode=0o600):
        drive = source.stat().st_dev if os.access(source, os.F_OK) else None
        with atomic.new_file(folder / _NOTE, durable=False, shared=False) as note:
            note.write(json.dumps({"corpus": str(source), "drive": drive}).encode())
        yield folder


@cache
def _stand_in(root: Path, cause: str) -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process."""
    message = "cannot keep an index in %s (%s); name another folder in %s"
    logging.getLogger("parl").warning(message, root, cause, VARIABLE)
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def _tidy(root: Path, is_thorough: bool) -> None:
    for folder in root.iterdir():
        with suppress(OSError, ValueError, LookupError, TypeError):  # it is in use, or not ours
            if folder.is_symlink():
                continue
            if re.fullmatch(rf"\.{OWN_FOLDER.pattern}{re.escape(atomic.PARTIAL)}", folder.name):
                shutil.rmtree(folder)
            elif _is_of_earlier_layout(folder):
                shutil.rmtree(folder.rename(root / f".parl-{folder.name}{atomic.PARTIAL}"))
            elif is_thorough and OWN_FOLDER.fullmatch(folder.name) and _is_orphan(folder):
                atomic.remove_directory(folder)


def _is_of_earlier_layout(folder: Path) -> bool:
    is_digest = re.fullmatch("[0-9a-f]{16}", folder.name)
    return bool(is_digest) and _digest((folder / "source").read_bytes()) == folder.name


def _is_orphan(folder: Path) -> bool:
    """Whether its corpus was deleted. One on a drive that is not mounted may yet come back."""
    note = json.loads((folder / _NOTE).read_bytes())
    source = Path(note["corpus"])
    if folder.name != f"parl-{_digest(os.fsencode(source))}" or source.exists():
        return False
    if time.time() - (folder / _NOTE).stat().st_mtime > _ABSENT_DAYS * 24 * 3600:
        return True
    return any(source.parent.iterdir()) and source.parent.stat().st_dev == note["drive"]


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]
