"""Countdown, its solver, and children that share the policy."""

import asyncio
import json
from functools import partial
from itertools import permutations, product
from random import Random

import pytest
from test_studies import recipe

from parl.config.context import plan_run
from parl.episode import Episode
from parl.swarm.budget import Budget
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.train.stages import train
from parl_studies.countdown import countdown, solver
from parl_studies.countdown.puzzle import is_solvable, solves


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("8-3=5;5*4=20;20+4=24", True),
        (" 8 - 3 = 5; 4*5=20;\n4+20=24", True),
        ("8*3=24", False),  # numbers left over
        ("8*3=24;4/4=1;1*1=1;24*1=24", False),  # a number used twice
        ("8-3=6;6*4=24;24+4=24", False),
        ("8/3=2;4+2=6;6*4=24", False),
        ("4-4=0;3/0=0;8+0=24", False),
        ("8-3=5;5*4=20;20-4=16", False),
        ("", False),
    ],
)
def test_an_answer_is_checked_step_by_step(answer, right):
    assert solves(answer, (8, 4, 4, 3), 24) is right


def test_every_sum_and_difference_is_found_solvable():
    for order, signs in product(permutations((9, 5, 2, 1)), product((1, -1), repeat=3)):
        target = order[0] + sum(s * n for s, n in zip(signs, order[1:], strict=True))
        assert target <= 0 or is_solvable((9, 5, 2, 1), target)
    assert not is_solvable((1, 1, 1, 1), 5)


def test_the_solver_is_right_alone_and_with_children_whose_search_stays_their_own():
    family = countdown()
    tasks = family.held_out_tasks("test", Random(0), 20)

    def play(script, task):
        roles = Role(ScriptedEngine(script)), Role(ScriptedEngine(solver.serial))
        return asyncio.run(AgentLoop(*roles, Budget()).run(task.question))

    assert all(family.score(task, play(solver.serial, task).answer) for task in tasks)
    parents = [play(solver.parallel, task) for task in tasks]
    for task, parent in zip(tasks, parents, strict=True):
        assert parent.answer == solver.NOT_FOUND or family.score(task, parent.answer) == 1
        assert all("\n" not in call.result for call in parent.calls)
    assert sum(parent.answer != solver.NOT_FOUND for parent in parents) >= 15


def test_a_parent_that_persists_tries_three_more_moves_only_when_eight_have_failed():
    def play(question, persists):
        parent = ScriptedEngine(partial(solver.parallel, persists=persists))
        roles = Role(parent), Role(ScriptedEngine(solver.serial))
        top = asyncio.run(AgentLoop(*roles, Budget()).run(question))
        return [len(turn.subagents) for turn in top.turns], top.answer

    hard = solver.question((12, 11, 5, 2), 24)
    assert play(hard, False) == ([8, 0], solver.NOT_FOUND)
    assert play(hard, True) == ([8, 3, 0], "11-5=6;6*2=12;12+12=24")
    assert play(solver.question((10, 5, 4, 2), 23), True)[0] == [8, 0]


@pytest.mark.slow
def test_no_puzzle_is_in_two_splits():
    family, rng = countdown(), Random(0)
    trained = {family.training_task(rng, 0).question for _ in range(1500)}
    assert not trained & {task.question for task in family.held_out_tasks("test", rng, 300)}


@pytest.mark.parametrize("subagents", [8, 0])
def test_the_recipe_goes_from_nothing_through_rl(tmp_path, monkeypatch, subagents):
    monkeypatch.setattr("parl.train.sft.warm_start._TOKENIZER_EPISODES", 100)
    short = ["warm_start.updates=2", "train.updates=1", "train.tasks=1", "train.validation_tasks=1"]
    short += ["starter.layers=1", "budget.turn_tokens=8", f"budget.subagents={subagents}"]
    train(plan_run("train", recipe("countdown"), short, tmp_path, resume=False))
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["logprob_gap"] < 1e-4
    trace = (tmp_path / "traces" / "step-000001-validation.jsonl").read_text()
    opening = Episode.from_json(trace).orchestrator.turns[0].context_ids
    assert (len(opening) > 20) == bool(subagents)  # only then are the tools described
