"""Tables as users ask for them: by the command, at an endpoint, from a sheet and in evaluation."""

import asyncio
import csv
import json
from pathlib import Path

import openpyxl
import pytest
from servers import completion, in_turn, serving

import parl as library
from parl import Episode
from parl.config.recipes import load_settings
from parl.runs.migrations import FORMAT_3_READER

LOOKUP_ONLY = "--set=worker.span.kind=lookup"
PLAN = {
    "key": "suppliers",
    "rows": ["Acme", "Bolt", "Zenith"],
    "columns": [{"name": "city"}, {"name": "lead time", "type": "number"}],
}


@pytest.fixture(autouse=True)
def documents(parl):
    Path("documents").mkdir()
    Path("documents/acme.md").write_text("\n# Acme\n\nCity: Graz | Linz\nLead-Time: 12 days\n")
    Path("documents/bolt.txt").write_text("Bolt makes rivets.\n\nIts plant is in Leeds.\n")


def endpoint_that_plans(*turns):
    """As a worker, it finds Leeds and invents a lead time."""
    orchestrator = in_turn(*turns)

    def answer(route, body):
        if body.get("tools"):
            return orchestrator(route, body)
        return completion("Leeds." if "city" in body["messages"][-1]["content"] else "3 weeks")

    return serving(answer)


def ask(parl, server, *more):
    options = "--corpus=documents", f"--endpoint={server.url}", "--model=m"
    return parl("run", "City and lead time of Acme, Bolt and Zenith", *options, *more)


def test_an_endpoints_plan_gives_typed_cells_in_json_the_sheet_and_the_trace(parl):
    with endpoint_that_plans(completion(None, ("fill_table", PLAN))) as server:
        code, out, _ = ask(parl, server, "--json", "--out=table.xlsx")
    result = json.loads(out)
    assert code == 0
    assert result["table"] == {
        "columns": ["supplier", "city", "lead time"],
        "rows": [
            ["Acme", "Graz | Linz", "12 days"],
            ["Bolt", "Leeds", "not found"],
            ["Zenith", "not found", "not found"],
        ],
    }
    _, days, leeds, invented, absent, _ = result["cells"]
    assert (days["normalised"], days["unit"], days["worker"]) == (12, "days", "lookup")
    assert (days["source"]["document"], days["source"]["line"]) == ("acme.md", 5)
    assert leeds["source"]["passage"][slice(*leeds["span"])] == "Leeds"
    assert (leeds["worker"], leeds["source"]["line"]) == ("generative", 3)
    assert (invented["why_empty"], absent["why_empty"]) == ("doubtful", "no_document")
    assert len(server.seen) == 3  # the plan, and the two cells that have no label

    header, *rows = openpyxl.load_workbook("table.xlsx")["Sources"].values
    sources = [dict(zip(header, row, strict=True)) for row in rows]
    assert [sources[1][name] for name in ("words", "normalised", "line")] == ["12 days", 12, 5]
    assert sources[4]["why empty"] == "no document for this row"
    top = Episode.from_json(Path(result["trace"]).read_text()).orchestrator
    assert top.calls[0].table.rows[0][1].span == tuple(days["span"])


def test_the_reply_says_why_cells_are_empty(parl):
    with endpoint_that_plans(completion(None, ("fill_table", PLAN))) as server:
        _, out, err = ask(parl, server)
    assert out.splitlines()[2] == r"| Acme | Graz \| Linz | 12 days |"
    assert "Found but doubtful: Bolt (lead time)\nNo document for this row: Zenith\n" in err


def test_an_endpoint_may_look_at_a_table_and_go_on_from_its_rows(parl):
    first = {"rows": "all", "columns": [{"name": "city", "where": {"is": "Graz"}}]}
    second = {"rows": "previous", "columns": [{"name": "lead time"}], "answer": "count"}
    calls = ("fill_table", first | {"answer": "later"}), ("fill_table", second)
    with endpoint_that_plans(*(completion(None, call) for call in calls)) as server:
        result = json.loads(ask(parl, server, "--json")[1])
    assert (result["answer"], result["table"]["rows"]) == ("1", [["Acme", "12 days"]])


