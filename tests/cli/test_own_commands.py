"""`parl run`, `tasks` and `score`, functions named in TOML, MCP, and the examples."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w
from own_work import QUICK
from servers import completion, delegating_model, in_turn, serving

from parl.episode import Episode

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_run_searches_a_corpus_through_an_endpoint_and_saves_the_trace(parl, tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in {"A1": "A1 is a bolt.\x1b[2J", "B2": "B2 is a nut."}.items():
        (tmp_path / "docs" / f"{name}.md").write_text(text)
    with serving(delegating_model("search", "query")) as server:
        command = ["run", "What are A1 and B2", "--endpoint", server.url, "--model", "m"]
        status, out, err = parl(*command, "--corpus", "docs", "--json")
        shown = parl(*command, "--corpus", "docs")[1]
    result = json.loads(out)
    assert result["answer"] == "[A1.md]\nA1 is a bolt.\x1b[2J [B2.md]\nB2 is a nut."
    assert (status, result["critical_steps"], result["subagents"]) == (0, 4, 2)
    assert result["stop_reason"] == "answered"
    assert "w: search(B2)" in err
    assert "\x1b" not in err + shown
    assert Episode.from_json(Path(result["trace"]).read_text()).orchestrator.total_steps == 6


def test_run_with_an_endpoint_loads_no_torch(tmp_path):
    with serving(in_turn(completion("hello"))) as server:
        command = ["-m", "parl", "run", "Hi", "--endpoint", server.url, "--model", "m"]
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *command], capture_output=True, cwd=tmp_path
        )
    assert (done.stdout.strip(), b"torch" in done.stderr) == (b"hello", False)


def test_run_answers_with_the_starter(parl):
    status, out, _ = parl("run", "Find the country of this city: Lyon", "--from", "geo")
    assert (status, out) == (0, "France\n")


def test_an_outage_is_an_error_with_a_trace(parl):
    with serving(in_turn((404, "no such model", {}))) as server:
        status, out, err = parl("run", "Hi", "--endpoint", server.url, "--model", "m", "--json")
    assert (status, out) == (1, "")
    assert "404: no such model; the trace is in" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "Hi"], "give --from DIR, or --endpoint"),
        (["run", " ", "--from", "geo"], "the question is empty"),
        (["run", "Hi", "--endpoint", "localhost:1", "--model", "m"], "starts with http"),
        (["run", "Hi", "--endpoint", "http://a:sk-1@localhost", "--model", "m"], "no password"),
        (["run", "Hi", "--from", "geo", "--set", "model.api_key_env=sk-1"], "not the key"),
        (["run", "Hi", "--from", "geo", "--corpus", "none"], "none: No such file or directory"),
        (["run", "Hi", "--from", "geo", "--set", "tools.shared=mcp:./none"], "MCP server './none'"),
        (["train", "multihop", "--out", "run"], "tasks.train=FILE"),
        (["tasks", "none.csv"], "cannot read none.csv"),
    ],
)
def test_a_mistake_gets_one_line_without_keys(parl, tmp_path, arguments, message):
    status, out, err = parl(*arguments)
    assert (status, out, err.count("\n"), "sk-1" in err) == (1, "", 1, False)
    assert message in err
    assert list(tmp_path.iterdir()) == []


def test_tasks_and_score(parl, tmp_path):
    table = [{"city": "Lyon", "river": "Rhône"}, {"city": "Graz", "river": "Mur"}]
    tasks = [
        {"id": "a", "question": "Rivers?", "answer": table, "key": ["city"]},
        {"id": "b", "question": "Again?", "answer": table, "key": ["city"]},
        {"id": "3", "question": "Tower?", "answer": "Eiffel Tower"},
    ]
    (tmp_path / "t.json").write_text(json.dumps(tasks))
    (tmp_path / "a.csv").write_text('id,response\na,"city|river\nLyon|Rhône\nGraz|Drau"\n3,tower')
    assert json.loads(parl("tasks", "t.json", "--json")[1]) == tasks
    assert "a table of 2 rows with city, river; key: city" in parl("tasks", "t.json")[1]
    figures = json.loads(parl("score", "--tasks", "t.json", "--answers", "a.csv", "--json")[1])
    assert list(figures.pop("per_task")) == ["a", "b", "3"]
    assert figures == pytest.approx(
        {"item_f1": 0.375, "row_f1": 0.25, "success": 0, "exact_match": 0, "f1": 2 / 3}
        | {"score": (0.5 + 0 + 2 / 3) / 3, "tasks": 3, "unanswered": 1, "unscored": 0}
    )
    (tmp_path / "a.csv").write_text("id,response\nz,x")
    assert "line 2: no task has the id 'z'" in parl("score", "--tasks=t.json", "--answers=a.csv")[2]


def test_tools_from_an_mcp_server(parl):
    tools = f"tools.shared=mcp:{sys.executable} {EXAMPLES / 'stock_server.py'}"
    with serving(delegating_model("stock", "part")) as server:
        command = ["--endpoint", server.url, "--model", "m", "--set", tools]
        _, out, _ = parl("run", "Count A100 and Z9", *command)
    assert out.startswith(f"{100 * 37 % 90 + 10} error: ")
    declared = server.seen[0][2]["tools"][0]["function"]
    assert declared["description"] == "How many of a part are in the warehouse."
    assert declared["parameters"]["required"] == ["part"]


@pytest.fixture
def examples(tmp_path, tiny_folder):
    """A copy in which a tiny random model stands in for SmolLM2."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    settings = tomllib.loads((folder / "stock.toml").read_text())
    for key, value in (
        QUICK | {"model.name": str(tiny_folder), "model.context_length": 4096}
    ).items():
        section, name = key.split(".")
        settings[section][name] = value
    (folder / "stock.toml").write_text(tomli_w.dumps(settings))
    return folder


