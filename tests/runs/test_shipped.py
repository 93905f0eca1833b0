"""`builtin:reader`, and the script that prepares its data. No test downloads its base model."""

import asyncio
import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from safetensors import safe_open

import parl as library
from parl.config.context import find_run
from parl.config.recipes import load_settings
from parl.runs import shipped
from parl.tasks.task_files import read_tasks

ROOT = Path(__file__).parents[2]


def test_the_reader_is_its_recipe_and_no_more():
    run_context = find_run("builtin:reader")
    assert run_context.settings == load_settings("reader")
    files = [path for path in run_context.folder.path.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 12_000_000
    adapters = {path.parent for path in files if path.suffix == ".safetensors"}
    assert run_context.checkpoint in adapters
    for folder in adapters:
        config = json.loads((folder / "adapter_config.json").read_text())
        assert config["base_model_name_or_path"] == run_context.settings.model.name
        with safe_open(folder / "adapter_model.safetensors", "pt") as weights:
            assert len(weights.keys()) == 30 * 7 * 2


def test_mistakes_are_named_before_anything_is_downloaded(parl):
    assert "--corpus PATH" in parl("run", "Who?", "--from", "builtin:reader")[2]
    assert "choose from builtin:reader" in parl("run", "Who?", "--from", "builtin:../geo")[2]


def test_a_shipped_swarm_stands_wherever_a_run_or_an_export_does(parl, planner_folder, monkeypatch):
    Path("notes.md").write_text("# Bo\n\nCity: Graz")
    task = {"question": "City of Bo?", "answer": [{"name": "Bo", "city": "Graz"}]}
    Path("tasks.jsonl").write_text(json.dumps(task))
    quick = {"model.name": planner_folder, "warm_start.updates": 2, "warm_start.episodes": 2}
    quick |= {"warm_start.drill_updates": 1}
    quick |= {"train.validation_tasks": 1, "worker.span.kind": "lookup"}
    settings = (f"--set={key}={value}" for key, value in quick.items())
    assert parl("train", "reader", "--out=run", "--no-eval", *settings)[0] == 0
    home = Path("shipped").absolute()
    monkeypatch.setattr(shipped, "SHIPPED", home)
    monkeypatch.setattr(sys, "argv", ["ship.py", "run", "tiny"])
    runpy.run_path(str(ROOT / "benchmarks/ship.py"), run_name="__main__")
    shutil.rmtree("run")
    before = sorted(home.rglob("*"))

    asked = json.loads(parl("run", "Who?", "--from=builtin:tiny", "--corpus=notes.md", "--json")[1])
    assert Path(asked["trace"]).parent == Path("runs/answers")
    assert (
        parl("export", "builtin:tiny", "--out", "swarm")[0]
        == parl("report", "builtin:tiny")[0]
        == 0
    )
    for source in ("builtin:tiny", "swarm"):
        swarm = library.Swarm.load(source, corpus="notes.md")
        assert asyncio.run(swarm.ask("Who?")).answer == asked["answer"]
    out = parl("eval", "builtin:tiny", "--tasks=tasks.jsonl", "--corpus=notes.md", "--json")[1]
    assert {"trained", "plain"} <= set(json.loads(out)["policies"])
    assert load_settings(None, {"model.name": "builtin:tiny"}).model.name.startswith(str(home))
    assert sorted(home.rglob("*")) == before


@pytest.fixture
def clones(tmp_path):
    """Both data sets' forms, with made-up content."""
    (tmp_path / "factbook/europe").mkdir(parents=True)
    for number in range(190):
        profile = {
            "Government": {"Country name": {"conventional short form": {"text": f"L{number}ia"}}},
            "Geography": {
                "Area": {"total ": {"text": f"{number} sq&nbsp;km"}, "note": "<b>note:</b> x"},
                "Coastline": {"text": f"<p>{number} km</p>"},
                "Airports": {"text": f"{number} (2025)"},
            },
        }
        (tmp_path / f"factbook/europe/c{number}.json").write_text(json.dumps(profile))
    for split in ("train", "val", "test"):
        tables = {
            f"section-stories/{split}/{split}-tale-story.csv": [["text"], ["A Fox met the hen."]],
            f"questions/{split}/{split}-tale-questions.csv": [
                ["question", "answer1"],
                *(["Who came?", "a fox."], ["Who was met?", "the hen"], ["Why?", "hunger"]),
            ],
        }
        for name, rows in tables.items():
            (path := tmp_path / "tales/data-by-train-split" / name).parent.mkdir(parents=True)
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
    return tmp_path


def test_the_example_prepares_documents_and_tasks(clones, monkeypatch):
    monkeypatch.chdir(clones)
    monkeypatch.setattr(sys, "argv", ["prepare_reader.py", "factbook", "tales", "--out", "data"])
    runpy.run_path(str(ROOT / "examples/prepare_reader.py"), run_name="__main__")
    assert "\nArea, total: 7 sq km\n" in Path("data/corpus/L7ia.md").read_text()
    tasks = read_tasks(Path("data/tasks/test.jsonl"))
    assert {task.kind for task in tasks} == {"wide", "short", "narrow", "story"}
    assert [row["answer"] for row in tasks[-1].answer.rows] == ["A Fox", "the hen"]
    assert "Test Tale" in tasks[-1].question
