"""Runs that are zipped, moved, given other tasks, made worse by RL, or short of memory."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
from own_work import QUICK, TASKS, metrics_of, tiny_experiment
from servers import completion, serving

from parl import ParlError, Task
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.inference.continuous import ContinuousDecoder
from parl.rollout.family import family_of
from parl.runs.checkpoints import Progress
from parl.tasks.splits import complete_splits, of_kinds
from parl.train.loop import _draw_tasks

FUNCTIONS = """
import zlib
def double(part: str) -> int:
    return 2
def score(task, response):
    return zlib.crc32(response.encode()) / 2**32
def shown(task, rng):
    yield str(task.answer)
"""
SETTINGS = """
tasks = {train = "tasks.jsonl", score = "own.py:score", demonstration = "own.py:shown"}
tools.shared = "own.py:double"
model = {name = "./model", lora_rank = 2}
warm_start.before_rl = true
"""


def write_tasks(path, tasks):
    path.write_text("".join(json.dumps(task) + "\n" for task in tasks))


@pytest.fixture
def project(parl, tmp_path, tiny_folder):
    folder = tmp_path / "project"
    shutil.copytree(tiny_folder, folder / "model")
    write_tasks(folder / "tasks.jsonl", TASKS)
    (folder / "own.py").write_text(FUNCTIONS)
    (folder / "own.toml").write_text(SETTINGS)
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    code, _, err = parl(
        "train", "project/own.toml", "--out=project/run", "--set=eval.tasks=1", *quick
    )
    assert code == 0, err
    return folder


def resume(parl, run, updates, *more):
    return parl(
        "train", *more, f"--out={run}", "--resume", "--no-eval", f"--set=train.updates={updates}"
    )


def test_a_project_that_was_zipped_and_unpacked_elsewhere_goes_on(parl, project):
    shutil.copytree(project, "elsewhere/deeper")  # which copies links as zip does
    shutil.rmtree(project)
    assert parl("run", "Hi", "--from=elsewhere/deeper/run", "--json")[0] == 0
    assert resume(parl, "elsewhere/deeper/run", 3)[0] == 0
    moved = Path("elsewhere/deeper").rename("again")
    assert resume(parl, "again/run", 4, "again/own.toml")[0] == 0
    checkpoints = moved / "run/checkpoints"
    progress = json.loads((checkpoints / "last/progress.json").read_text())
    assert progress["step"] == 4
    assert (checkpoints / "best").readlink().name == f"step-{progress['best_step']:06d}"


def test_a_task_file_may_be_renamed_but_not_replaced(parl, project):
    renamed = (project / "tasks.jsonl").rename(project / "new.jsonl")
    assert resume(parl, "project/run", 3, f"--set=tasks.train={renamed}")[0] == 0
    write_tasks(renamed, TASKS[1:])
    code, _, err = resume(parl, "project/run", 4)
    assert (code, f"{renamed} has changed" in err) == (1, True)
    assert len(metrics_of(project / "run")) == 3


def test_every_task_is_drawn_once_before_any_is_drawn_again(tmp_path):
    tasks = [{"question": f"Q{n}", "answer": 1, "kind": "ab"[n < 10]} for n in range(40)]
    write_tasks(tmp_path / "train.jsonl", tasks)
    write_tasks(tmp_path / "held.jsonl", TASKS)
    files = {"train": "train.jsonl", "validation": "held.jsonl", "test": "held.jsonl"}
    changes = {f"tasks.{split}": str(tmp_path / name) for split, name in files.items()}
    settings = load_settings(None, changes | {"train.tasks": 8})
    family = family_of(RunContext(settings))

    def drawn(family, steps):
        return [task.question for step in steps for task in _draw_tasks(settings, family, step)]

    first, second = drawn(family, range(1, 6)), drawn(family, range(6, 11))
    assert sorted(first) == sorted(second) == sorted(task["question"] for task in tasks)
    assert first != second
    by_kind = drawn(of_kinds(family, ["a", "b"], "train.kinds"), range(1, 6))
    assert Counter(Counter(by_kind).values()) == {1: 20, 2: 10}


def test_the_start_stays_best_if_rl_makes_validation_worse(tmp_path, tiny_folder, caplog):
    asked = []

    def ever_worse(task, response):
        asked.append(task)
        return 1 / len(asked)

    best = tiny_experiment(tmp_path, tiny_folder, score=ever_worse).train()
    assert best.name == "step-000000"
    assert "RL did not improve validation" in caplog.text
    assert (tmp_path / "checkpoints/last").readlink().name == "step-000002"


def test_a_run_whose_groups_all_tie_says_so_at_once_and_keeps_its_start(
    tmp_path, tiny_folder, caplog
):
    said = []
    experiment = tiny_experiment(
        tmp_path,
        tiny_folder,
        score=lambda task, response: 0,
        callbacks=[lambda step, metrics: said.append(caplog.text)],
    )
    assert experiment.train().name == "step-000000"
    assert "update 1 taught nothing" in said[0]
    assert "RL learned nothing" in caplog.text


def test_each_kind_is_held_out_even_of_few_tasks():
    for seed in range(20):
        tasks = [Task(str(n), f"Question {seed}-{n}?", "", "ab"[n < 6]) for n in range(20)]
        splits = complete_splits({"train": tasks})
        assert [{task.kind for task in own} for own in splits.values()] == [{"a", "b"}] * 3
        assert sorted(task.id for own in splits.values() for task in own) == sorted(
            map(str, range(20))
        )


def test_the_start_is_not_the_best_before_anything_has_lost_to_it():
    start = Progress().after(0, 0.5, score=0.4)
    assert start.after(10, 0.4, score=0.5).best_step == 10
    assert start.after(5).best_step is None
    assert [start.after(10, value).best_step for value in (0.4, 0.5)] == [0, 10]
    assert start.after(10, 0.4).after(20, 0.45).best_step == 0


def test_a_lost_model_is_not_replaced_by_the_recipes(parl, project):
    (project / "other.toml").write_text(SETTINGS.replace("./model", "starter"))
    (project / "model").rename(project / "gone")
    code, _, err = resume(parl, "project/run", 3, "project/other.toml")
    assert (code, "there is no folder" in err) == (1, True)


@pytest.mark.parametrize("room", [2, 0])
def test_a_sampler_short_of_memory_goes_on_smaller_or_stops(
    tmp_path, tiny_folder, monkeypatch, room
):
    compute = ContinuousDecoder._compute

    def short_of_memory(self, work):
        if len(work) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        compute(self, work)

    monkeypatch.setattr(ContinuousDecoder, "_compute", short_of_memory)
    if room:
        tiny_experiment(tmp_path, tiny_folder).train()
        assert [line["unscored"] for line in metrics_of(tmp_path)] == [0, 0]
    else:
        with pytest.raises(ParlError, match="ran out of memory"):
            tiny_experiment(tmp_path, tiny_folder).train()


def test_many_unscored_episodes_are_a_warning(tmp_path, tiny_folder, caplog):
    asked = []

    def every_other(task, response):
        asked.append(task)
        return None if len(asked) in (2, 4, 6) else 1

    tiny_experiment(tmp_path, tiny_folder, {"train.updates": 1}, score=every_other).train()
    assert "update 1: 3 of 6 episodes were left out" in caplog.text


def test_a_minibatch_whose_prompts_all_overflow_still_trains(tmp_path, tiny_folder):
    tasks = [{"question": "Short", "answer": 1}, {"question": "? " * 3000, "answer": 1}]
    settings = {"loss.anchor": 0.1, "train.minibatches": 2, "train.updates": 4}
    held_out = {"validation_tasks": TASKS[:1], "test_tasks": TASKS[:1]}
    settings |= {"model.context_length": 4096}
    tiny_experiment(tmp_path, tiny_folder, settings, tasks=tasks, **held_out).train()
    assert [line["trained_tokens"] > 0 for line in metrics_of(tmp_path)] == [True] * 4


def test_multihop_says_why_it_cannot_teach_tables(parl, tiny_folder):
    table = {"answer": [{"city": "Graz", "river": "Mur"}], "gold_titles": ["Graz"]}
    write_tasks(Path("t.jsonl"), [task | table for task in TASKS])
    Path("graz.txt").write_text("Graz lies on the Mur.")
    sets = "tasks.train=t.jsonl", "tools.corpus=graz.txt", f"model.name={tiny_folder}"
    code, _, err = parl("train", "multihop", "--out=run", *(f"--set={each}" for each in sets))
    assert (code, "need a short answer" in err) == (1, True)


@pytest.mark.parametrize(("varies", "turns"), [(False, 21), (True, 50)])
def test_a_model_that_loops_costs_a_trial_little(parl, varies, turns):
    def looping(route, body):
        call = "double", {"part": f"A{len(body['messages']) * varies}"}
        return completion(None, call) | {"usage": {"prompt_tokens": 10_000, "completion_tokens": 5}}

    write_tasks(Path("t.jsonl"), TASKS)
    Path("own.py").write_text(FUNCTIONS)
    sets = "tasks.train=t.jsonl", "tools.shared=own.py:double", "train.group_size=2"
    Path("own.toml").write_text("\n".join(each.replace("=", '="', 1) + '"' for each in sets[:2]))
    with serving(looping) as server:
        at = "--endpoint", server.url, "--model=m"
        code, out, err = parl("eval", "own.toml", *at, "--limit=1", "--json", "--set", sets[2])
    assert code == 0, err
    summary = json.loads(out)
    assert summary["policies"]["serial"]["all"]["input_tokens"] == turns * 10_000
    training = summary["trial"]["training"]
    assert training["input_tokens"] == training["episodes"] * 12 * 10_000
