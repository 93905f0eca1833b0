"""Answers checked against their gold, the cause of each wrong value, and the critical path."""

import asyncio
from dataclasses import replace

import pytest
from doubles import delegating_to, finished_agent, says, scored, swarm
from hypothesis import given
from hypothesis import strategies as st

from parl import Task
from parl.cells import Cell, FilledTable, Support
from parl.episode import Call, Check, Source, StopReason, Transcript, Turn
from parl.report.causes import Cause, Diagnosis
from parl.report.lanes import lanes_of
from parl.swarm.call_format import write_call
from parl.swarm.delegation import START_TASK, WAIT_FOR
from parl.tasks.scoring import AllOf, Table, checks_of, default_score
from parl.tasks.support import cells_of

GOLD = Table(["part"], [{"part": "A1", "size": "12"}, {"part": "B2", "size": "1,500"}])
TASK = Task("t", "Sizes?", GOLD)
A_IS_RIGHT = "part | size\nA1 | 12\n"


def test_a_table_is_checked_as_it_is_scored():
    assert checks_of(TASK, "| Part | Size |\n|--|--|\n| b2 | 1500 |\n| C3 | 4 |", 0.5) == [
        Check("A1", "size", None, "12", False),
        Check("B2", "size", "1500", "1,500", True),
        Check("C3", "size", "4", None, False),
    ]


@given(st.lists(st.tuples(st.sampled_from(["A1", "B2", "C3"]), st.sampled_from(["12", "1500"]))))
def test_the_checks_give_the_score(rows):
    answer = "\n".join(["part | size", *map(" | ".join, rows)])
    right = sum(check.is_right for check in checks_of(TASK, answer, None))
    assert default_score(TASK, answer) == pytest.approx(2 * right / (len(rows) + 2))


def test_other_answers_are_checked_whole_or_by_part():
    assert checks_of(Task("t", "?", 4), "four", 1.0) == [Check("", "", "four", "4", True)]
    assert checks_of(Task("t", "?", None), "four", 0.5) == []
    parts = checks_of(Task("t", "?", AllOf(["3", "5"], ["Ann", "Bo"])), "Ann: 3\nBo: 4", 0.5)
    assert [(it.row, it.is_right) for it in parts] == [("Ann", True), ("Bo", False)]


def diagnosed(top, answer, task=TASK):
    top.answer = answer
    score = default_score(task, answer or "")
    return Diagnosis(scored(top, score, checks=checks_of(task, answer, score)))


def malformed():
    agent = finished_agent("Size of B2?", answer="3")
    agent.turns.insert(0, Turn("", [Call("", failed=True, malformed=True)]))
    return agent


@pytest.mark.parametrize(
    ("agent", "row", "cause"),
    [
        (finished_agent("Size of B2?", "B2 is 15000", answer="3"), "B2 | 3", Cause.NOT_RETRIEVED),
        (finished_agent("Size of B2?", "B2 is 1500", answer="3"), "B2 | 3", Cause.MISREAD),
        (finished_agent("Size of B2?", "B2 is 1500", answer="1500"), "B2 | 3", Cause.LOST),
        (finished_agent("Size of B2?", "B2 is 1500", answer="1500"), "", Cause.LOST),
        (finished_agent("Size of B22?", "x", answer="3"), "", Cause.UNKNOWN),  # B2, mistyped?
        (finished_agent("B2", "1500", stop_reason=StopReason.STEP_BUDGET), "", Cause.OVER_BUDGET),
        (finished_agent("B2", stop_reason=StopReason.OUTAGE), "B2 | 3", Cause.OUTAGE),
        (malformed(), "B2 | 3", Cause.MALFORMED),
    ],
)
def test_a_wrong_cell_is_traced_to_its_own_agent(agent, row, cause):
    other = finished_agent("Size of A1?", "A1 is 12, and not 1500", answer="12")
    top = delegating_to(other, agent)
    diagnosis = diagnosed(top, A_IS_RIGHT + row)
    (finding,) = diagnosis.findings.values()
    assert (diagnosis.cause, finding.agent) == (
        cause,
        top if cause in (Cause.LOST, Cause.UNKNOWN) else agent,
    )


@pytest.mark.parametrize(
    ("passage", "type", "cause"),
    [
        ("It is 3 wide and 1500 long.", "text", Cause.MISREAD),
        ("It is 3 wide.", "text", Cause.WRONG_PASSAGE),
        ("It is 3 wide.", "number", Cause.UNKNOWN),  # which may be spelt in other ways
    ],
)
def test_a_planned_cell_is_judged_by_the_passage_that_its_worker_chose(passage, type, cause):
    cell = Cell("B2", "size", "3", Support.SUPPORTED, Source("b.md", None, "", passage), type)
    part = Call("fill_table", {"column": "size"}, subagent=finished_agent("B2: size"), item="B2")
    table = FilledTable("part", ["size"], ["B2"], [[cell]])
    top = delegating_to()
    top.turns[0].calls = [Call("fill_table", each=[part], table=table, answer="")]
    task = Task("t", "?", Table(["part"], GOLD.rows[1:]))
    assert diagnosed(top, "part | size\nB2 | 3", task).cause == cause


