"""The files in studies/, and what was stored when they were part of the package."""

import json
import tomllib
from pathlib import Path

import pytest

from parl.ablation.study import load_study
from parl.config.builtin import built_in_families
from parl.config.recipes import load_settings
from parl.tasks.naming import resolve_function

FILES = {
    path.stem: tomllib.loads(path.read_text())
    for path in sorted(Path(__file__).parents[2].glob("studies/*.toml"))
}


def recipe(name):
    return str(Path(__file__).parents[2] / f"studies/{name}.toml")


@pytest.mark.parametrize("name", [name for name, file in FILES.items() if "arms" in file])
def test_a_study_has_no_two_runs_alike(name):
    runs = load_study(recipe(name)).runs
    distinct = {
        (load_settings(run.recipe, run.overrides).model_dump_json(), run.script, run.untrained)
        for run in runs
    }
    assert len(distinct) == len(runs) > 1


def test_the_default_arm_and_geo_full_have_geos_reward():
    run = next(run for run in load_study(recipe("rewards")).runs if run.arm == "default")
    geo = load_settings("geo")
    for settings in (load_settings(run.recipe, run.overrides), load_settings("geo-full")):
        assert (settings.reward, settings.loss) == (geo.reward, geo.loss)


@pytest.mark.parametrize("name", [name for name, file in FILES.items() if "arms" not in file])
def test_stored_configs_and_exports_find_a_family_that_moved(name, parl):
    family = FILES[name]["task_family"]
    released = family.replace("parl_studies.", "parl.tasks.")
    assert load_settings(None, {"task_family": released}).task_family == family
    assert load_settings(recipe(name)).task_family == family
    assert built_in_families()[resolve_function("task_family", family, {}).__name__] == family
    status, _, err = parl("train", name, "--out=run")
    assert (status, f"studies/{name}.toml" in err) == (1, True)


def test_a_studys_bare_name_gets_a_message(parl):
    assert "studies/rewards.toml" in parl("ablate", "rewards", "--out=out")[2]


STUDY = f"""
recipe = '{recipe("geo-fallible")}'

[set]
model.name = "starter"
warm_start.before_rl = false
train = {{ updates = 1, tasks = 1, group_size = 2, validation_tasks = 1 }}
eval = {{ tasks = 1, policies = ["trained"] }}

[arms.plain]

[arms.spam]
script = "parl.tasks.geo.scripts:always_spawning"
"""


def test_a_study_stored_with_the_earlier_names_resumes_and_its_run_evaluates(parl):
    Path("study.toml").write_text(STUDY)
    status, table, _ = parl("ablate", "study.toml", "--out=out")
    stored = {}
    for path in Path("out").glob("*/seed-0/*"):
        if path.name in ("config.toml", "result.json"):
            text = path.read_text().replace("parl_studies.", "parl.tasks.")
            stored[path] = text.replace("parl.toys.", "parl.tasks.")
            path.write_text(stored[path])
    assert (status, len(stored)) == (0, 3)
    assert all("parl.tasks.geo:geo_fallible" in text for text in stored.values())
    assert parl("ablate", "study.toml", "--out=out", "--resume")[:2] == (0, table)
    assert stored == {path: path.read_text() for path in stored}

    run = "out/plain/seed-0"
    assert json.loads(parl("eval", run, "--json")[1])["policies"]["trained"]["wide"]["tasks"] == 1
    assert parl("train", f"--out={run}", "--resume", "--set=train.updates=2", "--no-eval")[0] == 0
    assert len(Path(run, "metrics.jsonl").read_text().splitlines()) == 2
