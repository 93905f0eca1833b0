import pytest

from parl.tables.values import in_unit, read_value, typed_spans


@pytest.mark.parametrize(
    ("words", "iso"),
    [
        ("2024-03-05", "2024-03-05"),
        ("the 3rd day of November, 2005", "2005-11-03"),
        ("24t h day of August 2018", "2018-08-24"),
        ("Oct. 11, 1996", "1996-10-11"),
        ("5.3.2024", "2024-03-05"),
        ("1/27/20", "2020-01-27"),
        ("01/02/2024", None),
        ("May 2000", "2000-05"),
        ("in 1857", "1857"),
    ],
)
def test_dates(words, iso):
    assert read_value(words, "date").normalised == iso


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("1,250 units", (1250, "units")),
        ("1.234,5 kg", (1234.5, "kg")),
        ("$2.5 million", (2_500_000, "$")),
        ("thirty (30) days", (30, "days")),
        ("twenty-one", (21, "")),
        ("−4 °C", (-4, "°C")),
        ("12 of them", (12, "")),
    ],
)
def test_numbers(words, value):
    assert read_value(words, "number") == value


@pytest.mark.parametrize(
    ("words", "type"),
    [
        ("soon", "date"),
        ("$1999", "date"),
        ("many", "number"),
        ("1990", "name"),
        ("maybe", "yes/no"),
    ],
)
def test_words_of_another_type_are_no_value(words, type):
    assert read_value(words, type) is None


def test_lists_are_not_split_in_brackets_or_numbers():
    items = read_value("pumps (big, small), 1,000 seals and valves.", "list").normalised
    assert items == ["pumps (big, small)", "1,000 seals", "valves"]


def test_typed_spans_take_the_most_exact_form():
    text = "From 3 May 1990 to 1995."
    assert [text[slice(*span)] for span in typed_spans(text, "date")] == ["3 May 1990", "1995"]
    assert typed_spans(text, "name") is None


def test_units_convert_within_a_measure():
    assert in_unit(2, "weeks", "days") == 14
    assert in_unit(2, "kg", "days") is None
