"""Which document a row is, and which label a heading."""

import pytest
from planned_tables import EXAMPLES, fill, values

from parl.tables.collection import Collection
from parl.tables.names import singular


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("rfc-0042.txt", "", "RFC 42"),
        ("rfc42.txt", "", "RFC 42"),
        ("a.md", "# Müller & Söhne GmbH\n", "Muller and Sohne"),
        ("a.md", "# The Fjord Line\n", "fjordline"),
        ("a.txt", "Name: Acme Ltd\n", "ACME"),
        ("ACMECORP_2024-EX-10.txt", "", "Acme Corp."),
        (
            "scan_0042.txt",
            "This lease is between Norvik Trading, Inc. and its landlord.\n",
            "Norvik",
        ),
        ("Acme/terms.txt", "", "Acme"),
        ("a.md", "# Report\n\nAll is well.\n\n## Acme\n", "Acme"),
        ("a.md", "# 株式会社さくら\n", "株式会社さくら"),
    ],
)
def test_a_name_as_people_write_it_finds_its_document_and_no_other(file, text, name):
    files = {
        file: f"{text}\nCity: Graz\n",
        "rfc-0420.txt": f"City: Oslo\n\nUnlike {name.lower()}.\n",
    }
    assert values(files, [name], "city") == ["Graz"]


@pytest.mark.parametrize(
    ("titles", "name", "outcome"),
    [
        (["Corvo"], "Corvo Steel", "no_document"),
        (["New Mexico"], "Mexico", "no_document"),
        (["Mexico", "New Mexico"], "Mexico", "0"),
        (["Acme Steel", "Acme Paper"], "Acme", "ambiguous"),
        (["Acme Ltd", "Acme GmbH"], "Acme", "ambiguous"),
        (["Acme Ltd", "Acme GmbH"], "Acme GmbH", "1"),
        (["Mercury (planet)", "Mercury (element)"], "Mercury", "ambiguous"),
        (["Mercury (planet)", "Mercury (element)"], "Mercury (element)", "1"),
        (["Lease (Acme)"], "Lease (Birk)", "no_document"),
        (["Release 1.1", "Release 1.10"], "Release 1.10", "1"),
        (["C", "C++", "C#"], "C++", "1"),
    ],
)
def test_a_name_that_fits_none_or_several_is_not_guessed(titles, name, outcome):
    files = {f"{at}.md": f"# {title}\n\nRank: {at}\n" for at, title in enumerate(titles)}
    assert values(files, [name], "rank") == [outcome]


def test_an_ambiguous_name_says_what_it_fits():
    files = {"Acme Steel.txt": "City: Graz", "Acme Paper.txt": "City: Linz"}
    (cell,) = fill(files, ["Acme"], "city").table.cells
    assert cell.reason == "the name is ambiguous: it fits Acme Paper.txt, Acme Steel.txt"


def test_a_row_of_a_table_has_its_own_cell_even_where_another_has_the_same():
    text = "# Prices\n\n| Part | Price | Note |\n|-|-|-|\n| Bolt | 4 | a \\| b |\n| Nut | 4 | |\n"
    bolt, note, nut, blank = fill({"p.md": text}, ["Bolt", "Nut"], "price", "note").table.cells
    assert (bolt.source.passage, bolt.span) == ("Part: Bolt; Price: 4; Note: a | b", (19, 20))
    assert (nut.source.passage.startswith("Part: Nut"), nut.words) == (True, "4")
    assert (note.value, blank.why_empty) == ("a | b", "nothing_found")


def test_a_tables_names_need_not_be_in_its_first_column():
    text = "| Days | Price | Supplier |\n|-|-|-|\n| 3 | $4 | Acme |\n| 5 | $6 | Bolt |\n"
    assert values({"p.md": text}, ["Bolt"], "price") == ["$6"]


