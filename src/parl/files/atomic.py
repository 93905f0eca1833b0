"""Writes that either happen whole or not at all, whenever the process dies."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from parl.errors import ParlError

PARTIAL = ".partial"


@contextmanager
def new_file(path: Path, durable: bool = True, shared: bool = True) -> Iterator[BinaryIO]:
    """Fill the yielded file; it takes the place of `path` only once it is complete.

    A `durable` one also outlasts a power cut, at the price of waiting for the disk. Unless
    others may write a `shared` path too, the next write replaces what a killed one left behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path.with_name(uuid.uuid4().hex) if shared else path)
    try:
        with partial.open("wb") as file:
            yield file
        if durable:
            _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing(path), new_file(path) as file:
        file.write(text.encode())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in the system's error. Libraries in Rust pass that on as text only."""
    try:
        yield
    except Exception as error:
        quoted = re.search(r"\(os error (\d+)\)", str(error))
        if number := int(quoted[1]) if quoted else getattr(error, "errno", None):
            raise ParlError(f"cannot write {path}: {os.strerror(number)}") from None
        raise


@contextmanager
def sole_writer(lock: Path, guarded: Path) -> Iterator[None]:
    """The lock dies with the process, even after `kill -9`."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise ParlError(f"another process is writing to {guarded}") from None
    with held:
        yield


@contextmanager
def new_directory(path: Path) -> Iterator[Path]:
    """Fill the yielded directory; it takes the name `path` only once it is complete."""
    partial = _partial(path)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        with writing(path):
            yield partial
            for file in filter(Path.is_file, partial.rglob("*")):
                _sync(file)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_directory(path: Path) -> None:
    """Renamed first, so that half a directory is never found under its own name."""
    shutil.rmtree(_partial(path), ignore_errors=True)  # of a removal that was killed
    shutil.rmtree(path.rename(_partial(path)))


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}{PARTIAL}")


def _sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())
