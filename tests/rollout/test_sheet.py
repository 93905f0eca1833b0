"""A reply's cells, put back in a sheet by their rows' names and their headings."""

import pytest
from doubles import run, says

from parl.rollout.answering import Answer
from parl.rollout.sheet import Sheet


def filled(path, sheet, reply):
    (path / "sheet.csv").write_text(sheet)
    read = Sheet.read(path / "sheet.csv")
    return read.filled(read.parts(False), [Answer.of(run(says(reply)))]).table.rows


def test_rows_whose_numbers_differ_by_a_zero_are_two_rows(tmp_path):
    sheet = "release,due\n2.1,\n2.10,\n3.50,\n"
    rows = filled(tmp_path, sheet, "release | due\n2.10 | May\n2.1 | June\n3.5 | July")
    assert rows == [["2.1", "June"], ["2.10", "May"], ["3.50", "July"]]
    assert filled(tmp_path, sheet, "release | due\n2.10 | May\n2.100 | June")[0] == ["2.1", ""]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("fax number | Town", ["Bern", "555"]),
        ("telefax | town", ["Bern", "555"]),
        ("telefax | place", ["", ""]),
    ],
)
def test_columns_are_matched_by_heading_and_never_by_place(tmp_path, header, row):
    reply = f"firm | {header}\nLumen | 555 | Bern\nNadir | 777 | Chur"
    assert filled(tmp_path, "firm,town,fax\nLumen,,\nNadir,,\n", reply)[0] == ["Lumen", *row]
