"""Put a trained run into the package, as `builtin:NAME`: python benchmarks/ship.py RUN NAME

It keeps the settings, the metrics, and in float16 the adapters of the warm start and of the best
checkpoint. If the run trained a single agent, it keeps that one's too.
"""

import argparse
import json
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from parl.config.recipes import load_settings
from parl.config.start import warm_start_folder
from parl.models.places import ADAPTER_WEIGHTS
from parl.runs.folder import FORMAT, RunFolder
from parl.runs.shipped import SHIPPED

LOCAL = ("tasks.train", "tasks.validation", "tasks.test", "tools.corpus")


def ship(run: RunFolder, out: RunFolder) -> None:
    shutil.rmtree(out.path, ignore_errors=True)
    for own in filter(
        lambda folder: folder.exists, (run, warm_start_folder(run), run.single_baseline)
    ):
        source = own.checkpoints.find("best")
        (target := out.path / source.relative_to(run.path)).mkdir(parents=True)
        weights = {
            key: weight.half() for key, weight in load_file(source / ADAPTER_WEIGHTS).items()
        }
        save_file(weights, target / ADAPTER_WEIGHTS, {"format": "pt"})
        shutil.copyfile(source / "adapter_config.json", target / "adapter_config.json")
        step = json.loads((source / "progress.json").read_bytes())["step"]
        (target / "progress.json").write_text(json.dumps({"step": step, "best_step": step}) + "\n")
        if own.metrics.exists():
            shutil.copyfile(own.metrics, out.path / own.metrics.relative_to(run.path))
    out.write_config(load_settings(str(run.config), dict.fromkeys(LOCAL, "")).model_dump())
    manifest = {"format": FORMAT, "command": "train", "overrides": {}, "rounds_products": True}
    (out.path / "run.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    given = parser.parse_args()
    ship(RunFolder(given.run), RunFolder(SHIPPED / given.name))
