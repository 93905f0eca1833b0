"""The manual's commands, run as written, with a tiny model and a few tokens in place of hours."""

import csv
import json
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from servers import completion, serving
from test_docs import PAGES, ROOT

from parl.ablation.study import load_study
from parl.config.recipes import load_settings
from parl.router.tables import read_tables
from parl.tasks.task_files import read_tasks

# Commands that this file does not run, by how they start or what they hold, and what does.
ELSEWHERE = {
    "pip install": ".ci/run",
    "make ": ".ci/run and benchmarks/demo.py",
    "builtin:reader": "test_shipped.py, on a stand-in for its base model",
    "data/reader": "test_shipped.py and test_make_tasks.py",
    "train reader ": "test_asking.py",
    "train_span_reader.py": "it needs the data sets",
    "python benchmarks/": "they are benchmarks",
    "--questions 300": "test_harvest.py",
    "xparl ": "test_cluster.py",
    "cluster.": "test_distributed.py and benchmarks/two_nodes.sh",
    "--cluster ": "test_rl.py",
    "vllm": "test_token_servers.py, against a stand-in",
    "sglang": "the same",
    "runs/8b": "test_distributed.py, with a tiny model",
}
TUTORIALS = ("guide.md", "own-tools.md")  # which have tests of their own
_SWARM = ["train.updates=1", "train.tasks=1", "train.group_size=2", "train.validation_tasks=1"]
_SWARM += ["eval.tasks=1", "budget.turn_tokens=2", "budget.critical_steps=2", "budget.subagents=1"]
_SWARM += ["warm_start.before_rl=false", "warm_start.updates=1", "warm_start.episodes=1"]
_SWARM += ["starter.from_scratch=false", "sampler.cache_mb=16", "model.device=cpu"]
_ROUTER = ["train.epochs=1", "specialists.count=2", "specialists.epochs=1", "gates.epochs=1"]
_ROUTER += ["input.size=16", "model.head_size=4"]


def blocks(kind, pages=PAGES):
    texts = (page.read_text(encoding="utf-8") for page in pages if page.name not in TUTORIALS)
    return [b for text in texts for b in re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)]


def commands_of(page):
    lines = "".join(blocks("sh", [page])).replace("\\\n", "").splitlines()
    return [line for line in lines if not any(part in line for part in ELSEWHERE)]


def shrunk(words, tiny_folder):
    settings, more = [], []
    if words[0] in ("train", "warm-start", "ablate"):
        needs_a_download = words[1].endswith(("smollm2.toml", "multihop", "qwen3-4b", "train.toml"))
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
    (facts,) = blocks("csv", [ROOT / "docs/guides/make-tasks.md"])
    Path("facts.csv").write_text(facts)
    Path("documents").mkdir()
    (_, *fields), *rows = csv.reader(facts.splitlines())
    for name, *values in rows:
        Path(f"documents/{name}.md").write_text("\n".join(map("{}: {}".format, fields, values)))


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, parl, tiny_folder):
    write_inputs()
    Path("studies").symlink_to(ROOT / "studies")
    shutil.copytree(ROOT / "tests/stored/run", "runs/demo-0", symlinks=True)
    with serving(lambda route, body: completion("Bo")) as endpoint:
        for line in commands_of(page):
            program, *words = shlex.split(line.replace("http://127.0.0.1:8080/v1", endpoint.url))
            if program == "python":
                runpy.run_path(str(ROOT / words[0]))["main"](Path(words[1]))
                continue
            code, _, err = parl(*shrunk(words, tiny_folder), *["--json"] * (words[0] == "run"))
            assert code == 0, (line, err)


@pytest.mark.parametrize("text", blocks("toml"), ids=range(len(blocks("toml"))))
def test_settings_load(text, tmp_path):
    (path := tmp_path / "file.toml").write_text(text)
    load = load_study if "arms" in tomllib.loads(text) else load_settings
    assert load(str(path)) != load_settings(None)


def test_records_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suppliers.xlsx").write_text("name,city,phone\nAcme,Graz,555\n")
    tables, tasks = blocks("json")
    Path("tables.jsonl").write_text(tables)
    Path("tasks.jsonl").write_text(tasks)
    assert len(read_tables("tables.jsonl", 5)) == len(tables.splitlines())
    assert len(read_tasks(Path("tasks.jsonl"))) == tasks.count('"question"')


def test_excerpts_are_from_the_examples_which_other_tests_run():
    examples = "".join(path.read_text() for path in ROOT.glob("examples/stock*.py"))
    for line in "".join(blocks("py", [ROOT / "docs/guides/own-work.md"])).splitlines():
        assert line.strip() in examples
