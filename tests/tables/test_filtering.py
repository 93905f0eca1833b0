"""Filters, counts and sorting."""

import pytest
from planned_tables import FIRMS, fill


@pytest.mark.parametrize("is_typed", [True, False])
@pytest.mark.parametrize(
    ("name", "type", "where", "kept"),
    [
        ("lead time", "number", {"over": "10 days"}, "AC"),
        ("lead time", "number", {"at least": "9 days", "at most": "2 weeks"}, "AB"),
        ("founded", "date", {"under": "2000"}, "AB"),
        ("founded", "date", {"over": "1 May 1990"}, "AC"),
        ("city", "name", {"is": "graz"}, "DE"),
        ("city", "name", {"is not": "Graz"}, "ABC"),
        ("audited", "yes/no", {"is": "yes"}, "A"),
        ("founded", "date", {"is": "any"}, "ABC"),
        ("founded", "date", {"is not": "any"}, "DE"),
    ],
)
def test_filters(name, type, where, kept, is_typed):
    job = {"name": name, "type": type if is_typed else "text", "where": where}
    assert "".join(fill(FIRMS, "all", job).table.names) == kept


def test_a_count_says_how_many_rows_it_could_not_judge():
    job = {"name": "lead time", "type": "number", "where": {"over": "10 days"}}
    assert fill(FIRMS, "all", job, answer="count").answer.splitlines() == [
        "2",
        "",
        "1 of 5 rows was left out, as lead time is empty.",
        "1 of 5 rows was left out, as lead time cannot be compared.",
    ]


@pytest.mark.parametrize(
    ("name", "type", "sort", "limit", "order"),
    [
        ("lead time", "number", "ascending", None, "BACDE"),
        ("lead time", "text", "descending", 2, "CA"),
        ("founded", "date", "descending", 1, "C"),
        ("founded", "text", "descending", 1, "C"),
        ("founded", "text", "ascending", 3, "BAC"),
        ("city", "name", "ascending", None, "DEABC"),
    ],
)
def test_sorting_goes_by_value_and_puts_the_rest_last(name, type, sort, limit, order):
    job = {"name": name, "type": type, "sort": sort}
    assert "".join(fill(FIRMS, "all", job, limit=limit).table.names) == order


@pytest.mark.parametrize(("row", "answer"), [("A", "yes"), ("B", "no"), ("E", "not found")])
def test_yes_or_no_about_one_row(row, answer):
    job = {"name": "lead time", "where": {"over": "10 days"}}
    assert fill(FIRMS, [row], job, answer="value").answer == answer


def with_values(*own):
    return {f"{name}.txt": f"It: {value}" for name, value in zip("ABCDE", own, strict=False)}


@pytest.mark.parametrize(
    ("own", "where", "kept"),
    [
        (["active", "not active", "inactive", "no longer active"], {"is": "active"}, "A"),
        (["A", "A-", "grade A"], {"is": "A"}, "AC"),
        (["Graz", "Linz", "Oslo"], {"is": "Graz or Linz"}, "AB"),
        (["none", "N/A", "-", "0", "Nadia"], {"is": "any"}, "DE"),
        (["30 (thirty) days", "2 (two) years", "80-90 weeks"], {"over": "18 months"}, "BC"),
        (["one hundred and eighty (180) days", "120 days"], {"over": "150 days"}, "A"),
        (["500 JPY", "SEK 5000", "CHF 300"], {"over": "200 CHF"}, "C"),
    ],
)
def test_filters_read_values_as_people_write_them(own, where, kept):
    job = {"name": "it", "where": where}
    assert "".join(fill(with_values(*own), "all", job).table.names) == kept


def test_two_filters_on_one_column_both_count():
    jobs = [{"name": "it", "where": {"is not": city}} for city in ("Graz", "Linz")]
    assert fill(with_values("Graz", "Linz", "Oslo"), "all", *jobs).table.names == ["C"]


@pytest.mark.parametrize(
    ("own", "order"),
    [
        (["$900M", "$2B", "($1,200)", "$5"], "BADC"),
        (["500 kW", "2 MW"], "BA"),
        (["900", "TBD", "1,200", "85"], "CADB"),
        (["EUR 900", "EUR 1,200"], "BA"),
        (["3 May 2020", "later", "20 January 2019", "1 June 2021"], "DACB"),
        (["1.200.000", "85,50"], "AB"),
        (["1.9", "1.10.2", "1.9.3"], "BCA"),
    ],
)
def test_sorting_reads_values_as_people_write_them(own, order):
    job = {"name": "it", "sort": "descending"}
    assert "".join(fill(with_values(*own), "all", job).table.names) == order
