"""Whole runs in which a program drives the agents."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from own_work import QUICK, TASKS, metrics_of, moments, train_to_the_last, untied
from programs import client, delegating, say
from served_shop import serving_swarm
from servers import completion, serving

import parl
from parl import Rollout, Swarm, Task
from parl.episode import Call, Episode
from parl.swarm.delegation import ONE_BY_ONE
from parl.swarm.tools import ToolContext, ToolError, describe

EXAMPLES = Path(__file__).parents[2] / "examples/programs"


def experiment(out, model, program, settings=(), **more):
    arguments = {"tasks": TASKS, "score": untied, "settings": QUICK | dict(settings)} | more
    return parl.Experiment(out, model=model, program=program, **arguments)


def episodes_of(run, kind="train"):
    paths = sorted((run / "traces").glob(f"*-{kind}.jsonl"))
    return [Episode.from_json(line) for path in paths for line in path.read_text().splitlines()]


async def asks_once(task, rollout):
    async with client(rollout) as lead, client(rollout, "worker") as worker:
        said = await say(lead, task.question)
        return said.content + (await say(worker, "check it")).content


def geo_by_hand(family):
    """PARL's loop, written against OpenAI's client."""

    async def converse(rollout, role, system, prompt, tools):
        messages, prompts = [{"role": "system", "content": system}, prompt], {}

        async def result_of(written):
            call = Call(written.function.name, json.loads(written.function.arguments))
            if call.name == "create_subagent":
                prompts[call.arguments["name"]] = call.arguments["system_prompt"]
                return "created"
            if call.name == "assign_task":
                job = prompts[call.arguments["agent"]], call.arguments["prompt"]
                return await converse(rollout, "worker", *job, family.subagent_tools)
            try:
                return await tools[0].answer(call, ToolContext({}, 10))
            except ToolError as error:
                return f"error: {describe(error)}"

        async with client(rollout, role) as api:
            declared = [tool.declaration for tool in tools]
            while calls := (reply := await say(api, *messages, tools=declared)).tool_calls:
                results = await asyncio.gather(*map(result_of, calls))
                messages.append(reply)
                for call, result in zip(calls, results, strict=True):
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            return reply.content

    tools = [*family.tools, *ONE_BY_ONE]
    return lambda task, rollout: converse(
        rollout, "lead", family.system_prompt, task.question, tools
    )


def test_a_swarm_learns_the_same_in_our_loop_and_as_a_program(tmp_path, family):
    settings = {"train.updates": 1, "train.tasks": 1, "train.group_size": 12, "model.device": "cpu"}
    settings |= {"train.validation_tasks": 1, "train.policy": "swarm", "train.kinds": ["wide"]}
    settings |= {"reward.needless_weight": 0.3, "train.temperature": 1.2, "seed": 1}
    for name, program in {"ours": None, "theirs": geo_by_hand(family)}.items():
        parl.Experiment(tmp_path / name, recipe="geo", program=program, settings=settings).train()
    ours, theirs = (episodes_of(tmp_path / name) for name in ("ours", "theirs"))

    def trained(episode):
        top = episode.orchestrator
        turns = [(turn.context_ids, turn.sampled_ids, turn.trainable) for turn in episode.turns]
        return turns, top.critical_steps, top.critical_tokens, episode.reward

    assert list(map(trained, ours)) == list(map(trained, theirs))
    (metrics,) = metrics_of(tmp_path / "theirs")
    assert metrics["subagents"] > 1
    assert metrics["gradient_norm"] > 0
    expected = moments(tmp_path / "ours", 1)
    assert (moments(tmp_path / "theirs", 1) - expected).norm() < 1e-4 * expected.norm()


def test_a_run_resumes_evaluates_and_keeps_no_key(tmp_path, tiny_folder):
    keys = []

    async def program(task, rollout):
        keys.append(rollout.key)
        if len(keys) % 5 == 0:
            await asks_once(task, rollout)
            raise ValueError(f"bad luck with {rollout.key}")
        return await asks_once(task, rollout)

    experiment(tmp_path, tiny_folder, program, {"train.updates": 1}).train()
    resumed = experiment(tmp_path, tiny_folder, program, {"eval.tasks": 2})
    resumed.train(resume=True)
    assert [line["step"] for line in metrics_of(tmp_path)] == [1, 2]
    assert all(m["logprob_gap"] < 1e-4 < m["gradient_norm"] for m in metrics_of(tmp_path))
    failed = [e for e in episodes_of(tmp_path) if e.orchestrator.error]
    assert {(e.score, e.orchestrator.stop_reason) for e in failed} == {(0, "program_failed")}
    policies = resumed.evaluate()["policies"]
    assert {name: own["all"]["critical_steps"] for name, own in policies.items()} == {
        "trained": 2,
        "start": 2,
    }
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"bad luck with ***" in kept
    assert not any(key.encode() in kept for key in keys)


def test_a_program_that_always_fails_at_once_stops_the_run_with_the_cause(tmp_path, tiny_folder):
    with pytest.raises(parl.ParlError, match=r"no episode could be scored: .*KeyError: 'topic'"):
        experiment(tmp_path, tiny_folder, lambda task, rollout: task.fields["topic"]).train()
    with pytest.raises(parl.ParlError, match=r"must take \(task, rollout\)"):
        experiment(tmp_path / "other", tiny_folder, lambda task: "").train()
    with pytest.raises(parl.ParlError, match="takes no tools"):
        experiment(tmp_path / "third", tiny_folder, asks_once, tools=[untied])


def test_a_file_of_questions_is_answered_by_the_program(tmp_path, tiny_folder, parl):
    (tmp_path / "own.py").write_text(
        "from programs import client, say\n"
        "async def program(task, rollout):\n"
        "    await say(client(rollout), task.question, max_tokens=2)\n"
        "    return task.question.upper()\n"
    )
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, TASKS)))
    own = ["program=own.py:program", "tasks.train=q.jsonl", f"model.name={tiny_folder}"]
    own += [f"{key}={value}" for key, value in QUICK.items()]
    assert parl("train", "--out=run", *(f"--set={setting}" for setting in own))[0] == 0
    assert parl("run", "--questions=q.jsonl", "--from=run", "--out=answers.csv")[0] == 0
    assert "DOUBLE A3 PLEASE" in (tmp_path / "answers.csv").read_text()


def teacher(route, body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if body["model"] == "frozen":
        return completion(body["messages"][-1]["content"].upper())
    if results:
        return completion("wrong" if "A3" in body["messages"][0]["content"] else " ".join(results))
    return completion(None, ("ask", {"job": "a"}), ("ask", {"job": "b"}))


def test_a_warm_start_teaches_the_lead_what_a_teacher_did_in_the_program(tmp_path, tiny_folder):
    with serving(teacher) as server:
        settings = {"teacher.endpoint": server.url, "teacher.model": "big", "teacher.episodes": 10}
        settings |= {"subagent.endpoint": server.url, "subagent.model": "frozen"}
        settings |= {"warm_start.before_rl": True, "warm_start.updates": 120, "train.updates": 0}
        settings |= {"warm_start.learning_rate": 0.02, "budget.turn_tokens": 200}
        own = experiment(
            tmp_path, tiny_folder, delegating(), settings, score=lambda task, said: said == "A B"
        )
        own.train()
        answer = own.run("Double A5 please")
    assert (answer.answer, answer.critical_steps, answer.subagents) == ("A B", 3, 2)


def test_the_program_runs_unchanged_against_the_served_export(tmp_path, tiny_folder, parl):
    settings = {"budget.turn_tokens": 6, "model.lora_rank": 2}
    trained = experiment(tmp_path / "run", tiny_folder, asks_once, settings)
    train_to_the_last(trained)
    expected = trained.run("hello there").answer
    assert parl("export", "run", "--out", "export")[0] == 0
    with serving_swarm(Swarm.load(tmp_path / "export")) as url:
        deployed = Rollout(url, "any")
        assert asyncio.run(asks_once(Task("1", "hello there", None), deployed)) == expected
        with openai.OpenAI(base_url=f"{url}/v1", api_key="any") as api:
            demand = {"tools": [{"type": "function", "name": "f", "parameters": {"enum": [{}]}}]}
            reply = api.responses.create(
                model="m", input="hi", tool_choice="required", max_output_tokens=99, **demand
            )
    assert [(call.name, call.arguments) for call in reply.output] == [("f", "{}")]
    status, _, message = parl("run", "hello", "--from", "export")
    assert (status, "name its program with --set program=" in message) == (1, True)


@pytest.mark.slow
def test_a_program_learns_on_a_cluster_as_in_one_process(tmp_path, tiny_folder, connected):
    for name, workers in {"alone": 0, "spread": 2}.items():
        settings = {"cluster.workers": workers, "train.updates": 1}
        experiment(tmp_path / name, tiny_folder, asks_once, settings).train()
    expected = moments(tmp_path / "alone", 1)
    assert (moments(tmp_path / "spread", 1) - expected).norm() < 1e-4 * expected.norm()


TASKSET = """
import verifiers.v1 as vf

