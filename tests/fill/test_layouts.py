"""Sheets as people lay them out: which cells are filled, and which are left alone."""

import re
from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table
from sheets import fill, rows_of, values_of, workbook, write_documents

# Each is the filled sheet. What stands in <…> was blank.
LAYOUTS = {
    "titles": "Our firms/ /,,Draft/firm,town/Lumen,<Bern>",
    "export details": "Exported,2021-03-04/Owner:,Sales/firm,town/Lumen,<Bern>",
    "a title of two cells": "Firms,Spring/ /firm,town/Lumen,<Bern>",
    "a title as wide as the table": "Firms,Spring/firm,town/Lumen,<Bern>",
    "details with a name": "Project,Alpha/Client,Lumen/ /firm,seat,head/Nadir,<not found>,Mira",
    "an offset": " /,firm,town/,Lumen,<Bern>",
    "no heading over the names": ",town/Lumen,<Bern>/Nadir,<Zürich>",
    "a margin": ",firm,town,/x,Lumen,<Bern>,call/,Nadir,<Zürich>,",
    "numbered rows": "#,firm,town/1,Lumen,<Bern>/2,Nadir,<Zürich>",
    "codes": "id,firm,town/F-17,Lumen,<Bern>/F-20,Nadir,<Zürich>",
    "groups of rows": "region,firm,town/North,Lumen,<Bern>/,Nadir,<Zürich>",
    "a spacer": "firm,,town/Lumen,,<Bern>",
    "a rate beside it": "firm,town,,VAT,0.081/Lumen,<Bern>",
    "blank rows": "firm,town/ /Zenith,Rome/ /Lumen,<Bern>/ /Apex,<not found>",
    "an unknown first row": "firm,town,/Zenith,Rome,call them/Lumen,<Bern>,",
    "groups over the header": "Who,,Terms,/firm,town,lead time,price/Nadir,<Zürich>,<5 days>,<7>",
    "groups beside the names": "firm,Terms,/,lead time,price/Nadir,<5 days>,<7>",
    "repeated groups": "Who,Who,Terms/firm,town,price/Nadir,<Zürich>,<7>",
    "units": "firm,town,price/,,CHF/Nadir,<Zürich>,<7>",
    "totals": "firm,town,price/Nadir,<Zürich>,<7>/Subtotal North,,/TOTAL:,,7/Average,,",
    "remarks": "firm,town/Lumen,<Bern>/ /Note: prices are net/* to be checked",
    "two tables": "firm,town/Lumen,<Bern>/ /Others/maker,price/Nadir,<7>",
    "two tables without labels": "firm,town/Lumen,<Bern>/ /maker,owner/Nadir,<not found>",
    "two tables side by side": "firm,town,,firm,price/Lumen,<Bern>,,Nadir,<7>",
    "a repeated header": "firm,town/Lumen,<Bern>/firm,town/Nadir,<Zürich>",
    "a column for the source": "firm,price,price source/Nadir,<7>,<nadir.md, line 6>",
    "a source of their own": "firm,power,power source/Lumen,5,wind/Nadir,6,<not found>",
}


def padded(rows, width):
    return [[str(cell).strip() for cell in [*row, *[""] * width][:width]] for row in rows]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_blanks_of_named_rows_are_filled(parl, layout, suffix):
    rows = [re.split(",(?! )", line.strip()) for line in LAYOUTS[layout].split("/")]
    blank = [["" if cell.startswith("<") else cell for cell in row] for row in rows]
    workbook(*blank).save("in.xlsx")
    Path("in.csv").write_text("\n".join(map(",".join, blank)))
    code, _, err = fill(parl, f"in.{suffix}", f"out.{suffix}")
    assert code == 0, err
    filled, width = (
        (rows_of if suffix == "csv" else values_of)(f"out.{suffix}"),
        max(map(len, rows)),
    )
    assert padded(filled, width) == padded([[c.strip("<>") for c in row] for row in rows], width)


def test_a_merged_header_gives_each_column_its_group_where_that_tells_them_apart(parl):
    write_documents(lumen="# Lumen\n\nBilling town: Bern\nShipping town: Chur\nPrice: 7\nCode: A\n")
    rows = ["firm", "Billing", "", "Shipping", ""], ["", "town", "price", "town", "code"], ["Lumen"]
    workbook(["Firms"], *rows, merges=["A1:E1", "A2:A3", "B2:C2", "D2:E2"]).save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    assert values_of("out.xlsx")[3] == ["Lumen", "Bern", 7, "Chur", "A"]


def test_formulas_merges_and_hidden_cells_are_no_blanks(parl, caplog):
    rows = ["Lumen", '=""'], ["Nadir"], ["North"], ["Nadir"], ["Lumen"], ["Both", "", "=SUM(C2:C6)"]
    book = workbook(["firm", "town", "price", "code"], *rows, merges=["A4:D4"])
    book.active["C2"] = ArrayFormula("C2:C3", "=ROW(A1:A2)")
    book.active.row_dimensions[6].hidden = book.active.column_dimensions["D"].hidden = True
    book.save("in.xlsx")
    assert "3 values" in fill(parl, "in.xlsx", "out.xlsx")[1]
    before, after = values_of("in.xlsx"), values_of("out.xlsx")
    before[1][2] = after[1][2] = "the array's formula"
    before[2][1], before[4][1:3] = "Zürich", ["Zürich", 7]
    assert after == before
    assert "6 blank cells are hidden" in caplog.text


