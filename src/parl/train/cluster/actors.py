"""Our own objects in Ray actors, called with `await`. Unlike users', their calls may overlap."""

import asyncio
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl.errors import Halt, Outage, ParlError
from parl.remote import client, wire
from parl.remote.exceptions import RemoteError
from parl.remote.host import settle_in
from parl.remote.slots import Slot
from parl.swarm.engine import ContextFull
from parl.swarm.event_loop import in_background

RESUME = "The checkpoints are intact; add --resume to go on."
# Ray queues calls past this. The callers have limits of their own.
_CALLS_AT_ONCE = 100_000
_START_SECONDS = 300


class Died(RemoteError):
    """An actor's process or its node is gone."""


class RayActor:
    """It ends when the process that started it calls `stop`. Copies may only call it."""

    def __init__(self, name: str, handle: Any, slot: Slot | None = None) -> None:
        self.name = name
        self._handle = handle
        self._slot = slot

    @classmethod
    def start(cls, name: str, cpus: int, gpus: float) -> "RayActor":
        """One that needs no CPU takes no slot."""
        setting = name, list(sys.path), Path.cwd(), max(cpus, 1)
        # The class's name is what `ps` and Ray's logs show.
        shell = type(name.title().replace(" ", "").replace("-", ""), (_Shell,), {})
        if not cpus:
            options = {"num_cpus": 0, "max_concurrency": _CALLS_AT_ONCE}
            return cls(name, client.current().ray.remote(shell).options(**options).remote(*setting))
        slot = Slot(name, cpus, gpus)
        return cls(name, slot.start(shell, *setting, max_concurrency=_CALLS_AT_ONCE), slot)

    def __reduce__(self) -> tuple[Any, ...]:
        return RayActor, (self.name, self._handle)

    async def build(self, make: Callable[..., Any], *args: Any) -> None:
        packed = wire.pack((make, args), "a tool, the score or the tasks")
        try:
            await asyncio.wait_for(self.ping(), _START_SECONDS)
        except TimeoutError:
            raise Died(f"{self.name} did not start; its node may be gone") from None
        await self._reply(self._handle.build.remote(packed))

    async def ping(self) -> None:
        await self._reply(self._handle.ping.remote())

    async def call(self, method: str, *args: Any) -> Any:
        # Ray pickles these itself, so that it keeps count of the references to weights in them.
        return await self._reply(self._handle.call.remote(method, args))

    def stop(self) -> None:
        if self._slot:
            self._slot.release()
        else:
            client.current().ray.kill(self._handle)

    async def _reply(self, pending: Any) -> Any:
        ray = client.current().ray
        try:
            reply = await pending
        except asyncio.CancelledError:
            ray.cancel(pending)  # or a turn past its deadline would still be sampled
            raise
        except ray.exceptions.RayTaskError as error:
            raise RemoteError(f"a call could not be passed to {self.name}:\n{error}") from None
        except ray.exceptions.RayError as error:
            raise Died(f"{self.name} has died:\n{error}") from None
        if isinstance(reply, _Raised):
            raise reply.error
        return reply


@dataclass(frozen=True)
class _Raised:
    """Returned, because Ray prints a raised error that nobody has come for."""

    error: Exception


class _Shell:
    """Sets the process up like the driver's, before it imports torch or any of the user's code."""

    def __init__(self, name: str, import_paths: list[str], folder: Path, threads: int) -> None:
        settle_in(import_paths)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        if folder.is_dir():
            os.chdir(folder)
        self._name = name
        self._object: Any = None

    async def ping(self) -> None:
        pass

    async def build(self, packed: wire.Packed) -> _Raised | None:
        try:
            make, args = wire.unpack(packed, "a tool, the score or the tasks")
            self._object = make(*args)
        except Exception as error:
            return self._raised(error)
        return None

    async def call(self, method: str, args: tuple[Any, ...]) -> Any:
        try:
            result = getattr(self._object, method)(*args)
            if inspect.iscoroutine(result):  # on the loop that the tools' connections belong to
                return await asyncio.wrap_future(in_background(result))
        except Exception as error:
            return self._raised(error)
        return result

    def _raised(self, error: Exception) -> _Raised:
        for kind in (ContextFull, Outage, Halt, ParlError):
            if isinstance(error, kind):
                return _Raised(kind(str(error)))
        return _Raised(RemoteError(wire.Failure.of(error, self._name).message))
