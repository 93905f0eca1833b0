"""What tools read that may change while a swarm serves: its documents.

A user's question sees them as they were when it came, from start to end. Training and evaluation
never ask for a later state, so they keep the first.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from parl.swarm.threads import start_thread

State = TypeVar("State")
States = dict["Changing[Any]", Any]
# After this, an update goes on in the background and questions get the state before it.
_PATIENCE_SECONDS = 5.0
# If it takes so long to find that nothing has changed, the next look is put off.
_SLOW_SECONDS, _REST_SECONDS = 1.0, 10.0
_held: ContextVar[States] = ContextVar("held")


class Changing(ABC, Generic[State]):
    """A tool that reads one has it as its `collection`."""

    def __init__(self) -> None:
        self._state: State | None = None
        self._update: Future[State] | None = None
        self._lock, self._started, self._rests_until = threading.Lock(), 0.0, 0.0

    @abstractmethod
    def _after(self, earlier: State | None) -> State:
        """The present state, which is `earlier` itself if nothing has changed. It may block."""

    def open(self) -> State:
        """Reads it now, so that a fault shows at once and no question has to wait."""
        if self._state is None:
            self._state = self._after(None)
        return self._state

    @property
    def state(self) -> State:
        state: State = _held.get({}).get(self) or self.open()
        return state

    async def latest(self) -> State:
        """Looks for changes in a thread, which questions that come meanwhile share."""
        with self._lock:
            if not self._update or self._update.done():
                if self._state is not None and time.monotonic() < self._rests_until:
                    return self._state
                self._started, self._update = time.monotonic(), start_thread(self._updated)
            update, left = self._update, self._started + _PATIENCE_SECONDS - time.monotonic()
        waiting = asyncio.wrap_future(update)
        waiting.add_done_callback(asyncio.Future.exception)  # or asyncio would log a failure
        await asyncio.wait([waiting], timeout=None if self._state is None else max(left, 0))
        return update.result() if update.done() else self.open()

    def _updated(self) -> State:
        earlier = self._state
        self._state = state = self._after(earlier)
        if state is earlier and time.monotonic() - self._started > _SLOW_SECONDS:
            self._rests_until = time.monotonic() + _REST_SECONDS
        return state


async def latest_states(tools: Iterable[object]) -> States:
    read = (getattr(tool, "collection", None) for tool in tools)
    changing = list({own for own in read if isinstance(own, Changing)})
    states = await asyncio.gather(*(own.latest() for own in changing))
    return dict(zip(changing, states, strict=True))


@contextmanager
def holding(states: States) -> Iterator[None]:
    """Within this, and in the tasks started from it, tools read these states."""
    outer = _held.set(states)
    try:
        yield
    finally:
        _held.reset(outer)
