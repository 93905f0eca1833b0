"""The task families of the studies, played by their scripts."""

import asyncio
from functools import partial
from random import Random

import pytest
from test_studies import recipe

from parl.config.agents import ModelSettings
from parl.config.recipes import load_settings
from parl.errors import ParlError
from parl.method import terms
from parl.models.loading import Loader
from parl.rollout import task_episode
from parl.rollout.assembly import assemble, trained_policy
from parl.swarm.scripted import ScriptedEngine
from parl.toys.geo import scripts
from parl.toys.geo.atlas import load_atlas
from parl.toys.geo.drawing import draw_task
from parl.train.sft.examples import scripted_dataset
from parl_studies.geo import (
    borders,
    fallible,
    geo_borders,
    geo_fallible,
    geo_parcels,
    geo_register,
    geo_workers,
    parcels,
    register,
    workers,
)


def play(family, settings, task, *roles):
    top = asyncio.run(assemble(settings, family, *map(ScriptedEngine, roles)).run(task.question))
    return top, family.score(task, top.answer or "")


@pytest.mark.parametrize(("width", "score"), [(3, 1), (6, 2 / 3), (12, 0.4)])
def test_working_alone_fills_in_three_rows(width, score):
    task = draw_task(Random(0), "train", "wide", width)
    top, earned = play(geo_fallible(), load_settings(recipe("geo-fallible")), task, scripts.serial)
    assert (top.stop_reason, earned) == ("answered", pytest.approx(score))


def test_a_guess_loses_its_row_and_a_check_only_counts_as_parallel():
    def reword(prompts):
        return [fallible.GUESS + prompts[0], *prompts[1:], fallible.CHECK + prompts[0]]

    task = draw_task(Random(0), "train", "wide", 8)
    roles = partial(scripts.delegating, reword=reword), fallible.subagent
    top, score = play(geo_fallible(), load_settings(recipe("geo-fallible")), task, *roles)
    assert (score, terms.idle_subagents(top)) == (7 / 8, 2)
    assert (terms.r_parallel(top, 12), terms.r_finish(top)) == (9 / 12, 7 / 9)


def test_notes_save_look_ups_and_time_around_borders_and_change_no_answer():
    family, calls, seconds = geo_borders(), {}, {}
    tasks = family.held_out_tasks("validation", Random(0), 10)
    for admit in ("none", "all"):
        settings = load_settings(recipe("geo-borders"), [f"memory.admit={admit}"])
        played = [play(family, settings, it, borders.delegating, borders.subagent) for it in tasks]
        assert {score for _, score in played} == {1}
        calls[admit] = sum(len(it.calls) for top, _ in played for it in top.descendants)
        seconds[admit] = sum(top.modelled_seconds for top, _ in played)
    cells = [row["capitals"] for task in tasks for row in task.answer.rows]
    assert calls["none"] == sum(2 + len(cell.split("; ")) for cell in cells)
    assert calls["all"] < 0.85 * calls["none"]
    assert seconds["all"] < seconds["none"]


def played(name, family, task, *roles, changes=(), **workers):
    settings = load_settings(recipe(name), changes)
    engines = {name: ScriptedEngine(script) for name, script in workers.items()}
    swarm = assemble(settings, family, *map(ScriptedEngine, roles), workers=engines)

    async def run():
        async with task_episode.run_task(trained_policy(settings, swarm), family, task) as (top, _):
            return top, family.score(task, top.answer or "")

    return asyncio.run(run())


def test_not_waiting_takes_the_longest_route_and_waiting_the_longest_of_each_leg():
    family, by_reference = geo_parcels(), ["delegation.row_references=true"]
    for task in family.held_out_tasks("validation", Random(0), 5):
        eager, score = played("geo-parcels", family, task, parcels.orchestrator, parcels.tracer)
        changes = ['delegation.tools=["assign_each"]', *by_reference]
        roles = parcels.waiting, parcels.tracer
        waiting, other = played("geo-parcels", family, task, *roles, changes=changes)
        legs = [len(it.calls) for it in waiting.subagents]
        road, sea = legs[: task.width], legs[task.width :]
        assert (score, other, {a + b for a, b in zip(road, sea, strict=True)}) == (1, 1, {8})
        # A stop takes 5.2 seconds, and any other turn 0.2.
        assert waiting.modelled_seconds == pytest.approx(5.2 * (max(road) + max(sea)) + 1, abs=0.01)
        assert 5.2 * 8 < eager.modelled_seconds < 5.2 * 8 + 3


def test_a_register_is_filled_in_by_reference_and_by_the_single_script_but_not_from_what_is_seen():
    family = geo_register()
    task = family.held_out_tasks("test", Random(0), 1)[-1]
    top, score = played("geo-register", family, task, register.delegating, scripts.serial)
    assert (score, len(top.subagents), len(top.turns)) == (1, 1000, 3)
    assert sum(len(turn.text) for turn in top.turns) < 250
    alone = ["train.policy=single"]
    single, score = played("geo-register", family, task, register.flawless_single, changes=alone)
    assert (score, single.subagents) == (1, [])
    assert 0 < played("geo-register", family, task, register.what_it_can_see)[1] < 0.03


def test_the_thorough_worker_gets_only_what_the_cheap_one_lacks():
    family, atlas = geo_workers(), load_atlas()
    for task in family.held_out_tasks("validation", Random(0), 5):
        roles = partial(workers.orchestrator, workers=("cheap", "thorough")), scripts.serial
        top, score = played("geo-workers", family, task, *roles, cheap=workers.glancing)
        cities = [row["city"] for row in task.answer.rows]
        small = [it for it in cities if int(atlas.facts[it, "population"]) < 23_600]
        again = [it.prompt.partition(": ")[2] for it in top.subagents if it.name == "thorough"]
        assert (score, again) == (1, small)


def test_demonstrations_teach_each_worker_its_own_script():
    family, settings = geo_workers(), load_settings(recipe("geo-workers"))
    examples = scripted_dataset(family, settings)(Random(0), 20, 1.0)
    used = {(it.transcript.name, call.name) for it in examples for call in it.transcript.calls}
    assert used == {("orchestrator", "assign_task"), ("cheap", "glance"), ("thorough", "lookup")}
    with pytest.raises(ParlError, match=r"add \[worker.cheap\]"):
        scripted_dataset(family, settings.model_copy(update={"worker": {}}))(Random(0), 1, 1.0)


def test_a_starter_gains_tokens_for_new_calls_and_keeps_its_others(parl, starter):
    quick = ["warm_start.updates=1", "starter.learning_rate=1e-9", "model.device=cpu"]
    assert not parl(
        "warm-start", recipe("geo-parcels"), "--out=run", *(f"--set={it}" for it in quick)
    )[0]
    model = Loader(ModelSettings(device="cpu")).frozen("run/checkpoints/last")
    name, call = "Saint-Étienne; Lyon", '<call>road_log {"name": "'
    assert model.tokenizer.encode(name) == starter.tokenizer.encode(name)
    (new,), parts = model.tokenizer.encode(call), starter.tokenizer.encode(call)
    after, before = (it.network.get_input_embeddings().weight for it in (model, starter))
    assert after[: len(before)].allclose(before, atol=1e-6)
    assert after[new].allclose(before[parts].mean(0), atol=1e-6)
