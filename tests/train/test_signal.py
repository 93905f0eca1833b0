"""The parts that the `signal` settings choose."""

import asyncio
import shutil
from dataclasses import replace
from random import Random

import pytest
import torch
from doubles import CREATE, assign, says, swarm
from own_work import TASKS, assert_same_learning, metrics_of, tiny_experiment, train_to_the_last
from safetensors.torch import load_file
from test_learning import Spy, learner, sampled
from tiny_models import plain_logprobs, tiny_model

from parl.config.context import find_run
from parl.config.recipes import load_settings
from parl.episode import Call, Episode, Transcript, Turn
from parl.errors import ParlError
from parl.models.sequences import to_sequences
from parl.rollout import forking
from parl.rollout.engine_pool import local_factory
from parl.serving.export import export
from parl.swarm.call_format import write_call
from parl.swarm.engine import Sampling
from parl.tasks.family import Task
from parl.tasks.scoring import Table
from parl.train.signal.credit import AssignmentCredit, credit_of
from parl.train.signal.distillation import Distillation
from parl.train.signal.majority import majority_scores
from parl.train.trainer import Trainer

ROWS = [("York", "UK", "1"), ("New York", "US", "2"), ("Graz", "Austria", "3")]
GOLD = Table(["city"], [dict(zip(("city", "country", "rank"), row, strict=True)) for row in ROWS])


def assignment(prompt, reply, item=None):
    worker = Transcript("w", "", prompt, [Turn(reply, sampled_ids=[1, 2])])
    return Call("assign_task", {"prompt": prompt}, reply, subagent=worker, item=item)


@pytest.mark.parametrize(
    ("prompt", "reply", "item", "credit"),
    [
        ("Do New York", "US | 2", "New York", 1),
        ("Do Graz", "Australia | 3", "Graz", 0.5),
        ("Do York and Graz", "UK, 1, Austria", None, 0.75),
        ("Do Gratz", "Austria | 3", "Gratz", 0),
    ],
)
def test_an_assignment_answers_for_the_rows_that_it_names(prompt, reply, item, credit):
    assert credit_of(assignment(prompt, reply, item), GOLD) == credit


def test_credit_goes_to_an_items_own_tokens_and_to_its_subagent():
    texts = ["<call>", '["', "Yo", "rk", '", "', "Gratz", '"]']
    parts = [assignment("York", "UK | 1", "York"), assignment("Gratz", "not found", "Gratz")]
    turn = Turn("", [Call("assign_each", each=parts)], sampled_ids=list(range(7)), trainable=True)
    group = [Episode("t", "k", top := Transcript("o", "", "", [turn]))]
    credit = AssignmentCredit(0.2, lambda ids: [texts[id] for id in ids])
    bonuses = credit(Task("t", "", GOLD), group)
    assert to_sequences(top, 1.0, [bonuses])[0].bonuses == [0, 0, 0.1, 0.1, 0, -0.1, 0]
    assert [bonuses[id(it.subagent.turns[0])] for it in parts] == [[0.1] * 2, [-0.1] * 2]
    assert not credit(Task("t", "", "a short answer"), group)


def test_the_texts_of_tokens_join_to_the_turn(starter):
    ids = starter.codec.encode_turn("Find Čadca, 東京")
    assert "".join(starter.codec.token_texts(ids)) == "Find Čadca, 東京<|end|>"


def test_bonuses_and_weights_give_the_plain_weighted_gradient():
    model = tiny_model()
    short, long = sampled(model, [9] * 2, 0.05), sampled(model, [9] * 3, -0.02)
    batch = [replace(short, weight=0.5), replace(long, weight=0.1, bonuses=[0.03, 0, -0.01])]
    learner(model, [spy := Spy(model)]).learn(batch)
    for sequence, factors in zip(batch, ([0.025, 0.025], [0.001, -0.002, -0.003]), strict=True):
        logprobs = model.network(torch.tensor([sequence.ids])).logits[0].log_softmax(-1)
        own = torch.stack([logprobs[at - 1, sequence.ids[at]] for at in sequence.targets])
        (-own @ torch.tensor(factors) / 1.3).backward()
    expected = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    torch.testing.assert_close(spy.gradient, expected, atol=1e-6, rtol=1e-4)


def agent(tokens, *subagents):
    calls = [Call("assign_task", subagent=it) for it in subagents]
    turn = Turn("", calls, None, [5], [6] * tokens, [-1.0] * tokens, 0, True)
    return Transcript("a", "", "", [turn], "")


