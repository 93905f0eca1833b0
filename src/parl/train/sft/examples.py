"""Demonstrations, made by running a family's scripts through the real episode loop."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from random import Random

from parl.config.settings import Settings
from parl.episode import StopReason, Transcript
from parl.errors import ParlError
from parl.rollout.assembly import assemble, single_of
from parl.rollout.task_episode import run_task
from parl.swarm.call_format import with_tools, write_results
from parl.swarm.event_loop import run_to_end
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.thinking import thinking_block
from parl.swarm.tools import Tool
from parl.tasks.family import Demonstration, TaskFamily

_MAX_SCRIPT_STEPS = 1000


@dataclass(frozen=True)
class SFTExample:
    """One agent's conversation, with its calls in parl's own format, and the tools it had."""

    transcript: Transcript
    tools: Sequence[Tool]
    turns_taught: Container[int] | None = None  # None is all
    given: int = 0  # the first turns, which came with a program's prompt


# Draws the examples of so many episodes, given the share of the warm start that is done.
SFTDataset = Callable[[Random, int, float], list[SFTExample]]


def scripted_dataset(family: TaskFamily, settings: Settings) -> SFTDataset:
    demonstration = family.demonstration
    if demonstration is None:
        raise ParlError("a warm start needs tasks.demonstration, or teacher.endpoint")
    # A script may take more steps than an episode, but one that never ends must be noticed.
    lifted = settings.budget.lifted().model_copy(update={"subagent_steps": _MAX_SCRIPT_STEPS})

    async def perform(shown: Demonstration) -> list[SFTExample]:
        scripts = shown.orchestrator, shown.subagent or shown.orchestrator
        offered = family if shown.with_tools else replace(family, tools=())
        for name in shown.workers.keys() - settings.agent_workers.keys():
            raise ParlError(f"a demonstration has a script for {name!r}: add [worker.{name}]")
        workers = {name: ScriptedEngine(script) for name, script in shown.workers.items()}
        swarm = assemble(settings, offered, *map(ScriptedEngine, scripts), workers=workers)
        if shown.is_single:
            swarm = single_of(settings, swarm)
        elif not shown.subagent:
            swarm = replace(swarm, subagent=None)
        budget = lifted.model_copy(update={"critical_steps": shown.steps or _MAX_SCRIPT_STEPS})
        swarm = replace(swarm, budget=budget, gate=shown.gate)
        async with run_task(swarm, family, shown.task) as (top, _):
            own = SFTExample(top, swarm.tools, shown.turns_taught)
        ended = [
            (agent, tools)
            for agent, tools in swarm.offered(top)
            if agent.stop_reason is not StopReason.CANCELLED
        ]
        taught = [SFTExample(*pair) for pair in ended[1:][: shown.subagents_taught]]
        if shown.disguise:
            for example in (own, *taught):
                _rewrite(example.transcript, shown.disguise)
        return [own, *taught]

    async def perform_all(demonstrations: list[Demonstration]) -> list[SFTExample]:
        return [example for shown in demonstrations for example in await perform(shown)]

    def draw(rng: Random, episodes: int, progress: float) -> list[SFTExample]:
        examples = run_to_end(perform_all([demonstration(rng, progress) for _ in range(episodes)]))
        for example in examples:
            _check(example)
        return examples

    return draw


def texts_of(dataset: SFTDataset, rng: Random, episodes: int) -> list[str]:
    """Every message of many demonstrations, to train a tokenizer on."""
    texts: list[str] = []
    for example in dataset(rng, episodes, 1.0):
        agent = example.transcript
        texts += [with_tools(agent.system_prompt, example.tools), agent.prompt]
        for turn in agent.turns:
            thought = turn.reasoning and thinking_block(turn.reasoning)
            texts += filter(None, [thought, turn.text, write_results(turn.calls)])
    return texts


def _rewrite(agent: Transcript, rewritten: Callable[[str], str]) -> None:
    """All that a model reads or writes of the conversation, but for its instructions."""
    agent.prompt = rewritten(agent.prompt)
    for turn in agent.turns:
        turn.text = rewritten(turn.text)
        for call in turn.calls:
            call.result = call.result and rewritten(call.result)


def _check(example: SFTExample) -> None:
    """A tool may fail in a demonstration, but a call that no tool could take is a mistake."""
    agent, tools = example.transcript, {tool.name: tool for tool in example.tools}
    wrong = [
        call.result
        for call in agent.calls
        if call.failed and not (call.name in tools and tools[call.name].takes(call.arguments))
    ]
    if wrong or agent.stop_reason is not StopReason.ANSWERED:
        cause = wrong[0] if wrong else agent.error or agent.stop_reason
        raise ParlError(f"the demonstration of {agent.prompt!r} failed: {cause}")
