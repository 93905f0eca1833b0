"""Sub-agents that delegate, and rows that become items."""

import asyncio
from dataclasses import replace

import pytest
from doubles import results, says, swarm

from parl.swarm.call_format import write_call
from parl.swarm.delegation import ASSIGN_EACH
from parl.swarm.notebook import Waves
from parl.swarm.scripted import ScriptedEngine


async def children(name: str, as_list: bool = False) -> str | list[str]:
    names = [f"{name}.{number}" for number in range(30)]
    return names if as_list else "\n".join(names)


def each(prompt, *items):
    return write_call("assign_each", agent="w", prompt=prompt, items=list(items))


def branching(prompt):
    verb, name = prompt.split(" ", 1)
    if verb == "list":
        yield write_call("children", name=name)
        yield each("size {item}", "{{results}}")
        yield "{{1}}"
    yield str(len(name))


def run(*turns, depth=2, row_references=True, **budget):
    budget = {"subagents": 1000, "result_chars": 60} | budget
    loop = swarm(says(*turns), ScriptedEngine(branching), [children], **budget)
    top = replace(loop.orchestrator, waves=Waves())
    shape = {"delegation": [ASSIGN_EACH], "depth": depth, "row_references": row_references}
    return asyncio.run(replace(loop, orchestrator=top, **shape).run("Go."))


@pytest.mark.parametrize("as_list", [False, True])
def test_nine_hundred_rows_pass_through_results_of_sixty_characters(as_list):
    listing = write_call("children", name="a", as_list=as_list)
    top = run(listing, each("list {item}", "{{results}}"), "name | size\n{{1 joined}}")
    names = [f"a.{one}.{other}" for one in range(30) for other in range(30)]
    assert top.answer.splitlines() == ["name | size", *(f"{it} | {len(it)}" for it in names)]
    assert max(len(call.result) for agent in top.walk() for call in agent.calls) < 110
    assert (top.critical_steps, len(top.descendants)) == (3 + 3 + 1, 930)


def test_the_last_level_cannot_delegate():
    top = run(each("list {item}", "a"), "done", depth=1)
    assert results(top.subagents[0])[1] == "error: no tool is named 'assign_each'"


def test_the_budget_of_subagents_is_the_whole_trees():
    top = run(each("list {item}", "a", "b"), "{{1 joined}}", subagents=12)
    assert len(top.descendants) == 12
    assert top.answer.count("(missing)") == 20 + 1  # of the first list; and the second as a whole


def test_a_second_fan_out_adds_a_column():
    top = run(each("size {item}", "ab", "c|d"), each("size {item}", "{{1}}"), "{{2}}")
    assert top.answer == "ab | 2 | 6\nc\\|d | 3 | 8"


def test_one_agent_can_call_a_tool_for_each_row_too():
    again = write_call(
        "call_each", tool="children", arguments={"name": "{item}"}, items=["{{results}}"]
    )
    top = run(write_call("children", name="a"), again, "done")
    assert [part.item for part in top.calls[1].each] == [f"a.{number}" for number in range(30)]


def test_a_reference_without_rows_is_an_error_and_without_the_setting_it_is_text():
    assert results(run(each("size {item}", "{{7}}"), "done")) == ["error: {{7}} has no rows"]
    plain = run(each("size {item}", "{{results}}"), "done", row_references=False)
    assert plain.subagents[0].prompt == "size {{results}}"
