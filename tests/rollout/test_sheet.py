"""A reply's cells, put back in a sheet by their rows' names and their headings."""

import pytest
from doubles import run, says

from parl.ask.answering import Answer
from parl.ask.fill.parts import Part
from parl.episode import Call, StopReason, Transcript, Turn


def values(keys, columns, top):
    cells = Part("firm", keys, columns, for_workers=False).cells(Answer.of(top))
    return [[cells[key, column].value for column in columns] for key in keys]


def delegated(task, replies, answer=None, stop=StopReason.STEP_BUDGET):
    """An episode with a sub-agent for each item. One whose reply is None ran out of steps."""
    call = Call("assign_each", {"prompt": task, "items": [*replies]}, "{{1}}")
    for item, reply in replies.items():
        own = StopReason.ANSWERED if reply else StopReason.STEP_BUDGET
        agent = Transcript("clerk", "", task.format(item=item), [Turn("")], reply, own)
        call.each.append(Call("assign_task", {}, reply or "error", not reply, agent, item=item))
    return Transcript("orchestrator", "", "?", [Turn("", [call])], answer, stop)


def test_rows_whose_numbers_differ_by_a_zero_are_two_rows():
    keys, reply = ["2.1", "2.10", "3.50"], "release | due\n2.10 | May\n2.1 | June\n3.5 | July"
    assert values(keys, ["due"], run(says(reply))) == [["June"], ["May"], ["July"]]
    assert values(keys, ["due"], run(says("release | due\n2.10 | May\n2.100 | June")))[0] == [""]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("fax number | Town", ["Bern", "555"]),
        ("telefax | town", ["Bern", "555"]),
        ("telefax | place", ["", ""]),
    ],
)
def test_columns_are_matched_by_heading_and_never_by_place(header, row):
    reply = f"firm | {header}\nLumen | 555 | Bern\nNadir | 777 | Chur"
    assert values(["Lumen", "Nadir"], ["town", "fax"], run(says(reply)))[0] == row


@pytest.mark.parametrize(
    ("task", "row"),
    [
        ("The fax and town of {item}", ["Bern", "555"]),
        ("All about {item}", ["", ""]),
        ("The town of {item}", ["", ""]),
    ],
)
def test_replies_outlast_a_stopped_orchestrator_in_the_order_that_their_task_names(task, row):
    top = delegated(task, {"Lumen": "555 | Bern", "Nadir": None})
    assert values(["Lumen", "Nadir"], ["town", "fax"], top) == [row, ["", ""]]


@pytest.mark.parametrize("written", ["(missing)", "not found", ""])
def test_the_row_of_a_stopped_subagent_is_unfinished_whatever_was_written_for_it(written):
    answer = f"firm | town\nLumen | not found\nNadir | {written}"
    replies = {"Lumen": "not found", "Nadir": None}
    top = delegated("The town of {item}", replies, answer, StopReason.ANSWERED)
    assert values(["Lumen", "Nadir"], ["town"], top) == [["not found"], [""]]


def test_a_value_that_a_limit_cut_short_is_not_kept():
    answer = "firm | fax\nLumen | 555\nNadir | 77"
    top = Transcript("orchestrator", "", "?", [Turn(answer)], answer, StopReason.TOKEN_BUDGET)
    assert values(["Lumen", "Nadir"], ["fax"], top) == [["555"], [""]]
    top.answer = "77"
    assert values(["Nadir"], ["fax"], top) == [[""]]
