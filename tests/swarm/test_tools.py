"""A tool's signature, value and failure all reach the model."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow
import pytest
from doubles import results, says, swarm
from pydantic import Field
from servers import completion, in_turn, serving

from parl import Tool, write_call
from parl.swarm.event_loop import run_to_end
from parl.swarm.workspace import SwarmTool


def result_of(function, **arguments):
    turns = says(write_call(function.__name__, **arguments), "done")
    episode = run_to_end(swarm(turns, tools=[function], result_chars=10**6).run("Go."))
    assert episode.answer == "done"
    return results(episode)[0]


def test_a_field_as_a_default_keeps_its_value_limits_and_description():
    def find(
        text: str = Field(description="What to find."),
        limit: int = Field(3, ge=1, description="How many."),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        page: Annotated[int, Field(le=9)] = 1,
    ):
        return [text, limit, tags, page]

    schema = Tool(find).schema
    assert schema["required"] == ["text"]
    about = {"default": 3, "description": "How many.", "minimum": 1, "type": "integer"}
    assert schema["properties"]["limit"] == about
    assert result_of(find, text="a") == '["a", 3, [], 1]'
    assert "greater than or equal to 1" in result_of(find, text="a", limit=0)
    assert "less than or equal to 9" in result_of(find, text="a", page=10)


def rows(query):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    found = database.execute(query).fetchall()
    database.close()
    return found


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame({"n": range(500)}), [{"n": n} for n in range(500)]),
        (pd.DataFrame({"n": [1]}, pd.Index(["a"], name="part")), [{"part": "a", "n": 1}]),
        (pd.DataFrame({"at": pd.to_datetime([None]), "n": [pd.NA]}), [{"at": None, "n": None}]),
        ({"a": "Wait..."}.values(), ["Wait..."]),
        (pd.Series({"a": 1, "b": 2}), {"a": 1, "b": 2}),
        (pyarrow.table({"n": range(50)}), [{"n": n} for n in range(50)]),
        ({"all": np.arange(2000)}, {"all": list(range(2000))}),
        (rows("select 1 as a, 'x' as b"), [{"a": 1, "b": "x"}]),
        (rows("select 1 as id, 2 as id"), [[["id", 1], ["id", 2]]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_all_the_data_of_a_value_arrives(value, expected):
    def fetch():
        return value

    assert json.loads(result_of(fetch)) == expected


def test_a_value_with_no_faithful_form_is_an_error():
    def fetch():
        return [object()]

    assert "which has no form as text" in result_of(fetch)


async def exits():
    sys.exit(0)


async def exits_in_a_task():
    await asyncio.gather(exits())


async def exits_in_a_thread():
    await asyncio.to_thread(sys.exit, 0)


async def awaits_what_was_cancelled():
    (task := asyncio.create_task(asyncio.sleep(1))).cancel()
    await task


async def has_a_group_that_fails():
    async with asyncio.TaskGroup() as group:
        group.create_task(exits())


def raises_the_root_of_all_errors():
    raise BaseException("no")


@pytest.mark.parametrize(
    "tool",
    [
        exits,
        exits_in_a_task,
        exits_in_a_thread,
        awaits_what_was_cancelled,
        has_a_group_that_fails,
        raises_the_root_of_all_errors,
    ],
)
def test_whatever_a_tool_raises_goes_to_the_model(tool):
    assert result_of(tool).startswith("error: ")


def test_a_stuck_thread_and_a_noisy_child_leave_clean_json_and_an_exit(tmp_path):
    (tmp_path / "tools.py").write_text(
        "import asyncio, subprocess, time\n"
        "async def work():\n"
        "    subprocess.run(['echo', 'noise'])\n"
        "    await asyncio.to_thread(time.sleep, 600)\n"
    )
    with serving(in_turn(completion(None, ("work", {})), completion("done"))) as server:
        command = [sys.executable, "-m", "parl", "run", "Go.", "--json", "--model=m"]
        command += ["--endpoint", server.url, "--set=tools.shared=tools.py:work"]
        command += ["--set=budget.tool_seconds=0.5"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, json.loads(done.stdout)["answer"]) == (0, "done")
    assert "noise" in done.stderr


def test_a_piped_answer_is_as_it_was_written(parl):
    answer = "a\tb\u00a0c\nمی\u200cشود 👩\u200d🔬"
    with serving(in_turn(completion(answer + "\x1b[2J"))) as server:
        assert parl("run", "Go.", "--endpoint", server.url, "--model=m")[1] == answer + " [2J\n"


def test_a_tool_of_ones_own_can_start_a_subagent_as_the_built_in_ones_do():
    def second_opinion(claim: str, *, call, workspace):
        workspace.roster.define("critic", "Check it.")
        call.subagent = workspace.roster.start("critic", claim)

    tool = SwarmTool(second_opinion, starts_subagents=True)
    loop = swarm(says(write_call("second_opinion", claim="2 + 2 = 5"), "done"), says("No."))
    loop = replace(loop, orchestrator=replace(loop.orchestrator, tools=[tool]), delegation=())
    top = run_to_end(loop.run("Go."))
    assert list(tool.schema["properties"]) == ["claim"]
    assert (results(top), top.subagents[0].prompt, top.critical_steps) == (["No."], "2 + 2 = 5", 3)