def test_a_bad_plan_goes_back_to_the_endpoint_as_an_error(parl):
    bad = {"rows": ["Acme"], "columns": [{"name": "city", "type": "colour"}]}
    with endpoint_that_plans(completion(None, ("fill_table", bad)), completion("Sorry")) as server:
        assert ask(parl, server)[1] == "Sorry\n"
    assert "argument 'columns.0.type'" in server.seen[1][2]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("decline", {}), "I can also filter, sort and count"),
        (("fill_table", {"rows": "previous", "columns": []}), "there is no earlier table"),
        (("fill_table", PLAN), "6 cells are more than is left of budget.cells, 5"),
    ],
)
def test_what_cannot_be_planned_is_said_and_writes_no_file(parl, call, message):
    only_plans = '--set=delegation.tools=["fill_table", "decline"]', "--set=tools.corpus_for=tables"
    with endpoint_that_plans(completion(None, call)) as server:
        code, out, err = ask(parl, server, *only_plans, "--set=budget.cells=5", "--out=table.csv")
    assert (code, out, Path("table.csv").exists()) == (1, "", False)
    assert message in err


def test_the_plain_loop_fills_a_sheet_without_any_model(parl):
    Path("wanted.csv").write_text('name,city,lead time (number)\nACME Ltd,,\n"Acme, Bolt",Rome,\n')
    options = "--from=builtin:reader", "--corpus=documents", LOOKUP_ONLY, "--policy=plain"
    code, out, err = parl("run", "--fill=wanted.csv", "--out=filled.csv", *options)
    assert code == 0, err
    assert "1 cells are empty: 1 no document for this row" in out
    assert list(csv.reader(Path("filled.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["ACME Ltd", "Graz | Linz", "12 days", "acme.md, line 4", "acme.md, line 5"],
        ["Acme, Bolt", "Rome", "not found", "", "no document for this row"],
    ]


def test_for_a_sheet_the_orchestrator_only_says_how_to_read_a_column(parl):
    Path("wanted.csv").write_text("name,turnaround\nAcme,\n")
    job = {"name": "other", "type": "number", "query": "lead time", "where": {"over": "99"}}
    plan = {"rows": ["Bolt"], "columns": [job]}
    only_plans = '--set=delegation.tools=["fill_table", "decline"]', "--policy=trained"
    with endpoint_that_plans(completion(None, ("fill_table", plan))) as server:
        options = "--corpus=documents", f"--endpoint={server.url}", "--model=m", *only_plans
        assert parl("run", "--fill=wanted.csv", "--out=filled.json", *options)[0] == 0
    (cell,) = json.loads(Path("filled.json").read_text())["cells"]
    assert (cell["row"], cell["column"], cell["normalised"]) == ("Acme", "turnaround", 12)


def test_the_plain_loop_is_given_only_the_rows_that_a_question_names(parl):
    gold = [{"name": "Acme", "lead time": "12 days"}, {"name": "Bolt", "lead time": "5 days"}]
    tasks = [
        {"question": "Lead time of Acme and Bolt?", "answer": gold, "kind": "named"},
        {"question": "Lead time of the best two?", "answer": gold, "kind": "hidden"},
    ]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    options = "--tasks=tasks.jsonl", "--corpus=documents", LOOKUP_ONLY, "--policy=plain", "--json"
    plain = json.loads(parl("eval", "builtin:reader", *options)[1])["policies"]["plain"]
    assert {kind: row["score"] for kind, row in plain.items()} == {"named": 0.5}


def test_the_readers_recipe_trains_exports_and_answers_in_form(parl, planner_folder):
    quick = {"model.name": planner_folder, "warm_start.updates": 2, "warm_start.episodes": 2}
    quick |= {"warm_start.drill_updates": 1}
    quick |= {"train.validation_tasks": 1, "eval.tasks": 1, "worker.span.kind": "lookup"}
    code, _, err = parl(
        "train", "reader", "--out=run", *(f"--set={k}={v}" for k, v in quick.items())
    )
    assert (code, "worse" in err) == (0, False), err
    assert parl("export", "run", "--out=swarm")[0] == 0
    assert not Path("swarm/subagent").exists()
    assert "--corpus PATH" in parl("run", "Acme?", "--from=swarm")[2]
    swarms = (library.Swarm.load(source, corpus="documents") for source in ("run", "swarm"))
    one, other = (asyncio.run(swarm.ask("Acme")).transcript for swarm in swarms)
    assert one.token_ids == other.token_ids
    assert [call.malformed for call in one.calls] == [False]


def test_earlier_settings_keep_the_reader_that_they_meant():
    stored = "/gone/site-packages/parl/recipes/shipped/reader/checkpoints/step-000016"
    for settings in (
        {"model.name": stored},
        {"model.name": "builtin:reader", "delegation.tools": ["assign_each"]},
    ):
        assert load_settings(None, settings).model.name == str(FORMAT_3_READER)
    assert Path(load_settings("documents").model.name).parts[-3] == "reader"
