"""Files that are not plain text, converted once and kept.

A small file can unpack to any size, so the work is done in other processes, under limits.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from parl.corpus.cache import code_version, reported
from parl.corpus.formats import TOO_DEMANDING
from parl.files import atomic

MAX_DOCUMENT_MIB = 200
_MOST_PROCESSES = 8


def converted(files: Sequence[Path], kept: Path) -> Iterator[dict[str, Any]]:
    """For each file, the fields of `Converted`, or its `problem`. Only these stay in `kept`."""
    workers = [_Worker() for _ in range(min(os.cpu_count() or 1, _MOST_PROCESSES))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    used: set[Path] = set()

    def convert(file: Path) -> dict[str, Any]:
        try:
            if file.stat().st_size > MAX_DOCUMENT_MIB << 20:
                return {"problem": f"is over {MAX_DOCUMENT_MIB} MiB, the most that is read"}
            with file.open("rb") as data:
                digest = hashlib.file_digest(data, "sha256").hexdigest()
        except OSError as error:
            return {"problem": f"cannot be read: {error.strerror}"}
        used.add(path := kept / f"{code_version('corpus/formats')}-{digest}{file.suffix}.json")
        with suppress(OSError, ValueError):
            return dict(json.loads(path.read_bytes()))
        worker = idle.get()
        try:
            result = worker.convert(file)
        finally:
            idle.put(worker)
        if result:
            atomic.write_text(path, json.dumps(result))
        return result or {"problem": f"stopped its reader: it is damaged, or {TOO_DEMANDING}"}

    for worker in workers:
        idle.put(worker)
    pool = ThreadPoolExecutor(len(workers))
    try:
        yield from reported(pool.map(convert, files), len(files), "reading files")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
    for path in set(kept.glob("*.json")) - used:
        path.unlink(missing_ok=True)


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def convert(self, file: Path) -> dict[str, Any]:
        """Empty if the process died of it."""
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", "parl.corpus.formats"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the libraries remark on every oddity of a file
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
        )
        assert process.stdout
        with suppress(OSError, ValueError):
            print(json.dumps(str(file)), file=process.stdin, flush=True)
            return dict(json.loads(process.stdout.readline()))
        self.stop()
        return {}

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
