import asyncio
import re
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl.cells import Source
from parl.tables.marks import Calibration, Check, Marks, whole_list
from parl.tables.plan import Job
from parl.tables.spans import WINDOWS, SpanWorker
from parl.tables.windows import best_windows, windows_of
from parl.tables.wording import affirmation_of, claim_of, question_of
from parl.tables.workers import LEAST_CONFIDENCE, Excerpt, Row

FILLER = "The weather was mild, and nothing much happened on that day or the next. " * 9


class Model:
    """Marks the given words, the first most strongly, and bears out claims with `true` words."""

    calibration = Calibration(checked=(0, 0.1, 0, 0, 1), unchecked=(0, 1, 0, 0))

    def __init__(self, *marked, true=None, false=()):
        self.marked, self.true, self.false = marked, marked if true is None else true, false
        self.batches, self.claims, self.threads = [], [], set()

    def mark(self, asked):
        self.batches.append(asked)
        self.threads.add(threading.current_thread())
        return [self._marks(each.passage) for each in asked]

    def _marks(self, passage):
        offsets = np.array([word.span() for word in re.finditer(r"\w+|\S", passage)])
        starts, ends = np.full((2, len(offsets)), -20, np.float32)
        for rank, words in enumerate(self.marked):
            if (start := passage.find(words)) >= 0:
                starts[offsets[:, 0] == start] = 2 - rank / 2
                ends[offsets[:, 1] == start + len(words)] = 2 - rank / 2
        return Marks(offsets, starts, ends, len(offsets))

    def check(self, claims):
        self.claims += claims

        def odds(text, known):
            return 4 if any(words in text for words in known) else -4

        judged = [claim if self.marked else grounds for grounds, claim in claims]
        return [Check(odds(text, self.true), odds(text, self.false), 10) for text in judged]


def row_of(*passages, subject="Acme", heading="Acme"):
    return Row("acme", [Excerpt(Source("a.md", None, heading, p)) for p in passages], subject)


def read(model, row, name="seat", **job):
    [finding] = asyncio.run(SpanWorker(lambda: model).read(Job(name=name, **job), [row]))
    return finding, finding.span and finding.source.passage[slice(*finding.span)]


def test_the_span_is_exact_in_a_passage_with_uneven_spaces():
    row = row_of("Acme makes pumps.", "  Its   seat is\n in Sankt \n  Pölten ,  Austria.")
    finding, words = read(Model("Sankt Pölten"), row)
    assert (finding.source, words) == (row.excerpts[1].source, "Sankt \n  Pölten")
    assert finding.confidence == pytest.approx(1 / (1 + np.exp(-4.4)))
    assert finding.input_tokens == 13 + 10


@pytest.mark.parametrize(
    ("type", "passage", "marked", "value"),
    [
        ("date", "It opened on 3 May 1990 in Graz.", "1990 in Graz", "3 May 1990"),
        ("number", "It takes about 12 days to ship.", "about 12", "12 days"),
        ("name", "It uses the port of Graz daily.", "the port of Graz daily", "Graz"),
        ("name", "Opened 3 May 1990 in Graz.", "May 1990 in Graz", "Graz"),
        (
            "list",
            "It sells in Peru, Chile and New Zealand.",
            "Chile",
            "Peru, Chile and New Zealand",
        ),
    ],
)
def test_a_span_takes_the_columns_type(type, passage, marked, value):
    assert read(Model(marked, true=[""]), row_of(passage), type=type)[1] == value


@pytest.mark.parametrize(
    ("text", "marked", "whole"),
    [
        ("It sells pumps, gate valves and seals in Peru.", "pumps, gate valves and seals", None),
        ("It sells pumps, valves and seals.", "pumps", "pumps, valves and seals"),
        ("It sells pumps, which are made in Graz.", "pumps", None),
        ("Today, Ann Lee (chair) and Bo Ek run it.", "Bo Ek", "Ann Lee (chair) and Bo Ek"),
    ],
)
def test_a_list_is_extended_over_its_items_only(text, marked, whole):
    start = text.index(marked)
    assert text[slice(*whole_list(text, start, start + len(marked)))] == (whole or marked)


def test_the_checker_overrules_the_reader():
    row = row_of("Its rival Bolt is based in Linz. Acme itself works from Graz.")
    model = Model("Linz", "Graz", true=["Graz"])
    assert read(model, row, type="name")[1] == "Graz"
    assert model.claims[0] == (
        "Acme. Its rival Bolt is based in Linz.",
        "The seat of Acme is Linz.",
    )
    finding, _ = read(Model("Linz", true=[]), row)
    assert finding.confidence < LEAST_CONFIDENCE
    assert finding.source


@pytest.mark.parametrize("marked", ["4.2 Payment Terms", "Acme"])
def test_neither_the_heading_nor_the_subject_is_a_value(marked):
    row = row_of("4.2 Payment Terms. Acme will see.")
    assert read(Model(marked), row, "payment terms")[1] != marked


def test_a_question_is_asked_as_written_and_the_heading_is_what_is_checked():
    model, row = Model("Graz"), row_of("It is in Graz.")
    assert read(model, row, question="Where is {item} based?")[1] == "Graz"
    assert model.batches == [[("Where is Acme based?", "It is in Graz.", "Acme")]]
    assert model.claims == [("Acme. It is in Graz.", "The seat of Acme is Graz.")]
    finding, words = read(model := Model("Graz"), row, "Where is it?")
    assert (words, model.claims) == ("Graz", [])
    assert finding.confidence == pytest.approx(1 / (1 + np.exp(-4)))


