"""Frozen sub-agents in processes of their own, which all rollout workers share."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

from parl.chat.codec import ChatCodec
from parl.chat.token_chat import TokenChat
from parl.config.agents import AgentSettings
from parl.config.context import RunContext
from parl.episode import Transcript, Turn
from parl.errors import Outage
from parl.rollout.engine_pool import EnginePool
from parl.swarm.engine import Completion, Sampling
from parl.swarm.tools import Tool
from parl.train.cluster.actors import Died, RayActor


class FrozenEngines:
    """An engine lasts until another agent takes over and its own turns are done, cache and all."""

    def __init__(
        self, engines: EnginePool, agents: Iterable[AgentSettings], keeps_all: bool = False
    ) -> None:
        self._factories = {agent: engines.frozen(agent) for agent in agents}
        self._in_use: WeakValueDictionary[AgentSettings, Any] = WeakValueDictionary()
        # A choice of workers uses them all at once.
        self._latest: dict[AgentSettings | None, Any] = {}
        self._keeps_all = keeps_all

    def of(self, agent: AgentSettings) -> Any:
        engine = self._in_use[agent] = self._in_use.get(agent) or self._factories[agent]()
        self._latest[agent if self._keeps_all else None] = engine
        return engine


class PoolMember:
    """Takes ids and gives ids. The sub-agents' tools run in the rollout workers."""

    def __init__(self, run: RunContext) -> None:
        self._agents = [agent for agent in run.settings.frozen_agents if not agent.endpoint]
        self._engines = FrozenEngines(EnginePool.of(run), self._agents, bool(run.settings.worker))

    def describe(self) -> list[tuple[AgentSettings, ChatCodec, int]]:
        chats = {agent: self._engines.of(agent) for agent in self._agents}
        return [(agent, chat.codec, chat.engine.context_length) for agent, chat in chats.items()]

    async def complete(
        self, agent: AgentSettings, ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        chat: TokenChat = self._engines.of(agent)
        return await chat.engine.complete(ids, stop_ids, sampling)


@dataclass
class Pool:
    """A chat engine. An assignment's turns all go to one member, which has its context cached."""

    members: list[RayActor]
    agent: AgentSettings
    codec: ChatCodec
    context_length: int

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        place = crc32(transcript.prompt.encode(errors="replace"))
        while self.members:
            member = self.members[place % len(self.members)]
            chat = TokenChat(_OnMember(member, self.agent, self.context_length), self.codec)
            try:
                return await chat.next_turn(transcript, tools, sampling)
            except Died:
                if member in self.members:
                    self.members.remove(member)
                    logging.getLogger("parl").warning("%s has died", member.name)
        raise Outage("all sub-agent workers have died")


@dataclass(frozen=True)
class _OnMember:
    member: RayActor
    agent: AgentSettings
    context_length: int

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        request = self.agent, prompt_ids, stop_ids, sampling
        completion: Completion = await self.member.call("complete", *request)
        return completion
