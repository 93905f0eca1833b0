"""Demonstrations, made by running a family's scripts through the real episode loop."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from parl.episode import StopReason, Transcript, Turn
from parl.errors import ParlError
from parl.swarm.budget import UNLIMITED
from parl.swarm.call_format import with_tools, write_results
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.loop import Role, Swarm
from parl.swarm.scripted import Script, ScriptedEngine
from parl.swarm.tools import Tool
from parl.tasks.family import Demonstration, TaskFamily

_TOKENIZER_EPISODES = 2000


def demonstrate(
    family: TaskFamily,
    rng: Random,
    episodes: int,
    progress: float,
    wrap: Callable[[ChatEngine], ChatEngine],
) -> list[Transcript]:
    """The transcripts of all agents in so many episodes. Each script's engine goes in `wrap`."""
    if family.demonstration is None:
        raise ParlError("the task family has no demonstrations, so there can be no warm start")
    demonstrations = [family.demonstration(rng, progress) for _ in range(episodes)]

    def role(script: Script) -> Role:
        engine = wrap(ScriptedEngine(script))
        return Role(engine, family.tools, calls_per_turn=family.calls_per_turn, trainable=True)

    async def play(demonstration: Demonstration) -> list[Transcript]:
        subagent = role(demonstration.subagent) if demonstration.subagent else None
        swarm = Swarm(role(demonstration.orchestrator), subagent, UNLIMITED, family.system_prompt)
        orchestrator = await swarm.run(demonstration.task.question)
        return [orchestrator, *orchestrator.subagents]

    async def play_all() -> list[Transcript]:
        return [agent for demonstration in demonstrations for agent in await play(demonstration)]

    transcripts = asyncio.run(play_all())
    for transcript in transcripts:
        if transcript.stop_reason is not StopReason.ANSWERED:
            cause = transcript.error or transcript.stop_reason
            raise ParlError(f"the demonstration of {transcript.prompt!r} failed: {cause}")
    return transcripts


def demonstration_texts(family: TaskFamily, rng: Random) -> list[str]:
    """Every message of many demonstrations, to train a tokenizer on."""
    texts: list[str] = []
    demonstrate(family, rng, _TOKENIZER_EPISODES, 1.0, lambda engine: _Recorder(engine, texts))
    return texts


@dataclass(frozen=True)
class _Recorder:
    engine: ChatEngine
    texts: list[str]

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        if transcript.turns:
            self.texts.append(write_results(transcript.turns[-1].calls))
        else:
            self.texts.extend([with_tools(transcript.system_prompt, tools), transcript.prompt])
        turn = await self.engine.next_turn(transcript, tools, sampling)
        self.texts.append(turn.text)
        return turn