def test_a_subheading_is_not_asked_and_a_running_sum_is_no_total(parl):
    rows = ["North"], ["Lumen", "", 1, "=SUM(C$3:C3)"], ["Apex", "", 2, "=SUM(C$3:C4)"]
    book = workbook(["firm", "town", "orders", "so far"], *rows)
    book.active["A2"].font = openpyxl.styles.Font(bold=True)
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    assert [row[1] for row in values_of("out.xlsx")[1:]] == ["", "Bern", "not found"]


def test_a_name_is_taken_as_its_cell_shows_it(parl):
    write_documents(**{"1.1": "Town: Chur", "1.10": "Town: Sion"})
    book = workbook(["release", "town"], [1.1], [1.1])
    book.active["A3"].number_format = "0.00"
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    assert values_of("out.xlsx")[1:] == [[1.1, "Chur"], [1.1, "Sion"]]


def test_several_sheets_are_filled_only_as_named(parl, caplog):
    others = {"More": [["firm", "price"], ["Nadir"]], "Rates": [["rate", "value"], ["VAT"]]}
    workbook(["firm", "town"], ["Lumen"], **others).save("in.xlsx")
    assert "'Firms' and 'More' have blank cells; add --sheet" in fill(parl, "in.xlsx", "a.xlsx")[2]
    assert "no visible sheet 'Less'" in fill(parl, "in.xlsx", "a.xlsx", "--sheet=Less")[2]
    both = "--sheet=more", "--sheet=Firms"
    assert "only one sheet" in fill(parl, "in.xlsx", "a.csv", *both)[2]
    assert (
        fill(parl, "in.xlsx", "a.xlsx", *both)[0]
        == fill(parl, "in.xlsx", "b.xlsx", both[0])[0]
        == 0
    )
    filled = [
        [row[1][1] for row in map(values_of, [out] * 3, ["Firms", *others])]
        for out in ("a.xlsx", "b.xlsx")
    ]
    assert filled == [["Bern", 7, ""], ["", 7, ""]]
    assert openpyxl.load_workbook("a.xlsx")["Sources"]["Q3"].value == "More!B2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("firm,town\n", "no rows under its header"),
        ("firm,town\nLumen,Bern\n", "no blank cell"),
        ("firm,town,Town\nLumen,,\n", "two columns are named"),
        ("firm,town\nLumen,\nNadir, Inc.,\n", "line 3: 3 cells under a header of 2"),
        ('firm,town\n"Lumen,\nNadir,\n', "line 2: a quoted cell is not closed"),
        ("buyer,firm,town\nMira,Lumen,\nOlek,Nadir,\n", "--names B"),
    ],
)
def test_what_is_ambiguous_gets_a_message_and_no_file(parl, text, message):
    Path("in.csv").write_text(text)
    code, _, err = fill(parl, "in.csv", "out.csv")
    assert (code, message in err, Path("out.csv").exists()) == (1, True, False), err


def test_the_column_of_names_can_be_stated(parl):
    Path("in.csv").write_text("buyer,firm,town\nMira,Lumen,\n")
    fill(parl, "in.csv", "out.csv", "--names=Firm")
    assert rows_of("out.csv")[1][:3] == ["Mira", "Lumen", "Bern"]


def test_a_name_from_a_formula_without_a_result_is_refused(parl):
    workbook(["firm", "town"], ["Lumen"], ["=A2"]).save("in.xlsx")
    assert "the formula in A3 names a row" in fill(parl, "in.xlsx", "out.xlsx")[2]


def test_a_sheet_among_the_documents_hides_none_that_a_short_name_fits(parl):
    write_documents(**{"apex-tools": "# Apex Tools\n\nTown: Sion\n"})
    Path("documents/in.csv").write_text("firm,town\nApex,\nLumen,\n")
    fill(parl, "documents/in.csv", "out.csv")
    assert [row[:2] for row in rows_of("out.csv")[1:]] == [["Apex", "Sion"], ["Lumen", "Bern"]]


def test_rows_added_under_an_excel_table_are_filled(parl):
    book = workbook(["firm", "town"], ["Lumen"], ["Apex"], ["Nadir"], [], ["Checked by Mira"])
    book.active.add_table(Table(displayName="Firms", ref="A1:B2"))
    book.save("in.xlsx")
    fill(parl, "in.xlsx", "out.xlsx")
    towns = [town for _, town in values_of("out.xlsx")]
    assert towns == ["town", "Bern", "not found", "Zürich", "", ""]


def test_a_row_with_a_placeholder_is_no_header_and_a_further_header_is_named(parl, caplog):
    Path("in.csv").write_text("firm,town\nLumen,\n\nApex,n/a\nNadir,\n\nmaker,price\nNadir,\n")
    fill(parl, "in.csv", "out.csv")
    assert [row[1] for row in rows_of("out.csv")[3:5]] == ["n/a", "Zürich"]
    assert re.findall(r"row (\d) is taken as the header", caplog.text) == ["7"]


def test_names_across_the_header_get_a_message(parl):
    Path("in.csv").write_text("fact,Lumen,Nadir\ntown,,\nprice,,\n")
    code, _, err = fill(parl, "in.csv", "out.csv")
    assert (code, "transpose" in err, Path("out.csv").exists()) == (1, True, False)
