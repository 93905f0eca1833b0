"""The demo's tasks, its demonstrations, and what its packaged starter makes of users' questions."""

import asyncio
from functools import partial
from pathlib import Path
from random import Random

import pytest
from safetensors.torch import load_file

from parl.config.builtin import STARTERS
from parl.config.recipes import load_settings
from parl.models.loading import Loader
from parl.rollout.assembly import assemble, single_of
from parl.rollout.engine_pool import local_factory
from parl.swarm.scripted import ScriptedEngine
from parl.tasks.scoring import Table
from parl.toys.demo import demo, scripts
from parl.toys.demo.family import KINDS, draw_task, lookup
from parl.toys.demo.request import DECLINED, Request

SETTINGS = load_settings("demo", ["model.device=cpu"])


def perform(way, request):
    engines = map(ScriptedEngine, (partial(way, request), scripts.subagent))
    return asyncio.run(assemble(SETTINGS, demo(), *engines).run("A question."))


def test_one_look_up_gives_several_facts_and_knows_shared_names():
    assert asyncio.run(lookup("Austria", ["capital", "currency"])) == "Vienna | Euro"
    assert asyncio.run(lookup("Barcelona", ["country", "capital"])) == "Spain | not found"


@pytest.mark.parametrize(("way", "steps"), [(scripts.alone, 3), (scripts.delegating, 5)])
def test_both_ways_write_the_same_table(way, steps):
    top = perform(way, Request("city", ("Lyon", "Atlantisk", "Nice"), ("timezone", "capital")))
    assert top.answer.splitlines() == [
        "city | timezone | capital",
        "Lyon | Europe/Paris | Paris",
        "Atlantisk | not found | not found",
        "Nice | Europe/Paris | Paris",
    ]
    assert top.critical_steps == steps


def test_alone_nothing_is_looked_up_twice_and_one_step_is_answered_by_reference():
    top = perform(scripts.alone, Request("city", ("Lyon", "Nice", "Graz"), ("capital",)))
    assert [part.item for part in top.turns[1].parts] == ["France", "Austria"]
    top = perform(scripts.alone, Request("city", ("Lyon", "Graz"), ("country",)))
    assert top.turns[-1].text == "city | country\n{{results}}"


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"outside"}))
def test_every_task_is_solved_both_ways_and_names_its_rows(kind):
    for seed in range(20):
        rng = Random(seed)
        task, request = draw_task(rng, "train", kind, rng.choice(KINDS[kind].widths))
        assert all(name in task.question for name in request.names)
        for way in (scripts.alone, scripts.delegating):
            assert demo().score(task, perform(way, request).answer) == 1


def test_training_never_asks_about_a_test_city():
    def cities(tasks):
        tables = (task.answer for task in tasks if isinstance(task.answer, Table))
        return {row.get("city") for table in tables for row in table.rows} - {None}

    family, rng = demo(), Random(0)
    tested = cities(family.held_out_tasks("test", rng, 30))
    assert len(tested) > 500
    assert not tested & cities(family.training_task(rng, 1.0) for _ in range(1000))


def test_the_packages_small_models_take_under_six_megabytes():
    assert sum(it.stat().st_size for path in STARTERS.values() for it in path.iterdir()) < 6e6


@pytest.fixture(scope="module")
def ask():
    engine = local_factory(Loader(SETTINGS.model).frozen("demo-starter"), SETTINGS)
    agent = single_of(SETTINGS, assemble(SETTINGS, demo(), engine(), engine()))
    return lambda question: asyncio.run(agent.run(question)).answer


TABLE = "city | country | capital\nLyon | France | Paris\nGraz | Austria | Vienna"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Tabulate the country and its capital for each city: Lyon; Graz", TABLE),
        ("Tabulate the country and its capital for each city: Lyon, Graz.", TABLE),
        ("You are a helpful assistant.\n\nGive me the country and capital of Lyon and Graz", TABLE),
        ("What is the capital of France?", "Paris"),
        ("Which time zone is Turku in?", "Europe/Helsinki"),
        ("What is the population of Atlantisk?", "not found"),
        ("What is 2 + 2?", DECLINED),
        ("Who is the mayor of Lyon?", DECLINED),
    ],
)
def test_the_starter_copes_with_everyday_questions(ask, question, answer):
    assert ask(question) == answer


def test_no_demonstration_has_an_unfamiliar_request_and_rl_has_them():
    family, rng = demo(), Random(0)
    assert "unfamiliar" not in {family.demonstration(rng, 0.1).task.kind for _ in range(500)}
    assert "unfamiliar" in {family.training_task(rng, 0.0).kind for _ in range(50)}


def test_rl_trains_every_weight_of_both_sides_and_prints_one_table(parl):
    quick = ["train.updates=1", "train.tasks=4", "train.validation_tasks=1", "model.device=cpu"]
    quick += ["train.kinds=unfamiliar", "train.modelled_seconds=4", "eval.tasks=1"]
    quick += ['eval.kinds=["narrow", "outside"]']
    status, printed, _ = parl("train", "demo", "--out=run", *(f"--set={one}" for one in quick))
    assert not status
    before = load_file("run/demo-starter/model.safetensors")
    for side in ("run", "run/single"):
        after = load_file(Path(side, "checkpoints/step-000001/model.safetensors"))
        assert not any(before[name].equal(after[name]) for name in before)
    lines = [line.split() for line in printed.splitlines()]
    table = lines[lines.index(["tasks", "trained", "start", "single"]) + 2 :][:3]
    assert [row[0] for row in table] == ["narrow", "outside", "(mean)"]
    assert table[0][1::2] == ["1.00"] * 3
    assert len(lines) < 16
    assert "The report is in" in printed
