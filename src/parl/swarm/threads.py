"""A thread for each call of a blocking tool. With thousands of calls, a pool was slower."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

# Whoever sets this learns of the threads that its task starts, which outlive a cancellation.
started_threads: ContextVar[list[Future[Any]]] = ContextVar("started_threads")


async def in_thread(work: Callable[[], Any]) -> Any:
    """Unlike `asyncio.to_thread`, work that never returns blocks neither a pool nor the exit."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except (StopIteration, SystemExit) as error:  # a future cannot carry these
                outcome.set_exception(RuntimeError(repr(error)))
            except Exception as error:
                outcome.set_exception(error)

    started_threads.get([]).append(outcome)
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
