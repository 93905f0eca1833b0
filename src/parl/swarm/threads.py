"""Threads and tasks in which a user's code can neither hang the process nor end it.

Each blocking call has a thread of its own. With thousands of calls, a pool was slower.
"""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

# Whoever sets this learns of the threads that its task starts, which outlive a cancellation.
started_threads: ContextVar[list[Future[Any]]] = ContextVar("started_threads")
within_a_tool = ContextVar("within_a_tool", default=False)


async def in_thread(work: Callable[[], Any]) -> Any:
    """Unlike `asyncio.to_thread`, work that never returns blocks neither a pool nor the exit."""
    return await asyncio.wrap_future(start_thread(work))


async def called(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Any:
    """What a user's function gives, whether it is async or blocks."""
    if inspect.iscoroutinefunction(function):
        return await function(**keywords)
    value = await in_thread(lambda: function(**keywords))
    return await value if inspect.isawaitable(value) else value


def new_loop() -> asyncio.AbstractEventLoop:
    """One on which the threads and tasks that a tool starts are as harmless as the tool."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())
    loop.set_task_factory(_new_task)  # type: ignore[arg-type]
    return loop


class _DaemonThreads(ThreadPoolExecutor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        return start_thread(lambda: work(*arguments, **named))


def start_thread(work: Callable[[], Any]) -> Future[Any]:
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                is_carried = isinstance(error, Exception) and not isinstance(error, StopIteration)
                outcome.set_exception(error if is_carried else RuntimeError(repr(error)))

    started_threads.get([]).append(outcome)
    threading.Thread(target=run, daemon=True).start()
    return outcome


def _new_task(
    loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any], **options: Any
) -> asyncio.Task[Any]:
    """asyncio stops the whole loop when any task calls `sys.exit`."""

    async def guarded() -> Any:
        try:
            return await work
        except SystemExit as error:
            raise RuntimeError(repr(error)) from None

    if not within_a_tool.get():
        return asyncio.Task(work, loop=loop, **options)
    task = asyncio.Task(guarded(), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
    return task
