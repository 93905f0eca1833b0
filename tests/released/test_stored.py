"""What users stored must open in every later version. Never rewrite `stored/`."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
from own_work import metrics_of

import parl as library
from parl import Episode
from parl.config.builtin import built_in_recipes
from parl.config.context import find_run, plan_run
from parl.serving.manifest import Manifest

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def stored(parl):
    shutil.copytree(STORED, ".", symlinks=True, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def test_a_run_is_evaluated_reported_exported_and_resumed(parl, stored):
    then = json.loads(Path("run/evaluation.json").read_text())["policies"]
    now = json.loads(parl("eval", "run", "--json")[1])["policies"]
    assert now["trained"]["wide"]["total_tokens"] == then["trained"]["wide"]["total_tokens"]
    assert parl("report", "run")[0] == parl("export", "run", "--out", "again")[0] == 0
    before = metrics_of(Path("run"))
    assert parl("train", "--out", "run", "--resume", "--no-eval", "--set=train.updates=3")[0] == 0
    assert metrics_of(Path("run"))[:-1] == before


def test_a_run_and_its_export_sample_what_they_did(parl, stored):
    answer = asyncio.run(library.Swarm.load("export").ask(stored["question"]))
    trace = json.loads(parl("run", stored["question"], "--from", "run", "--json")[1])["trace"]
    asked = Episode.from_json(Path(trace).read_text()).orchestrator
    assert answer.transcript.token_ids == asked.token_ids == stored["token_ids"]


def test_format_1_keeps_the_search_and_the_tools_that_it_was_trained_with(parl, stored):
    assert find_run("run").settings.tools.search == "pages"
    for recipe in (None, "geo", "geo"):  # the last finds the config as this version writes it
        plan = plan_run("train", recipe, [], Path("run"), resume=True)
        assert (plan.settings.tools.search, plan.settings.task_family) == (
            "pages",
            "parl.toys.geo:geo",
        )
        assert parl("train", *filter(None, [recipe]), "--out=run", "--resume", "--no-eval")[0] == 0
    settings = Manifest.read(Path("export")).settings
    assert settings["tools.search"] == "pages"
    assert settings["delegation.tools"] == ["create_subagent", "assign_task"]


def test_an_earlier_run_keeps_what_its_recipe_no_longer_has(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 3, "command": "train", "overrides": {}}')
    recipe = built_in_recipes()["qwen3-4b"].read_text()
    then = recipe.replace("[tools]", '[delegation]\ntools = []\n[tools]\nsearch = "pages"')
    (tmp_path / "config.toml").write_text(then)
    resumed = [plan_run("train", name, [], tmp_path, resume=True) for name in (None, "qwen3-4b")]
    for run in (find_run(str(tmp_path / "config.toml")), *resumed):
        assert run.settings.tools.search == "pages"
        assert run.settings.delegation_tools == ["create_subagent", "assign_task"]


def test_format_2_has_a_single_baseline_and_fan_outs(parl, stored, monkeypatch):
    monkeypatch.chdir("format-2")
    expected = json.loads(Path("expected.json").read_text())
    answer = asyncio.run(library.Swarm.load("export").ask(stored["question"]))
    assert answer.transcript.token_ids == expected["token_ids"]
    now = json.loads(parl("eval", "run", "--json", "--policy=single")[1])["policies"]["single"]
    assert now["wide"]["modelled_seconds"] == pytest.approx(expected["single_seconds"])
    assert parl("train", "--out", "run", "--resume", "--no-eval", "--set=train.updates=3")[0] == 0
    assert len(metrics_of(Path("run/single"))) == 3
    top = Episode.from_json(Path("trace.jsonl").read_text()).orchestrator
    assert [agent.answer for agent in top.subagents] == ["did a", "did b"]
    assert [turn.kept_turns for turn in top.turns] == [None, 2, None]
    assert parl("report", "run", "trace.jsonl")[0] == 0


def test_format_3_has_workers_and_started_tasks(parl, stored, monkeypatch):
    monkeypatch.chdir("format-3")
    answer = asyncio.run(library.Swarm.load("export").ask(stored["question"]))
    assert answer.transcript.token_ids == json.loads(Path("expected.json").read_text())["token_ids"]
    assert parl("run", "Where is Lyon?", "--from", "export", "--json")[0] == 0
    assert parl("train", "--out", "run", "--resume", "--no-eval", "--set=train.updates=3")[0] == 0
    assert find_run("run").settings.worker["scout"].speed == 2
    top = Episode.from_json(Path("trace.jsonl").read_text()).orchestrator
    assert (top.critical_steps, top.subagents[0].answer) == (6, "a | did a\nb | did b")
    assert top.subagents[1].stop_reason == "cancelled"
    assert parl("report", "run", "trace.jsonl")[0] == 0


def test_format_4_plans_tables_and_has_typed_cells(parl, stored, monkeypatch):
    monkeypatch.chdir("format-4")
    expected = json.loads(Path("expected.json").read_text())
    for source in ("run", "export"):
        swarm = library.Swarm.load(source, corpus="documents")
        assert asyncio.run(swarm.ask(expected["question"])).transcript.token_ids == expected["ids"]
    assert parl("train", "--out", "run", "--resume", "--no-eval", "--set=train.updates=3")[0] == 0
    (cell,) = Episode.from_json(Path("trace.jsonl").read_text()).orchestrator.calls[0].table.cells
    assert (cell.words, cell.normalised, cell.unit, cell.source.line) == ("12 days", 12, "days", 4)
    assert parl("report", "run", "trace.jsonl")[0] == 0


def test_a_router_annotates_as_it_did(stored):
    annotations = library.router.Annotator.load("router").annotate(stored["table"])
    assert [a.type for a in annotations] == stored["types"]
    assert [a.confidence for a in annotations] == pytest.approx(stored["confidences"], abs=1e-4)


def test_a_router_of_format_3_has_profiles_and_a_table_pass(stored):
    expected = json.loads(Path("format-3/router-expected.json").read_text())
    found = library.router.Annotator.load("format-3/router").annotate(expected["table"])
    assert [[a.type, a.relation] for a in found] == expected["labels"]
    assert [a.confidence for a in found] == pytest.approx(expected["confidences"], abs=1e-4)