def test_averaged_by_agent_every_episode_and_every_agent_in_it_weighs_the_same():
    group = [Episode("t", "k", agent(4), 1.0), Episode("t", "k", agent(1, agent(5)), 0.0)]
    trainer = Trainer(learner(tiny_model()), None, load_settings(None, ["signal.average=agents"]))
    assert [it.weight for it in trainer._sequences(group, [1, -1])] == [1 / 4, 1 / 2, 1 / 10]


def attempt(model, score):
    top = Transcript("orchestrator", "Be brief.", "Two and two?")
    context, ids = model.codec.next_context(top, ()), [40, 41, 42]
    top.turns = [Turn("", [], None, context, ids, plain_logprobs(model, context, ids), 0, True)]
    return Episode("t", "k", top, score)


@pytest.mark.parametrize("is_itself", [False, True])
def test_a_teacher_grades_the_tokens_of_failed_episodes_alone(is_itself):
    policy = tiny_model()
    teacher = policy if is_itself else tiny_model("qwen3")
    failed, solved = attempt(policy, 0.0), attempt(policy, 1.0)
    distill = Distillation(load_settings(None, ["signal.distill=0.5"]), policy, teacher, ())
    bonuses = distill(Task("t", "Two and two?", "4"), [solved, failed])

    (turn,) = failed.orchestrator.turns
    prompt = "Two and two?" + "\n\nAn example of a right answer:\n4" * is_itself
    context = policy.codec.next_context(Transcript("", "Be brief.", prompt), ())
    theirs = torch.tensor(plain_logprobs(teacher, context, turn.sampled_ids))
    expected = 0.5 * (theirs - torch.tensor(turn.logprobs))
    assert expected.abs().min() > 1e-4
    assert bonuses == {id(turn): pytest.approx(expected.tolist(), abs=1e-5)}


def test_a_teacher_needs_the_policys_tokenizer(starter):
    with pytest.raises(ParlError, match="same tokenizer"):
        Distillation(load_settings(None), tiny_model(), starter, ())


@pytest.mark.parametrize("distill", [0, 0.1])
def test_a_group_in_which_all_fail_teaches_only_with_a_teacher(tmp_path, tiny_folder, distill):
    settings = {"signal.distill": distill, "train.updates": 1}
    tiny_experiment(tmp_path, tiny_folder, settings, score=lambda task, response: 0).train()
    assert metrics_of(tmp_path)[0]["groups_with_signal"] == bool(distill)
    assert bool(metrics_of(tmp_path)[0]["trained_tokens"]) == bool(distill)


@pytest.mark.parametrize(
    ("answers", "scores"),
    [
        (["1,000", "1000", "7", None], [1, 1, 0, 0]),
        (["a", "b", "c"], [0, 0, 0]),
        (["a", "a", "b", "b"], [0, 0, 0, 0]),
        (["k | v\nA | 1\nB | 2", "k | v\nB | 2\nA | 9", "k | v\nA | 1\nC | 3"], [1, 0.5, 0.5]),
        (["k | v\nA | 1\nB | 2"] * 2 + ["k | v\nA | 1"] * 3, [2 / 3] * 2 + [1] * 3),
    ],
)
def test_the_majority_is_taken_cell_by_cell(answers, scores):
    assert majority_scores(answers) == pytest.approx(scores)


def test_a_majority_rewards_tasks_that_have_no_answers(tmp_path, tiny_folder, monkeypatch):
    monkeypatch.setattr("parl.train.trainer.majority_scores", lambda answers: [1.0, 1.0, 0.0])
    tasks = [{"question": f"What is {number}?"} for number in range(12)]
    given = {"tasks": tasks, "validation_tasks": TASKS[:2], "test_tasks": TASKS[2:], "score": None}
    tiny_experiment(tmp_path, tiny_folder, {"signal.labels": "majority"}, **given).train()
    assert metrics_of(tmp_path)[0]["r_score"] == pytest.approx(2 / 3)


def echoing(word):
    return write_call("echo", text=word)


def texts_of(loops):
    tops = [asyncio.run(loop.run("Go.")) for loop in loops]
    return [[turn.text for turn in top.turns] for top in tops], tops


def test_branches_share_the_turns_before_the_first_that_delegates():
    trunk = asyncio.run(swarm(says(echoing("a"), CREATE + assign("b"), "B")).run("Go."))
    other = swarm(says(echoing("x"), echoing("y"), "Y"))
    texts, tops = texts_of(forking.at_the_decision(other, trunk, 2))
    assert texts == [[echoing("a"), echoing("y"), "Y"]] * 2
    assert [call.result for call in tops[0].calls] == ["a", "y"]
    assert tops[0].calls[0] is not trunk.calls[0]


