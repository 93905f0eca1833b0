"""The one place that admits paid calls and adds up what they cost."""

import asyncio
import json
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from parl.errors import Halt
from parl.files import atomic
from parl.spending.settings import PaidToolSettings

_ROUNDING = 1e-9


@dataclass
class _Account:
    calls: int = 0
    cost: float = 0.0
    last_call: float = 0.0  # seconds since 1970
    held: int = 0  # places under its rate


class Ledger:
    """With a `path`, its totals outlast the process."""

    def __init__(self, cap: float = 0.0, path: Path | None = None) -> None:
        self._cap, self._path = cap, path
        self._rooms: dict[tuple[Any, str], asyncio.Semaphore] = {}
        self._open: dict[int, tuple[str, asyncio.Semaphore, float, asyncio.TimerHandle]] = {}
        self._tickets = count(1)

    @cached_property
    def _accounts(self) -> dict[str, _Account]:
        """Read at first use, by when the run's folder has been claimed."""
        return _read(self._path) if self._path else {}

    @property
    def spent(self) -> float:
        return sum(account.cost for account in self._accounts.values())

    async def begin(self, name: str, settings: PaidToolSettings, seconds: float) -> int:
        """Wait for room, and pay. A ticket that nobody ends within `seconds` ends by itself.

        A call holds its room until a whole window after it has *ended*. However late a request
        leaves or arrives, the service then never sees more than the rate in one window.
        """
        self._refuse_over(settings.price)
        if not settings.rate:
            await self.charge(name, settings.price)
            return 0
        room, ticket = self._room(name, settings), next(self._tickets)
        await room.acquire()
        self._accounts[name].held += 1
        try:
            self._refuse_over(settings.price)
            await self.charge(name, settings.price)
        except Halt:
            self._free_after(0, self._accounts[name], room)
            raise
        deadline = asyncio.get_running_loop().call_later(seconds, self._end, ticket)
        self._open[ticket] = name, room, settings.rate_seconds, deadline
        return ticket

    async def end(self, ticket: int) -> None:
        self._end(ticket)

    async def check(self) -> None:
        """Before a call whose cost is known only afterwards."""
        self._refuse_over(2 * _ROUNDING)

    async def charge(self, name: str, cost: float) -> None:
        account = self._accounts.setdefault(name, _Account())
        account.calls += 1
        account.cost += cost
        account.last_call = time.time()
        self._write()

    def _refuse_over(self, price: float) -> None:
        if price and self._cap and self.spent + price > self._cap + _ROUNDING:
            advice = "add --resume with" if self._path else "set"
            raise Halt(
                f"the spending cap of {self._cap:g} is reached, with {self.spent:.6g} spent; "
                f"to go on, {advice} a higher spending.cap"
            )

    def _room(self, name: str, settings: PaidToolSettings) -> asyncio.Semaphore:
        """The places that an earlier process or event loop held come free after their window."""
        key = asyncio.get_running_loop(), name
        if key not in self._rooms:
            account = self._accounts.setdefault(name, _Account())
            wait = settings.rate_seconds - max(time.time() - account.last_call, 0)
            account.held = min(account.held, settings.rate) if wait > 0 else 0
            self._rooms[key] = asyncio.Semaphore(settings.rate - account.held)
            for _ in range(account.held):
                self._free_after(wait, account, self._rooms[key])
        return self._rooms[key]

    def _end(self, ticket: int) -> None:
        if ticket in self._open:
            name, room, window, deadline = self._open.pop(ticket)
            deadline.cancel()
            self._free_after(window, self._accounts[name], room)
            self._accounts[name].last_call = time.time()
            self._write()

    def _free_after(self, seconds: float, account: _Account, room: asyncio.Semaphore) -> None:
        def free() -> None:
            account.held -= 1
            room.release()

        asyncio.get_running_loop().call_later(seconds, free)

    def _write(self) -> None:
        if not self._path:
            return
        accounts = {name: asdict(account) for name, account in self._accounts.items()}
        text = json.dumps({"spent": self.spent, "accounts": accounts}, indent=2)
        try:
            with atomic.new_file(self._path, durable=False, shared=False) as file:
                file.write(text.encode())
        except OSError as error:
            raise Halt(f"cannot record spending in {self._path}: {error.strerror}") from None


def _read(path: Path) -> dict[str, _Account]:
    if not path.exists():
        return {}
    try:
        saved = json.loads(path.read_bytes())["accounts"]
        return {
            name: _Account(
                int(kept["calls"]), float(kept["cost"]), float(kept["last_call"]), int(kept["held"])
            )
            for name, kept in saved.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Halt(f"{path} is damaged; move it away to count from nothing") from None
