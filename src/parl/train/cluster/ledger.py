"""A run's ledger in an actor of its own, so that rates and the cap hold across all workers."""

from dataclasses import dataclass
from typing import Any

from parl.spending.settings import PaidToolSettings
from parl.swarm.engine import Halt
from parl.train.cluster.actors import RESUME, Actor, Died


@dataclass(frozen=True)
class RemoteLedger:
    actor: Actor

    async def begin(self, name: str, terms: PaidToolSettings, seconds: float) -> int:
        return int(await self._call("begin", name, terms, seconds))

    async def end(self, ticket: int) -> None:
        await self._call("end", ticket)

    async def check(self) -> None:
        await self._call("check")

    async def charge(self, name: str, cost: float) -> None:
        await self._call("charge", name, cost)

    async def _call(self, method: str, *args: Any) -> Any:
        try:
            return await self.actor.call(method, *args)
        except Died:
            raise Halt(f"the ledger has died, and nothing is bought without it. {RESUME}") from None
