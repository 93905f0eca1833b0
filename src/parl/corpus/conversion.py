"""Files that are not plain text, converted once and kept.

A small file can unpack to any size, so the work is done in other processes, under limits.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Container, Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from parl.corpus import formats
from parl.errors import ParlError
from parl.files import atomic

MAX_DOCUMENT_MIB = 200
_FOLDER = "converted"
_MOST_PROCESSES = 8
_LEAST_PAUSE = 60  # seconds


def converted(files: Sequence[Path], cache: Path) -> Generator[dict[str, Any], None, None]:
    """For each file, the fields of `Converted`, or its `problem` and when another try is `due`.
    `kept` names the result in the cache."""
    outcomes = [Future[Path]() for _ in files]
    jobs: SimpleQueue[tuple[Path, Future[Path]]] = SimpleQueue()
    for job in zip(files, outcomes, strict=True):
        jobs.put(job)

    def work(worker: _Worker) -> None:
        with suppress(Empty):
            while not worker.is_dismissed:
                file, outcome = jobs.get_nowait()
                try:
                    outcome.set_result(_kept(file, cache / _FOLDER, worker))
                except Exception as error:
                    outcome.set_exception(error)
        worker.stop()

    workers = [_Worker() for _ in range(min(os.cpu_count() or 1, _MOST_PROCESSES, len(files)))]
    for worker in workers:  # a pool's threads would keep a server from stopping
        threading.Thread(target=work, args=[worker], daemon=True).start()
    try:
        for outcome in outcomes:
            try:
                path = outcome.result()
            except _Unread as problem:
                yield {"problem": str(problem), "due": 0, "kept": ""}
            else:
                yield json.loads(path.read_bytes()) | {"kept": path.name}
    finally:
        for worker in workers:
            worker.is_dismissed = True
            worker.stop()


def keep_only(kept: Container[str], cache: Path) -> None:
    for path in (cache / _FOLDER).glob("*"):
        if path.name not in kept:
            with suppress(OSError):
                path.unlink()


class _Unread(ParlError):
    pass


def _kept(file: Path, folder: Path, worker: "_Worker") -> Path:
    digest = _digest_of(file)
    path, earlier = folder / f"{formats.version()}-{digest}{file.suffix}.json", {}
    with suppress(OSError, ValueError):
        earlier = json.loads(path.read_bytes())
        if "problem" not in earlier or time.time() < earlier["due"]:
            return path
    started = time.time()
    result = worker.convert(file)
    if worker.is_dismissed or _digest_of(file) != digest:
        raise _Unread("changed while it was read")
    if "problem" in result:
        # The cause may pass, as a lack of memory does. So the file is tried again, but ever less
        # often, and the less often the longer it takes.
        tries = earlier.get("tries", 0) + 1
        pause = max(time.time() - started, 1) * 4**tries
        result |= {"tries": tries, "due": time.time() + pause if pause > _LEAST_PAUSE else 0}
    with atomic.writing(path), atomic.new_file(path, durable=False) as kept:
        kept.write(json.dumps(result).encode())
    return path


def _digest_of(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_DOCUMENT_MIB << 20:
            raise _Unread(f"is over {MAX_DOCUMENT_MIB} MiB, the most that is read")
        with file.open("rb") as data:
            return hashlib.file_digest(data, "sha256").hexdigest()
    except OSError as error:
        raise _Unread(f"cannot be read: {error.strerror}") from None


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self.is_dismissed = False

    def convert(self, file: Path) -> dict[str, Any]:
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
        return {"problem": f"stopped its reader: it is damaged, or {formats.TOO_DEMANDING}"}

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
