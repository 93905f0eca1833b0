import json
from pathlib import Path

import pytest
from doubles import CREATE, assign, run, says
from rich.console import Console

from parl.display.live import following
from parl.display.timeline import timeline
from parl.episode import Call, Transcript, Turn
from parl.evaluation.intervals import bootstrap, of_scores, wilson

SHORT = [f"--set={s}" for s in ("train.updates=1", "train.validation_tasks=1", "eval.tasks=2")]


def untimed(summary):
    return json.loads(summary, object_hook=lambda row: row | {"seconds": None})["policies"]


def test_training_ends_with_a_table_and_eval_gives_a_timeline_or_json(parl):
    status, out, err = parl("train", "--out", "run", *SHORT)
    assert status == 0
    assert all(word in out for word in ("trained", "start", "serial", "multi-call", "(mean)"))
    assert "training 1/1" in err
    assert "The swarm is not worth it" in out
    assert "orchestrator " not in out
    out = parl("eval", "run", "--policy=trained")[1]
    assert all(words in out for words in ("orchestrator ", "with 95% intervals"))

    status, out, _ = parl("eval", "run", "--json", "--checkpoint", "last")
    policies = json.loads(out)["policies"]
    assert list(policies) == ["trained", "start", "single", "serial", "scripted_multi_call"]
    assert list(policies["trained"]) == ["wide", "medium", "mixed", "deep", "narrow"]
    # The first two wide tasks have six and seven cities.
    serial, rival = policies["serial"]["wide"], policies["scripted_multi_call"]["wide"]
    assert (serial["critical_steps"], serial["best_critical_steps"]) == (14, 5)
    assert (rival["critical_steps"], rival["score"], rival["delegation_rate"]) == (3, 1, 0)
    assert rival["critical_tokens"] < serial["critical_tokens"]  # same calls or fewer, fewer turns
    assert untimed(Path("run/evaluation.json").read_text()) == untimed(out)
    assert untimed(parl("eval", "run", "--json", "--seed", "1")[1]) != untimed(out)

    status, _, err = parl("train", "--out", "run", *SHORT)
    assert (status, "already holds a run" in err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--out", "run", "--set", "train.update=1"], "did you mean 'train.updates'?"),
        (["train", "goe", "--out", "run"], "did you mean 'geo'?"),
        (["train", "--out", "run", "--set", "task_family=nope:nope"], "cannot load 'nope:nope'"),
        (["warm-start", "--out", "run", "--set", "model.device=gpu"], "model.device = 'gpu'"),
        (["eval", "run"], "run is not a run folder"),
        (["eval", "geo", "--checkpoint", "last"], "--checkpoint needs a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(parl, tmp_path, arguments, message):
    status, out, err = parl(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert list(tmp_path.iterdir()) == []


def test_the_timeline_marks_the_critical_path_and_keeps_text_as_text():
    episode = run(says(CREATE + assign("[red]a\x1b[2J", "b c"), "done"))
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(timeline(episode))
    assert [line.split() for line in capture.get().splitlines()] == [
        ["critical", "step", "1", "2", "3", "4", "5"],
        ["orchestrator", "assign*", "·", "·", "·", "answer*"],
        ["w", "[red]a", "[2J", "echo", "reply"],
        ["w", "b", "c", "echo*", "echo*", "reply*"],
    ]


@pytest.mark.parametrize("is_terminal", ["0", "1"])
def test_the_console_shows_why_a_call_failed(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
    lone, parts = Call("stock", {"part": "A1"}), [Call("stock", item=item) for item in "abc"]
    for call in (lone, *parts[1:]):
        call.fail("no such\x07part")
    turns = [Turn("", [lone, Call("call_each", each=parts)]), Turn("Sorry.")]
    with following() as watch:
        watch(Transcript("orchestrator", "", "How many?", turns))
    shown = capsys.readouterr().err
    assert "orchestrator: stock: error: no such part" in shown
    assert "orchestrator: call_each b: error: no such part" in shown
    assert shown.count("error:") == 2


def test_intervals_against_known_values():
    assert wilson([1] * 8 + [0] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson([1] * 10) == pytest.approx((0.7225, 1), abs=1e-4)
    # A mean of 0.5 with a standard error of 0.5 / √400.
    assert bootstrap([0, 1] * 200) == pytest.approx((0.451, 0.549), abs=0.006)


def test_scores_beyond_0_and_1_get_the_bootstrap():
    assert of_scores([0, 0.5, 1]) == wilson([0, 0.5, 1])
    assert of_scores([-9, -7] * 200) == pytest.approx((-8.098, -7.902), abs=0.012)
    assert of_scores([-1, 2]) == (-1, 2)  # though their mean is a share
