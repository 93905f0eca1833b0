"""The task families of the studies, played by their scripts."""

import asyncio
from functools import partial
from random import Random

import pytest

from parl.config.recipes import load_settings
from parl.method import terms
from parl.rollout.assembly import assemble
from parl.swarm.scripted import ScriptedEngine
from parl.tasks.geo import borders, fallible, geo_borders, geo_fallible, scripts
from parl.tasks.geo.drawing import draw_task


def play(family, settings, task, *roles):
    top = asyncio.run(assemble(settings, family, *map(ScriptedEngine, roles)).run(task.question))
    return top, family.score(task, top.answer or "")


@pytest.mark.parametrize(("width", "score"), [(3, 1), (6, 2 / 3), (12, 0.4)])
def test_working_alone_fills_in_three_rows(width, score):
    task = draw_task(Random(0), "train", "wide", width)
    top, earned = play(geo_fallible(), load_settings("geo-fallible"), task, scripts.serial)
    assert (top.stop_reason, earned) == ("answered", pytest.approx(score))


def test_a_guess_loses_its_row_and_a_check_only_counts_as_parallel():
    def reword(prompts):
        return [fallible.GUESS + prompts[0], *prompts[1:], fallible.CHECK + prompts[0]]

    task = draw_task(Random(0), "train", "wide", 8)
    roles = partial(scripts.delegating, reword=reword), fallible.subagent
    top, score = play(geo_fallible(), load_settings("geo-fallible"), task, *roles)
    assert (score, terms.idle_subagents(top)) == (7 / 8, 2)
    assert (terms.r_parallel(top, 12), terms.r_finish(top)) == (9 / 12, 7 / 9)


def test_notes_save_look_ups_and_time_around_borders_and_change_no_answer():
    family, calls, seconds = geo_borders(), {}, {}
    tasks = family.held_out_tasks("validation", Random(0), 10)
    for admit in ("none", "all"):
        settings = load_settings("geo-borders", [f"memory.admit={admit}"])
        played = [play(family, settings, it, borders.delegating, borders.subagent) for it in tasks]
        assert {score for _, score in played} == {1}
        calls[admit] = sum(len(it.calls) for top, _ in played for it in top.descendants)
        seconds[admit] = sum(top.modelled_seconds for top, _ in played)
    cells = [row["capitals"] for task in tasks for row in task.answer.rows]
    assert calls["none"] == sum(2 + len(cell.split("; ")) for cell in cells)
    assert calls["all"] < 0.85 * calls["none"]
    assert seconds["all"] < seconds["none"]
