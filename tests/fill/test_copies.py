"""A filled copy loses nothing of the user's file, whatever the two formats are."""

import datetime
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
import xlsxwriter
from lxml import etree
from PIL import Image
from sheets import fill, rows_of, values_of, workbook, write_documents


def write_rich_workbook(path):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "png")
    with xlsxwriter.Workbook(path) as book:
        sheet, rates = book.add_worksheet("Firms"), book.add_worksheet("Sources")
        forms = {form: book.add_format({"num_format": form}) for form in ("0.00", "0%", "d-mmm")}
        headings = ["firm", "town", "code", "price", "fee", "share", "since", "memo"]
        sheet.merge_range("B1:I1", "Our firms")
        sheet.add_table("B3:I5", {"columns": [{"header": name} for name in headings]})
        sheet.set_column("E:E", 30, forms["0.00"])
        for row, name in (3, "Lumen"), (4, "Nadir"):
            sheet.write(row, 1, name)
            sheet.write(row, 5, 0.004, forms["0.00"])
            sheet.write(row, 6, 0.12345, forms["0%"])
            sheet.write_datetime(row, 7, datetime.date(2021, 3, 4), forms["d-mmm"])
        sheet.write_formula("I4", '=IF(F4>1,"dear","")', None, "")
        sheet.write_rich_string("I5", "plain ", book.add_format({"bold": True}), "bold")
        sheet.write_formula("F7", "=SUM(F4:F5)", None, 0.008)
        sheet.write_comment("C5", "Ask Purchasing")
        sheet.data_validation("C4:C5", {"validate": "list", "source": ["Bern", "Zürich"]})
        sheet.conditional_format("F4:F5", {"type": "data_bar", "data_bar_2010": True})
        sheet.add_sparkline("K4", {"range": "Firms!F4:G4"})
        sheet.insert_image("K8", "logo.png", {"image_data": picture})
        sheet.insert_textbox("K12", "A shape")
        sheet.insert_button("K20", {"macro": "Go"})
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Firms!$F$4:$F$5"})
        sheet.insert_chart("P2", chart)
        rates.write_row("A1", ["rate", "value", "remark"])
        rates.write_row("A2", ["VAT", 0.081])
        book.define_name("VAT", "=Sources!$B$2")
        if path.endswith("m"):
            book.add_vba_project(io.BytesIO(b"macros"), is_stream=True)


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def without_cells(xml, *references):
    sheet = etree.fromstring(xml)
    for row in sheet.iter("{*}row"):
        row.attrib.pop("spans", None)
        row[:] = [cell for cell in row if cell.get("r") not in references]
    return etree.tostring(sheet, method="c14n")


@pytest.mark.filterwarnings("ignore:.*extension is not supported")
@pytest.mark.parametrize("suffix", ["xlsx", "xlsm"])
def test_a_workbook_comes_back_as_it_was_with_its_blanks_filled(parl, suffix):
    write_rich_workbook(f"in.{suffix}")
    before = parts_of(f"in.{suffix}")
    assert fill(parl, f"in.{suffix}", f"out.{suffix}")[0] == 0
    after, main = parts_of(f"out.{suffix}"), "xl/worksheets/sheet1.xml"
    assert parts_of(f"in.{suffix}") == before
    assert {name for name in before if before[name] != after[name]} == {
        *(main, "xl/comments1.xml", "xl/drawings/vmlDrawing1.vml", "xl/styles.xml"),
        *("xl/workbook.xml", "xl/_rels/workbook.xml.rels", "[Content_Types].xml"),
    }
    blanks = "C4", "C5", "D4", "D5", "E4", "E5"
    assert without_cells(after[main], *blanks) == without_cells(before[main], *blanks)
    assert b'ObjectType="Button"' in after["xl/drawings/vmlDrawing1.vml"]
    book = openpyxl.load_workbook(f"out.{suffix}")
    sheet = book["Firms"]
    assert [sheet[at].value for at in blanks] == ["Bern", "Zürich", "00731", "=1+1", 4.5, 7]
    assert (sheet["D5"].data_type, sheet["E4"].number_format) == ("s", "0.00")
    assert [cell.value for cell in sheet["F4:H4"][0]] == [
        0.004,
        0.12345,
        datetime.datetime(2021, 3, 4),
    ]
    assert (sheet["F4"].number_format, sheet["I4"].value) == ("0.00", '=IF(F4>1,"dear","")')
    assert sheet["C4"].comment.text == "parl: lumen.md, line 3\n“Town: Bern”"
    assert sheet["C5"].comment.text == "Ask Purchasing"
    assert (book.sheetnames, [*book.defined_names]) == (
        ["Firms", "Sources", "Sources (2)"],
        ["VAT"],
    )
    cited = {row[-1]: (row[2], row[4]) for row in book["Sources (2)"].values}
    assert cited["C5"] == ("Zürich", "nadir.md")
    assert openpyxl.load_workbook(f"out.{suffix}", data_only=True)["Firms"]["F7"].value == 0.008
    assert book.calculation.fullCalcOnLoad


def test_macros_are_not_dropped_for_another_ending(parl):
    write_rich_workbook("in.xlsm")
    assert "end --out in .xlsm" in fill(parl, "in.xlsm", "out.xlsx")[2]


