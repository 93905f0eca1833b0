"""Scripted agents, tools and records that several test modules share."""

import asyncio

from parl.episode import Call, Episode, StopReason, Transcript, Turn
from parl.method.reward import Rewarder
from parl.papers import RewardSettings
from parl.swarm.budget import Budget
from parl.swarm.call_format import write_call
from parl.swarm.engine import Completion
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.tools import Tool

CREATE = write_call("create_subagent", name="w", system_prompt="Work.")


async def echo(text: str, wait: float = 0) -> str:
    """Say it back."""
    await asyncio.sleep(wait)
    return text


def assign(*prompts):
    return "".join(write_call("assign_task", agent="w", prompt=prompt) for prompt in prompts)


def says(*texts):
    """An engine that writes these turns, whatever it is told."""

    def script(prompt):
        for text in texts:  # noqa: UP028  (results are sent in, which a tuple cannot take)
            yield text

    return ScriptedEngine(script)


def worker(prompt):
    """Makes a call for each word of its prompt, one a turn."""
    for word in prompt.split():
        yield write_call("echo", text=word)
    yield f"did {prompt}"


def swarm(orchestrator, subagent=None, tools=(echo,), calls_per_turn=None, **budget):
    tools = [Tool(function) for function in tools]
    return AgentLoop(
        Role(orchestrator, tools, calls_per_turn=calls_per_turn, trainable=True),
        Role(subagent or ScriptedEngine(worker), tools, calls_per_turn=calls_per_turn),
        Budget(**budget),
        "Be brief.",
    )


def run(*args, question="Go.", **kwargs):
    return asyncio.run(swarm(*args, **kwargs).run(question))


def results(transcript):
    return [call.result for call in transcript.calls]


class FixedTokens:
    """A token engine that writes the given turns, cut at the limit like a real one."""

    def __init__(self, *turns, context_length=10_000):
        self.turns = list(turns)
        self.context_length = context_length
        self.prompts = []

    async def complete(self, prompt_ids, stop_ids, sampling):
        self.prompts.append(list(prompt_ids))
        ids = self.turns.pop(0)[: sampling.max_tokens]
        return Completion(ids, [-1.0] * len(ids), 0)


def finished_agent(prompt, *look_ups, answer="done", stop_reason=StopReason.ANSWERED):
    turns = [Turn("", [Call("echo", {"text": text}, text)]) for text in look_ups]
    return Transcript("w", "", prompt, [*turns, Turn(answer)], answer, stop_reason)


def delegating_to(*agents):
    first = Turn("", [Call("assign_task", subagent=agent) for agent in agents])
    return Transcript("orchestrator", "", "", [first, Turn("done")], "done", StopReason.ANSWERED)


def scored(transcript, score=1.0, step_budget=10, kind="all", **labels):
    return Episode("t", kind, transcript, score, step_budget=step_budget, **labels)


def rewards(group, progress=0.0, update=1, **settings):
    return [one.total for one in Rewarder(RewardSettings(**settings))(group, progress, update)]
