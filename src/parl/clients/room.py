"""The limit on the requests in flight to one server, shared so that no question blocks another."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar

LEAST_PATIENCE_SECONDS = 3.0
_TIMES_THE_USUAL = 4
_HANGING_SECONDS = 60.0
_shares: ContextVar[dict["Room", asyncio.Semaphore]] = ContextVar("shares")


@contextmanager
def own_share() -> Iterator[None]:
    """For one of several callers' questions. Without it, all requests are one caller's."""
    outer = _shares.set({})
    try:
        yield
    finally:
        _shares.reset(outer)


class Room:
    """A request that is overdue, or that pauses between tries, holds up only its own caller."""

    def __init__(self, places: int) -> None:
        self._places, self._free = places, asyncio.Semaphore(places)
        self._usual_share = {self: asyncio.Semaphore(places)}
        self._sent: list[float] = []
        self._reply_seconds: deque[float] = deque(maxlen=64)
        self._quiet_until = 0.0

    @property
    def share(self) -> asyncio.Semaphore:
        """The caller's own limit. A request holds it over all its tries."""
        return _shares.get(self._usual_share).setdefault(self, asyncio.Semaphore(self._places))

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        """For one try."""
        await self._free.acquire()
        with ExitStack() as held:
            held.callback(self._free.release)
            while (wait := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            overdue = asyncio.get_running_loop().call_later(self._patience, held.close)
            self._sent.append(sent := time.monotonic())
            try:
                yield
            finally:
                overdue.cancel()
                self._sent.remove(sent)

    def note_reply(self, seconds: float) -> None:
        self._reply_seconds.append(seconds)

    def keep_quiet(self, seconds: float) -> None:
        """A server's wish to be left alone holds for every request, not only the one it told."""
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)

    @property
    def is_quiet(self) -> bool:
        return self._quiet_until > time.monotonic()

    @property
    def hanging(self) -> int:
        """The overdue requests. A few may only be long turns, so those count after a minute."""
        now, patience = time.monotonic(), self._patience
        waits = [now - sent for sent in self._sent if now - sent >= patience]
        is_all = len(waits) >= self._places
        return len(waits) if is_all else sum(wait > _HANGING_SECONDS for wait in waits)

    @property
    def _patience(self) -> float:
        usual = statistics.median(self._reply_seconds or [0])
        return max(LEAST_PATIENCE_SECONDS, _TIMES_THE_USUAL * usual)
