"""Identical deterministic requests, computed once."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class SingleFlight(Generic[Result]):
    """Shares work that is under way, and remembers the latest results. Failures are forgotten."""

    def __init__(self, remember: int) -> None:
        self._remember = remember
        self._results: OrderedDict[Hashable, Result] = OrderedDict()
        self._tasks: dict[Hashable, asyncio.Task[Result]] = {}
        self._waiters: Counter[Hashable] = Counter()

    async def get(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key]
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
        self._waiters[key] += 1
        try:
            # Shielded, so that one waiter's deadline does not cancel the others' result.
            result = await asyncio.shield(self._tasks[key])
        finally:
            self._waiters[key] -= 1
            if not self._waiters[key]:
                del self._waiters[key]
                self._tasks.pop(key).cancel()
        self._results[key] = result
        if len(self._results) > self._remember:
            self._results.popitem(last=False)
        return result
