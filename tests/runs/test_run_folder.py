import json

import pytest

from parl.config.context import plan_run
from parl.errors import ParlError
from parl.runs.checkpoints import Checkpoints, Progress
from parl.runs.folder import RunFolder
from parl.train.resuming import holding


def write_weights(directory):
    (directory / "weights").write_text("w")


def start(path, *overrides):
    with holding(plan_run("train", "geo", overrides, path, resume=False), "train") as folder:
        return folder


def test_the_best_and_the_last_few_checkpoints_are_kept(tmp_path):
    checkpoints, progress = Checkpoints(tmp_path), Progress()
    for step, value in enumerate([0.2, 0.9, None, 0.5, None, 0.8], 1):
        progress = progress.after(step, value)
        checkpoints.save(progress, write_weights, keep=2)
    assert checkpoints.steps() == [2, 5, 6]
    assert checkpoints.progress() == Progress(6, best_step=2, best_value=0.9)
    for name, folder in [("best", "step-000002"), ("last", "step-000006")]:
        assert checkpoints.find(name) == (tmp_path / name).resolve() == tmp_path / folder
    assert checkpoints.find("step-5").name == "step-000005"
    with pytest.raises(ParlError, match="choose from best, last, step-000002"):
        checkpoints.find("step-3")


def test_a_failed_save_leaves_the_checkpoint_before_it(tmp_path):
    def disk_full(directory):
        write_weights(directory)
        raise OSError("no space left")

    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(Progress(1), write_weights, keep=1)
    with pytest.raises(OSError, match="no space"):
        checkpoints.save(Progress(2), disk_full, keep=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["best", "last", "step-000001"]


def test_rewinding_drops_later_and_torn_lines_and_later_traces(tmp_path):
    folder = RunFolder(tmp_path)
    for step in (1, 2, 3):
        folder.append_metrics({"step": step})
        folder.write_trace(step, "train", ["{}"])
    with folder.metrics.open("a") as file:
        file.write('{"step": 4, "sco')
    folder.rewind(2)
    assert folder.metrics.read_text() == '{"step": 1}\n{"step": 2}\n'
    assert len(list(tmp_path.glob("traces/*"))) == 2


def test_nothing_is_overwritten_silently(tmp_path):
    start(tmp_path / "run")
    with pytest.raises(ParlError, match="already holds a run; add --resume"):
        start(tmp_path / "run")
    with pytest.raises(ParlError, match="was made by `parl train`"):
        plan_run("warm-start", None, [], tmp_path / "run", resume=True)
    with pytest.raises(ParlError, match="not empty and holds no run"):
        plan_run("train", None, [], tmp_path, resume=True)
    with pytest.raises(ParlError, match="is a file"):
        start(tmp_path / "run" / "config.toml")


def test_a_folder_has_one_writer(tmp_path):
    with (
        RunFolder(tmp_path).claim("train", False, {}),
        pytest.raises(ParlError, match="another process is writing"),
        RunFolder(tmp_path).claim("train", True, {}),
    ):
        pass


@pytest.mark.parametrize("recipe", [None, "geo"])
def test_resuming_keeps_the_runs_own_settings(tmp_path, recipe):
    start(tmp_path, "seed=7")
    plan = plan_run("train", recipe, ["train.updates=99"], tmp_path, resume=True)
    assert (plan.settings.seed, plan.settings.train.updates) == (7, 99)
    with pytest.raises(ParlError, match="started with seed = 7 and cannot go on with 8"):
        plan_run("train", recipe, ["seed=8"], tmp_path, resume=True)


def test_a_newer_format_is_refused(tmp_path):
    start(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["format"] == 4
    (tmp_path / "run.json").write_text('{"format": 5}')
    with pytest.raises(ParlError, match="has format 5"):
        plan_run("train", None, [], tmp_path, resume=True)
