"""Studies: their files, their runs and their tables."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from parl.ablation.contrasts import contrasts, t_interval
from parl.ablation.results import Outcome, by_kind, overview
from parl.ablation.study import load_study
from parl.config.recipes import load_settings
from parl.errors import ParlError
from parl_studies import plots

STUDIES = Path(__file__).parents[2] / "studies"

STUDY = """
[set]
train = { updates = 1, tasks = 1, group_size = 2, validation_tasks = 1 }
eval.tasks = 1

[arms.plain]
seeds = 2

[arms.mine]
reward.own_terms = ["terms.py:thrift"]

[arms.spam]
script = "parl.toys.geo.scripts:always_spawning"
"""


@pytest.mark.slow
def test_a_study_runs_its_arms_resumes_and_writes_a_table_and_curves(parl):
    Path("study.toml").write_text(STUDY)
    Path("terms.py").write_text("def thrift(episode):\n    return -len(episode.calls)\n")
    status, out, _ = parl("ablate", "study.toml", "--out", "out", "--arm", "mine")
    assert (status, "| mine | 1 |" in out, "plain" in out) == (0, True, False)
    metrics = Path("out/mine/seed-0/metrics.jsonl")
    assert json.loads(metrics.read_text())["r_thrift"] < 0
    assert "arms' settings: plain, spam." in Path("out/results.md").read_text()
    written = metrics.stat().st_mtime_ns

    assert "add --resume" in parl("ablate", "study.toml", "--out", "out")[2]
    status, out, _ = parl("ablate", "study.toml", "--out", "out", "--resume", "--jobs", "2")
    assert (status, metrics.stat().st_mtime_ns) == (0, written)
    assert "| plain | 2 |" in out
    assert "| 100% | 100% | 16.0 | spurious parallelism |" in out
    plots.main("study.toml", Path("out"))
    for name in ("curves.png", "widths.png"):
        assert Path("out", name).read_bytes().startswith(b"\x89PNG")

    changed = parl("ablate", "study.toml", "--out", "out", "--resume", "--set", "train.tasks=2")
    assert "was started with train.tasks = 1" in changed[2]
    changed = parl("ablate", "study.toml", "--out", "out", "--resume", "--set", "train.updates=2")
    assert "was started with train.updates = 1" in changed[2]
    moved = ("--arm", "mine", "--set", "sampler.cache_mb=256")
    assert "| plain | 2 |" in parl("ablate", "study.toml", "--out", "out", "--resume", *moved)[1]
    Path("study.toml").write_text(STUDY.replace("reward.own_terms", "# reward.own_terms"))
    assert "its arm now has []" in parl("ablate", "study.toml", "--out", "out", "--resume")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = 2", "arms is missing"),
        ("seed = 2\n[arms.a]", "seed is not a known key"),
        ('[arms."../a"]', "with a-z, 0-9, - and _ only"),
        ("[arms.a]\nagainst = 'a'", "against 'a', which is no other arm"),
        (
            "recipe = 'demo'\nset.warm_start.before_rl = true\n[arms.a]\nuntrained = true",
            "set shares_warm_start",
        ),
        ("[arms.a]\nseeds = 0", "arms.a.seeds = 0"),
        ("[arms.a]\n[arms.b]\nreward.from = 'staged'", "the arm b: .*did you mean 'reward.form'"),
        ("[arms.a]\nscript = 'nope:nope'", "cannot load 'nope:nope'"),
        ("measures = ['speed']\n[arms.a]", "measures has 'speed'; choose from score"),
        ("[arms.a]\n" + "x." * 1500 + "x = 1", "nested too deeply"),
    ],
)
def test_a_mistake_in_any_arm_shows_before_the_first_runs(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ParlError, match=message):
        load_study(str(tmp_path / "study.toml"))


@pytest.mark.parametrize(
    "mistake", ["reward.own_terms = 'nope:term'", "task_family = 'nope:family'"]
)
def test_a_wrong_name_in_a_later_arm_shows_before_the_first_runs(parl, mistake):
    Path("study.toml").write_text(f"[arms.first]\n[arms.second]\n{mistake}")
    assert "the arm second: " in parl("ablate", "study.toml", "--out", "out")[2]
    assert not Path("out").exists()


def test_a_study_on_own_tasks_inherits_nothing_from_geo(tmp_path):
    (tmp_path / "study.toml").write_text("[set]\ntasks.train = 'q.jsonl'\n[arms.a]")
    (run,) = load_study(str(tmp_path / "study.toml")).runs
    assert load_settings(run.recipe, run.overrides).task_family == ""


def test_episodes_without_a_score_are_counted_and_explained(parl, caplog):
    Path("picky.py").write_text(
        "def script(prompt):\n    assert 'each neighbour' not in prompt, 'too hard'\n    yield '?'"
    )
    Path("study.toml").write_text("[arms.picky]\nscript = 'picky.py:script'\neval.tasks = 2")
    _, out, err = parl("ablate", "study.toml", "--out", "out")
    assert "| Unscored |" in out
    assert "| 20.0% |" in out  # the mixed tasks, one kind of five
    assert "2 of 10 episodes of scripted have no score" in err + caplog.text
    assert "too hard" in err + caplog.text


def test_a_folder_with_other_files_is_left_alone(parl):
    Path("out").mkdir()
    Path("out/results.md").write_text("mine")
    assert "holds no study" in parl("ablate", str(STUDIES / "rewards.toml"), "--out", "out")[2]


SHARING = f"""
recipe = '{STUDIES / "geo-fallible.toml"}'
shares_warm_start = true

