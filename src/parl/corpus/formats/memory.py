"""The limit on the memory of a process that opens users' files."""

import os
import threading
import time

import psutil

from parl.corpus.formats import MAX_MEMORY_MIB

_WATCH_SECONDS = 0.05


def limit_memory() -> None:
    """Only Linux would keep such a limit for us."""
    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    process = psutil.Process()
    while process.memory_info().rss < MAX_MEMORY_MIB << 20:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)
