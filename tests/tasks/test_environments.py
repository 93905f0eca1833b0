"""Tasks with state of their own, in training, evaluation and serving."""

import asyncio
import runpy
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from doubles import says
from own_work import tiny_experiment, train_to_the_last

import parl
from parl.config.context import RunContext, find_run
from parl.config.recipes import load_settings
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.serving.export import export
from parl.swarm.call_format import write_call
from parl.swarm.environment import opened
from parl.swarm.scripted import ScriptedEngine

EXAMPLE = Path(__file__).parents[2] / "examples/warehouse.py"
TASK = parl.Task("t", "Fill.", None, fields={"stock": {"A": 2, "B": 0, "C": 9}})
FAN_OUT = write_call("assign_each", agent="w", prompt="{item}", items=["A", "B", "C"])


def clerk(part):
    (left,) = yield write_call("count", part=part)
    if int(left) < 5:
        yield write_call("order", part=part, amount=20 - int(left))
    yield "done"


def play(*turns, tasks=(TASK,), settings=(), **changes):
    family = replace(runpy.run_path(str(EXAMPLE))["warehouse"](), **changes)
    settings = load_settings(None, ['delegation.tools=["assign_each"]', *settings])
    runner = RolloutRunner(family, lambda: ScriptedEngine(clerk), settings)
    return runner.roll_out(runner.swarm(lambda: says(*turns), 0), tasks, 0)


def order(part, amount):
    return write_call("order", part=part, amount=amount)


@pytest.mark.parametrize(
    ("turns", "score"),
    [
        (["I have filled them all."], 0),
        ([order("A", 18), "I failed."], 0.5),
        ([order("A", 18) + order("B", 20) + order("C", 1), "done"], 0.5),
        ([FAN_OUT, "done"], 1),
    ],
)
def test_the_examples_score_is_the_states_and_each_episode_has_its_own(turns, score):
    assert [it.score for it in play(*turns, tasks=[TASK] * 3)] == [score] * 3


def test_the_state_is_scored_without_an_answer():
    (episode,) = play(order("A", 18), order("B", 20), settings=["budget.critical_steps=2"])
    assert (episode.orchestrator.answer, episode.score) == (None, 0.5)


def test_subagents_with_their_own_leave_the_orchestrators_as_it_was():
    (episode,) = play(FAN_OUT, "done", subagent_environment="own")
    assert [call.result for call in episode.calls if call.name == "order"] == ["20", "20"]
    assert episode.score == 0


def test_the_examples_tasks_can_all_be_solved():
    tasks = runpy.run_path(str(EXAMPLE))["warehouse"]().held_out_tasks("test", Random(0), 20)
    for task in tasks:
        fan_out = write_call(
            "assign_each", agent="w", prompt="{item}", items=[*task.fields["stock"]]
        )
        assert play(fan_out, "done", tasks=[task])[0].score == 1


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (lambda task: Path("no such file").open(), "did not open: FileNotFoundError"),  # noqa: SIM115
        (lambda task: {}, "gave a dict, not a context manager"),
    ],
)
def test_one_that_does_not_open_is_no_fault_of_the_policy(environment, cause):
    with pytest.raises(parl.ParlError, match=f"no episode could be scored: .*{cause}"):
        play("done", environment=environment)


def test_a_failure_to_close_keeps_the_score(caplog):
    @contextmanager
    def environment(task):
        yield "open"
        raise OSError("busy")

    (episode,) = play("done", environment=environment, score=lambda task, text, environment: 1)
    assert (episode.score, "failed to close: OSError from" in caplog.text) == (1, True)


def test_one_that_opens_too_late_is_still_closed():
    go_on, closed = threading.Event(), threading.Event()

    @contextmanager
    def slow():
        go_on.wait()
        yield
        closed.set()

    async def give_up():
        with pytest.raises(parl.Outage, match=r"did not open within 0\.05 seconds"):
            async with opened(slow, 0.05):
                pass
        go_on.set()
        return await asyncio.to_thread(closed.wait, 20)

    assert asyncio.run(give_up())


EVENTS = []


@contextmanager
def notepad(task):
    EVENTS.append("opened")
    yield [task.question]
    EVENTS.append("closed")


def jot(text: str, pad: parl.Environment[list]) -> int:
    """Write a line down."""
    pad.append(text)
    return len(pad)


def by_state(task, response, environment):
    assert environment == [task.question]
    return len(response) % 7 / 7


def test_a_swarm_is_trained_asked_exported_and_served_in_its_environment(tmp_path, tiny_folder):
    given = {"tools": [jot], "environment": notepad, "score": by_state}
    experiment = tiny_experiment(tmp_path / "run", tiny_folder, **given)
    train_to_the_last(experiment)
    experiment.run("Hello")
    export(find_run(str(tmp_path / "run")), tmp_path / "export")
    with pytest.raises(parl.ParlError, match=r"jot needs an environment: name it in tools\."):
        parl.Swarm.load(tmp_path / "export", tools=[jot])
    asyncio.run(parl.Swarm.load(tmp_path / "export", tools=[jot], environment=notepad).ask("Hi"))
    # Two updates of six episodes, two validations, and two questions.
    assert EVENTS.count("opened") == EVENTS.count("closed") == 12 + 2 + 2


def test_a_tool_with_state_cannot_be_cached():
    settings = load_settings(None, [f"task_family={EXAMPLE}:warehouse", "tool.count.cache=on"])
    with pytest.raises(parl.ParlError, match="count uses the task's environment"):
        family_of(RunContext(settings))
