"""One event loop for the life of the process.

Connections, ours and those of users' tools, belong to the loop that opened them. With a new loop
for each rollout they would all break at the second.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from parl.errors import Halt
from parl.swarm.threads import new_loop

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
    return runner.run(_boxed(work))()


async def _boxed(work: Coroutine[Any, Any, Result]) -> Callable[[], Result]:
    """On its way out, the runner takes the `repr` of its result, which is slow for episodes."""
    result = await work
    return lambda: result


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """The first failure cancels the rest, and is raised as it is. A `Halt` goes before others."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        gravest = max(failures.exceptions, key=lambda error: isinstance(error, Halt))
        raise gravest from gravest.__cause__


async def in_own_task(work: Coroutine[Any, Any, None]) -> None:
    """Like a group of one task, but quicker. A cancellation holds even if the work swallows it."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    with suppress(asyncio.CancelledError):  # which may be its own doing
        await asyncio.create_task(work)
    if task.cancelling() > before:
        raise asyncio.CancelledError


async def gather(works: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """The results, in order."""
    async with task_group() as group:
        running = [group.create_task(work) for work in works]
    return [task.result() for task in running]


def loop_in_a_thread(name: str) -> asyncio.AbstractEventLoop:
    """Another loop, for work that must not wait for this one or hold it up."""
    loop = new_loop()
    threading.Thread(target=loop.run_forever, name=f"parl {name}", daemon=True).start()
    return loop


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Result]) -> Result:
    """Cancelling this cancels the work."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def in_background(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """For a process that serves others. From now on the loop has a thread, and never stops."""
    return asyncio.run_coroutine_threadsafe(work, _loop_in_thread())


@cache
def _loop_in_thread() -> asyncio.AbstractEventLoop:
    def run() -> None:
        try:
            loop.run_forever()
        finally:  # a user's `sys.exit` ends only this thread, and callers would wait for ever
            os._exit(1)

    loop = _runner().get_loop()
    atexit.unregister(_close)
    threading.Thread(target=run, daemon=True).start()
    return loop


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
    runner = asyncio.Runner(loop_factory=new_loop)
    atexit.register(_close)
    return runner


def _close() -> None:
    # Its last step needs a new thread, which early releases of Python 3.12 refuse at exit.
    with suppress(RuntimeError):
        _runner().close()
