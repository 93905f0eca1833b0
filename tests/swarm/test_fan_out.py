"""`assign_each`, references, and what is left when a budget cuts the work short."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest
from doubles import CREATE, assign, results, says, swarm
from servers import completion, serving

from parl import Episode
from parl.ask.answering import Answer
from parl.episode import Call
from parl.swarm.call_format import write_call
from parl.swarm.delegation import BLOCKING
from parl.swarm.fan_out import for_each
from parl.swarm.references import References
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.swarm.tools import Tool


def each(*items, prompt="{item}", agent="w"):
    return write_call("assign_each", agent=agent, prompt=prompt, items=list(items))


def run(*turns, subagent=None, **budget):
    plain = swarm(says(*turns), subagent, **budget)
    return asyncio.run(replace(plain, delegation=BLOCKING).run("Go."))


def test_each_item_gets_a_sub_agent_and_the_answer_includes_their_rows():
    top = run(each("a", "b c", "a", prompt="x {item}"), "k | v\n{{1}}\nend")
    assert [agent.prompt for agent in top.subagents] == ["x a", "x b c"]
    assert results(top) == ["{{1}}\na | did x a\nb c | did x b c"]
    assert top.answer == "k | v\na | did x a\nb c | did x b c\nend"
    assert top.turns[-1].text == "k | v\n{{1}}\nend"
    assert (top.critical_steps, top.total_steps) == (1 + 4 + 1, 2 + 3 + 4)
    episode = Episode("t", "all", top)
    assert Episode.from_json(episode.to_json()) == episode
    assert sum(call.name == "echo" for call in episode.calls) == 5


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("{{1: B}}", "did b"),
        ("{{1 except a | c}}\na | mended", "b | did b\na | mended"),
        ("{{1 except b | c}}\n{{2}}", "a | did a\nb | did again b"),
        ("{{9}} {{1: z}} {1} {{notes}}", "{{9}} {{1: z}} {1} "),
    ],
)
def test_rows_can_be_picked_left_out_and_asked_for_again(written, answer):
    again = each("b", prompt="again {item}")
    assert run(each("a", "b", "c"), again, written).answer == answer


def test_items_and_replies_stay_text():
    top = run(each("{item}", "{0} \\1", "{{1}}", "a|b", prompt="<{item}>"), "{{1}}")
    assert top.answer.splitlines() == [
        "{item} | did <{item}>",
        "{0} \\1 | did <{0} \\1>",
        "{{1}} | did <{{1}}>",
        "a\\|b | did <a|b>",
    ]
    assert run(each("a"), "{{1}}", subagent=says("| x |\n y |")).answer == "a | x | y"


def test_without_assign_each_braces_are_only_text():
    top = asyncio.run(swarm(says(CREATE + assign("a"), each("b"), "{{1}}")).run("Go."))
    assert results(top) == ["created", "did a", "error: no tool is named 'assign_each'"]
    assert top.answer == "{{1}}"


def test_a_defined_agent_has_its_own_prompt_and_any_other_the_default():
    top = run(CREATE + each("a") + each("b", agent="other"), "done")
    assert [agent.system_prompt[:11] for agent in top.subagents] == ["Work.", "Do the task"]


@pytest.mark.parametrize(
    ("call", "message"),
    [(each(), "give from 1"), (each("a", "b", prompt="same"), "write {item}")],
)
def test_a_fan_out_that_makes_no_sense_is_refused(call, message):
    top = run(call, "done")
    assert (message in results(top)[0], top.subagents) == (True, [])


def test_a_single_item_may_have_a_whole_prompt():
    top = run(each("a", prompt="all about a"), "{{1}}")
    assert [agent.prompt for agent in top.subagents] == ["all about a"]
    assert top.answer == "a | did all about a"


def test_a_users_own_tool_keeps_its_name():
    def assign_each(text: str) -> str:
        return "mine"

    plain = swarm(says(write_call("assign_each", text=""), "{{1}}"), tools=[assign_each])
    top = asyncio.run(replace(plain, delegation=BLOCKING).run("Go."))
    assert results(top) == ["mine"]


def test_items_past_the_budget_are_marked_and_named():
    answer = Answer.of(run(each("a", "b", "c"), "{{1}}", subagents=2))
    assert answer.answer == "a | did a\nb | did b\nc | (missing)"
    assert (answer.missing, answer.finished, answer.notice) == (("c",), "", "Missing: c")


def test_what_the_orchestrator_made_up_for_is_not_missing():
    assert Answer.of(run(each("a", "c"), "{{1 except c}}\nc | mine", subagents=1)).missing == ()
    assert Answer.of(run(each("a", "b", prompt="no place"), "did it myself")).missing == ()
    again = run(CREATE + assign("a b c"), assign("a"), "Paris", subagent_steps=2)
    assert (again.calls[1].failed, Answer.of(again).missing) == (True, ())


@pytest.mark.parametrize(
    ("budget", "reason", "finished", "missing"),
    [
        ({"critical_steps": 3}, "step_budget", "a | did a", ("b c",)),
        ({"critical_steps": 1}, "step_budget", "", ("a", "b c")),
        ({"subagents": 1}, "subagent_budget", "a | did a", ("b c",)),
    ],
)
def test_a_stopped_episode_still_has_its_finished_rows(budget, reason, finished, missing):
    answer = Answer.of(run(each("a", "b c"), each("b c"), "{{1}}", **budget))
    assert (answer.answer, answer.stop_reason) == (None, reason)
    assert (answer.text, answer.missing) == (finished, missing)


def test_a_deadline_keeps_the_rows_that_came_in_time():
    async def wait(item: str) -> str:
        await asyncio.sleep(60 * (item == "slow"))
        return item

    def waiting(prompt):
        (item,) = yield write_call("wait", item=prompt)
        yield item.upper()

    plain = swarm(says(each("quick", "slow"), "{{1}}"), seconds=0.5)
    role = Role(ScriptedEngine(waiting), [Tool(wait)])
    fanning = replace(plain, subagent=role, delegation=BLOCKING)
    answer = Answer.of(asyncio.run(fanning.run("Go.")))
    assert (answer.stop_reason, answer.text) == ("time_budget", "quick | QUICK")
    assert answer.missing == ("slow",)


def fanning_model(route, body):
    prompt = body["messages"][1]["content"]
    if not prompt.isdigit():
        return completion(prompt.upper())
    if body["messages"][-1]["role"] == "tool":
        return completion("{{1}}")
    items = [f"i{number}" for number in range(int(prompt))]
    return completion(None, ("assign_each", {"agent": "w", "prompt": "{item}", "items": items}))


def test_an_endpoint_with_no_recipe_runs_a_hundred_sub_agents(parl):
    with serving(fanning_model) as server:
        asking = "--endpoint", server.url, "--model", "m"
        code, out, err = parl("run", "101", *asking)
        stopped = parl("run", "2", *asking, "--set", "budget.critical_steps=2")
        as_json = json.loads(parl("run", "2", *asking, "--set=budget.subagents=1", "--json")[1])
    assert code == 0
    assert out.splitlines() == [f"i{n} | I{n}" for n in range(100)] + ["i100 | (missing)"]
    assert "Missing: i100" in err
    assert stopped[:2] == (1, "i0 | I0\ni1 | I1\n")
    assert (as_json["missing"], Path(as_json["trace"]).exists()) == (["i1"], True)


def test_a_server_with_a_small_window_is_asked_for_a_shorter_turn(parl):
    def small(route, body):
        too_long = 400, {"error": {"message": "This model's maximum context length is 4096"}}, {}
        return too_long if body["max_tokens"] > 3000 else completion("fits")

    with serving(small) as server:
        assert parl("run", "Go.", "--endpoint", server.url, "--model", "m")[:2] == (0, "fits\n")


def test_the_space_that_an_item_was_copied_with_is_not_part_of_it():
    assert for_each("[{item}]", [" Graz", "Graz ", "Lyon"]) == {"Graz": "[Graz]", "Lyon": "[Lyon]"}


def test_items_that_differ_only_in_case_or_by_a_zero_are_kept_apart():
    assert run(each("Ab", "AB"), "{{1: Ab}}, {{1 except Ab}}").answer == "did Ab, AB | did AB"
    references, listed = References(as_items=True), Call("releases")
    references.results.append(listed)
    references.keep_whole(listed, "[2.1, 2.10, 3]")
    assert list(references.items(["{{results}}"])) == ["2.1", "2.10", "3"]
