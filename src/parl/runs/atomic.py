"""Writes that either happen whole or not at all, whenever the process dies."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial"


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    partial.write_text(text, encoding="utf-8")
    _sync(partial)
    partial.replace(path)


@contextmanager
def new_directory(path: Path) -> Iterator[Path]:
    """Fill the yielded directory; it takes the name `path` only once it is complete."""
    partial = _partial(path)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _sync(file)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_directory(path: Path) -> None:
    """Renamed first, so that half a directory is never found under its own name."""
    shutil.rmtree(path.rename(_partial(path)))


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}{PARTIAL}")


def _sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())
