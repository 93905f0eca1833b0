"""Against a real OpenEnv server, which `make openenv` installs apart from parl."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from doubles import results, says

from parl import ParlError, Task
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.swarm.call_format import write_call

PYTHON = Path(sys.prefix) / "openenv/bin/python"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def settings_at(port):
    return load_settings(None, [f"tools.environment=openenv:http://127.0.0.1:{port}"])


@pytest.fixture(scope="module")
def runner():
    if not PYTHON.exists():
        pytest.skip("run `make openenv` first")
    port, script = free_port(), Path(__file__).parents[1] / "openenv_counter.py"
    quiet = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([PYTHON, script, str(port)], env=os.environ | quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield RolloutRunner(family_of(RunContext(settings_at(port))), says, settings_at(port))
        finally:
            server.terminate()


def play(runner, turns, *targets):
    tasks = [Task(str(it), "Count.", None, fields={"reset": {"target": it}}) for it in targets]
    return runner.roll_out(runner.swarm(lambda: says(*turns), 0), tasks, 0)


def add(amount):
    return write_call("step", action={"amount": amount})


def test_episodes_queue_for_its_one_session_and_score_its_rewards(runner):
    episodes = play(runner, [write_call("observe"), add(2), add(3), "done"], 5, 4, 2, 9)
    assert [it.score for it in episodes] == [1, 0, 1, 0]
    assert results(episodes[2].orchestrator) == [
        '{"observation": {"metadata": {}, "total": 0, "target": 2}, "done": false}',
        '{"observation": {"metadata": {}, "total": 2, "target": 2}, "done": true}',
        "error: the environment has ended; give your answer",
    ]


def test_the_model_is_told_the_actions_fields_and_its_mistakes(runner):
    action = runner.family.tools[1].schema["properties"]["action"]
    assert (list(action["properties"]), action["required"]) == (["amount"], ["amount"])
    (episode,) = play(runner, [add("many"), add(1), "done"], 1)
    assert ("amount" in results(episode.orchestrator)[0], episode.score) == (True, 1)


def test_calls_of_one_turn_take_turns_and_a_score_can_read_the_state(runner):
    async def score(task, response, environment):
        return (await environment.state())["step_count"] / 10

    runner = replace(runner, family=replace(runner.family, score=score))
    assert play(runner, [add(1) + add(2) + add(4), "done"], 100)[0].score == 0.7


def test_a_wrong_address_is_named():
    with pytest.raises(ParlError, match="does not answer as an OpenEnv server"):
        family_of(RunContext(settings_at(free_port())))
    with pytest.raises(ParlError, match="starts with http"):
        load_settings(None, ["tools.environment=openenv:localhost"])
