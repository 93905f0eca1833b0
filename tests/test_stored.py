"""What users stored with format 1 must open in every later version. Never rewrite `stored/`."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
from own_work import metrics_of

import parl as library
from parl import Episode

STORED = Path(__file__).parent / "stored"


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


def test_a_router_annotates_as_it_did(stored):
    annotations = library.router.Annotator.load("router").annotate(stored["table"])
    assert [a.type for a in annotations] == stored["types"]
    assert [a.confidence for a in annotations] == pytest.approx(stored["confidences"], abs=1e-4)
