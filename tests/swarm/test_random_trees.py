"""Seeded random trees with failures and cancellations: budgets hold, and nothing stays open."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from random import Random

import pytest

from parl.episode import StopReason, Turn
from parl.errors import Outage
from parl.report.lanes import lanes_of
from parl.rollout.task_episode import run_task
from parl.swarm.budget import Budget
from parl.swarm.call_format import read_calls, write_call
from parl.swarm.delegation import DELEGATION_TOOLS
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.tools import Environment, Tool
from parl.tasks.family import Task, TaskFamily


async def dawdle(rng):
    for _ in range(rng.randrange(4)):
        await asyncio.sleep(0)


async def work(seed: int, state: Environment[Counter]) -> str:
    await dawdle(rng := Random(seed))
    state["used while closed"] += not state["open"]
    if rng.random() < 0.1:
        raise rng.choice([ValueError("wrong"), Outage("down")])
    return "worked"


class RandomPolicy:
    async def next_turn(self, transcript, tools, sampling):
        await dawdle(rng := Random(sampling.seed))
        if rng.random() < 0.02:
            raise rng.choice([RuntimeError("broken"), Outage("down")])
        task = {"agent": "w", "prompt": "Do {item}"}
        until, cancels = rng.choice(["all", "first"]), rng.random() < 0.4
        calls = [
            write_call("work", seed=rng.randrange(10**6)),
            write_call("assign_task", **task),
            write_call("assign_each", **task, items=list("abc")[: rng.randint(1, 3)]),
            *[write_call("start_task", **task)] * 2,
            *[write_call("wait_for", until=until, cancel_rest=cancels)] * 2,
        ]
        answers = rng.random() < (0.15 if transcript.name == "orchestrator" else 0.5)
        text = "done" if answers else "".join(rng.sample(calls, rng.randint(1, 3)))
        tokens = min(rng.randint(1, 20), sampling.max_tokens)
        return Turn(text, read_calls(text), sampled_ids=[1] * tokens)


def longest_path(agent, weight, tool=0):
    """From the graph alone: who started whom, and who got whose reply."""
    now, ends = 0, []
    for turn in agent.turns:
        now += weight(turn)
        ready = [now + tool * any(call.seconds for call in turn.calls if call.name == "work")]
        for call in (call for call in turn.parts if call.subagent):
            end = now + longest_path(call.subagent, weight, tool)
            (ends if call.name == "start_task" else ready).append(end)
        now = max(ready + [ends[number - 1] for call in turn.calls for number in call.awaited])
    return now


def depth_of(agent):
    return max((1 + depth_of(it) for it in agent.subagents), default=0)


async def play(seed):
    rng, states, tops = Random(seed), [], []

    @asynccontextmanager
    async def environment(task):
        states.append(state := Counter(open=1))
        try:
            await dawdle(rng)
            if rng.random() < 0.03:
                raise OSError("no room")
            yield state
        finally:
            await dawdle(rng)
            state["open"] = 0

    limits = {"critical_steps": (3, 25), "subagents": (1, 60), "tokens": (20, 3000)}
    budget = Budget(**{name: rng.randint(*it) for name, it in limits.items()})
    role, shape = Role(RandomPolicy(), [Tool(work)]), {"depth": rng.randint(1, 3)}
    shape |= {"delegation": list(DELEGATION_TOOLS.values()), "serves_users": rng.random() < 0.5}
    sharing = {"environment": environment, "subagent_environment": rng.choice(["shared", "own"])}
    family, loop = (
        TaskFamily("", (), (), None, None, None, **sharing),
        AgentLoop(role, role, budget, **shape),
    )

    async def episode():
        async with run_task(loop, family, Task("t", "Go.", None), seed, tops.append):
            pass

    running = asyncio.create_task(episode())
    for _ in range(rng.choice([0, 0, 1, 3])):  # the caller leaves, perhaps again during clean-up
        while not tops and not running.done():
            await asyncio.sleep(0)
        for _ in range(rng.randrange(20)):
            await asyncio.sleep(0)
        running.cancel()
    await asyncio.wait([running], timeout=20)
    assert running.cancelled() or running.result() is None
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert not any(state["open"] or state["used while closed"] for state in states)
    return loop, tops


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_budgets_hold_for_the_whole_tree_and_nothing_is_left_open(first):
    reasons, depths = set(), set()
    for seed in range(first, first + 100):
        loop, tops = asyncio.run(play(seed))
        for top in tops:
            assert top.critical_steps <= loop.budget.critical_steps, seed
            assert top.total_tokens <= loop.budget.tokens, seed
            assert len(top.descendants) <= loop.budget.subagents, seed
            assert depth_of(top) <= loop.depth, seed
            assert all(agent.stop_reason for agent in top.walk()), seed
            assert all(call.result is not None for it in top.walk() for call in it.parts), seed
            assert top.critical_steps == longest_path(top, lambda turn: 1), seed
            assert top.critical_tokens == longest_path(top, lambda turn: turn.tokens), seed
            if top.stop_reason is StopReason.ANSWERED and not any(it.error for it in top.walk()):
                seconds = longest_path(top, lambda turn: 0.2 + turn.tokens / 50, tool=1)
                assert top.modelled_seconds == pytest.approx(seconds), seed
            assert len(list(lanes_of(top))) == len(list(top.walk()))
            reasons |= {agent.stop_reason for agent in top.walk()}
            depths.add(depth_of(top))
    assert depths == {0, 1, 2, 3}
    assert reasons >= {
        "cancelled",
        "outage",
        "error",
        "step_budget",
        "token_budget",
        "subagent_budget",
    }
