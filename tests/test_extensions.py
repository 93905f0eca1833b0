"""A task family, a reward term, an advantage and an engine, each in one file of a user's own."""

import asyncio
import itertools
import json
import re
import runpy
import shutil
from pathlib import Path
from random import Random

import pytest
from own_work import QUICK, metrics_of, tiny_experiment
from training_doubles import algorithm, plain_rewards

import parl as library
from parl.config.recipes import load_settings
from parl.episode import Call, Episode, Transcript, Turn

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples/extensions"
SHORT = [f"--set={key}={value}" for key, value in (QUICK | {"eval.tasks": 1}).items()]


@pytest.fixture
def parl(parl):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    return parl


def test_the_task_family_knows_its_dates():
    example = runpy.run_path(str(EXAMPLES / "task_family.py"))
    family = example["weekdays"]()
    assert example["weekday"]("1969-07-20") == "Sunday"
    assert [family.training_task(Random(0), done).width for done in (0, 1)] == [2, 10]
    task = library.Task("1", "?", ["Monday", "Friday"])
    assert [family.score(task, text) for text in ("Monday, Friday", "Monday", "")] == [1, 0.5, 0]


def test_the_reward_term_counts_every_agents_calls():
    term = runpy.run_path(str(EXAMPLES / "reward_term.py"))["few_failures"]
    worker = Transcript("w", "", "", [Turn("", [Call("a"), Call("b"), Call("c", failed=True)])])
    top = Transcript("top", "", "", [Turn("", [Call("assign_task", subagent=worker)])])
    assert term(Episode("1", "all", top)) == pytest.approx(-0.025)


def test_a_run_trains_with_the_family_and_the_term(parl, tiny_folder):
    own = ["task_family=task_family.py:weekdays", "reward.own_terms=reward_term.py:few_failures"]
    settings = [f"--set={one}" for one in (*own, f"model.name={tiny_folder}")]
    code, _, err = parl("train", "--out=run", *SHORT, *settings)
    assert code == 0, err
    assert ["r_few_failures" in line for line in metrics_of(Path("run"))] == [True, True]
    episode = Episode.from_json(next(Path("run/traces").glob("*2-validation.jsonl")).read_text())
    assert re.search(r"weekday of each date.*: 20\d\d-", episode.orchestrator.prompt)


def test_the_advantage_is_taken_from_the_median_and_combines_with_a_papers():
    named = f"train.algorithms={EXAMPLES / 'advantage.py'}:MedianBaseline"
    assert algorithm(named).advantages(plain_rewards(0, 1, 11)) == [-1, 0, 10]
    both = algorithm(named, "reward.advantage=dler")
    whitened = both.across_groups([both.advantages(plain_rewards(0, 6))])
    assert whitened == [pytest.approx([-1, 1], abs=1e-4)]


def test_a_run_trains_with_the_advantage(tmp_path, tiny_folder):
    """The group has one success in three, which alone differs from the median."""
    scores = itertools.cycle([1, 0, 0])
    named = {"train.algorithms": f"{EXAMPLES / 'advantage.py'}:MedianBaseline"}
    settings = named | {"train.updates": 1, "train.tasks": 1, "reward.steps_weight": 0}
    settings["signal.average"] = "agents"  # so that the episodes weigh the same
    tiny_experiment(tmp_path, tiny_folder, settings, score=lambda *_: next(scores)).train()
    (line,) = metrics_of(tmp_path)
    assert line["loss"] == pytest.approx(-1 / 3, abs=1e-3)  # and 0 with a mean


ALGORITHMS = """
import parl

class Counting(parl.SwarmAlgorithm):
    def after_update(self, groups):
        self.state["groups"] = self.state.get("groups", 0) + len(groups)
        return super().after_update(groups) | {"groups": self.state["groups"]}

class Undefined(parl.SwarmAlgorithm):
    def advantages(self, rewards):
        return [float("nan")] * len(rewards)

class Unsaved(parl.SwarmAlgorithm):
    def __init__(self, setup):
        super().__init__(setup)
        self.state["seen"] = set()

def function(rewards): ...
"""


def with_own_algorithm(folder, model, name, updates=1):
    (folder / "own.py").write_text(ALGORITHMS)
    settings, own = {"train.updates": updates}, [f"{folder / 'own.py'}:{name}"]
    tiny_experiment(folder / "run", model, settings, algorithms=own).train(resume=True)


