"""One event loop for the life of the process.

Connections, ours and those of users' tools, belong to the loop that opened them. With a new loop
for each rollout they would all break at the second.
"""

import asyncio
import atexit
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_to_end(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`. It also works where a loop is already running, as in a notebook."""
    runner = _runner()
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_another_thread(runner.get_loop(), work)
    return runner.run(work)


def _in_another_thread(
    loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Result]
) -> Result:
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise


@cache
def _runner() -> asyncio.Runner:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    atexit.register(runner.close)
    return runner
