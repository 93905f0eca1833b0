"""A fill that is stopped, corrected or outdated, and then goes on."""

import asyncio
import json
import signal
import threading
from pathlib import Path

import openpyxl
import pytest
from reading_model import reading_model
from servers import completion, in_turn, serving
from sheets import fill, rows_of, values_of, workbook, write_documents

from parl.tables import filling

SHEET = "firm,town,lead time\nLumen,,\nNadir,,\nApex,,\n"


@pytest.fixture(autouse=True)
def inputs(parl):
    write_documents()
    Path("in.csv").write_text(SHEET)
    workbook(*rows_of("in.csv")).save("in.xlsx")


def table_of(path):
    if path.endswith("json"):
        return json.loads(Path(path).read_text())["table"]["rows"]
    return [row[:3] for row in (rows_of if path.endswith("csv") else values_of)(path)[1:]]


def correct(path, old, new):
    if not path.endswith("xlsx"):
        Path(path).write_bytes(Path(path).read_bytes().replace(old.encode(), new.encode(), 1))
        return
    book = openpyxl.load_workbook(path)
    next(cell for row in book.active for cell in row if cell.value == old).value = new or None
    book.save(path)


@pytest.mark.parametrize(
    ("sheet", "out"),
    [
        ("in.csv", "out.csv"),
        ("in.xlsx", "out.xlsx"),
        ("in.xlsx", "out.csv"),
        ("in.csv", "out.json"),
    ],
)
def test_their_edits_stay_and_cells_follow_their_documents(parl, sheet, out):
    fill(parl, sheet, out)
    correct(out, "Bern", "Basel")
    correct(out, "5 days", "")
    write_documents(lumen="# Lumen\n\nLead time: 9 days\nTown: Thun\n", apex="# Apex\n\nTown: Sion")
    for _ in range(2):
        assert fill(parl, sheet, out, "--resume")[0] == 0
        assert table_of(out) == [
            ["Lumen", "Basel", "9 days"],
            ["Nadir", "Zürich", ""],
            ["Apex", "Sion", "not found"],
        ]
    if out == "out.csv":
        assert rows_of(out)[1][3:] == ["", "lumen.md, line 3"]
    Path("documents/nadir.md").unlink()
    fill(parl, sheet, out, "--resume")
    assert table_of(out)[1] == ["Nadir", "not found", "not found"]
    assert Path("in.csv").read_text() == SHEET


