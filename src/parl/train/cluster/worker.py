"""What runs in a rollout worker: the episode loop, the tools and the score."""

import asyncio
from collections.abc import Sequence
from functools import cache

from parl.engines.chat_codec import ChatCodec
from parl.engines.served import ServerEngine
from parl.engines.token_chat import TokenChat
from parl.errors import ParlError
from parl.remote import client
from parl.train.cluster.actors import RESUME
from parl.train.cluster.pool import FrozenEngines, Pool
from parl.train.cluster.weights import Release, install
from parl.train.equipment import family_of
from parl.train.heap import release_freed_memory
from parl.train.players import Player, Players, local_player
from parl.train.recipe import Plan
from parl.train.sampling import Group, Job, arenas
from parl.train.settings import AgentSettings


class Worker:
    """Its engines last, so that jobs which arrive one by one are batched together."""

    def __init__(
        self, plan: Plan, pools: Sequence[Pool], served: tuple[ChatCodec, int] | None
    ) -> None:
        """`served` is the codec and the context length of a policy on a token server."""
        settings, players = plan.settings, Players.of(plan)
        if served:
            self._server = ServerEngine(players.token_server(), served[1])
            self._player: Player = lambda: TokenChat(self._server, served[0])
        else:
            self._model = players.new_policy()
            self._player = cache(local_player(self._model, settings))

        pooled = {pool.agent: pool for pool in pools}
        own = set() if settings.subagent.shares_policy else settings.subagents - set(pooled)
        frozen = FrozenEngines(players, own)

        def player_of(agent: AgentSettings) -> Player:
            if settings.subagent.shares_policy:
                return self._player
            return lambda: pooled.get(agent) or frozen.of(agent)

        self._arena_at = arenas(settings, family_of(plan), player_of)
        self._room = asyncio.Semaphore(settings.sampler.max_sequences)
        self._version = -1
        self._updating = asyncio.Lock()

    async def play(self, job: Job, release: Release) -> Group:
        async with self._updating:
            if release.version > self._version:
                await self._take(release)
        arena = self._arena_at(job.update)
        return await job.play(arena, job.swarm(arena, self._player), self._room)

    async def _take(self, release: Release) -> None:
        if release.weights:
            try:
                weights = await release.weights
            except client.current().ray.exceptions.RayError:
                raise ParlError(f"the learner that had the weights has died. {RESUME}") from None
            install(self._model, weights, release.version)
        else:
            self._server.server.adapter = release.adapter
            self._server.version = release.version
        self._version = release.version
        release_freed_memory()