class Short(vf.Task):
    @vf.reward
    async def brevity(self, trace):
        return 1 / (1 + len(trace.last_reply))

class Shorts(vf.Taskset[Short, vf.TasksetConfig]):
    def load(self):
        return [Short(vf.TaskData(prompt=f"hello {n}"), self.config.task) for n in range(12)]

__all__ = ["Shorts"]
"""
LOCAL = """
[env]
taskset.id = "shorts"
agent = { harness = { id = "null" }, runtime = { type = "subprocess" } }
"""


@pytest.mark.slow
def test_a_verifiers_environment_gives_the_reward(tmp_path, tiny_folder):
    if not (programs := Path(sys.prefix) / "verifiers/bin").exists():
        pytest.skip("run `make verifiers` first")
    (tmp_path / "shorts.py").write_text(TASKSET)
    (tmp_path / "env.toml").write_text(LOCAL)
    command = [programs / "python", EXAMPLES / "with_verifiers.py", "env.toml", "--out=run"]
    command += [f"--model={tiny_folder}", *(f"--set={k}={v}" for k, v in QUICK.items())]
    paths = {"PATH": programs, "PYTHONPATH": tmp_path}
    own = {name: f"{path}{os.pathsep}{os.environ.get(name, '')}" for name, path in paths.items()}
    own["UV_PYTHON_DOWNLOADS"] = "never"
    subprocess.run(command, cwd=tmp_path, env=os.environ | own, check=True)
    episodes = episodes_of(tmp_path / "run")
    assert [e.score for e in episodes] == [1 / (1 + len(e.orchestrator.answer)) for e in episodes]
    assert metrics_of(tmp_path / "run")[0]["gradient_norm"] > 0
