import csv
import io
import tracemalloc

import openpyxl
import pytest

from parl import ParlError
from parl.files.sampled import SAMPLED_ROWS, sample_table

HEADER = ["place", "people", "note"]
ROWS = [
    ["Köln", "1084831", 'a "big", old city'],
    ["Graz", "291072", "two\nlines"],
    ["Turku", "", "x"],
]
CELLS = [{"Köln", "Graz", "Turku"}, {"1084831", "291072"}, {row[2] for row in ROWS}]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, content, name="t.csv", **more):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sample_table(path, 5, **more)


def workbook(*sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(file)
    return file.getvalue()


TABLE = [HEADER, *ROWS]
AS_SAVED = {
    "semicolons": written(TABLE, delimiter=";"),
    "tabs": written(TABLE, delimiter="\t"),
    "utf-16": written(TABLE, delimiter="\t").encode("utf-16"),
    "mark": "\ufeff" + written(TABLE),
    "old mac": written(TABLE).replace("\r\n", "\r"),
    "stated separator": "sep=|\n" + written(TABLE, delimiter="|"),
    "titles": written([["Cities", "", ""], ["as of May"], [], *TABLE, ["", "", ""]]),
    "margins": written([["", *row, "", ""] for row in TABLE]),
    "other order": written([HEADER, *ROWS[::-1]]),
    "joined files": written([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "workbook": workbook([["Read me"]], [["Cities"], [], *TABLE]),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    clean = read(tmp_path, written(TABLE))
    assert (clean.names, list(map(set, clean.columns))) == (HEADER, CELLS)
    assert read(tmp_path, AS_SAVED[form]) == clean


def test_a_table_without_a_header_gives_the_same_cells(tmp_path):
    bare = read(tmp_path, written(ROWS))
    assert (bare.names, bare.columns) == ([""] * 3, read(tmp_path, written(TABLE)).columns)


@pytest.mark.parametrize(
    ("text", "names", "first_cells"),
    [
        ("a;b\n1,5;2,5\n", ["a", "b"], ["1,5", "2,5"]),
        ("1,5;2,5\n1,5;2,5\n", ["", ""], ["1,5", "2,5"]),
        ("Sales, 2024\nName;Price, EUR\n" + "A;1,5\n" * 9, ["Name", "Price, EUR"], ["A", "1,5"]),
        ("price\n1,50\n1,50\n", ["price"], ["1,50"]),
        ("a\tid\n" + "A\t\n" * 250 + 'A\t"x\ny"\n', ["a", "id"], ["A", "x\ny"]),
        ("x,a;b,7\nx,a;b,7\n", ["", "", ""], ["x", "a;b", "7"]),
        ('Title\tYear\n"Heroes" live\t1977\n', ["Title", "Year"], ['"Heroes" live', "1977"]),
        ('Address\n"1 Main St, Ely"\n', ["Address"], ["1 Main St, Ely"]),
    ],
)
def test_separators_and_headers_in_hard_cases(tmp_path, text, names, first_cells):
    sample = read(tmp_path, text)
    assert sample.names == names
    assert [column[0] for column in sample.columns] == first_cells


def test_a_doubtful_header_is_said_and_can_be_settled(tmp_path, caplog):
    text = "Pet,Keeper\nCat,Ann\nDog,Bo\n"
    assert read(tmp_path, text).names == ["", ""]
    assert "say --header" in caplog.text
    assert read(tmp_path, text, header=True).names == ["Pet", "Keeper"]


def test_equal_rows_do_not_crowd_out_the_others(tmp_path):
    text = "city\n" + "".join(f"{name}\n" * 20 for name in "ABCDEF")
    assert len(set(read(tmp_path, text).columns[0])) > 2


def test_a_long_table_is_sampled_in_little_memory_and_no_column_is_missed(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("id,late\n" + "".join(f"{n},\n" for n in range(20 * SAMPLED_ROWS)) + "7,x\n")
    tracemalloc.start()
    sample = sample_table(path, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size
    assert (len(set(sample.columns[0])), sample.columns[1]) == (5, ["x"])
    assert max(map(int, sample.columns[0])) > 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,id\n", "a header and no rows"),
        ("a,b\nKöln,1\n".encode("cp1252"), "save it as UTF-8"),
        ('a,b\n1,2\n"open,3\n4,5\n', "line 3: a quoted cell is not closed"),
        ("x" * (2 << 20), "a line of over"),
        (",".join("a" * 1001), "over 1,000 columns"),
        (workbook(TABLE, TABLE), "both fit"),
        (workbook(TABLE)[:-50], "not a readable xlsx"),
    ],
    ids=range(8),
)
def test_bad_tables_get_a_message(tmp_path, content, message):
    with pytest.raises(ParlError, match=message):
        read(tmp_path, content)
