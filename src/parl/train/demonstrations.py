"""Demonstrations, made by running a family's scripts through the real episode loop."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from random import Random

from parl.episode import StopReason, Transcript
from parl.errors import ParlError
from parl.swarm.call_format import with_tools, write_results
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import Role
from parl.swarm.scripted import Script, ScriptedEngine
from parl.swarm.thinking import thinking_block
from parl.swarm.tools import Tool
from parl.tasks.family import Demonstration, TaskFamily
from parl.train.settings import Settings
from parl.train.swarms import single_of, swarm_of

_TOKENIZER_EPISODES = 2000
_MAX_SCRIPT_STEPS = 1000


@dataclass(frozen=True)
class Lesson:
    """One agent's conversation, with its calls in parl's own format, and the tools it had."""

    transcript: Transcript
    tools: Sequence[Tool]
    turns_taught: Container[int] | None = None  # None is all


# Draws the lessons of so many episodes, given the share of the warm start that is done.
Syllabus = Callable[[Random, int, float], list[Lesson]]


def scripted_syllabus(family: TaskFamily, settings: Settings) -> Syllabus:
    demonstration = family.demonstration
    if demonstration is None:
        raise ParlError("a warm start needs tasks.demonstration, or teacher.endpoint")
    # A script may take more steps than an episode, but one that never ends must be noticed.
    steps = dict.fromkeys(("critical_steps", "subagent_steps"), _MAX_SCRIPT_STEPS)
    lifted = settings.budget.lifted().model_copy(update=steps)

    def role(script: Script, tools: Sequence[Tool]) -> Role:
        return Role(ScriptedEngine(script), tools, calls_per_turn=family.calls_per_turn)

    async def play(shown: Demonstration) -> list[Lesson]:
        tools = family.tools if shown.with_tools else ()
        subagent = role(shown.subagent or shown.orchestrator, family.subagent_tools)
        swarm = swarm_of(settings, family.system_prompt, role(shown.orchestrator, tools), subagent)
        if shown.is_single:
            swarm = single_of(settings, swarm)
        elif not shown.subagent:
            swarm = replace(swarm, subagent=None)
        swarm = replace(swarm, budget=lifted, gate=shown.gate)
        top = await swarm.run(shown.task.question, context=family.context_of(shown.task))
        own = Lesson(top, swarm.tools, shown.turns_taught)
        taught = top.subagents[: shown.subagents_taught]
        return [own, *(Lesson(agent, family.subagent_tools) for agent in taught)]

    async def play_all(demonstrations: list[Demonstration]) -> list[Lesson]:
        return [lesson for shown in demonstrations for lesson in await play(shown)]

    def draw(rng: Random, episodes: int, progress: float) -> list[Lesson]:
        lessons = run_to_end(play_all([demonstration(rng, progress) for _ in range(episodes)]))
        for lesson in lessons:
            _check(lesson)
        return lessons

    return draw


def texts_of(syllabus: Syllabus, rng: Random) -> list[str]:
    """Every message of many demonstrations, to train a tokenizer on."""
    texts: list[str] = []
    for lesson in syllabus(rng, _TOKENIZER_EPISODES, 1.0):
        agent = lesson.transcript
        texts += [with_tools(agent.system_prompt, lesson.tools), agent.prompt]
        for turn in agent.turns:
            thought = turn.reasoning and thinking_block(turn.reasoning)
            texts += filter(None, [thought, turn.text, write_results(turn.calls)])
    return texts


def _check(lesson: Lesson) -> None:
    """A tool may fail in a demonstration, but a call that no tool could take is a mistake."""
    agent, tools = lesson.transcript, {tool.name: tool for tool in lesson.tools}
    wrong = [
        call.result
        for call in agent.calls
        if call.failed and not (call.name in tools and tools[call.name].takes(call.arguments))
    ]
    if wrong or agent.stop_reason is not StopReason.ANSWERED:
        cause = wrong[0] if wrong else agent.error or agent.stop_reason
        raise ParlError(f"the demonstration of {agent.prompt!r} failed: {cause}")
