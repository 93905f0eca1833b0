"""What runs in a rollout worker: the episode loop, the tools and the score."""

import asyncio
from collections.abc import Sequence
from functools import cache

from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat
from parl.clients.server_engine import ServerEngine
from parl.config.agents import AgentSettings
from parl.config.context import RunContext
from parl.episode import Episode
from parl.errors import ParlError
from parl.models.heap import release_freed_memory
from parl.remote import client
from parl.rollout.engine_pool import EngineFactory, EnginePool, local_factory, shares_server
from parl.rollout.family import family_of
from parl.rollout.groups import RolloutRequest
from parl.rollout.sampling import runners_by_update, sample_group, swarm_for
from parl.train.cluster.actors import RESUME
from parl.train.cluster.pool import FrozenEngines, Pool
from parl.train.cluster.weights import WeightsRef, install


class Worker:
    """Its engines last, so that requests which arrive one by one are batched together."""

    def __init__(
        self, run: RunContext, pools: Sequence[Pool], served: tuple[ChatCodec, int] | None
    ) -> None:
        """`served` is the codec and the context length of a policy on a token server."""
        settings, engines = run.settings, EnginePool.of(run)
        if served:
            self._server = ServerEngine(engines.token_server(), served[1])
            self._factory: EngineFactory = lambda: TokenChat(self._server, served[0])
        else:
            self._model = engines.new_policy()
            self._factory = cache(local_factory(self._model, settings))

        pooled = {pool.agent: pool for pool in pools}
        own = set() if settings.subagent.shares_policy else settings.frozen_agents - set(pooled)
        on_server = {agent for agent in own if shares_server(agent, settings)}
        frozen = FrozenEngines(engines, own - on_server, bool(settings.worker))

        def load(agent: AgentSettings) -> EngineFactory:
            if settings.subagent.shares_policy:
                return self._factory
            if served and agent in on_server:
                return engines.base_on_server(agent, *served)
            return lambda: pooled.get(agent) or frozen.of(agent)

        self._runner_at = runners_by_update(settings, family_of(run), load)
        self._room = asyncio.Semaphore(settings.sampler.max_sequences)
        self._version = -1
        self._updating = asyncio.Lock()

    async def run(self, request: RolloutRequest, ref: WeightsRef) -> list[Episode]:
        async with self._updating:
            if ref.version > self._version:
                await self._take(ref)
        runner = self._runner_at(request.update)
        swarm = swarm_for(request, runner, self._factory)
        return await sample_group(request, runner, swarm, self._room)

    async def _take(self, ref: WeightsRef) -> None:
        if ref.weights:
            try:
                weights = await ref.weights
            except client.current().ray.exceptions.RayError:
                raise ParlError(f"the learner that had the weights has died. {RESUME}") from None
            install(self._model, weights, ref.version)
        else:
            self._server.server.weights_name = ref.name
            self._server.version = ref.version
        self._version = ref.version
        release_freed_memory()
