"""The quick part of benchmarks/faults.py and benchmarks/fuzz.py, and losses that are NaN."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_work import metrics_of, tiny_experiment
from safetensors.torch import load_file

from parl import ParlError
from parl.train import learners

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
FUZZ = runpy.run_path(str(BENCHMARKS / "fuzz.py"))


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded torch")
@pytest.mark.slow
def test_commands_survive_kills_full_disks_cut_files_and_each_other():
    command = [sys.executable, BENCHMARKS / "faults.py", "--kills=2", "--json"]
    done = subprocess.run(
        [*command, "--commands", "train", "export"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["train"]["kill"] == {"same result": 2}


@pytest.mark.parametrize("poison", [lambda loss: loss * float("nan"), lambda loss: loss + 1e39])
@pytest.mark.slow
def test_a_loss_that_is_not_finite_never_reaches_a_checkpoint(
    tmp_path, tiny_folder, monkeypatch, poison
):
    """The second has a finite gradient."""
    tiny_experiment(tmp_path, tiny_folder, {"train.updates": 1}).train()
    honest = learners.token_losses

    def poisoned(*arguments):
        losses, clipped = honest(*arguments)
        return poison(losses), clipped

    monkeypatch.setattr(learners, "token_losses", poisoned)
    with pytest.raises(ParlError, match="checkpoints intact"):
        tiny_experiment(tmp_path, tiny_folder).train(resume=True)
    assert max(path.name for path in tmp_path.glob("checkpoints/step-*")) == "step-000001"
    weights = load_file(tmp_path / "checkpoints/last/model.safetensors")
    assert all(weight.isfinite().all() for weight in weights.values())
    monkeypatch.undo()
    tiny_experiment(tmp_path, tiny_folder).train(resume=True)
    assert len(metrics_of(tmp_path)) == 2


@pytest.fixture(scope="module")
def parsers(tmp_path_factory):
    return FUZZ["parsers"](tmp_path_factory.mktemp("fuzz"))


@pytest.mark.parametrize("name", FUZZ["SEEDS"])
@given(data=st.data())
def test_parsers_raise_nothing_but_messages(parsers, name, data):
    seed = data.draw(st.sampled_from(FUZZ["SEEDS"][name]))
    cut = data.draw(st.integers(0, len(seed)))
    noise = data.draw(st.lists(st.sampled_from(FUZZ["PATTERNS"][name]) | st.text(), max_size=4))
    assert parsers[name]((seed[:cut] + "".join(noise) + seed[cut:]).encode()) is None
