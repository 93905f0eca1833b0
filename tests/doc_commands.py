"""Runs a manual's commands as written, with a tiny model and a few tokens in place of hours."""

import csv
import json
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

from servers import completion, serving

from parl.ablation.study import load_study
from parl.config.paths import locate
from parl.config.recipes import load_settings
from parl.runs.settings import flatten

ROOT = Path(__file__).parents[1]
# Commands that are not run here, by how they start or what they hold, and what does.
ELSEWHERE = {
    "pip install": ".ci/run",
    "make ": ".ci/run and benchmarks/demo.py",
    "builtin:reader": "test_shipped.py, on a stand-in for its base model",
    "runs/contracts": "test_adapt.py, with a tiny model",
    "runs/suppliers": "tests/program, with scripted models",
    "data/reader": "test_shipped.py and test_make_tasks.py",
    "train reader ": "test_asking.py",
    "train_span_reader.py": "it needs the data sets",
    "train_reader.py": "the same",
    "python benchmarks/": "they are benchmarks",
    "--questions 300": "test_harvest.py",
    "xparl ": "test_cluster.py",
    "cluster.": "test_distributed.py and benchmarks/two_nodes.sh",
    "--cluster ": "test_rl.py",
    "vllm": "test_token_servers.py, against a stand-in",
    "sglang": "the same",
    "SGLANG_PYTHON": "the same",
    "runs/4b": "test_own_commands.py and test_distributed.py, with a tiny model",
    "python -m venv": ".ci/run",
    "runs/8b": "test_distributed.py, with a tiny model",
}
_SWARM = ["train.updates=1", "train.tasks=1", "train.group_size=2", "train.validation_tasks=1"]
_SWARM += ["eval.tasks=1", "budget.turn_tokens=2", "budget.critical_steps=2", "budget.subagents=1"]
_SWARM += ["warm_start.before_rl=false", "warm_start.updates=1", "warm_start.episodes=1"]
_SWARM += ["starter.from_scratch=false", "sampler.cache_mb=16", "model.device=cpu"]
_ROUTER = ["train.epochs=1", "specialists.count=2", "specialists.epochs=1", "gates.epochs=1"]
_ROUTER += ["input.size=16", "model.head_size=4"]


def fenced(kind, text):
    return re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)


def commands_in(text):
    lines = "".join(fenced("sh", text)).replace("\\\n", "").splitlines()
    return [line for line in lines if not any(part in line for part in ELSEWHERE)]


def shrunk(words, tiny_folder):
    settings, more = [], []
    if words[0] in ("train", "warm-start", "ablate"):
        needs_a_download = words[1].endswith(
            ("smollm2.toml", "grpo", "multihop", "qwen3-4b", "train.toml")
        )
        settings = _SWARM + [f"model.name={tiny_folder}"] * needs_a_download
    if words[0] == "ablate" and "--arm" not in words:
        more = ["--arm", load_study(words[1]).runs[0].arm]
    if words[0] == "rl":
        settings, more = ["eval_episodes=1", "hidden=[8]"], ["--steps=20"]
    if words[:2] == ["router", "train"]:
        settings = _ROUTER
    return [*words, *more, *(f"--set={setting}" for setting in settings)]


def write_inputs():
    tasks = "".join(json.dumps({"question": f"Who is {n}?", "answer": "Bo"}) + "\n" for n in "abcd")
    for folder in map(Path, (".", "hotpotqa", "musique", "notes")):
        folder.mkdir(exist_ok=True)
        (folder / "train.jsonl").write_text(tasks)
        (folder / "dev.jsonl").write_text('{"question": "Who else?", "answer": "Al"}')
        (folder / "corpus.jsonl").write_text('{"text": "Bo is here."}')
    Path("notes/note.md").write_text("Bo is here.")
    (facts,) = fenced("csv", (ROOT / "docs/guides/make-tasks.md").read_text(encoding="utf-8"))
    Path("facts.csv").write_text(facts)
    Path("documents").mkdir()
    (_, *fields), *rows = csv.reader(facts.splitlines())
    for name, *values in rows:
        Path(f"documents/{name}.md").write_text("\n".join(map("{}: {}".format, fields, values)))


def run_commands(lines, parl, tiny_folder, root=ROOT):
    write_inputs()
    Path("studies").symlink_to(ROOT / "studies")
    shutil.copytree(ROOT / "tests/stored/run", "runs/demo-0", symlinks=True)
    with serving(lambda route, body: completion("Bo")) as endpoint:
        for line in lines:
            program, *words = shlex.split(line.replace("http://127.0.0.1:8080/v1", endpoint.url))
            if program == "python":
                runpy.run_path(str(root / words[0]))["main"](Path(words[1]))
                continue
            code, _, err = parl(*shrunk(words, tiny_folder), *["--json"] * (words[0] == "run"))
            assert code == 0, (line, err)


def check_settings_file(text, folder):
    """Each value that is written arrives, in the settings or in every run of its arm."""
    (path := folder / "file.toml").write_text(text)
    written = tomllib.loads(text)
    if "arms" not in written:
        loaded = flatten(load_settings(str(path)).model_dump())
        assert locate(flatten(written), [folder]).items() <= loaded.items()
        return
    runs = load_study(str(path)).runs
    assert {run.arm for run in runs} == written["arms"].keys()
    for run in runs:
        wanted = flatten(written.get("set", {})) | flatten(written["arms"][run.arm])
        loaded = flatten(load_settings(run.recipe, run.overrides).model_dump())
        assert all(loaded[key] == value for key, value in wanted.items() if "." in key)