class SeldomDelegating:
    async def next_turn(self, transcript, tools, sampling):
        first = CREATE + assign("b") if Random(sampling.seed).random() < 0.25 else echoing("a")
        return await says(first, "done").next_turn(transcript, tools, sampling)


@pytest.mark.parametrize("first", [echoing("a"), CREATE + assign("b")])
def test_half_of_a_group_decides_otherwise_than_its_trunk(first):
    trunk = asyncio.run(swarm(says(first, "done")).run("Go."))
    _, tops = texts_of(forking.at_the_decision(swarm(SeldomDelegating()), trunk, 5))
    agrees = [bool(top.subagents) == bool(trunk.subagents) for top in tops]
    assert agrees == [False] * 3 + [True] * 2


def test_a_turn_begins_as_its_opening_with_the_same_seed_did(starter):
    engine = local_factory(starter, load_settings("geo"))()
    top = Transcript("orchestrator", "", "Anything")

    async def draw():
        turns = (engine.next_turn(top, (), Sampling(n, 3.0, s)) for n in (4, 12) for s in range(8))
        return [tuple(it.sampled_ids[:4]) for it in await asyncio.gather(*turns)]

    openings = asyncio.run(draw())
    assert openings[:8] == openings[8:]
    assert len(set(openings)) > 1


def test_early_exits_must_answer_after_each_wave():
    def obedient(prompt):
        for word in "abc":
            (result,) = yield echoing(word)
            if result.endswith("Answer now."):
                yield f"up to {word}"
        yield "all"

    loop = swarm(type(says())(obedient))
    trunk = asyncio.run(loop.run("Go."))
    _, tops = texts_of(forking.early_exits(loop, trunk, 3))
    assert [top.answer for top in tops] == ["up to a", "up to b", "all"]
    _, (stubborn,) = texts_of(forking.early_exits(swarm(says(*map(echoing, "abc"))), trunk, 1))
    assert (stubborn.stop_reason, len(stubborn.turns)) == ("step_budget", 2)


ROUNDS = ["model.device=cpu", "signal.subagent_rounds=1", "signal.fork=decision", "loss.anchor=0.1"]
ROUNDS += ["train.updates=3", "train.tasks=6", "train.group_size=3", "train.kinds=medium"]
ROUNDS += ["train.validation_tasks=1", "train.checkpoint_every=1", "signal.credit=0.5"]


def test_each_role_is_frozen_while_the_other_learns_and_both_are_resumed_and_exported(
    parl, tmp_path
):
    def weights(folder):
        return torch.cat([it.flatten() for it in load_file(folder / "model.safetensors").values()])

    command = "train", "geo", "--no-eval", "--resume", *(f"--set={it}" for it in ROUNDS)
    assert not parl(*command, "--out=whole")[0]
    steps = sorted((tmp_path / "whole/checkpoints").glob("step-00000[123]"))
    tops, subagents = ([weights(step / role) for step in steps] for role in ("", "subagent"))
    assert [tops[0].equal(it) for it in tops[1:]] == [True, False]
    assert [subagents[1].equal(it) for it in subagents[::2]] == [False, True]
    assert all(line["logprob_gap"] < 1e-3 for line in metrics_of(tmp_path / "whole"))

    shutil.copytree("whole", "broken", symlinks=True)
    shutil.rmtree("broken/checkpoints/step-000003")
    assert not parl(*command, "--out=broken")[0]
    assert_same_learning(tmp_path / "whole", tmp_path / "broken", steps=[3])
    export(find_run("whole", "last"), tmp_path / "export")
    assert weights(tmp_path / "export/subagent").equal(subagents[2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["signal.teacher=starter"], "needs a weight"),
        (["signal.labels=majority", "signal.credit=1"], "read the gold"),
        (["signal.distill=1", "cluster.workers=2"], "need one process"),
        (["signal.subagent_rounds=2", "subagent.shares_policy=true"], "names no others"),
    ],
)
def test_parts_that_cannot_run_together_are_refused(settings, message):
    with pytest.raises(ParlError, match=message):
        load_settings("geo", settings)


def test_the_rival_has_no_rounds(tmp_path, tiny_folder):
    settings = {"signal.subagent_rounds": 1, "train.policy": "both"}
    train_to_the_last(tiny_experiment(tmp_path, tiny_folder, settings))
    assert all(line["trained_tokens"] for line in metrics_of(tmp_path / "single"))
