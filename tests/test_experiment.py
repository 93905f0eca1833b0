"""A user's own model, tasks and tools, from Python."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from random import Random

import pytest
import templates
import tiny_models
import torch
from doubles import results, run, says
from own_work import TASKS, double, metrics_of, tiny_experiment, train_to_the_last
from servers import completion, delegating_model, in_turn, serving
from transformers import AutoModelForCausalLM

import parl
from parl import ParlError, write_call
from parl.config.agents import ModelSettings
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.episode import Episode
from parl.models.loading import Loader
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.swarm.event_loop import run_to_end
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.tools import Tool
from parl.tasks.mcp_tools import mcp_tools
from parl.tasks.splits import complete_splits

CREATE = write_call("create_subagent", name="w", system_prompt="Work.")


def endpoint_settings(server, section, name="m"):
    model = "model.name" if section == "model" else f"{section}.model"
    return {f"{section}.endpoint": server.url, model: name, "endpoints.retries": 0}


@pytest.mark.parametrize(("architecture", "rank"), [("qwen3", 4), ("qwen3_5_text", 4), ("lfm2", 0)])
def test_what_is_trained_loads_with_from_pretrained(tmp_path, architecture, rank):
    tiny_models.tiny_model(architecture).network.save_pretrained(tmp_path / "base")
    tiny_models.tokenizer(templates.XML_STYLE).save_pretrained(tmp_path / "base")
    experiment = tiny_experiment(tmp_path / "run", tmp_path / "base", {"model.lora_rank": rank})
    best = train_to_the_last(experiment)
    assert all(line["logprob_gap"] < 1e-4 for line in metrics_of(tmp_path / "run"))
    turn = experiment.run("Hello").transcript.turns[0]

    def logprobs(folder):
        ids = torch.tensor([turn.context_ids + turn.sampled_ids])
        logits = AutoModelForCausalLM.from_pretrained(folder)(input_ids=ids).logits[0]
        rows = logits[len(turn.context_ids) - 1 : -1].log_softmax(-1)
        return rows[range(len(rows)), turn.sampled_ids].tolist()

    assert logprobs(best) == pytest.approx(turn.logprobs, abs=1e-4)
    assert logprobs(tmp_path / "base") != pytest.approx(turn.logprobs, abs=1e-2)
    assert list(experiment.evaluate()["policies"]) == ["trained", "start", "single", "serial"]


def test_the_policy_and_frozen_adapters_rest_on_one_copy_of_the_base(tmp_path, tiny_folder):
    loader = Loader(ModelSettings(lora_rank=4, device="cpu"))
    policy = loader.policy(str(tiny_folder), seed=0)

    def shake():
        for weight in policy.parameters():
            if weight.requires_grad:
                torch.nn.init.normal_(weight, std=0.1)

    def logprobs(model):
        return tiny_models.plain_logprobs(model, [5, 6], [7, 8])

    shake()
    policy.save_pretrained(tmp_path)
    base, adapted = loader.frozen(str(tiny_folder)), loader.frozen(str(tmp_path))
    addresses = [
        {weight.data_ptr() for name, weight in model.named_parameters() if "lora" not in name}
        for model in (policy, base, adapted)
    ]
    assert addresses[0] == addresses[1] == addresses[2]
    before = logprobs(base), logprobs(adapted)
    assert before[0] != before[1] == logprobs(policy)
    shake()
    assert (logprobs(base), logprobs(adapted)) == before
    assert logprobs(policy) != before[1]


def delegating_settings(server):
    """The starter delegates now and then when it samples."""
    return endpoint_settings(server, "subagent", "small") | {
        "train.updates": 2,
        "train.tasks": 2,
        "train.group_size": 16,
        "train.learning_rate": 1e-9,
        "train.validation_tasks": 1,
        "train.checkpoint_every": 1,
        "budget.critical_steps": 3,
    }


def test_subagents_on_an_endpoint_change_from_small_to_large(tmp_path):
    with serving(in_turn(completion("unknown"))) as server:
        late = endpoint_settings(server, "late_subagent", "large") | {
            "late_subagent.from_update": 2
        }
        parl.Experiment(tmp_path, recipe="geo", settings=delegating_settings(server) | late).train()
    models = [body["model"] for _, _, body in server.seen]
    assert models == sorted(models, reverse=True)
    assert set(models) == {"small", "large"}


def test_a_lasting_outage_of_the_subagents_stops_the_run_and_it_resumes(tmp_path):
    def answer(route, body):
        is_down = (tmp_path / "metrics.jsonl").exists()
        return (500, "", {}) if is_down else completion("unknown")

    with serving(answer) as server, pytest.raises(ParlError, match="no sub-agent could be reached"):
        parl.Experiment(tmp_path, recipe="geo", settings=delegating_settings(server)).train()
    assert len(metrics_of(tmp_path)) == 1
    with serving(in_turn(completion("unknown"))) as moved:
        parl.Experiment(tmp_path, settings={"subagent.endpoint": moved.url}).train(resume=True)
    assert [(line["step"], line["unscored"]) for line in metrics_of(tmp_path)] == [(1, 0), (2, 0)]


def test_a_warm_start_learns_a_teachers_successes_and_asks_for_each_once(
    tmp_path, tiny_folder, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-folders")

    def score(task, response):
        return float(response == str(task.answer) and task.answer % 8 == 0)

    with serving(delegating_model("double", "part")) as server:
        settings = endpoint_settings(server, "teacher") | {
            "teacher.episodes": 6,
            "teacher.min_score": 1,
            "warm_start.before_rl": True,
            "warm_start.updates": 8,
            "warm_start.learning_rate": 0.01,
        }
        with pytest.raises(ParlError, match="none of the teacher's 6 episodes scored 1"):
            tiny_experiment(tmp_path, tiny_folder, settings, score=lambda t, r: 0).train()
        kept = tmp_path / "warm-start" / "teacher.jsonl"
        kept.write_text(kept.read_text() + '{"cut short')
        more = settings | {"teacher.episodes": 12}
        tiny_experiment(tmp_path, tiny_folder, more, score=lambda t, r: score(t, r)).train(True)
    assert len(server.seen) == 12 * 4
    episodes = [Episode.from_json(line) for line in kept.read_text().splitlines()]
    assert {episode.score for episode in episodes[6:]} == {0, 1}
    warm = metrics_of(tmp_path / "warm-start")
    assert warm[-1]["loss"] < 0.8 * warm[0]["loss"]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"sk-not-for-folders" in path.read_bytes() for path in files)


def test_roles_have_their_own_tools_and_async_tools_keep_their_loop(tmp_path):
    loops = set()

    async def inspect_part(part: str) -> str:
        loops.add(asyncio.get_running_loop())
        return f"{part} is fine"

    async def from_a_notebook(experiment):
        return experiment.run("Check A1 and B2")

    with serving(delegating_model("inspect_part", "part")) as server:
        experiment = parl.Experiment(
            tmp_path / "run",
            orchestrator_tools=[double],
            subagent_tools=[inspect_part],
            settings=endpoint_settings(server, "model"),
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path)
            first = experiment.run("Check A1 and B2")
            second = asyncio.run(from_a_notebook(experiment))
        experiment.close()
    assert first.answer == second.answer == "A1 is fine B2 is fine"
    assert (first.critical_steps, first.subagents, len(loops)) == (4, 2, 1)
    offered = {tuple(t["function"]["name"] for t in body["tools"]) for _, _, body in server.seen}
    built_in = "call_each", "keep_note", "create_subagent", "assign_task", "assign_each"
    assert offered == {("double", *built_in), ("inspect_part",)}


def test_blocking_tools_run_at_the_same_time():
    barrier = threading.Barrier(40)

    def meet() -> bool:
        return barrier.wait(5) >= 0

    assert results(run(says(write_call("meet") * 40, "done"), tools=[meet])) == ["true"] * 40


def test_awkward_signatures_make_tools_and_bound_arguments_stay_hidden():
    def query(schema: str, _id: int, key: str, *rest, json="secret", **more):
        """Look it up."""
        return f"{schema} {_id + 1} {key}"

    tool = Tool(partial(query, key="secret"))
    assert (tool.name, tool.description) == ("query", "Look it up.")
    assert list(tool.schema["properties"]) == ["schema", "_id", "json"]
    assert "secret" not in json.dumps(tool.declaration)
    assert asyncio.run(tool.run({"schema": 5, "_id": "1"})) == "5 2 secret"


def test_a_result_that_is_not_text_is_sent_whole_as_json():
    def measure():
        return {"task": parl.Task("1", "q", torch.arange(2000))}

    assert json.loads(asyncio.run(Tool(measure).run({})))["task"]["answer"] == list(range(2000))


def test_an_over_long_result_is_cut_visibly():
    episode = run(says(write_call("echo", text="x" * 30), "done"), result_chars=10)
    assert results(episode) == ["x" * 10 + "… [cut: 20 more characters]"]


def test_held_out_questions_are_never_trained_on():
    given = {"a": TASKS * 2, "b": TASKS[:2]}
    settings = load_settings(None, {"tasks.train": "<python>:a", "tasks.test": "<python>:b"})
    family = family_of(RunContext(settings, given={f"<python>:{k}": v for k, v in given.items()}))
    rng = Random(0)
    train = {family.training_task(rng, 0).question for _ in range(300)}
    validation, test = (
        {task.question for task in family.held_out_tasks(split, rng, 99)}
        for split in ("validation", "test")
    )
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 12
    assert validation


def test_a_question_keeps_its_set_when_the_file_grows():
    tasks = [parl.Task(str(n), f"Question {n}", "a") for n in range(300)]
    few, many = (complete_splits({"train": tasks[:count]}) for count in (100, 300))
    assert all(many[name][: len(few[name])] == few[name] for name in few)
    assert 15 < len(many["test"]) < 45


def test_a_tool_that_stays_down_stops_a_rollout_in_which_others_guess():
    async def fetch() -> str:
        raise parl.Outage("HTTP 500")

    def script(prompt):
        yield write_call("fetch") if "A0" in prompt else "a guess"

    settings = load_settings("geo")
    family = replace(family_of(RunContext(settings)), tools=[Tool(fetch)])
    runner = RolloutRunner(family, lambda: ScriptedEngine(script), settings)
    tasks = [parl.Task(name, name, "a") for name in ("A0", "A1")]
    with pytest.raises(ParlError, match="no tool call succeeded: HTTP 500"):
        runner.roll_out(runner.swarm(runner.subagent, 0), tasks, seed=0)


def test_an_mcp_server_that_died_is_started_again(tmp_path):
    (tmp_path / "server.py").write_text(
        "import os\nfrom mcp.server import MCPServer\nserver = MCPServer('s')\n"
        "@server.tool()\ndef live(on: bool) -> str:\n    return 'alive' if on else os._exit(1)\n"
        "server.run()"
    )
    (tool,) = mcp_tools(f"{sys.executable} {tmp_path / 'server.py'}")
    with pytest.raises(parl.Outage):
        run_to_end(tool.run({"on": False}))
    assert run_to_end(tool.run({"on": True})) == "alive"


def test_an_mcp_server_over_http():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    program = (
        "from mcp.server import MCPServer\nserver = MCPServer('s', log_level='ERROR')\n"
        "@server.tool()\ndef twice(text: str) -> str:\n    return text * 2\n"
        f"server.run('streamable-http', host='127.0.0.1', port={port})"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            (tool,) = mcp_tools(f"http://127.0.0.1:{port}/mcp")
            assert run_to_end(tool.run({"text": "ab"})) == "abab"
        finally:
            server.kill()
    with pytest.raises(parl.Outage):
        run_to_end(tool.run({"text": "ab"}))


def opaque(part: threading.Thread): ...


def wrong_tool(task, rng):
    yield write_call("dobule", part="A1")
    yield "2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tools": [double, double]}, "two tools named 'double'"),
        ({"tools": [lambda x: x]}, "define it with def"),
        ({"tools": [opaque]}, "opaque cannot be a tool"),
        ({"tools": ["nowhere:f"]}, "tools.shared: cannot load 'nowhere:f'"),
        ({"score": lambda response: 1}, r"must take \(task, response\)"),
        ({"score": lambda task, response: 1 / 0}, "failed on task .*ZeroDivisionError"),
        ({"score": lambda task, response: "1"}, "must be a finite number"),
        ({"tasks": TASKS[:2]}, "at least three"),
        ({"tasks": None}, r"tasks\.train=FILE"),
        ({"settings": {"warm_start.before_rl": True}}, r"needs tasks\.demonstration"),
        (
            {"demonstration": wrong_tool, "settings": {"warm_start.before_rl": True}},
            "no tool is named 'dobule'",
        ),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(tmp_path, tiny_folder, arguments, message):
    with pytest.raises(ParlError, match=message):
        tiny_experiment(tmp_path, tiny_folder, **arguments).train()
    assert not (tmp_path / "run.json").exists()
