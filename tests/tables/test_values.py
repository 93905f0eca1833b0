import pytest

from parl.tables.labels import label_keys
from parl.tables.names import full_key
from parl.tables.plan import Job
from parl.tables.values import in_unit, read_value, typed_spans
from parl.tables.wording import affirmation_of
from parl.tasks.scoring.cells import normalise
from parl.tasks.support import holds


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


@pytest.mark.parametrize(
    ("words", "number", "unit"),
    [
        ("10⁶ cycles", 1_000_000, "cycles"),
        ("2.5 × 10⁻¹² m", 2.5e-12, "m"),
        ("1.2E+06", 1_200_000, ""),
        ("5,400² staff", 5400, "staff"),
        ("5,400 [2] staff", 5400, "staff"),
        ("40 m²", 40, "m²"),
        ("1½ days", 1.5, "days"),
        ("$19⁹⁹", None, "$"),
        ("2¹⁰", None, ""),
    ],
)
def test_raised_digits_are_a_power_or_a_mark_and_never_more_digits(words, number, unit):
    assert read_value(words, "number") == (number, unit)


def test_a_notes_mark_is_no_part_of_a_name_or_a_label():
    assert full_key("Acme [2]") == full_key("Acme³") == full_key("Acme") != full_key("Acme 2")
    assert label_keys("Lead time [1]") & label_keys("lead time")


def test_a_power_does_not_support_its_digits():
    text, *values = map(normalise, ["Limit: 10⁶", "10⁶", "10^6", "106"])
    assert [holds(text, value) for value in values] == [True, True, False]


def test_a_yes_or_no_column_with_an_open_question_is_checked_by_its_heading():
    job = Job(name="audit rights", type="yes/no", question="What are the audit rights of {item}?")
    assert affirmation_of(job, "Acme") == "There are audit rights."
