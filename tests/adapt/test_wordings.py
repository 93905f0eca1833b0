"""What counts as right, and which jobs the examples suggest."""

import json
from random import Random

import pytest

from parl.adapt.hindsight import Options, options_for
from parl.adapt.marking import Wanted
from parl.adapt.rehearsal import rehearsed
from parl.adapt.search import Search, Wording
from parl.cells import NOT_FOUND, Cell, Source, Support, WhyEmpty
from parl.swarm.call_format import read_calls
from parl.tables.workers import Excerpt, Row


def shown(value, confidence=0.8, **more):
    return Cell("a", "b", value, Support.SUPPORTED, confidence=confidence, **more)


def held_back(words, confidence):
    where = {"source": Source("a", None, "", words), "span": (0, len(words))}
    why = {"confidence": confidence, "why_empty": WhyEmpty.DOUBTFUL}
    return Cell("a", "b", NOT_FOUND, Support.EMPTY, **where, **why)


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ("2020-03-26", "26th day of March, 2020", "March 2020"),
        ("3/26/2020", "26 Mar 2020", "26 Mar 2021"),
        ("01/02/2024", "1 February 2024", "1 March 2024"),
        ("2019", "3 May 2019", "3 May 2018"),
        ("1 year", "twelve (12) months", "one (1) month"),
        ("$1,500", "USD 1.5k", "€1,500"),
        ("1500", "1,500 units", "15,000 units"),
        ("New York", "the State of NEW YORK", "York"),
        ("New York", "New York.", "it was signed by both of the parties in New York"),
        ("Acme, Inc.; Bolt AG", "ACME INC, a maker of rivets, and Bolt AG", "Acme, Inc."),
        ("A", "A", "B"),
        ("Yes", "yes", "no"),
    ],
)
def test_a_value_counts_in_any_spelling(wanted, right, wrong):
    assert Wanted(wanted).is_met_by(shown(right))
    assert not Wanted(wanted).is_met_by(shown(wrong))
    assert not Wanted(wanted).is_met_by(held_back(right, 0.4))


def test_a_blank_wants_an_empty_cell_and_no_is_as_good():
    assert Wanted("").is_met_by(held_back("Graz", 0.2))
    assert Wanted("No").is_met_by(held_back("Graz", 0.2))
    assert Wanted("").is_met_by(shown("no", normalised=False))
    assert not Wanted("").is_met_by(shown("Graz"))


def test_nearness_is_the_confidence_in_the_right_value():
    assert Wanted("Graz").nearness(shown("Graz", 0.9)) == 0.9
    assert Wanted("Graz").nearness(held_back("Graz", 0.4)) == 0.4
    assert Wanted("Graz").nearness(held_back("Linz", 0.4)) == 0
    assert Wanted("Graz").nearness(shown("Linz")) == -0.5
    assert Wanted("Graz; Linz").nearness(held_back("Linz", 0.4)) == 0.2
    assert Wanted("").nearness(held_back("Linz", 0.25)) == 0.75


def row_of(*passages):
    sources = (Source("a", None, f"part {at}", text) for at, text in enumerate(passages))
    return Row("a", [Excerpt(source) for source in sources])


def test_jobs_are_worded_from_the_mentions_that_the_rows_share():
    places = {
        "Ohio": "Notices reach",
        "Utah": "Goods leave",
        "Iowa": "Staff visit",
        "Peru": "We like",
    }
    examples = [
        (
            row_of(
                f"{other} {place} weekly.",
                "Nothing else happens here.",
                f"This lease (the Lease) is governed by the laws of {place}.",
            ),
            Wanted(place),
        )
        for place, other in places.items()
    ]
    options = options_for("venue", [*examples, (row_of("Nothing."), Wanted(""))])
    assert options.type == ["name", "text"]
    assert set(options.query[0].split()) == {"lease", "governed", "laws"}
    assert options.question[:2] == [
        "This lease is governed by the laws of what?",
        "What is this lease governed by the laws of?",
    ]


def test_values_that_no_document_has_suggest_only_a_type():
    examples = [(row_of("It is late."), Wanted(f"2020-01-0{day}")) for day in (1, 2, 3)]
    assert options_for("signed", examples) == Options(["date"], [""], [""])


def test_the_search_changes_one_part_of_the_best_and_tries_nothing_twice():
    search = Search(Options(["name"], ["q1", "q2"], ["A?", "B?", "C?"]), {})
    assert search.untried(2) == [Wording("name", "q1", "A?"), Wording("name", "q1", "B?")]
    search.note(Wording("name", "q1", "A?"), 0.2)
    search.note(Wording("name", "q1", "B?"), 0.6)
    resumed = Search(search.options, json.loads(json.dumps(search.rewards)))
    assert resumed.best == Wording("name", "q1", "B?")
    assert resumed.untried(9) == [Wording("name", "q2", "B?"), Wording("name", "q1", "C?")]


def test_a_rehearsed_plan_copies_its_headings_from_its_request():
    learned, own = {"zone of law": Wording("name", "governed", "Where?")}, 0
    for seed in range(200):
        top = rehearsed("Plan.", learned, Random(seed))
        [call] = read_calls(top.turns[0].text)
        for job in call.arguments.get("columns", ()):
            assert job["name"] in top.prompt
            if job["name"] in learned:
                own += 1
                assert (job["type"], job["query"], job["question"]) == learned[job["name"]]
    assert 30 < own < 170


def test_only_the_top_layers_feed_forward_adapters_learn(tiny_folder):
    from parl.config.recipes import load_settings
    from parl.models.loading import Loader

    settings = load_settings(None, {"task_family": "", "model.lora_rank": 2, "model.device": "cpu"})
    model = Loader(settings.model).policy(str(tiny_folder), 0)
    model.train_only_top(0.2)
    last = model.network.config.num_hidden_layers - 1
    learning = [name for name, own in model.network.named_parameters() if own.requires_grad]
    assert len(learning) == 6  # two matrices for each of three projections
    assert all(f"layers.{last}.mlp." in name and "lora_" in name for name in learning)