def test_an_algorithms_state_outlasts_a_resume(tmp_path, tiny_folder):
    for updates in (1, 2):
        with_own_algorithm(tmp_path, tiny_folder, "Counting", updates)
    assert [line["groups"] for line in metrics_of(tmp_path / "run")] == [2, 4]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("function", "is not a subclass of parl.SwarmAlgorithm"),
        ("Absent", "train.algorithms: cannot load"),
        ("Undefined", "`advantages` gave nan"),
        ("Unsaved", "`state` is saved as JSON"),
    ],
)
def test_an_algorithms_fault_is_named(tmp_path, tiny_folder, name, message):
    with pytest.raises(library.ParlError, match=message):
        with_own_algorithm(tmp_path, tiny_folder, name)


def test_the_engine_writes_what_the_built_in_one_does(parl, tiny_folder):
    Path("notes.md").write_text("Bo: here")
    ask = ["run", "Who?", "--corpus=notes.md", "--set=budget.turn_tokens=6", "--json"]
    tools = '--set=delegation.tools=["assign_task"]'
    _, out, err = parl(
        *ask, tools, "--endpoint=python:engine.py:complete", f"--model={tiny_folder}"
    )
    Path("local.toml").write_text(f'task_family = ""\n[model]\nname = "{tiny_folder}"')
    own, built_in = json.loads(out), json.loads(parl(*ask, tools, "--from=local.toml")[1])
    assert own["answer"], err
    assert (own["answer"], own["stop_reason"]) == (built_in["answer"], built_in["stop_reason"])


def test_the_engine_shows_earlier_calls_in_the_models_own_form(tiny_folder):
    example = runpy.run_path(str(EXAMPLES / "engine.py"))

    def chat(arguments):
        call = {"function": {"name": "search", "arguments": arguments}}
        asked = {"role": "assistant", "content": "", "tool_calls": [call]}
        return [{"role": "user", "content": "Who?"}, asked, {"role": "tool", "content": "Bo"}]

    reply = example["complete"](tiny_folder, chat('{"query": "who"}'), 1, 0, 0)
    tokenizer = example["load"](tiny_folder)[1]
    expected = tokenizer.apply_chat_template(chat({"query": "who"}), add_generation_prompt=True)
    assert reply["usage"]["prompt_tokens"] == len(expected["input_ids"])
    assert example["read_call"]("{oops") == {"name": ""}


ENGINES = """
import asyncio
import parl
from servers import completion, delegating_model

def delegating(**request):
    return delegating_model("double", "part")("/chat/completions", request)

async def plain(model, messages, max_tokens):
    return completion(f"{model} read {messages[-1]['content']}")

def broken(**request):
    return 1 / 0

def full(**request):
    raise ValueError("over the context length")

async def slow(**request):
    await asyncio.sleep(60)

def wordy(**request):
    return "Bo"
"""


def ask(parl, function, *more):
    Path("own_engines.py").write_text(ENGINES)
    return parl("run", "Who?", f"--endpoint=python:own_engines:{function}", "--model=m", *more)


def test_an_engine_gets_only_the_fields_that_it_takes(parl):
    assert ask(parl, "plain", "--set=budget.subagents=0")[:2] == (0, "m read Who?\n")


def test_an_engine_plays_both_roles(parl):
    Path("own_engines.py").write_text(ENGINES)
    settings = {"model.endpoint": "python:own_engines.py:delegating"}
    experiment = library.Experiment("run", model="m", tools=["own_work:double"], settings=settings)
    top = experiment.run("Double A1, A2").transcript
    assert top.subagents
    assert all(agent.calls[0].name == "double" for agent in top.subagents)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("broken", "broken failed: ZeroDivisionError"),
        ("full", "context_full"),
        ("slow", "slow gave no reply in 0.2 seconds"),
        ("wordy", "wordy sent no chat completion: Bo"),
        ("absent", "endpoint: cannot load"),
    ],
)
def test_an_engines_fault_is_named(parl, function, message):
    code, _, err = ask(parl, function, *["--set=endpoints.seconds=0.2"] * (function == "slow"))
    assert code == 1
    assert message in err


def test_an_export_takes_an_engine_for_a_role(parl):
    Path("own_engines.py").write_text(ENGINES.replace("max_tokens)", "**rest)"))
    export = ROOT / "tests/stored/export"
    swarm = library.Swarm.load(export, endpoint="python:own_engines.py:plain", model="m")
    assert asyncio.run(swarm.ask("Who?")).answer == "m read Who?"


def test_the_policy_that_learns_needs_token_ids():
    with pytest.raises(library.ParlError, match="starts with http"):
        load_settings(None, ["sampler.server=vllm", "sampler.endpoint=python:engine.py:complete"])


def test_no_source_names_geo_but_the_families_that_use_its_cities():
    files = (path for path in ROOT.glob("src/**/*.py") if path.parent.name not in ("geo", "demo"))
    assert [path.name for path in files if re.search(r"\bgeo(\b|_)", path.read_text())] == [
        "migrations.py"
    ]
