import pytest

from parl.corpus.documents import Document
from parl.corpus.passages import passages_of
from parl.tables.collection import Collection

CITIES = "Rhône|Lyon|522\nRhône|Bron|42\nBrittany|Rennes|225"


def table(header, rows):
    return f"|{header}|\n{'|-' * (header.count('|') + 1)}|\n|" + rows.replace("\n", "|\n|") + "|"


@pytest.mark.parametrize(
    ("header", "rows", "names"),
    [
        ("Region|City|Size", CITIES, ["Rhône Lyon", "Rhône Bron", "Brittany Rennes"]),
        ("||Size", CITIES, ["Rhône Lyon", "Rhône Bron", "Brittany Rennes"]),
        ("Region|City|Size", "Rhône|Lyon|5\n|Bron|4\n|Ecully|1", ["Rhône Lyon", "Bron", "Ecully"]),
        ("A|B|City|Mayor", "EU|FR|Lyon|X\nEU|FR|Bron|Y", ["EU Lyon", "EU Bron"]),
        ("A|B|C|D", "EU|F|Pau|1\nEU|F|Gap|2\nEU|D|Ulm|3", ["EU F Pau", "EU F Gap", "EU D Ulm"]),
        ("Firm|Year|Sales", "Ax|2023|5\nAx|2024|7", ["Ax 2023", "Ax 2024"]),
        ("Firm|City|Sales", "Ax|Graz|5\nAx|Graz|7", ["Ax", "Ax"]),
        ("Firm|City|Sales", "Ax|Graz|5\nBo|Linz|7", ["Ax", "Bo"]),
        ("Field|Value", "Owner|Ada\nOwner|Bo", ["Owner", "Owner"]),
    ],
)
def test_the_cells_that_tell_rows_apart_name_them(header, rows, names):
    passages = passages_of(table(header, rows), 400)
    assert [" ".join(name for _, name in row.naming_cells) for row in passages] == names


def test_one_repeat_in_a_long_table_does_not_make_every_second_cell_a_name():
    rows = "Ax|Graz|5\nAx|Linz|7\n" + "\n".join(f"{letter}|Wels|1" for letter in "BCDEFGHI")
    passages = passages_of(table("Firm|City|Sales", rows), 400)
    assert [len(row.naming_cells) for row in passages] == [2, 2, *[1] * 8]


@pytest.mark.parametrize("header", ["Region|City|Size", "Region||Size"])
def test_a_row_under_a_merged_cell_is_matched_and_listed_by_its_own_name(header):
    rows = Collection([Document("a.md", "a", table(header, CITIES))])
    for city, size in {"Lyon": 522, "Bron": 42, "Rennes": 225}.items():
        (excerpt,) = rows.match(city).row.excerpts
        assert excerpt.source.passage.endswith(f"{city}; Size: {size}")
    assert rows.every_name("city") == rows.every_name("name") == ["Lyon", "Bron", "Rennes"]


@pytest.mark.parametrize("line", ["**City: Graz**", "**City:** Graz", "City: **Graz**"])
def test_a_value_is_without_the_marks_that_make_its_line_bold(line):
    (excerpt,) = Collection([Document("a.md", "Ax", line)]).match("Ax").row.excerpts
    assert excerpt.source.passage == "City: Graz"
