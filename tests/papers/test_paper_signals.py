"""The related papers' ways to learn more from a group than its rewards say."""

import asyncio
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from doubles import says, swarm
from own_work import TASKS, assert_same_learning, metrics_of, tiny_experiment, train_to_the_last
from safetensors.torch import load_file
from tiny_models import plain_logprobs, tiny_model
from training_doubles import algorithm, unweighted

from parl.config.context import find_run
from parl.config.recipes import load_settings
from parl.episode import Call, Episode, Transcript, Turn
from parl.errors import ParlError
from parl.papers.assignment_credit import credit_of
from parl.papers.ettrl import majority_scores
from parl.papers.s_grpo import early_exits
from parl.serving.export import export
from parl.swarm.call_format import write_call
from parl.tasks.family import Task
from parl.tasks.scoring import Table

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


def test_credit_goes_to_an_items_own_tokens_and_to_its_subagent(monkeypatch):
    texts = ["<call>", '["', "Yo", "rk", '", "', "Gratz", '"]']
    parts = [assignment("York", "UK | 1", "York"), assignment("Gratz", "not found", "Gratz")]
    turn = Turn("", [Call("assign_each", each=parts)], sampled_ids=list(range(7)), trainable=True)
    group = unweighted(Episode("t", "k", Transcript("o", "", "", [turn])))
    policy = tiny_model()
    monkeypatch.setattr(policy.codec, "token_texts", lambda ids: [texts[id] for id in ids])
    chosen = algorithm("signal.credit=0.2", policy=policy)
    (top,) = chosen.credit(Task("t", "", GOLD), group, [1.0])
    assert top.sequences()[0].bonuses == [0, 0, 0.1, 0.1, 0, -0.1, 0]
    assert [subagent.bonuses for subagent in top.subagents] == [[[0.1] * 2], [[-0.1] * 2]]
    (top,) = chosen.credit(Task("t", "", "a short answer"), group, [1.0])
    assert not top.sequences()[0].bonuses


def test_the_texts_of_tokens_join_to_the_turn(starter):
    ids = starter.codec.encode_turn("Find Čadca, 東京")
    assert "".join(starter.codec.token_texts(ids)) == "Find Čadca, 東京<|end|>"


def agent(tokens, *subagents):
    calls = [Call("assign_task", subagent=one) for one in subagents]
    turn = Turn("", calls, None, [5], [6] * tokens, [-1.0] * tokens, 0, True)
    return Transcript("a", "", "", [turn], "")


def test_averaged_by_agent_every_episode_and_every_agent_in_it_weighs_the_same():
    group = [Episode("t", "k", agent(4), 1.0), Episode("t", "k", agent(1, agent(5)), 0.0)]
    credits = algorithm("signal.average=agents").credit(None, unweighted(*group), [1, -1])
    sequences = [one for top in credits for own in top.learning() for one in own.sequences()]
    assert [sequence.weight for sequence in sequences] == [1 / 4, 1 / 2, 1 / 10]


def attempt(model, score):
    top = Transcript("orchestrator", "Be brief.", "Two and two?")
    context, ids = model.codec.next_context(top, ()), [40, 41, 42]
    top.turns = [Turn("", [], None, context, ids, plain_logprobs(model, context, ids), 0, True)]
    return Episode("t", "k", top, score)


@pytest.mark.parametrize("is_itself", [False, True])
def test_a_teacher_grades_the_tokens_of_failed_episodes_alone(tmp_path, is_itself):
    policy = tiny_model()
    teacher = policy if is_itself else tiny_model("qwen3")
    failed, solved = attempt(policy, 0.0), attempt(policy, 1.0)
    teacher.save_pretrained(tmp_path)
    named = [] if is_itself else [f"signal.teacher={tmp_path}"]
    chosen = algorithm("signal.distill=0.5", "budget.subagents=0", *named, policy=policy)
    credits = chosen.credit(Task("t", "Two and two?", "4"), unweighted(solved, failed), [0, 0])

    (turn,) = failed.orchestrator.turns
    prompt = "Two and two?" + "\n\nAn example of a right answer:\n4" * is_itself
    context = policy.codec.next_context(Transcript("", "Be brief.", prompt), ())
    theirs = torch.tensor(plain_logprobs(teacher, context, turn.sampled_ids))
    expected = 0.5 * (theirs - torch.tensor(turn.logprobs))
    assert expected.abs().min() > 1e-4
    assert credits[0].bonuses == [[0, 0, 0]]
    assert credits[1].bonuses == [pytest.approx(expected.tolist(), abs=1e-5)]