@pytest.mark.parametrize(
    ("name", "type", "marked"),
    [
        ("place of launch", "text", "3 May 1990"),
        ("builder", "name", "Dutch ship that was sold to Oslo"),
        ("builder", "text", "1990) was a Dutch"),
        ("builder", "text", "Oslo later. It"),
    ],
)
def test_what_cannot_be_a_value_is_not_offered(name, type, marked):
    row = row_of("Acme (3 May 1990) was a Dutch ship that was sold to Oslo later. It sank.")
    assert read(Model(marked), row, name, type=type)[1] != marked
    assert read(Model("Oslo"), row, name, type=type)[1] == "Oslo"


def test_two_values_that_are_as_likely_are_a_doubt():
    row = row_of("It is in Graz, and partly in Linz.")
    assert read(Model("Graz", "Linz"), row)[0].doubt == "'Linz' is as likely"
    assert read(Model("Graz", "Linz", true=["Graz"]), row)[0].doubt == ""
    row = row_of("It was signed on 3 May 1990, and filed on May 3, 1990.")
    assert read(Model("3 May 1990", "May 3, 1990"), row, "signed", type="date")[0].doubt == ""


def test_a_common_word_of_the_heading_is_no_ground_for_a_yes():
    row = row_of("Acme keeps all rights. It has the right to end the lease.")
    finding, _ = read(Model(true=["right"]), row, "audit rights", type="yes/no")
    assert (finding.verdict, finding.span) == (None, None)


def test_the_model_is_loaded_once_and_only_if_needed():
    loads, model = [], Model("Graz")
    worker = SpanWorker(lambda: loads.append(1) or model)
    rows = [row_of(FILLER, "It opened in spring in Graz."), row_of(" ")]
    first, blank = asyncio.run(worker.read(Job(name="opened", type="date"), rows))
    assert first.source
    assert not first.span
    assert (blank.source.passage, loads) == (" ", [])
    assert len(asyncio.run(worker.read(Job(name="seat"), rows * 10))) == 20
    assert (loads, len(model.batches)) == ([1], 3)
    assert threading.main_thread() not in model.threads


def test_a_long_document_costs_the_model_no_more_than_a_short_one():
    model = Model("Graz")
    row = row_of("Acme makes pumps.", *[FILLER] * 300, "Its seat is Graz.", *[FILLER] * 300)
    assert read(model, row)[1] == "Graz"
    [asked] = model.batches
    assert len(asked) == WINDOWS
    assert any(each.passage.startswith("Acme makes pumps.") for each in asked)


def test_windows_are_ranked_by_heading_and_query_and_hold_the_type():
    texts = ["Intro.", "Time will lead us.", "Lead time is long.", "It ships in 3 days.", "Bye."]
    row = row_of(*(text + " filler" * 8 for text in texts))

    def first_words(count, **job):
        return [w.text.split()[0] for w in best_windows(Job(**job), row, count, chars=80)]

    assert first_words(3, name="lead time") == ["Lead", "Time", "Intro."]
    assert first_words(1, name="delay", query="shipping") == ["It"]
    assert first_words(3, name="lead time", type="number") == ["It"]


@given(st.lists(st.text("aB. ,\n。é", max_size=120), min_size=1, max_size=4))
def test_windows_hold_every_character_once_and_can_place_it(passages):
    windows = list(windows_of(row_of(*passages), chars=30))
    assert "".join("".join(w.text for w in windows).split()) == "".join("".join(passages).split())
    for window in windows:
        assert len(window.text) <= 30
        for word in re.finditer(r"\S+", window.text):
            source, span = window.locate(*word.span())
            assert source.passage[slice(*span)] == word[0]


@pytest.mark.parametrize(
    ("sentence", "known", "verdict"),
    [
        ("It is certified to ISO 9001.", {"true": ["ISO"]}, True),
        ("It is not certified.", {"true": [], "false": ["not"]}, False),
        ("Its rival was certified.", {"true": [], "false": ["rival"]}, None),
    ],
)
def test_yes_or_no_rests_on_a_sentence(sentence, known, verdict):
    row = row_of(f"Acme makes pumps. {sentence} It is small.")
    finding, words = read(Model(**known), row, "certified", type="yes/no")
    if verdict is None:
        assert finding.confidence < LEAST_CONFIDENCE
    else:
        assert (finding.verdict, words) == (verdict, sentence)
        assert finding.confidence > LEAST_CONFIDENCE


def test_headings_are_worded():
    job = Job(name="Built_By", type="name")
    assert question_of(job, "Acme") == "Who was Acme built by?"
    assert claim_of(job, "Acme", "Bo") == "Acme was built by Bo."
    assert question_of(Job(name="City"), "Acme") == "Where is Acme?"
    assert claim_of(Job(name="City"), "Acme", "Graz") == "Acme is in Graz."
    job = Job(name="VAT Number")
    assert question_of(job, "") == "What is the VAT number?"
    assert claim_of(job, "Acme", "7") == "The VAT number of Acme is 7."
    assert affirmation_of(Job(name="Is it ISO certified?"), "Acme") == "Acme is ISO certified."
