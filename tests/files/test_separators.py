"""A task file, a document, a sheet to fill and a router's table find their separator alike."""

from pathlib import Path

import pytest

from parl.files.records import read_records
from parl.files.separators import separator_of


@pytest.mark.parametrize(
    ("text", "name", "separator"),
    [
        ("name,tags\nAcme,a;b;c\nBolt,d;e;f\n", "t.csv", ","),
        ("name;tags\nAcme;a,b,c\nBolt;d,e,f\n", "t.csv", ";"),
        ("name;price, EUR\rAcme;1,5\rBolt;2,5\r", "t.csv", ";"),
        ("name;city\nAcme\nBolt\nCork\n", "t.csv", ";"),
        ("name,note\nAcme,a\tb\nBolt,c\n", "t.csv", ","),
        ("name\tcity\nAcme,Inc\nBolt,Ltd\n", "t.tsv", "\t"),
        ('"sep=|"\r\na,b|c\n', "t.csv", "|"),
        ("name\nAcme\n", "t.csv", ","),
        ("", "t.csv", ","),
    ],
)
def test_the_separator_is_found(text, name, separator):
    assert separator_of(text, Path(name)) == separator


def test_a_title_with_a_comma_is_no_header_of_a_file_with_semicolons(tmp_path):
    (path := tmp_path / "t.csv").write_text("Sales, 2024\nname;price\nAcme;1,5\nBolt;2\n")
    assert [record.values for record in read_records(path, [])] == [
        {"name": "Acme", "price": "1,5"},
        {"name": "Bolt", "price": "2"},
    ]
