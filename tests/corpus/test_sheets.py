import io

import openpyxl
import pytest
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from parl.corpus.formats.sheets import read_delimited, read_xlsx
from parl.corpus.passages import passages_of
from parl.errors import ParlError
from parl.files.records import read_records


def lines(converted):
    return [passage.text for passage in passages_of(converted.text, 400)]


def book_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


ACME = "Firm: Acme; Days: 14; Price: 50"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Offers,,May 2026 /  / Firm,Days,Price / Acme,14,50", ["Offers: May 2026", ACME]),
        ("Offers,,May 2026 / Firm,Days,Price / Acme,14,50", ["Offers: May 2026", ACME]),
        (",Offers, / Firm,Days,Price / Acme,14,50", ["Offers", ACME]),
        (
            "Buyer,Borg / Date,2026-05-01 /  / Firm,Days,Price / Acme,14,50",
            ["Buyer: Borg", "Date: 2026-05-01", ACME],
        ),
        (
            "Firm,Days,Price /  / Acme,14,50 /  / Borg,1,2 / Cato,3,4",
            [ACME, "Firm: Borg; Days: 1; Price: 2", "Firm: Cato; Days: 3; Price: 4"],
        ),
        (
            "Firm,Days,Price / Acme,14,50 /  / Part,Mass,Left / Bolt,2,7",
            [ACME, "Part: Bolt; Mass: 2; Left: 7"],
        ),
        (
            "Firm,Days,Price / Acme,14,50 /  / Part,Hue,Kind / Bolt,red,hex",
            [ACME, "Part: Bolt; Hue: red; Kind: hex"],
        ),
        (
            "Firm,Days,Price,,Part,Mass,Left / Acme,14,50,,Bolt,2,7",
            [ACME, "Part: Bolt; Mass: 2; Left: 7"],
        ),
        ("Firm,Days,,Price,Tax / Acme,14,,50,5", [f"{ACME}; Tax: 5"]),
        ("Firm,Days,Price / Acme,14,50 /  / Prices are net.", [ACME, "Prices are net."]),
        ("Town,People, / ,2010,2020 / Lyon,1,2", ["Town: Lyon; People 2010: 1; People 2020: 2"]),
        (",People, / Town,2010,2020 / Lyon,1,2", ["Town: Lyon; People 2010: 1; People 2020: 2"]),
        (
            "Firm,Days,Price / Acme,14,50 /  / Borg,2002,on request / Cato,3,4",
            [ACME, "Firm: Borg; Days: 2002; Price: on request", "Firm: Cato; Days: 3; Price: 4"],
        ),
        ("Firm:,Days:,Price: / Acme,14,50", [ACME]),
        ("Firm,Mass,Size / ,kg,mm / Acme,1,2", ["Firm: Acme; Mass kg: 1; Size mm: 2"]),
        (
            "Report:,Sites / Firm,Town,Land / Acme,Graz,AT",
            ["Report: Sites", "Firm: Acme; Town: Graz; Land: AT"],
        ),
        (
            "Order,42,Buyer,Borg / Due,May,Town,Graz",
            ["Order: 42", "Buyer: Borg", "Due: May", "Town: Graz"],
        ),
        (
            "Firm,Days,Price,,Lot,Mass / Acme,14,50,,7,1 / ,,,,8,2 / ,,,,9,3",
            [ACME, "7, Mass: 1", "8, Mass: 2", "9, Mass: 3"],
        ),
        (",Days, / Acme,14,late / Borg,2,", ["Acme; Days: 14; late", "Borg; Days: 2"]),
    ],
)
def test_a_sheets_tables_have_their_true_headings(tmp_path, suffix, rows, expected):
    path, rows = tmp_path / f"a.{suffix}", rows.split(" / ")
    if suffix == "csv":
        path.write_text("\n".join(rows))
    else:
        book_of([cell or None for cell in row.split(",")] for row in rows).save(path)
    converted = (read_delimited if suffix == "csv" else read_xlsx)(path)
    assert (lines(converted), converted.left_out) == (expected, ())


def test_titles_tell_tables_with_the_same_rows_apart(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Old,,\nFirm,Days,Price\nAcme,9,40\n\nNew,,\nFirm,Days,Price\nAcme,14,50"
    )
    found = passages_of(read_delimited(tmp_path / "a.csv").text, 400)
    assert [(row.headings, row.cells[1][1]) for row in found] == [(("Old",), "9"), (("New",), "14")]


def test_words_after_a_blank_row_are_named_unless_bold_type_settles_it(tmp_path):
    book = book_of(
        [
            ["Firm", "Town", "Land"],
            ["A", "Graz", "AT"],
            [],
            ["B", "Pune", "IN"],
            ["C", "Lyon", "FR"],
        ]
    )
    book.save(tmp_path / "a.xlsx")
    assert "the row 'B' after a blank one" in read_xlsx(tmp_path / "a.xlsx").left_out[0]
    for cell in book.active[1]:
        cell.font = Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    converted = read_xlsx(tmp_path / "a.xlsx")
    assert (lines(converted)[1], converted.left_out) == ("Firm: B; Town: Pune; Land: IN", ())


