"""Replies on disk, a file for each, so that any number of processes and machines can share them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl.errors import Halt
from parl.files import atomic


def key_of(*request: Any) -> str:
    """Only this hash of a request is stored, since its arguments may be secret."""
    return hashlib.sha256(json.dumps(request, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path

    def get(self, key: str) -> dict[str, Any]:
        """Empty for an entry that is missing or damaged."""
        try:
            entry = json.loads(self._path(key).read_bytes())
        except (OSError, ValueError):
            return {}
        return entry if isinstance(entry, dict) else {}

    def put(self, key: str, entry: dict[str, Any]) -> None:
        try:
            # A folder that the user made keeps its mode, so that colleagues can share one.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with atomic.new_file(self._path(key), durable=False) as file:
                file.write(json.dumps(entry).encode())
        except OSError as error:  # going on would pay for every call again
            raise Halt(f"cannot write to the cache {self.folder}: {error.strerror}") from None

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key[2:]}.json"
