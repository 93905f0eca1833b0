"""Put a trained run into the package, as `builtin:NAME`: python benchmarks/ship.py RUN NAME

It keeps the settings, the metrics and three adapters in float16: the start, which is also the
sub-agent, and the best checkpoints of the orchestrator and of the single agent.
"""

import json
import shutil
import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

from parl.config.recipes import load_settings
from parl.config.start import warm_start_folder
from parl.models.language_model import ADAPTER_WEIGHTS
from parl.runs.folder import FORMAT, RunFolder
from parl.runs.shipped import SHIPPED

LOCAL = ("tasks.train", "tasks.validation", "tasks.test", "tools.corpus")


def ship(run: RunFolder, out: RunFolder) -> None:
    shutil.rmtree(out.path, ignore_errors=True)
    for own in (run, warm_start_folder(run), run.rival):
        source = own.checkpoints.find("best")
        (target := out.path / source.relative_to(run.path)).mkdir(parents=True)
        weights = {name: it.half() for name, it in load_file(source / ADAPTER_WEIGHTS).items()}
        save_file(weights, target / ADAPTER_WEIGHTS, {"format": "pt"})
        for name in ("adapter_config.json", "progress.json"):
            shutil.copyfile(source / name, target / name)
    shutil.copyfile(run.metrics, out.metrics)
    out.write_config(load_settings(str(run.config), dict.fromkeys(LOCAL, "")).model_dump())
    manifest = {"format": FORMAT, "command": "train", "overrides": {}}
    (out.path / "run.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    ship(RunFolder(Path(sys.argv[1])), RunFolder(SHIPPED / sys.argv[2]))
