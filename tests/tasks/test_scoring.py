import pytest

from parl.tasks.scoring import Table, table_score
from parl.tasks.scoring.cells import Rule
from parl.tasks.scoring.markdown import written_table
from parl.tasks.scoring.short import exact_match, token_f1
from parl.tasks.scoring.tables import table_measures

GOLD = Table(
    ["city"],
    [
        {"city": "Lyon", "country": "France", "head count": "522250"},
        {"city": "Graz", "country": "Austria", "head count": "291072"},
    ],
)
HEADER, LYON, GRAZ = (
    "city | country | head count",
    "Lyon | France | 522250",
    "Graz | Austria | 291072",
)


def lines(*rows):
    return "\n".join(rows)


@pytest.mark.parametrize(
    "response",
    [
        lines(HEADER, LYON, GRAZ),
        lines(
            "Here:", "```markdown", f"|{HEADER}|", "|:--|--|--:|", f"|{GRAZ}|", f"|{LYON}|", "```"
        ),
        lines("| **City** | `Country` | Head_Count |", "| **LYON** | *France* | 522,250 |", GRAZ),
        lines(
            "head count | city | country | note",
            "522250|Lyon|France|a \\| b",
            "291072.0|Graz|Austria|",
        ),
        lines(
            HEADER, "Lyon | ? | ?", "Now in full:", HEADER, LYON, "", GRAZ, "Sources:", "a | b | c"
        ),
        lines(HEADER, LYON, GRAZ).replace("\n", "\r\n"),
    ],
)
def test_a_table_is_read_however_it_is_dressed(response):
    assert table_measures(response, GOLD) == {"item_f1": 1, "row_f1": 1, "success": 1}
    assert table_score(response, GOLD) == 1


@pytest.mark.parametrize(
    ("response", "item_f1", "row_f1", "score"),
    [
        (lines(HEADER, LYON), 2 / 3, 2 / 3, 2 / 3),
        (lines(HEADER, LYON, "Graz | Austria | 1"), 5 / 6, 1 / 2, 3 / 4),
        (lines(HEADER, LYON, GRAZ, "Bern | x | 1"), 4 / 5, 4 / 5, 4 / 5),
        # Keys alone earn WideSearch's F1, but no reward.
        (lines(HEADER, "Lyon | |", "Graz | |"), 1 / 3, 0, 0),
        (lines("| city |", "| Lyon |", "| Graz |"), 1 / 3, 0, 0),
        # A second spelling of a key is one more wrong row.
        (lines(HEADER, LYON, LYON.upper()), 1 / 2, 1 / 2, 1 / 2),
        ("I could not find it.", 0, 0, 0),
    ],
)
def test_table_figures_by_hand(response, item_f1, row_f1, score):
    expected = {"item_f1": item_f1, "row_f1": row_f1, "success": 0}
    assert table_measures(response, GOLD) == pytest.approx(expected)
    assert table_score(response, GOLD) == pytest.approx(score)


def test_given_and_blank_cells_earn_no_reward():
    rows = [{"a": "x", "year": "2020", "b": ""}, {"a": "y", "year": "2020", "b": "z"}]
    gold, question = Table(["a"], rows), "The winners of 2020?"
    assert table_score(lines("a|year|b", "x|2020|", "y|2020|"), gold, question) == 0
    assert table_score(lines("a|year|b", "x|2020|", "y|2020|z"), gold, question) == 1


def test_a_cell_that_reads_like_the_key_does_not_start_a_table():
    gold = Table(["city"], [{"city": "Lyon", "type": "city"}, {"city": "Graz", "type": "town"}])
    assert table_score(lines("city|type", "Lyon|city", "Graz|town"), gold) == 1


def test_rows_join_on_several_keys():
    gold = Table(["a", "b"], [{"a": "x", "b": "1", "c": "p"}, {"a": "x", "b": "2", "c": "q"}])
    assert table_score(lines("a|b|c", "x|2|q", "x|1|q"), gold) == 0.5


@pytest.mark.parametrize(
    ("rule", "gold", "right", "wrong"),
    [
        (Rule(), "1,200", "1200.0", "12,00"),
        (Rule(), "Côte d'Ivoire", "Co\u0302te\xa0d\u2019Ivoire", "Cote dIvoire"),
        (Rule(), "007", " 007", "7"),
        (Rule("number", 0.1), "100", "about 110 km", "111"),
        (Rule("number"), "0.5", "50%", "unknown"),
        (Rule("number", 0.1), "n/a", "N/A", "none"),
        (Rule("date", 31), "2020-01-01", "1 February 2020", "2020-02-02"),
        (Rule("date", 31), "2020年3月", "March 5, 2020", "March 5"),
        (Rule("date", 31), "unknown", "Unknown", "soon"),
        (Rule("hosts"), "https://a.org/x", "[a](http://A.org/y)", "https://a.org.example"),
        (Rule("hosts"), "none", "none", "nothing"),
        (Rule("substring"), "New York City", "new york", ""),
    ],
)
def test_cell_rules(rule, gold, right, wrong):
    assert rule.accepts(right, gold)
    assert not rule.accepts(wrong, gold)


@pytest.mark.parametrize(
    ("response", "golds", "exact", "f1"),
    [
        ("The “Eiffel Tower”.", ["eiffel tower"], 1, 1),
        ("tower in Paris", ["Eiffel Tower"], 0, 0.4),
        ("NYC", ["New York", "nyc"], 1, 1),
        ("go go go", ["go"], 0, 0.5),
        ("1,984.", ["1984.0"], 1, 1),
        ("35km", ["3.5km"], 0, 0),
        ("$5", ["-$5"], 0, 0),
        ("12", ["1/2"], 0, 0),
        (".5", ["0.5"], 1, 1),
        ("$3.50 each", ["3.5"], 0, 2 / 3),
        ("yes no", ["yes"], 0, 0),
        ("", ["A"], 0, 0),
        ("a.", ["A"], 1, 1),
    ],
)
def test_short_answers_by_hand(response, golds, exact, f1):
    assert (exact_match(response, golds), token_f1(response, golds)) == pytest.approx((exact, f1))


@pytest.mark.parametrize("edge", ["", "|"])
def test_a_value_with_a_pipe_of_its_own_stays_in_its_cell(edge):
    lines = ["name | syntax | since", "Cache | Cache on|off | 2.4", "Log|Log x|2.2"]
    answer = "\n".join(f"{edge} {line} {edge}" for line in lines)
    rows = [["Cache", "Cache on|off", "2.4"], ["Log", "Log x", "2.2"]]
    assert written_table(answer).rows == rows
    gold = [dict(zip(["name", "syntax", "since"], row, strict=True)) for row in rows]
    assert table_score(answer, Table(["name"], gold)) == 1