@pytest.mark.parametrize(
    ("form", "text", "value"),
    [
        ("General", "1.10", "1.10"),
        ("General", "12345678901234567", "12345678901234567"),
        ("@", "12", "12"),
        ("0.00", "00731", "00731"),
        ("#,##0.00", "1,234.50", 1234.5),
        ("#,##0.00", "1,234", "1,234"),
        ("0%", "12.5%", 0.125),
        ("0%", "12", "12"),
        ("yyyy-mm-dd", "3 May 2020", datetime.datetime(2020, 5, 3)),
        ("yyyy-mm-dd", "1987", "1987"),
        ("yyyy-mm-dd", "01/02/2024", "01/02/2024"),
    ],
)
def test_a_value_is_a_number_only_where_the_cell_then_shows_the_same(parl, form, text, value):
    write_documents(lumen=f"# Lumen\n\nFigure: {text}\n")
    book = workbook(["firm", "figure"], ["Lumen"])
    book.active["B2"].number_format = form
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    assert values_of("out.xlsx")[1] == ["Lumen", value]
    # A resumed fill knows it for its own, after a spreadsheet program has saved it.
    openpyxl.load_workbook("out.xlsx").save("out.xlsx")
    write_documents(lumen="# Lumen\n\nFigure: none yet\n")
    fill(parl, "in.xlsx", "out.xlsx", "--resume")
    assert values_of("out.xlsx")[1] == ["Lumen", "none yet"]


def test_a_doubtful_cell_stands_out_until_it_is_corrected(parl):
    book = workbook(["firm", "town", "lead time (date)"], ["Lumen"], ["Nadir"])
    book.active["C2"].fill = openpyxl.styles.PatternFill("solid", fgColor="FF00FFFF")
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    _, town, doubtful = book.active[2]
    assert (town.fill.fill_type, doubtful.fill.fgColor.rgb) == (None, "FFFFD68A")
    assert doubtful.value == "not found"
    assert "found but doubtful: it is not a date" in doubtful.comment.text
    assert "Held back: 12 days" in doubtful.comment.text
    doubtful.value = "June"
    book.save("out.xlsx")
    fill(parl, "in.xlsx", "out.xlsx", "--resume")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["C2"].value, sheet["C2"].comment) == ("June", None)
    assert [sheet[at].fill.fgColor.rgb for at in ("C2", "C3")] == ["FF00FFFF", "FFFFD68A"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_csv_keeps_its_bytes(parl, encoding):
    text = 'Firms, für 2021\r\n\r\n;firm;"town";fee;memo\r\nx;Lumen;{};0,004;"a;""b""\nc"{}\r\n'
    text += ";Nadir;Chur; =D4*2 ;-{}"
    Path("in.csv").write_bytes(text.format("", "", "").encode(encoding))
    assert fill(parl, "in.csv", "out.csv")[0] == 0
    text = text.replace("memo", "memo;town source").format("Bern", ";lumen.md, line 3", ";")
    assert Path("out.csv").read_bytes() == text.encode(encoding)


def test_a_workbook_keeps_every_digit_in_csv_and_json(parl, caplog):
    day = datetime.date(2021, 3, 4)
    rows = ["Firms"], ["", "firm", "town", "fee", "share", "since", "twice"]
    book = workbook(*rows, ["x", "Lumen", "", 0.004, 0.12345, day, "=D3*2"])
    for at, form in {"D3": "0.00", "E3": "0%", "F3": "d-mmm"}.items():
        book.active[at].number_format = form
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.csv")
    assert "only the values of the sheet 'Firms'" in caplog.text
    fill(parl, "in.xlsx", "out.json")
    row = ["x", "Lumen", "Bern", "0.004", "0.12345", "2021-03-04"]
    assert rows_of("out.csv")[::2] == [["Firms", *[""] * 6], [*row, "'=D3*2", "lumen.md, line 3"]]
    result = json.loads(Path("out.json").read_text())
    assert result["table"] == {"columns": rows[1], "rows": [[*row, "=D3*2"]]}
    assert (result["above"][0][0], result["cells"][0]["source"]["line"]) == ("Firms", 3)


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_other_formats_keep_every_value_in_a_workbook(parl, name):
    record = {"firm": "Lumen", "town": None, "fee": 0.004, "zip": "00120", "tags": ["a"]}
    Path("in.csv").write_text('firm,town,fee,zip,tags\nLumen,,0.004,00120,"[""a""]"\n')
    Path("in.jsonl").write_text(json.dumps(record))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), "in.parquet")
    assert fill(parl, name, "out.xlsx")[0] == 0
    assert values_of("out.xlsx") == [[*record], ["Lumen", "Bern", 0.004, "00120", '["a"]']]
    assert "lumen.md" in openpyxl.load_workbook("out.xlsx").active["B2"].comment.text


WITHOUT_POSIX = """
import os, signal, sys
import asyncio, filelock, platformdirs  # which have their own code for Windows
sys.modules |= dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"])
for name in "fork getuid geteuid killpg setsid sched_getaffinity O_DIRECTORY".split():
    vars(os).pop(name, None)
for name in "SIGKILL SIGHUP SIGALRM SIGPIPE alarm setitimer pthread_sigmask".split():
    vars(signal).pop(name, None)
from parl.cli import main
main()
"""


def test_a_fill_needs_nothing_that_only_posix_has(parl):
    def without_posix(*arguments):
        return subprocess.run([sys.executable, "-c", WITHOUT_POSIX, *arguments], check=True)

    workbook(["firm", "town"], ["Lumen"]).save("in.xlsx")
    fill(without_posix, "in.xlsx", "out.xlsx")
    assert values_of("out.xlsx")[1] == ["Lumen", "Bern"]