def test_every_row_is_a_document_or_a_row_of_a_table_of_such_things():
    vendors = (EXAMPLES / "vendors.csv").read_text().splitlines()[1:]
    names = Collection(EXAMPLES / "vendors").every_name("vendor")
    assert sorted(names) == [line.split(",")[0] for line in vendors]
    files = Collection(EXAMPLES / "vendors").every_name("document")
    assert len(files) == len(list((EXAMPLES / "vendors").iterdir()))


@pytest.mark.parametrize(
    ("lines", "heading", "outcome"),
    [
        ("Python-Version: 3.11", "Python version", "3.11"),
        ("leadTime: 3 days", "Lead times", "3 days"),
        ("License: MIT", "licence", "MIT"),
        ("Phone: 123", "phone number", "123"),
        ("Modes: road | rail", "modes", "road | rail"),
        ("Plants: Graz,\n  Linz and Wels", "plants", "Graz, Linz and Wels"),
        ("Requires: a\nRequires: b", "requires", "a; b"),
        ("## Sales\n\nPhone: 1\n\n## Support\n\nPhone: 2", "support phone", "2"),
        ("## Sales\n\nPhone: 1\n\n## Support\n\nPhone: 2", "phone", "doubtful"),
        ("Phone: 0\n\n## Sales\n\nPhone: 1", "phone", "0"),
        ("Price index: 104", "price", "doubtful"),
        ("Party A: Bolt\nParty B: Nut", "parties", "doubtful"),
        ("Party A: Bolt\nParty B: Nut", "party a", "Bolt"),
        ("Not paid: 400", "paid", "doubtful"),
        ("Paid by: Jo", "paid to", "nothing_found"),
        ("Owned by: Jo", "owned", "Jo"),
        ("Customer: Jo", "customer number", "doubtful"),
        ("Former CEO: Jo", "CEO", "doubtful"),
        ("Unit price: 4", "price", "4"),
        ("City: Graz", "country", "nothing_found"),
        ("```python\nCity: Graz\n```", "city", "nothing_found"),
    ],
)  # fmt: skip
def test_a_heading_finds_its_label(lines, heading, outcome):
    assert values({"a.md": f"# Acme\n\n{lines}\n"}, ["Acme"], heading) == [outcome]


def test_every_row_of_a_table_counts_once_and_its_total_does_not():
    text = "Buyer | Item | Sum\n-|-|-\nA | x | 1\nB | y | 2\nA | z | 4\nTotal | | 7"
    table = fill({"o.md": text}, "all", "sum", key="orders").table
    assert table.names == ["A (o.md, row 1)", "B", "A (o.md, row 3)"]
    assert [cell.value for cell in table.cells] == ["1", "2", "4"]


def test_every_document_is_read_by_itself_and_each_subject_counts_once():
    assert values({"bill.txt": "Sum: 1", "bill (1).txt": "Sum: 2"}, "all", "sum") == ["1", "2"]
    contacts = "City: Graz\n\n| Name | Role | Phone |\n|-|-|-|\n| Jo | x | 1 |\n| Al | y | 2 |"
    assert values({"Acme.md": contacts, "Acme Ltd.txt": "Sum: 1"}, "all", "city") == ["Graz"]


def test_singular():
    plurals = ["countries", "boxes", "suppliers", "species", "status", "address", "movies"]
    wanted = ["country", "box", "supplier", "species", "status", "address", "movie"]
    assert list(map(singular, plurals)) == wanted


def test_the_numbers_of_sections_and_items_are_no_part_of_a_name_or_a_label():
    text = "## 1. Acme\n\n1. Lead time: 12 days\n2. City: Graz\n\n## 2.1 Borg\n\n- a) City: Linz"
    found = values({"a.md": text}, ["Acme", "1. Acme", "Borg"], "lead time", "city")
    assert found == ["12 days", "Graz", "12 days", "Graz", "nothing_found", "Linz"]


def test_a_chinese_heading_finds_its_words_in_another_order():
    files = {"a.md": "| 城市 | 人口 2010年 | 人口 2020年 |\n|-|-|-|\n| 北京 | 1961 | 2189 |\n"}
    assert values(files, ["北京"], "2020年人口") == ["2189"]
