"""`parl adapt` from start to end."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from parl.adapt.examples import read_examples
from parl.adapt.family import with_examples
from parl.adapt.outcome import outcome_of, plain_episodes
from parl.ask.fill.choosing import Choice
from parl.config.context import TrainingRun
from parl.config.start import keep_starter
from parl.errors import ParlError
from parl.files import atomic
from parl.report.adapting import OUTCOME
from parl.report.page import write_report
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.observer import Observer, unobserved
from parl.tables.plain import job_of

RECIPE = Path(__file__).with_name("recipe.toml")


def adapt(
    run: TrainingRun, sheet: Path, choice: Choice, observe: Observer = unobserved
) -> dict[str, Any]:
    settings, folder, family = run.settings, run.out, family_of(run, with_tasks=False)
    assert family.collection
    examples = read_examples(
        sheet, choice, family.collection, Path(settings.tools.corpus), settings.seed
    )
    kept = folder.path / "examples.json"
    if kept.exists() and json.loads(kept.read_bytes()) != asdict(examples):
        raise ParlError(
            f"the filled rows of {sheet} are not those that {folder.path} began with; go on in "
            f"another --out, with --from {folder.path}"
        )
    from parl.train.loop import reinforce  # torch, once the sheet is known to be good
    from parl.train.resuming import holding

    names = [job_of(heading).name for heading in examples.columns]
    delegation = settings.delegation.model_copy(update={"adapted_columns": names})
    settings = settings.model_copy(update={"delegation": delegation})
    overrides = {**run.overrides, "delegation.adapted_columns": names}
    run = replace(run, settings=settings, overrides=overrides)
    every_column = settings.train.model_copy(update={"tasks": len(examples.columns)})
    family = with_examples(family, examples)
    with holding(run, "adapt"):
        atomic.write_text(kept, json.dumps(asdict(examples), indent=2, ensure_ascii=False) + "\n")
        keep_starter(settings, folder)
        reinforce(
            replace(run, settings=settings.model_copy(update={"train": every_column})),
            family,
            observe,
        )
        with EnginePool.of(run) as engines:
            outcome = outcome_of(folder, family, plain_episodes(settings, family, engines))
        atomic.write_text(folder.path / OUTCOME, json.dumps(outcome, indent=2) + "\n")
        write_report([folder.path], folder.report)
    return outcome
