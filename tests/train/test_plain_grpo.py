"""A model with no tools and no sub-agents trains on the user's prompt and reward, as given."""

import json

import pytest
from own_work import metrics_of, tiny_experiment
from transformers import AutoTokenizer

from parl import Episode
from parl.config.context import find_run
from parl.rollout.family import family_of


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    out = tmp_path_factory.mktemp("plain")
    settings = {"budget.subagents": 0}
    score = lambda task, response: -9 - len(response)  # noqa: E731
    tiny_experiment(out, tiny_folder, settings, tools=[], score=score).train()
    return out


def test_the_reward_is_the_score_however_low(run):
    for line in metrics_of(run):
        assert line["reward"] == pytest.approx(line["score"])
        assert line["score"] <= -9
        assert line["trained_tokens"]
        assert line["reward_std"] > 0
        assert 1 <= line["min_tokens"] <= line["total_tokens"] <= line["max_tokens"]
    assert [line["learning_rate"] for line in metrics_of(run)] == pytest.approx([0.05 / 3] * 2)


def test_the_model_reads_the_question_alone(run, tiny_folder):
    line = (run / "traces/step-000002-train.jsonl").read_text().splitlines()[0]
    top = Episode.from_json(line).orchestrator
    chat = [{"role": "user", "content": top.prompt}]
    tokenizer = AutoTokenizer.from_pretrained(tiny_folder)
    expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
    assert top.turns[0].context_ids == expected


def test_an_earlier_run_keeps_the_prompt_and_the_split_that_it_had(run, tmp_path):
    import shutil

    old = shutil.copytree(run, tmp_path / "old")
    manifest = json.loads((old / "run.json").read_text())
    (old / "run.json").write_text(json.dumps(manifest | {"format": 3}))
    config = old / "config.toml"
    config.write_text(config.read_text().replace('split = "kind"\n', ""))
    earlier = find_run(str(old))
    assert family_of(earlier, with_tasks=False).system_prompt.startswith("Answer the question")
    assert earlier.settings.tasks.split == "all"
