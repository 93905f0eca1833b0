"""Converts the files named on standard input, with limits on its own memory and time."""

import json
import os
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import TextIO

import psutil

from parl.corpus.formats import MAX_MEMORY_MIB, MAX_SECONDS, READERS, TOO_DEMANDING
from parl.errors import ParlError

_WATCH_SECONDS = 0.05
_DEEPEST_CALLS = 20_000  # a page that never closes its tags nests some thousands deep


def convert(path: Path) -> dict[str, object]:
    module, function = READERS[path.suffix.lower()]
    read = getattr(import_module(f"parl.corpus.formats.{module}"), function)
    try:
        return dict(read(path)._asdict())
    except ParlError as error:
        return {"problem": str(error).removeprefix(str(path)).lstrip(":, ")}
    except Exception as error:  # a damaged file can make these libraries raise anything
        is_large = MemoryError in (type(error), type(error.__context__))
        return {"problem": TOO_DEMANDING if is_large else f"cannot be read: {error!r:.200}"}


def serve(replies: TextIO) -> None:
    """A thread keeps the limits, since only Linux would keep them for us. Past one, it exits."""
    started = time.process_time()

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss < MAX_MEMORY_MIB << 20:
            if time.process_time() > started + MAX_SECONDS:
                break
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    for line in sys.stdin:
        started = time.process_time()
        print(json.dumps(convert(Path(json.loads(line)))), file=replies, flush=True)


if __name__ == "__main__":
    sys.setrecursionlimit(_DEEPEST_CALLS)
    replies, sys.stdout = sys.stdout, sys.stderr
    serve(replies)