[set]
warm_start = {{ updates = 1, episodes = 1 }}
train = {{ updates = 1, tasks = 1, group_size = 2, validation_tasks = 1 }}
eval.tasks = 1

[arms.start]
untrained = true

[arms.plain]
seeds = 2
against = "start"

[arms.longer]
warm_start.updates = 2
"""


def test_arms_share_one_warm_start_unless_they_change_it(parl):
    Path("study.toml").write_text(SHARING)
    status, out, _ = parl("ablate", "study.toml", "--out", "out")
    assert (status, "| start | 1 |" in out, "| plain | start | " in out) == (0, True, True)
    starts = sorted(str(it.parent) for it in Path("out").glob("**/*warm-start/checkpoints"))
    assert starts == ["out/_warm-start", "out/longer/seed-0/warm-start"]
    assert not Path("out/start/seed-0/checkpoints").exists()
    assert parl("ablate", "study.toml", "--out", "out", "--resume")[:2] == (0, out)
    longer = ("--resume", "--arm=start", "--set=warm_start.episodes=2")
    assert "warm_start.episodes" in parl("ablate", "study.toml", "--out", "out", *longer)[2]


def outcome(score, useful, needless):
    def row(tasks, score, steps, splittable, delegated):
        label, other = ("splittable", "unsplittable")[:: 1 if splittable else -1]
        counts = {label: tasks, f"{label}_delegated": delegated, other: 0, f"{other}_delegated": 0}
        steps = {"critical_steps": steps, "best_critical_steps": 4}
        return (
            {"tasks": tasks, "score": score, "delegation_rate": delegated / tasks} | steps | counts
        )

    return Outcome(
        {"wide": row(30, score, 4, True, useful), "a|<b>": row(10, 1, 8, False, needless)}, []
    )


def test_the_table_by_hand():
    arms = {"a": [outcome(0.2, useful=0, needless=0), outcome(1, useful=30, needless=5)]}
    assert overview(arms, ["critical_steps", "score"]).splitlines()[2] == (
        "| a | 2 | 0.70 (0.40–1.00) | 1.25 | 50% (0%–100%) | 25% (0%–50%) | 5.0 "
        "| serial collapse (1 of 2), spurious parallelism (1 of 2) |"
    )
    assert by_kind(arms).splitlines()[3] == r"| a | a\|\<b\> | 1.000 | 2.00 | 25% (0%–50%) |"


@pytest.mark.parametrize(("seeds", "t"), [(2, 12.706), (3, 4.303), (10, 2.262), (100, 1.984)])
def test_intervals_have_the_tabulated_quantiles_of_t(seeds, t):
    values = [seeds] + [0] * (seeds - 1)  # whose mean and standard error are 1
    assert t_interval(values) == pytest.approx((1 - t, 1 + t), abs=1e-3)


def test_an_arm_against_its_control_by_hand():
    def run(useful, *rewards):  # 64 episodes an update
        lines = [{"step": n, "validation/reward": it} for n, it in enumerate(rewards, 1)]
        return replace(outcome(1, useful, 0), updates=lines)

    quick = [run(30, 0.9, 1), run(24, 0.7, 1), run(27, 0.8, 1)]
    slow = [run(3, 0.1, 0.7)] * 3
    arms = {"quick": quick, "slow": slow, "start": [outcome(1, 0, 0)]}
    controls = {"quick": "slow", "slow": "start", "start": "unfinished"}
    same = "+0.00 (+0.00 to +0.00)"
    # 0.8 ± 4.303 · 0.1 / √3
    assert contrasts(arms, controls, []).splitlines()[2:] == [
        f"| quick | slow | {same} | +0.80 (+0.55 to +1.05) | {same} | 64 (control: 128) |",
        f"| slow | start | {same} | +0.10 (+0.10 to +0.10) | {same} | – |",
    ]


def test_a_study_goes_on_with_a_run_of_format_1(parl):
    command = "ablate", "study.toml", "--out=out", "--arm=plain", "--resume"
    Path("study.toml").write_text(STUDY.replace("seeds = 2", ""))
    assert parl(*command)[0] == 0
    config = Path("out/plain/seed-0/config.toml")
    config.write_text(config.read_text().replace('search = "passages"\n', ""))
    config.with_name("result.json").unlink()
    manifest = config.with_name("run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 1}))
    assert parl(*command)[0] == 0
    assert 'search = "pages"' in config.read_text()