def test_a_teacher_needs_the_policys_tokenizer():
    with pytest.raises(ParlError, match="same tokenizer"):
        algorithm("signal.distill=1", "signal.teacher=starter", policy=tiny_model())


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
    monkeypatch.setattr("parl.papers.ettrl.majority_scores", lambda answers: [1.0, 1.0, 0.0])
    tasks = [{"question": f"What is {number}?"} for number in range(12)]
    given = {"tasks": tasks, "validation_tasks": TASKS[:2], "test_tasks": TASKS[2:], "score": None}
    tiny_experiment(tmp_path, tiny_folder, {"signal.labels": "majority"}, **given).train()
    assert metrics_of(tmp_path)[0]["r_score"] == pytest.approx(2 / 3)


def echoing(word):
    return write_call("echo", text=word)


def texts_of(loops):
    tops = [asyncio.run(loop.run("Go.")) for loop in loops]
    return [[turn.text for turn in top.turns] for top in tops], tops


def test_early_exits_must_answer_after_each_wave():
    def obedient(prompt):
        for word in "abc":
            (result,) = yield echoing(word)
            if result.endswith("Answer now."):
                yield f"up to {word}"
        yield "all"

    loop = swarm(type(says())(obedient))
    trunk = asyncio.run(loop.run("Go."))
    _, tops = texts_of(early_exits(loop, trunk, 3))
    assert [top.answer for top in tops] == ["up to a", "up to b", "all"]
    _, (stubborn,) = texts_of(early_exits(swarm(says(*map(echoing, "abc"))), trunk, 1))
    assert (stubborn.stop_reason, len(stubborn.turns)) == ("step_budget", 2)


def test_the_roles_take_turns_to_learn_and_both_are_saved(tmp_path):
    chosen = algorithm("signal.subagent_rounds=2", policy=tiny_model())
    theirs = [chosen.learner_at(update).model is chosen.subagent_model() for update in range(1, 6)]
    assert theirs == [False, False, True, True, False]

    (own_round,), (their_round,) = (chosen.requests([None], 0, update) for update in (2, 3))
    (change,) = their_round.changes
    changed = change(swarm(says()))
    assert not own_round.changes
    assert (changed.orchestrator.trainable, changed.subagent.trainable) == (False, True)

    chosen.save_checkpoint(tmp_path)
    assert Path(chosen.settings.subagent_of(tmp_path).model, "model.safetensors").exists()


@pytest.mark.parametrize("fork", ["decision", "exits"])
def test_a_request_can_be_sent_to_a_clusters_worker(fork):
    chosen = algorithm(f"signal.fork={fork}", "memory.admit=learned", "train.random_steps=[3, 3]")
    (sent,) = chosen.requests([Task("t", "?", "!")], seed=0, update=1)
    got = pickle.loads(pickle.dumps(sent))
    assert got.changes[0](swarm(says())).budget.critical_steps == 3
    assert got.sample.args == sent.sample.args
    draws = [[one.gate(Call("look"), 1, seed) for seed in range(8)] for one in (got, sent)]
    assert draws[0] == draws[1]


ROUNDS = ["model.device=cpu", "signal.subagent_rounds=1", "signal.fork=decision", "loss.anchor=0.1"]
ROUNDS += ["train.updates=3", "train.tasks=6", "train.group_size=3", "train.kinds=medium"]
ROUNDS += ["train.validation_tasks=1", "train.checkpoint_every=1", "signal.credit=0.5"]


@pytest.mark.slow
def test_each_role_is_frozen_while_the_other_learns_and_both_are_resumed_and_exported(
    parl, tmp_path
):
    def weights(folder):
        tensors = load_file(folder / "model.safetensors").values()
        return torch.cat([tensor.flatten() for tensor in tensors])

    command = "train", "geo", "--no-eval", "--resume", *(f"--set={one}" for one in ROUNDS)
    assert not parl(*command, "--out=whole")[0]
    steps = sorted((tmp_path / "whole/checkpoints").glob("step-00000[123]"))
    tops, subagents = ([weights(step / role) for step in steps] for role in ("", "subagent"))
    assert [tops[0].equal(other) for other in tops[1:]] == [True, False]
    assert [subagents[1].equal(other) for other in subagents[::2]] == [False, True]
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
        (["late_subagent.from_update=2", "subagent.shares_policy=true"], "no other sub-agents"),
    ],
)
def test_parts_that_cannot_run_together_are_refused(settings, message):
    with pytest.raises(ParlError, match=message):
        load_settings("geo", settings)


def test_the_single_agent_has_no_rounds(tmp_path, tiny_folder):
    settings = {"signal.subagent_rounds": 1, "train.policy": "both"}
    train_to_the_last(tiny_experiment(tmp_path, tiny_folder, settings))
    assert all(line["trained_tokens"] for line in metrics_of(tmp_path / "single"))


def test_settings_load_every_paper_without_torch():
    chosen = ["signal.distill=1", "signal.subagent_rounds=1", "memory.admit=learned"]
    program = (
        "import sys; from parl.config.recipes import load_settings; "
        f"print(len(load_settings('geo', {chosen}).variants), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["3", "False"], done.stderr
