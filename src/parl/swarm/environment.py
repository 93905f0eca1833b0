"""A task's environment: a user's context manager, which is closed however its episode ends."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import Any

from parl.errors import Halt, Outage
from parl.swarm.causes import Cause
from parl.swarm.threads import in_thread

Opener = Callable[[], AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]


@asynccontextmanager
async def opened(opener: Opener | None, seconds: float) -> AsyncIterator[Any]:
    """Raises an `Outage` if it does not open in time. A failure to close is only logged.

    A task of its own holds the environment, so that no cancellation lands in its set-up or
    clean-up, and both run in the same task, as many async libraries need.
    """
    if opener is None:
        yield None
        return
    ready, released = asyncio.get_running_loop().create_future(), asyncio.Event()
    holder = asyncio.create_task(_hold(opener, ready, released))
    _holders.add(holder)
    holder.add_done_callback(_holders.discard)
    patience = seconds
    try:
        await asyncio.wait([ready, holder], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            if not holder.done():
                patience = 0  # it is still closed, if it ever opens
                raise Outage(Cause(f"the environment did not open within {seconds:g} seconds"))
            if isinstance(error := holder.result(), Halt):
                raise error
            assert error
            cause = Cause(f"{type(error).__name__}: {error}", Cause.of(error).loggable)
            raise Outage(cause.within("the environment did not open: {}"))
        yield ready.result()
    finally:
        released.set()
        await _outlast(holder, patience)


# The event loop holds its tasks only weakly.
_holders: set[asyncio.Task[Exception | None]] = set()


async def _hold(
    opener: Opener, ready: asyncio.Future[Any], released: asyncio.Event
) -> Exception | None:
    try:
        async with _either(await in_thread(opener)) as environment:
            ready.set_result(environment)
            await released.wait()
    except Exception as error:
        if ready.done():
            cause = Cause.of(error).loggable
            logging.getLogger("parl").warning("an environment failed to close: %s", cause)
        return error
    return None


@asynccontextmanager
async def _either(manager: Any) -> AsyncIterator[Any]:
    """A blocking one opens and closes in threads."""
    if isinstance(manager, AbstractAsyncContextManager):
        async with manager as environment:
            yield environment
    elif isinstance(manager, AbstractContextManager):
        environment = await in_thread(manager.__enter__)
        try:
            yield environment
        finally:
            await in_thread(lambda: manager.__exit__(None, None, None))
    else:
        raise TypeError(f"its function gave a {type(manager).__name__}, not a context manager")


async def _outlast(holder: asyncio.Task[Any], seconds: float) -> None:
    """Wait for the clean-up through any cancellation, which is then passed on."""
    loop, cancellation = asyncio.get_running_loop(), None
    end = loop.time() + seconds
    while not holder.done() and loop.time() < end:
        try:
            await asyncio.wait([holder], timeout=end - loop.time())
        except asyncio.CancelledError as error:
            cancellation = error
    if seconds and not holder.done():
        logging.getLogger("parl").warning("an environment did not close in %g seconds", seconds)
    if cancellation:
        raise cancellation