def test_a_copy_may_be_sorted_extended_and_annotated(parl):
    fill(parl, "in.xlsx", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.active.insert_rows(2)
    book.active["A2"] = "Zenith"
    book.active["B3"].comment = openpyxl.comments.Comment("Checked", "Purchasing")
    book.create_sheet("Mine")["A1"] = "=Firms!B3"
    book.save("out.xlsx")
    write_documents(lumen="# Lumen\n\nTown: Thun\n", zenith="# Zenith\n\nTown: Sion\n")
    fill(parl, "in.xlsx", "out.xlsx", "--resume")
    book = openpyxl.load_workbook("out.xlsx")
    assert [cell.value for cell in book.active["B"][1:4]] == ["Sion", "Thun", "Zürich"]
    assert (book.active["B3"].comment.text, book["Mine"]["A1"].value) == ("Checked", "=Firms!B3")
    assert book.sheetnames == ["Firms", "Sources", "Mine"]
    assert [row[2] for row in book["Sources"].values if row[:2] == ("Lumen", "town")] == ["Thun"]


def test_each_sheet_keeps_its_own_edits_and_its_column_of_names(parl):
    rows = ["id", "firm", "town"], ["F-17", "Lumen"]
    workbook(*rows, More=rows).save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx", "--sheet=Firms")
    correct("out.xlsx", "id", "code")
    fill(parl, "in.xlsx", "out.xlsx", "--sheet=More", "--resume")
    assert values_of("out.xlsx", "More")[1][2] == "Bern"
    Path("documents/lumen.md").unlink()
    fill(parl, "in.xlsx", "out.xlsx", "--resume")
    assert [values_of("out.xlsx", title)[1][2] for title in ("Firms", "More")] == ["not found"] * 2


def test_a_changed_sheet_is_followed_unless_that_would_lose_edits_of_the_copy(parl):
    fill(parl, "in.csv", "out.csv")
    Path("in.csv").write_text("firm,code\nLumen,\n")
    fill(parl, "in.csv", "out.csv", "--resume")
    assert table_of("out.csv") == [["Lumen", "00731", "lumen.md, line 5"]]
    correct("out.csv", "00731", "mine")
    Path("in.csv").write_text(SHEET)
    assert (
        "both in.csv and out.csv have been edited" in fill(parl, "in.csv", "out.csv", "--resume")[2]
    )
    assert table_of("out.csv")[0][1] == "mine"
    assert "is the input" in fill(parl, "out.csv", "out.csv", "--resume")[2]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json"])
def test_an_earlier_output_is_asked_only_for_its_blanks(parl, suffix):
    Path("in.csv").write_text("firm,town,lead time\nLumen,Thun,\nNadir,,\nApex,,3 days\n")
    fill(parl, "in.csv", f"a.{suffix}")
    write_documents(apex="# Apex\n\nTown: Sion\n")
    assert "has 1 values" in fill(parl, f"a.{suffix}", f"b.{suffix}")[1]
    assert table_of(f"b.{suffix}")[::2] == [
        ["Lumen", "Thun", "12 days"],
        ["Apex", "Sion", "3 days"],
    ]
    if suffix == "csv":
        assert [row[3] for row in rows_of("b.csv")] == [
            "town source",
            "",
            "nadir.md, line 3",
            "apex.md, line 3",
        ]
    if suffix == "xlsx":
        cited = [row[2] for row in values_of("b.xlsx", "Sources")[1:]]
        assert cited == ["12 days", "Zürich", "5 days", "Sion"]


def test_a_sheet_among_the_documents_is_not_its_own_source(parl):
    Path("in.csv").rename("documents/in.csv")
    fill(parl, "documents/in.csv", "documents/out.csv")
    write_documents(lumen="# Lumen\n\nLead time: 9 days\n")
    fill(parl, "documents/in.csv", "documents/out.csv", "--resume")
    assert table_of("documents/out.csv")[0] == ["Lumen", "not found", "9 days"]


def test_cells_beyond_the_budget_are_named_and_resumable(parl):
    code, out, err = fill(parl, "in.xlsx", "out.xlsx", "--set=budget.cells=2")
    assert (code, "2 of 6 cells are not finished (budget.cells)" in err) == (1, True)
    assert "Not finished: Apex (town); Apex (lead time)." in out
    assert table_of("out.xlsx")[1:] == [["Nadir", "Zürich", "5 days"], ["Apex", "", ""]]
    assert fill(parl, "in.xlsx", "out.xlsx", "--set=budget.cells=2", "--resume")[0] == 0
    assert table_of("out.xlsx")[2] == ["Apex", "not found", "not found"]


@pytest.mark.parametrize("refused", ["open", "replace"])
def test_a_copy_that_is_open_in_excel_loses_nothing(parl, monkeypatch, refused):
    """Windows refuses to open it for writing, and to put another file in its place."""
    fill(parl, "in.xlsx", "out.xlsx", "--set=budget.cells=1")
    before, real = Path("out.xlsx").read_bytes(), getattr(Path, refused)

    def locked(path, how="r", *more, **named):
        if Path(how).name == "out.xlsx" or (path.name, how) == ("out.xlsx", "r+b"):
            raise PermissionError(13, "Access is denied")
        return real(path, how, *more, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Path, refused, locked)
        code, _, err = fill(parl, "in.xlsx", "out.xlsx", "--resume")
    assert (code, "out.xlsx is open in another program" in err) == (1, True)
    assert Path("out.xlsx").read_bytes() == before
    assert fill(parl, "in.xlsx", "out.xlsx", "--resume")[0] == 0
    assert table_of("out.xlsx")[1] == ["Nadir", "Zürich", "5 days"]


@pytest.fixture
def prose(monkeypatch):
    """A worker at an endpoint, which hangs on Nadir until it is released. Once Lumen's cell is
    read, `stop` is called, which by default lets the episode's time run out."""
    write_documents(lumen="Lumen works in Bern.", nadir="Nadir works in Chur.")
    Path("in.csv").write_text("firm,seat\nLumen,\nNadir,\n")

    def answer(route, body):
        if body.get("tools"):
            plan = {"rows": ["Lumen", "Nadir"], "columns": [{"name": "seat"}], "answer": "count"}
            return completion(None, ("fill_table", plan))
        if "Lumen" in body["messages"][-1]["content"]:
            return completion("Bern")
        if server.released.is_set():
            return completion("Chur")
        server.released.wait(30)
        return None

    def timeout(seconds, make=asyncio.timeout):
        deadlines.append(make(seconds))
        return deadlines[-1]

    def finish(column, reading, job, finish=filling.Column._finish):
        if not server.released.is_set():
            server.stop()
        return finish(column, reading, job)

    deadlines = []
    monkeypatch.setattr(asyncio, "timeout", timeout)
    monkeypatch.setattr(filling.Column, "_finish", finish)
    with serving(answer) as server:
        server.released, server.stop = threading.Event(), lambda: deadlines[0].reschedule(0)
        server.options = "--corpus=documents", f"--endpoint={server.url}", "--model=m"
        yield server
        server.released.set()


@pytest.mark.parametrize(("stop", "status"), [("time", 1), ("Ctrl-C", 130)])
def test_a_stopped_fill_keeps_its_finished_cells_and_asks_only_for_the_rest(
    parl, prose, stop, status
):
    command = "run", "--fill=in.csv", "--out=out.csv", "--policy=plain", *prose.options
    if stop == "Ctrl-C":
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        prose.stop = lambda: signal.raise_signal(signal.SIGINT)
    code, out, err = parl(*command)
    assert (code, "Not finished: Nadir (seat)" in out, "--resume" in err) == (status, True, True)
    assert [row[:2] for row in table_of("out.csv")] == [["Lumen", "Bern"], ["Nadir", ""]]
    prose.released.set()
    prose.seen.clear()
    assert (parl(*command, "--resume")[0], len(prose.seen)) == (0, 1)
    assert table_of("out.csv")[1] == ["Nadir", "Chur", "nadir.md, line 1"]


def test_a_stopped_plan_shows_its_finished_cells_and_no_count(parl, prose):
    options = "--out=out.csv", *prose.options
    code, out, err = parl("run", "How many have a seat?", *options)
    assert (code, "| Lumen | Bern |" in out, "Not finished: Nadir (seat)" in err) == (1, True, True)
    assert rows_of("out.csv")[2] == ["Nadir", "", "not finished"]


def test_a_workers_reply_that_was_cut_short_is_unfinished(parl):
    plan = "fill_table", {"rows": ["Lumen"], "columns": [{"name": "seat"}]}
    with serving(in_turn(completion(None, plan), completion("", finish_reason="length"))) as chat:
        options = "--corpus=documents", f"--endpoint={chat.url}", "--model=m"
        code, _, err = parl("run", "The seat of Lumen", *options)
    assert (code, "Not finished: Lumen (seat)" in err) == (1, True)


@pytest.mark.parametrize(
    ("budget", "towns"),
    [("critical_steps=3", ["Bern", "Chur"]), ("subagents=1", ["Bern", ""])],
)
def test_subagents_replies_outlast_a_budget(parl, budget, towns):
    write_documents(lumen="# Lumen\n\nCity: Bern", nadir="# Nadir\n\nCity: Chur")
    Path("in.csv").write_text("firm,city\nLumen,\nNadir,\n")
    with serving(reading_model) as chat:
        options = "--corpus=documents", f"--endpoint={chat.url}", "--model=m"
        options += "--set=tools.search_results=1", f"--set=budget.{budget}"
        code, _, _ = parl("run", "--fill=in.csv", "--out=out.csv", *options)
    assert (code, [row[1] for row in table_of("out.csv")]) == ("" in towns, towns)
    assert table_of("out.csv")[0][2] == "lumen.md"


def test_questions_that_were_stopped_or_outdated_are_asked_again(parl):
    write_documents(lumen="# Lumen\n\nCity: Bern", nadir="# Nadir\n\nCity: Chur")
    table = "Make a table of the city for each firm: Lumen, Nadir."
    Path("asked.csv").write_text(f'id,question\none,Lumen city\ntwo,"{table}"')
    with serving(reading_model) as chat:
        command = "run", "--questions=asked.csv", "--out=out.csv", "--set=tools.search_results=1"
        command += "--corpus=documents", f"--endpoint={chat.url}", "--model=m"
        code, out, _ = parl(*command, "--set=budget.subagent_steps=1")
        assert (code, "Not finished: two." in out, "1 values" in out) == (1, True, True)
        assert rows_of("out.csv")[2][2].startswith("Not finished (step_budget)")
        chat.seen.clear()
        assert parl(*command, "--resume")[0] == 0
        assert [body["messages"][1]["content"] for *_, body in chat.seen].count("Lumen city") == 2
        write_documents(lumen="# Lumen\n\nCity: Thun")
        assert (parl(*command, "--resume")[0], rows_of("out.csv")[1][2]) == (0, "Thun")
        correct("out.csv", "Thun", "mine")
        assert "has been edited" in parl(*command, "--resume")[2]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_that_is_renamed_in_the_copy_gets_its_own_values(parl, suffix):
    write_documents(zenith="# Zenith\n\nTown: Chur\nLead time: 3 days\n")
    fill(parl, f"in.{suffix}", out := f"out.{suffix}")
    correct(out, "Lumen", "Zenith")
    correct(out, "12 days", "a week")
    correct(out, "Nadir", "Our old supplier")
    assert fill(parl, f"in.{suffix}", out, "--resume")[0] == 0
    assert table_of(out)[:2] == [
        ["Zenith", "Chur", "a week"],
        ["Our old supplier", "Zürich", "5 days"],
    ]
    listed = values_of(out, "Sources") if suffix == "xlsx" else rows_of(out)
    assert "lumen.md" not in str(listed)


def test_numbers_that_a_spreadsheet_program_respelled_are_no_corrections(parl):
    Path("in.csv").write_text("firm,price,code\nLumen,,\n")
    fill(parl, "in.csv", "out.csv")
    correct("out.csv", "4.50,00731", "4.5,731")
    write_documents(lumen="# Lumen\n\nPrice: 6.20\nCode: 00815\n")
    fill(parl, "in.csv", "out.csv", "--resume")
    assert table_of("out.csv") == [["Lumen", "6.20", "00815"]]


def test_the_copy_is_as_private_as_the_sheet_and_keeps_its_mode(parl):
    Path("in.csv").chmod(0o400)
    fill(parl, "in.csv", "out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600
    Path("out.csv").chmod(0o660)
    fill(parl, "in.csv", "out.csv", "--resume")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o660


def test_a_copy_that_is_a_link_is_updated_where_it_lies(parl):
    fill(parl, "in.csv", "out.csv")
    Path("out.csv").rename("shared.csv")
    Path("out.csv").symlink_to("shared.csv")
    write_documents(apex="# Apex\n\nTown: Sion")
    fill(parl, "in.csv", "out.csv", "--resume")
    assert table_of("shared.csv")[2][:2] == ["Apex", "Sion"]