@pytest.mark.parametrize(
    ("rows", "bold", "expected"),
    [
        (  # a first row of values that stands out
            "Firm,Town,Land / Acme,Graz,AT / Borg,Pune,IN",
            "A1:C2",
            ["Firm: Acme; Town: Graz; Land: AT", "Firm: Borg; Town: Pune; Land: IN"],
        ),
        (
            "Firm,Days,Price / Acme,14,50 /  / Borg,-,Ask / Cato,3,4",
            "A1:C1",
            [ACME, "Firm: Borg; Days: -; Price: Ask", "Firm: Cato; Days: 3; Price: 4"],
        ),
        (
            "Firm,Days,Price / Acme,14,50 / Total,14,50 / Part,Mass,Left / Bolt,2,7",
            "A1:C1 A3:C4",
            [ACME, "Firm: Total; Days: 14; Price: 50", "Part: Bolt; Mass: 2; Left: 7"],
        ),
        ("Firm,Days,Price / Europe / Acme,14,50", "A1:C2", [f"{ACME}; Europe"]),
        ("Firm,Days,Price / Borg / Acme,14,50", "A1:C1 A2:A3", ["Firm: Borg", ACME]),
        ("Firm,Acme / Town,Graz", "A1:A2", ["Firm: Acme", "Town: Graz"]),
    ],
)
def test_bold_type_tells_headings_groups_and_labels_from_values(tmp_path, rows, bold, expected):
    book = book_of([cell or None for cell in row.split(",")] for row in rows.split(" / "))
    for cell in (cell for area in bold.split() for row in book.active[area] for cell in row):
        cell.font = Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    converted = read_xlsx(tmp_path / "a.xlsx")
    assert (lines(converted), converted.left_out) == (expected, ())


def test_one_word_over_amounts_after_a_blank_row_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("Firm,Town,Days\nAcme,Graz,1\n\nBorg,Pune,Open\nCato,Lyon,2")
    assert "the row 'Borg' after a blank one" in read_delimited(tmp_path / "a.csv").left_out[0]


def test_an_east_asian_date_a_unit_and_stacked_numbers_are_read_as_shown(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Lots", "Day", "Area"])
        sheet.write("A2", "5\n200")
        sheet.write("B2", 45000, book.add_format({"num_format": 31}))
        sheet.write("C2", -1.5, book.add_format({"num_format": 'General" m²"'}))
    assert lines(read_xlsx(tmp_path / "a.xlsx")) == ["Lots: 5; 200; Day: 2023-03-15; Area: -1.5 m²"]


def test_what_a_sheet_does_not_show_is_left_out_and_named(tmp_path):
    raised = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    rows = [["Firm", "Cost", "Zone", "Limit"], ["Old", 1, "north", 1], ["Acme", 2, None, raised]]
    book = book_of(
        [*rows, ["Borg", 3, None, "#DIV/0!"], ["Cato", 4, "south", "=B5*2"], ["Dorn", 5, "west", 8]]
    )
    sheet = book.active
    sheet.merge_cells("C2:C4")
    sheet.row_dimensions[2].hidden = sheet.column_dimensions["B"].hidden = True
    sheet["D6"].font = Font(strike=True)
    book.create_sheet("Draft").sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    converted = read_xlsx(tmp_path / "a.xlsx")
    assert lines(converted) == [
        "Firm: Acme; Zone: north; Limit: 10⁶",
        "Firm: Borg; Zone: north",
        "Firm: Cato; Zone: south",
        "Firm: Dorn; Zone: west",
    ]
    for words in ("1 hidden", "column B", "errors in D4", "D5 have no saved result", "'Draft'"):
        assert words in "".join(converted.left_out)


def test_a_writers_stand_in_zero_is_no_result_and_drawings_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet, data = book.add_worksheet(), book.add_worksheet("Data")
        sheet.write_row(0, 0, ["Firm", "Sum", "Saved", "Nil", "Price"])
        sheet.write_row(1, 0, ["Acme", "=1+1", None, 0])
        sheet.write_formula("C2", "=2+2", None, 4)
        sheet.write_rich_string("E2", book.add_format({"font_strikeout": True}), "49", "39")
        sheet.insert_textbox("H1", "Valid until: June")
        data.write_row(0, 0, ["Borg", 7])
        data.hide()
        chart = book.add_chart({"type": "bar"})
        chart.add_series(
            {"name": "Sales", "categories": "=Data!$A$1:$A$1", "values": "=Data!$B$1:$B$1"}
        )
        sheet.insert_chart("H9", chart)
    converted = read_xlsx(tmp_path / "a.xlsx")
    assert lines(converted) == [
        "Firm: Acme; Saved: 4; Nil: 0; Price: 39",
        "Valid until: June",
        "Borg, Sales: 7",
    ]
    assert "B2 have no saved result" in converted.left_out[0]


def test_a_far_cell_and_a_merge_of_the_whole_sheet_cost_little(tmp_path):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Firm", "Days", "Price"])
        sheet.write_row(1, 0, ["Acme", 14, 50])
        sheet.write(50_000, 16_000, "stray")
        sheet.merge.append([60_000, 0, 2**20 - 1, 2**14 - 1])
    (tmp_path / "a.xlsx").write_bytes(data.getvalue())
    assert lines(read_xlsx(tmp_path / "a.xlsx")) == [ACME, "stray"]


def test_a_task_file_with_a_formula_that_has_no_result_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["question", "answer"])
        sheet.write_row(1, 0, ["Six sevens?", "=6*7"])
    with pytest.raises(ParlError, match="row 2: the formula in column 2 has no saved result"):
        read_records(tmp_path / "a.xlsx", [])
