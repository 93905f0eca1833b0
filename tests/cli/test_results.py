"""`parl run` with a result file, a table to fill in, and a file of questions."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest
from office_files import write_pdf
from reading_model import reading_model
from servers import serving

from parl.files.spreadsheets import csv_bytes, xlsx_bytes


@pytest.fixture
def run(parl):
    Path("documents").mkdir()
    write_pdf("documents/Acme.pdf")
    Path("documents/Borealis.md").write_text("City: =1+1\nLead time: 5 days")
    Path("documents/Corvo.md").write_text("City: Porto\nLead time: 30 days")
    down = set()

    def answer(route, body):
        is_down = any(word in body["messages"][1]["content"] for word in down)
        return (500, "down", {}) if is_down else reading_model(route, body)

    with serving(answer) as chat:
        options = [f"--endpoint={chat.url}", "--model=m", "--corpus=documents"]
        options += ["--set=tools.search_results=1", "--set=endpoints.retries=0"]

        def call(*arguments):
            return parl("run", *arguments, *options)

        call.chat, call.down = chat, down
        yield call


def rows_of(path, separator=","):
    lines = Path(path).read_text("utf-8-sig").splitlines(keepends=True)
    return list(csv.reader(lines, delimiter=separator))


def test_a_table_is_written_with_its_sources_in_each_format(run):
    question = "Make a table of the city for each supplier: Acme, Borealis, Zed."
    assert [run(question, f"--out=a.{it}")[0] for it in ("csv", "xlsx", "json")] == [0] * 3
    header, acme, borealis, zed = rows_of("a.csv")
    assert header == ["name", "city", "city source"]
    assert acme == ["Acme", "Graz", "Acme.pdf, page 1"]
    assert borealis == ["Borealis", "'=1+1", "Borealis.md"]
    assert zed[2].startswith("unsupported")
    book = openpyxl.load_workbook("a.xlsx")
    assert (book["Answer"]["B3"].value, book["Answer"]["B3"].data_type) == ("=1+1", "s")
    first = ("Acme", "city", "Graz", "supported", "Acme.pdf", 1, "Acme > Terms", "City: Graz")
    assert list(book["Sources"].values)[1] == (*first, *[None] * 8)
    written = json.loads(Path("a.json").read_text())
    assert written["table"]["rows"][1] == ["Borealis", "=1+1"]
    assert written["cells"][0]["source"]["page"] == 1
    assert "already exists" in run(question, "--out=a.csv")[2]
    assert "must end in" in run(question, "--out=a.txt")[2]


def test_no_cell_becomes_a_formula_and_numbers_keep_their_digits():
    texts = ["=A1", " =A1", "+A1", "-A1", "@SUM(1)", "\t=A1", "{=A1}", "007", "1.50", "1" * 16]
    cells = [*texts, "http://a.example", "-3.5", "12"]
    sheet = openpyxl.load_workbook(io.BytesIO(xlsx_bytes({"A": [["=h"], cells]})))["A"]
    assert [cell.value for cell in sheet[2]] == [*cells[:-2], -3.5, 12]
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    (written,) = csv.reader([csv_bytes([cells]).decode("utf-8-sig")])
    assert written == [f"'{text}" for text in texts[:6]] + cells[6:]


def test_blank_cells_are_filled_in_and_a_second_run_asks_only_what_failed(run):
    sheet = "Supplier;City;Lead time\nAcme;;\nCorvo;Lisbon;\nBorealis;;\n"
    Path("sheet.csv").write_text(sheet)
    run.down.add("Corvo")
    code, _, err = run("--fill=sheet.csv", "--out=filled.csv")
    assert (code, "1 of 5 cells are not finished" in err) == (1, True)
    assert rows_of("filled.csv", ";")[2] == ["Corvo", "Lisbon", "", "", "not finished: outage"]
    assert "add --resume" in run("--fill=sheet.csv", "--out=filled.csv")[2]
    run.down.clear()
    run.chat.seen.clear()
    assert run("--fill=sheet.csv", "--out=filled.csv", "--resume")[0] == 0
    asked = {body["messages"][1]["content"] for _, _, body in run.chat.seen}
    assert asked == {"What is the Lead time of Corvo?"}
    assert rows_of("filled.csv", ";") == [
        ["Supplier", "City", "Lead time", "City source", "Lead time source"],
        ["Acme", "Graz", "12 days", "Acme.pdf, page 1", "Acme.pdf, page 1"],
        ["Corvo", "Lisbon", "30 days", "", "Corvo.md"],
        ["Borealis", "'=1+1", "5 days", "Borealis.md", "Borealis.md"],
    ]
    assert Path("sheet.csv").read_text() == sheet


def test_a_file_of_questions_gets_a_row_each_and_a_report(run, parl):
    Path("asked.csv").write_text("id,question\nq1,Corvo city\nq2,Weather\nq3,Corvo city")
    assert run("--questions=asked.csv", "--out=answers.csv")[0] == 0
    assert rows_of("answers.csv") == [
        ["id", "question", "answer", "answer source"],
        ["q1", "Corvo city", "Porto", "Corvo.md"],
        ["q2", "Weather", "not found", ""],
        ["q3", "Corvo city", "Porto", "Corvo.md"],
    ]
    assert parl("report", "answers.csv.traces")[0] == 0
    assert "Weather" in Path("answers.csv.traces/report.html").read_text()
