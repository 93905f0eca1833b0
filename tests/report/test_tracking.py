"""Warnings during training, and other trackers."""

import pytest
from own_work import metrics_of, tiny_experiment

from parl.report.symptoms import find_symptoms

HEALTHY = {"score": 0.6, "delegation_rate": 0.5, "r_finish": 0.45, "r_needless": 0.0}
HEALTHY |= {"groups_with_signal": 0.8}


@pytest.mark.parametrize(
    ("change", "name", "setting"),
    [
        ({}, None, None),
        ({"delegation_rate": 0.0, "r_finish": 0.0}, "Serial collapse", "budget.critical_steps"),
        ({"delegation_rate_splittable": 0.05}, "Serial collapse", "reward.parallel_weight"),
        ({"delegation_rate": 0.0, "delegation_rate_unsplittable": 0.0}, None, None),
        ({"r_finish": 0.1}, "Spurious parallelism", "reward.finish_weight"),
        ({"r_finish": 0.0, "tool_calls": 0}, None, None),
        ({"r_needless": -0.3}, "Spurious parallelism", "reward.needless_weight"),
        ({"groups_with_signal": 0.1}, "Groups without signal", "train.temperature"),
        ({"groups_with_signal": 0.0, "score": 0.0}, "Groups without signal", "warm_start"),
        ({"groups_with_signal": 0.0, "score": 1.0}, None, None),
    ],
)
def test_each_symptom_names_a_setting(change, name, setting):
    found = find_symptoms([HEALTHY] * 9 + [HEALTHY | change] * 5, {})
    assert [(s.name, setting in s.remedy) for s in found] == [(name, True)] * bool(name)


def test_a_planner_of_tables_is_not_told_to_delegate_less():
    lines, tools = [HEALTHY | {"r_finish": 0.0}] * 5, ["fill_table", "decline"]
    assert find_symptoms(lines, {})
    assert not find_symptoms(lines, {"delegation.tools": tools})


def test_trackers_hear_of_each_update_and_cannot_stop_the_run(tmp_path, tiny_folder, caplog):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    heard = []

    def broken(step, metrics):
        raise ConnectionError("offline")

    callbacks = [broken, lambda step, metrics: heard.append({"step": step} | metrics)]
    settings = {"track.tensorboard": True, "train.updates": 6}
    tiny_experiment(tmp_path, tiny_folder, settings, callbacks=callbacks).train()
    assert heard == metrics_of(tmp_path)
    scores = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("score")
    assert [event.value for event in scores] == pytest.approx([line["score"] for line in heard])
    assert (
        caplog.text.count("broken failed") == caplog.text.count("Serial collapse at update 5") == 1
    )