def test_the_python_example_is_short_and_its_run_works_for_the_commands(parl, examples, tmp_path):
    assert len((examples / "stock.py").read_text().splitlines()) <= 30
    subprocess.run([sys.executable, examples / "stock.py"], check=True, cwd=tmp_path)
    assert len(list((tmp_path / "runs/stock/answers").iterdir())) == 1
    assert json.loads(parl("run", "Hi", "--from", "runs/stock", "--json")[1])["critical_steps"] == 1
    assert "tasks.train was given in Python" in parl("eval", "runs/stock")[2]


def test_the_toml_example_serves_every_command_from_any_folder(
    parl, examples, tmp_path, monkeypatch
):
    assert parl("train", "examples/stock.toml", "--out", "run")[0] == 0
    monkeypatch.chdir(tmp_path / "run")
    Path("t.csv").write_text("id,question,answer,kind\n1,How many A100?,20,own\n2,And A101?,57,own")
    Path("a.csv").write_text("id,response\n1,20\n2,57 parts")
    policies = json.loads(parl("eval", ".", "--tasks", "t.csv", "--json")[1])["policies"]
    assert policies["trained"]["own"]["tasks"] == 2
    scoring = ["score", "--tasks=t.csv", "--answers=a.csv", "--json"]
    assert json.loads(parl(*scoring, "--from=.")[1])["score"] == 0.5
    assert parl("tasks", "../examples/stock.py:tasks")[1].endswith("200 tasks\n")


@pytest.mark.parametrize("recipe", ["multihop", pytest.param("qwen3-4b", marks=pytest.mark.slow)])
def test_a_corpus_recipe_runs_with_a_tiny_model(parl, tmp_path, tiny_folder, recipe):
    tasks = [
        {"question": f"What is A{n}?", "answer": "x", "gold_titles": [f"A{n}"]} for n in range(4)
    ]
    (tmp_path / "t.json").write_text(json.dumps(tasks))
    (tmp_path / "c.csv").write_text("title,text\nA0,x\nA1,y")
    data = {"tasks.train": "t.json", "tools.corpus": "c.csv", "model.name": tiny_folder}
    data |= {"model.context_length": 4096, "sampler.cache_mb": 16}
    changes = [f"--set={key}={value}" for key, value in (QUICK | data).items()]
    status, out, _ = parl("train", recipe, "--out", "run", *changes)
    assert (status, "one search" in out) == (0, True)
