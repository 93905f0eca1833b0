"""Sampling a learning model on a server, and keeping the server up to date."""

import asyncio
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from parl.clients.client import Refused
from parl.clients.token_servers import TokenServer, WeightsLost
from parl.errors import Outage
from parl.swarm.engine import Completion, ContextFull, Sampling


class SavableModel(Protocol):
    context_length: int
    version: int

    def save_pretrained(self, directory: Path) -> None: ...


class WeightSync:
    """Gives a server new weights, in a folder that it must see under the same path."""

    def __init__(self, server: TokenServer, directory: Path, staleness: int = 0) -> None:
        """So many older adapters stay, for the episodes that are still sampling from them."""
        self.server = server
        self._directory = directory.resolve()
        self._staleness = staleness
        self._loaded: deque[Path] = deque()

    def saved(self, save: Callable[[Path], None]) -> Path:
        # Servers key their caches by name, and a resumed run counts its versions from 0 again.
        weights = self._directory / f"parl-{uuid.uuid4().hex}"
        save(weights)
        return weights

    async def serve(self, weights: Path) -> None:
        await self._release(keep=self._staleness)
        try:
            await self.server.serve(weights)
        finally:  # a server can load them, and then fail a check
            self._loaded += [weights] * (self.server.weights_name == weights.name)
        for older in set(self._directory.iterdir()) - set(self._loaded):
            shutil.rmtree(older)

    async def _release(self, keep: int) -> None:
        while len(self._loaded) > keep:
            await self.server.release(self._loaded.popleft().name)

    async def close(self) -> None:
        with suppress(Outage):
            await self._release(keep=0)
        shutil.rmtree(self._directory, ignore_errors=True)


@dataclass
class ServerEngine:
    """Samples whatever weights the server has, which its owner says are of `version`."""

    server: TokenServer
    context_length: int
    version: int = -1

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        version = self.version
        try:
            return Completion(*await self.server.sample(prompt_ids, stop_ids, sampling), version)
        except Refused as refusal:
            if refusal.is_about_length:  # the server's context is shorter than the model's
                raise ContextFull from None
            raise


class SyncedServerEngine(ServerEngine):
    """Hands the model's weights over whenever they have changed, or the server has lost them."""

    def __init__(self, model: SavableModel, weight_sync: WeightSync) -> None:
        super().__init__(weight_sync.server, model.context_length)
        self._model = model
        self._weight_sync = weight_sync
        self._failure: Exception | None = None
        self._updating = asyncio.Lock()

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        name = await self._synced()
        try:
            return await super().complete(prompt_ids, stop_ids, sampling)
        except WeightsLost:
            await self._synced(lost=name)
            return await super().complete(prompt_ids, stop_ids, sampling)

    async def _synced(self, lost: str | None = None) -> str | None:
        """The name of the server's weights. Of all who found some `lost`, the first sends them."""
        async with self._updating:
            if self._failure:  # so that the waiting episodes do not each save and try again
                raise self._failure
            if self.version != self._model.version or self.server.weights_name == lost:
                await self._update()
            return self.server.weights_name

    async def _update(self) -> None:
        try:
            await self._weight_sync.serve(self._weight_sync.saved(self._model.save_pretrained))
        except Exception as error:
            self._failure = error
            raise
        self.version = self._model.version
