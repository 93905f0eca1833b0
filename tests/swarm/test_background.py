"""`start_task` and `wait_for`."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from doubles import echo, results, says, swarm
from doubles import run as run_alone

from parl.ask.answering import Answer
from parl.display.timeline import timeline
from parl.episode import Episode
from parl.errors import Halt, Outage
from parl.report.lanes import lanes_of
from parl.swarm.call_format import write_call
from parl.swarm.delegation import DELEGATION_TOOLS
from parl.swarm.scripted import ScriptedEngine

OWN = write_call("echo", text="own")


def start(*prompts):
    return "".join(write_call("start_task", agent="w", prompt=prompt) for prompt in prompts)


def wait(**arguments):
    return write_call("wait_for", **arguments)


def paced(prompt):
    """A call for each word. `slow` really takes a while, and `stuck` for ever."""
    for word in prompt.split():
        yield write_call("echo", text=word, wait={"slow": 0.1, "stuck": 1e6}.get(word, 0))
    yield f"did {prompt}"


def run(*turns, serves_users=False, tools=(echo,), **budget):
    async def play():
        loop = swarm(says(*turns), ScriptedEngine(paced), tools, **budget)
        loop = replace(loop, delegation=list(DELEGATION_TOOLS.values()), serves_users=serves_users)
        try:
            return await loop.run("Go.")
        finally:
            assert len(asyncio.all_tasks()) == 1

    return asyncio.run(play())


def test_work_that_is_done_meanwhile_is_not_added_to_the_path():
    top = run(start("a b c"), OWN, OWN, wait(), "done")
    assert results(top) == ["task 1", "own", "own", "task 1: did a b c"]
    assert top.critical_steps == 1 + 4 + 1
    # A turn takes 0.2 s and a call 1 s: its own path to the wait is 2.8 s, and the task's 4 s.
    assert top.modelled_seconds == pytest.approx(0.2 + 3.8 + 0.2)
    assert [(lane.steps, lane.is_critical) for lane in lanes_of(top)] == [
        ([0, 1, 2, 3, 5], True),
        ([1, 2, 3, 4], True),
    ]
    assert Episode.from_json(Episode("t", "k", top).to_json()).orchestrator == top


def test_a_task_that_has_long_ended_costs_nothing_more():
    top = run(start("a"), OWN, OWN, OWN, wait(), "done")
    assert (top.critical_steps, [lane.is_critical for lane in lanes_of(top)]) == (6, [True, False])


def test_starting_and_waiting_in_one_turn_counts_as_assigning_does():
    waited = run(start("a", "b c d") + wait(), "done")
    assigned = run(
        write_call("assign_each", agent="w", prompt="{item}", items=["a", "b c d"]), "done"
    )
    for count in ("critical_steps", "modelled_seconds", "total_steps"):
        assert getattr(waited, count) == pytest.approx(getattr(assigned, count))


def test_the_first_is_the_first_in_modelled_seconds_but_for_users_by_the_clock():
    turns = start("slow", "a b c"), wait(until="first"), wait(), "done"
    assert results(run(*turns))[2:] == ["task 1: did slow\nstill running: 2", "task 2: did a b c"]
    assert results(run(*turns, serves_users=True))[2] == "task 2: did a b c\nstill running: 1"


def test_the_first_reply_can_cancel_the_rest_and_a_failure_is_no_reply():
    turns = (
        start("a b c d", "a b c", "a b c d stuck") + wait(until="first", cancel_rest=True),
        "done",
    )
    top = run(*turns, subagent_steps=7)
    assert results(top)[-1] == "task 2: did a b c\ncancelled: 1, 3"
    assert top.subagents[2].stop_reason == "cancelled"
    top = run(
        start("a b c", "slow b") + wait(until="first"), "done", subagent_steps=3, serves_users=True
    )
    assert results(top)[-1].splitlines() == [
        "task 1: error: the sub-agent stopped early (step_budget)",
        "task 2: did slow b",
    ]


@pytest.mark.parametrize(
    ("turns", "budget", "reason"),
    [
        ([start("stuck"), "done"], {}, "answered"),
        ([start("stuck"), OWN, OWN], {"critical_steps": 3}, "step_budget"),
        ([start("stuck"), wait()], {"seconds": 0.1}, "time_budget"),
    ],
)
def test_no_task_outlives_its_episode(turns, budget, reason):
    top = run(*turns, **budget)
    assert (top.stop_reason, top.subagents[0].stop_reason) == (reason, "cancelled")


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        (wait(), "no task is left"),
        (start("a") + wait(tasks=[2]), "task 2 is not among 1"),
        (start("a") + wait(until="last"), "argument 'until'"),
        (start("a") + wait() + wait(), "the limit is one"),
    ],
)
def test_a_wrong_wait_gets_an_error(turn, cause):
    top = run(turn, "done")
    assert (cause in results(top)[-1], top.answer) == (True, "done")


def test_a_stopped_episode_shows_the_replies_that_it_never_collected():
    answer = Answer.of(run(start("a", "stuck"), wait(), seconds=0.2))
    assert (answer.finished, answer.missing) == ("a | did a", ("stuck",))
    assert Answer.of(run(start("stuck"), "done")).missing == ()


def test_a_timeline_has_room_for_a_task_that_got_further_than_the_orchestrator():
    top = run(start("a b c"), write_call("echo", text="own", wait=0.05), "done")
    assert (top.critical_steps, len(timeline(top).columns)) == (3, 1 + 5)


def test_an_outage_counts_once_it_is_waited_for_and_a_halt_at_once():
    async def echo(text: str, wait: float = 0) -> str:
        await asyncio.sleep(wait)
        raise Outage("HTTP 500") if text == "down" else Halt("the cap")

    assert run(start("down", "stuck") + wait(tasks=[1]), "done", tools=[echo]).error == "HTTP 500"
    with pytest.raises(Halt):
        run(start("cap", "stuck") + wait(tasks=[2]), "done", tools=[echo])


@pytest.mark.parametrize("calls", [1, 2])
@pytest.mark.parametrize("instead", [None, ValueError])
def test_a_tool_that_swallows_its_cancellation_does_not_stop_the_deadline(calls, instead):
    async def stubborn() -> str:
        """Wait."""
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        if instead:
            raise instead
        return "late"

    engine = says(write_call("stubborn") * calls, "done")
    assert run_alone(engine, tools=[stubborn], seconds=0.05).stop_reason == "time_budget"
