"""Threads for blocking tools: as many as there are calls, kept for a while to be used again.

Unlike with `asyncio.to_thread`, work that never returns blocks neither a pool nor the exit.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

_IDLE_SECONDS = 10
_jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_idle = threading.Semaphore(0)  # threads that wait and have not been promised a job


async def in_thread(work: Callable[[], Any]) -> Any:
    outcome: Future[Any] = Future()
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_serve, daemon=True).start()
    _jobs.put((work, outcome))
    return await asyncio.wrap_future(outcome)


def _serve() -> None:
    while True:
        try:
            _do(*_jobs.get(timeout=_IDLE_SECONDS))
            _idle.release()
        except Empty:
            if _idle.acquire(blocking=False):
                return


def _do(work: Callable[[], Any], outcome: Future[Any]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        except (StopIteration, SystemExit) as error:  # a future cannot carry these
            outcome.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            outcome.set_exception(error)
