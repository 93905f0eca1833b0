"""A run's ledger in an actor of its own, so that rates and the cap hold across all workers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from parl.errors import Halt
from parl.train.cluster.actors import RESUME, Died, RayActor


@dataclass(frozen=True)
class RemoteLedger:
    """Passes each call of a `Ledger`'s async methods on to the actor."""

    actor: RayActor

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):  # such as pickle's hooks
            raise AttributeError(method)
        return partial(self._call, method)

    async def _call(self, method: str, *args: Any) -> Any:
        try:
            return await self.actor.call(method, *args)
        except Died:
            raise Halt(f"the ledger has died, and nothing is bought without it. {RESUME}") from None
