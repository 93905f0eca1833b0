"""Where what has been worked out from a corpus is kept, and progress while it is worked out."""

import hashlib
import logging
import os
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

VARIABLE = "PARL_CACHE"
_REPORT_SECONDS = 5
Item = TypeVar("Item")


@contextmanager
def corpus_cache(corpus: Path) -> Iterator[Path]:
    """The corpus's own folder, which no other process uses meanwhile."""
    root = Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("parl"), "corpora")
    source = os.fsencode(corpus.resolve())
    folder = root / hashlib.sha256(source).hexdigest()[:16]
    with ExitStack() as stack:
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)  # it holds the documents' text
            if not folder.exists():
                _forget_deleted(root)
            stack.enter_context(FileLock(folder / "lock"))
            (folder / "source").write_bytes(source)
        except OSError as error:
            message = "cannot keep an index in %s (%s); name another folder in %s"
            logging.getLogger("parl").warning(message, root, error.strerror, VARIABLE)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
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
        if time.monotonic() - last > _REPORT_SECONDS:
            last = time.monotonic()
            logging.getLogger("parl").warning("%s %d/%d", work, done, total)


def _forget_deleted(root: Path) -> None:
    for note in root.glob("*/source"):
        with suppress(OSError):
            if not Path(os.fsdecode(note.read_bytes())).exists():
                shutil.rmtree(note.parent)