def test_one_agents_results_for_another_row_are_no_evidence():
    def alone(a, b):
        parts = [Call("size", result=a, item="A1"), Call("size", result=b, item="B2")]
        turns = [Turn("", [Call("call_each", each=parts)]), Turn("")]
        return Transcript("orchestrator", "", "", turns, stop_reason=StopReason.ANSWERED)

    assert diagnosed(alone("12 1500", "none"), A_IS_RIGHT + "B2 | 3").cause == Cause.NOT_RETRIEVED
    assert diagnosed(alone("12", "1500"), A_IS_RIGHT + "B2 | 3").cause == Cause.MISREAD
    assert diagnosed(alone("12", "1500"), A_IS_RIGHT).cause == Cause.LOST


@pytest.mark.parametrize(
    ("heading", "passage", "cause"),
    [
        ("B2", "Size: 1,500", Cause.MISREAD),
        ("Parts", "part: B2; size: 1,500", Cause.MISREAD),
        ("C3", "Size: 1,500", Cause.NOT_RETRIEVED),
        ("Parts", "| part | size |\n|--|--|\n| B2 | |\n| C3 | 1,500 |", Cause.NOT_RETRIEVED),
        ("", "Size: 1,500", Cause.UNKNOWN),
    ],
)
def test_a_passage_counts_only_if_it_is_about_the_row(heading, passage, cause):
    agent = finished_agent("Size of B2?", "B2", answer="3")
    agent.calls[0].sources = [Source("parts.md", None, heading, passage)]
    top = delegating_to(finished_agent("Size of A1?", "A1 is 12", answer="12"), agent)
    assert diagnosed(top, A_IS_RIGHT + "B2 | 3").cause == cause


@pytest.mark.parametrize("items", [("crate", "drum"), ("A1 | crate", "B2 | drum")])
def test_a_second_step_is_followed_from_the_first(items):
    def each(items, results):
        parts = [
            Call(
                "look", {"name": item.split(" | ")[-1]}, result, item=item, item_is_row="|" in item
            )
            for item, result in zip(items, results, strict=True)
        ]
        return Turn("", [Call("call_each", each=parts)])

    turns = [each(["A1", "B2"], ["in a crate", "in a drum"]), each(items, ["12", "1500"]), Turn("")]
    top = Transcript("orchestrator", "", "", turns, stop_reason=StopReason.ANSWERED)
    diagnosis = diagnosed(top, A_IS_RIGHT + "B2 | 12")
    assert diagnosis.cause == Cause.MISREAD
    assert [(cell.support, cell.source and cell.source.document) for cell in cells_of(top)] == [
        ("supported", "look(crate)"),
        ("unsupported", None),
    ]


@pytest.mark.parametrize(
    ("answer", "stop", "cause"),
    [
        (A_IS_RIGHT + "B2 | 1500", StopReason.ANSWERED, None),
        ("They are 12 and 1500.", StopReason.ANSWERED, Cause.MALFORMED),
        ("part | width\nA1 | 12\nB2 | 1500", StopReason.ANSWERED, Cause.MALFORMED),
        (None, StopReason.TOKEN_BUDGET, Cause.OVER_BUDGET),
        (None, StopReason.OUTAGE, Cause.OUTAGE),
    ],
)
def test_causes_of_the_whole_answer(answer, stop, cause):
    assert diagnosed(finished_agent("", "12 1500", stop_reason=stop), answer).cause == cause


def test_a_short_answer_and_one_without_gold():
    task = Task("t", "Where?", "Lyon")
    top = delegating_to(finished_agent("a", "in Lyon", answer="Lyon"), finished_agent("b", "x"))
    assert diagnosed(top, "Nice", task).cause == Cause.LOST
    assert diagnosed(finished_agent("", answer=""), "Nice", task).cause == Cause.UNKNOWN
    assert Diagnosis(scored(top, 0.5)).cause == Cause.UNKNOWN
    assert Diagnosis(scored(top, None)).cause is None
    top.subagents[1].stop_reason = StopReason.CONTEXT_FULL
    assert Diagnosis(scored(top, 0.5)).cause == Cause.UNKNOWN  # without a gold, it may not matter
    assert Diagnosis(scored(top, None, unscored_because="the judge is down")).cause == Cause.OUTAGE


def test_in_seconds_no_sub_agent_is_critical_if_a_tool_took_longer():
    top = delegating_to(finished_agent("a", "x"))
    top.subagents[0].turns[1].ended = 2.0
    assert [lane.is_critical_in_seconds for lane in lanes_of(top)] == [True, True]
    top.turns[0].calls.append(Call("echo", seconds=3.0))
    assert [lane.is_critical_in_seconds for lane in lanes_of(top)] == [True, False]


def test_a_path_through_a_started_task_passes_by_the_waits_in_between():
    start = "".join(write_call("start_task", agent="w", prompt=it) for it in ("a", "b c d e f"))
    engine = says(start, write_call("wait_for", tasks=[1]), write_call("wait_for"), "done")
    top = asyncio.run(replace(swarm(engine), delegation=[START_TASK, WAIT_FOR]).run("Go."))
    assert [lane.is_critical for lane in lanes_of(top)] == [True, False, True]


@pytest.mark.parametrize(
    ("gold", "cause"),
    [
        ("Belarusian ruble", Cause.NOT_RETRIEVED),
        ("I cannot answer that. I know only the capitals of cities and countries.", Cause.UNKNOWN),
    ],
)
def test_a_search_is_not_blamed_for_an_answer_that_no_tool_would_show(gold, cause):
    top = finished_agent("Homyel?", "not found", answer="not found")
    episode = scored(top, 0.0, checks=[Check("", "", "not found", gold, False)])
    assert Diagnosis(episode).cause == cause
