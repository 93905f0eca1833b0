"""A reward function, a data set and a tracker, as TRL's users have them."""

import json

import pytest
from own_work import metrics_of, tiny_experiment

from parl.episode import Episode
from parl.errors import ParlError
from parl.tasks.assembly import load_tasks


@pytest.mark.parametrize("is_chat", [False, True])
def test_a_reward_function_gets_each_group_at_once(tmp_path, tiny_folder, is_chat):
    batches = []

    def by_place(completions, level, **others):
        batches.append((completions, level, others))
        return [None, 0.25, 0.5][-len(completions) :]

    prompts = [f"Say {n}" for n in range(12)]
    prompts = [[{"role": "user", "content": text}] for text in prompts] if is_chat else prompts
    tasks = [
        {"prompt": prompt, "level": n, "question": f"raw {n}"} for n, prompt in enumerate(prompts)
    ]
    tiny_experiment(
        tmp_path, tiny_folder, {"train.updates": 1}, tasks=tasks, score=by_place
    ).train()
    lines = (tmp_path / "traces/step-000001-train.jsonl").read_text().splitlines()
    group = list(map(Episode.from_json, lines))
    assert [episode.score for episode in group] == [None, 0.25, 0.5]
    said, n = [episode.orchestrator.answer for episode in group], int(group[0].task_id) - 1
    [(completions, _, others)] = [batch for batch in batches if batch[1] == [n] * 3]
    assert completions == (
        [[{"role": "assistant", "content": s}] for s in said] if is_chat else said
    )
    assert group[0].orchestrator.prompt == f"Say {n}"
    assert others["prompts"] == [prompts[n]] * 3
    assert others["completion_ids"] == [e.orchestrator.turns[0].sampled_ids for e in group]


def test_too_few_rewards_are_named(tmp_path, tiny_folder):
    with pytest.raises(ParlError, match="it gave 1 rewards for 3 completions"):
        tiny_experiment(tmp_path, tiny_folder, score=lambda completions: [1.0]).train()


def test_a_data_set_by_name_config_and_split(tmp_path):
    card = [
        {
            "config_name": name,
            "data_files": [{"split": s, "path": f"{name}-{s}.jsonl"} for s in ("train", "test")],
        }
        for name in ("easy", "hard")
    ]
    (tmp_path / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\n")
    for file in (file["path"] for config in card for file in config["data_files"]):
        rows = (json.dumps({"question": f"{file} {n}", "answer": "a"}) for n in range(3))
        (tmp_path / file).write_text("\n".join(rows))

    def questions(key, rest):
        return [task.question for task in load_tasks(key, f"hf:{tmp_path}{rest}", True, {})]

    assert questions("tasks.test", ":hard")[0] == "hard-test.jsonl 0"
    assert questions("tasks.validation", ":easy:train[-1:]") == ["easy-train.jsonl 2"]
    with pytest.raises(ParlError, match=r"tasks.train: cannot load .*'easy', 'hard'"):
        questions("tasks.train", ":medium")


def test_weights_and_biases_gets_one_run_across_a_resume(tmp_path, tiny_folder, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_API_KEY", key := "k" * 40)
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    for updates in (1, 2):
        settings = {"track.wandb": "swarms", "train.updates": updates}
        tiny_experiment(tmp_path / "run", tiny_folder, settings).train(resume=True)
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    logged = b"".join(file.read_bytes() for file in files)
    assert all(str(line["reward"]).encode() in logged for line in metrics_of(tmp_path / "run"))
    assert b"swarms" in logged
    assert key.encode() not in logged
