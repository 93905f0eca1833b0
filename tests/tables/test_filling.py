"""From a plan to cells: types, the choice of worker, and rows that other rows name."""

import pytest
from doubles import scored
from planned_tables import FIRMS, fill, planned, values

from parl import Task
from parl.episode import Turn
from parl.report.causes import Diagnosis
from parl.swarm.engine import Sampling
from parl.tables.generative import GenerativeWorker
from parl.tables.workers import Finding, Worker
from parl.tasks.scoring import Table, checks_of


def test_a_value_of_another_type_is_held_back_with_its_passage():
    files = {"A.txt": "Signed: 3 May 2020", "B.txt": "Signed: by both parties"}
    one, other = fill(files, ["A", "B"], {"name": "signed", "type": "date"}).table.cells
    assert (one.value, one.normalised) == ("3 May 2020", "2020-05-03")
    assert (other.value, other.words) == ("not found", "by both parties")
    assert other.reason == "found but doubtful: it is not a date"


def test_a_guessed_type_gives_way_to_the_documents_and_a_stated_one_does_not():
    files, job = {"A.txt": "Grade: good"}, {"name": "grade", "type": "number"}
    assert values(files, ["A"], job) == ["good"]
    assert values(files, ["A"], job, request="The grade of A, as a number") == ["doubtful"]
    files |= dict.fromkeys(["B.txt", "C.txt", "D.txt", "E.txt"], "No grade is given.")
    assert values(files, "all", job)[0] == "doubtful"


class Marker(Worker):
    """A worker that marks each row's last word, and notes which rows it was given."""

    def __init__(self, confidence):
        self.confidence, self.rows = confidence, []

    async def read(self, job, rows):
        self.rows += [row.name for row in rows]
        sources = [row.excerpts[-1].source for row in rows]
        spans = [(it.passage.rfind(" ") + 1, len(it.passage)) for it in sources]
        return [Finding(*pair, self.confidence) for pair in zip(sources, spans, strict=True)]


@pytest.mark.parametrize(("confidence", "outcome"), [(0.9, "Linz"), (0.4, "doubtful")])
def test_a_model_reads_only_what_no_label_settles(confidence, outcome):
    files = {"A.txt": "City: Graz", "B.txt": "B is in Linz", "C.txt": "City:\nPhone: 1\n\nSee Rome"}
    marker = Marker(confidence)
    found = values(files, [*"ABCD"], "city", workers=[marker])
    assert (found, marker.rows) == (["Graz", outcome, "nothing_found", "no_document"], ["B"])


@pytest.mark.parametrize(
    ("type", "reply", "outcome"),
    [
        ("number", '"12 days".', "12 days"),
        ("number", "2 days", "doubtful"),
        ("number", "Not found.", "nothing_found"),
        ("yes/no", "No: does not ship abroad", "no"),
        ("yes/no", "Yes", "doubtful"),
    ],
)
def test_a_chat_models_words_must_stand_in_the_rows_passages(type, reply, outcome):
    class Engine:
        async def next_turn(self, transcript, tools, sampling):
            assert "Bolt" not in transcript.prompt
            return Turn(reply)

    files = {"Acme.txt": "It takes 12 days, and does not ship abroad.", "Bolt.txt": "Bolt: 2 days"}
    worker = GenerativeWorker(Engine(), Sampling(20, 0.0, 0))
    assert values(files, ["Acme"], {"name": "it", "type": type}, workers=[worker]) == [outcome]


def test_the_report_traces_a_wrong_cell_to_its_own_worker():
    files = {"A.txt": "City: Graz\nPlant: Linz or Wels", "B.txt": "City: Wels"}
    top = planned(files, ["A", "B"], "city", "plant")
    gold = [{"name": "A", "city": "Graz", "plant": "Wels"}]
    task = Task("t", "?", Table(["name"], [*gold, {"name": "B", "city": "Wels", "plant": "Wels"}]))
    episode = scored(top, 0.5, checks=checks_of(task, top.answer, 0.5))
    findings = Diagnosis(episode).findings.values()
    assert [(it.agent.prompt, it.cause) for it in findings] == [
        ("A: plant", "misread"),
        ("B: plant", "not retrieved"),
    ]


def test_a_table_of_one_row_has_its_name_and_a_bar_stays_in_its_cell():
    answer = fill({"A.txt": "Modes: road | rail"}, ["A"], "modes", key="firms").answer
    assert answer == "| firm | modes |\n| --- | --- |\n| A | road \\| rail |"


def test_rows_may_be_the_values_of_another_rows_field():
    files = FIRMS | {"Hub.txt": "Partners: A 12 km; D (since 2001); Z"}
    assert values(files, ["Hub"], "city", via="partners") == ["New York", "Graz", "no_document"]


def test_listed_items_keep_their_numbers_and_count_without_a_document():
    files = {"Hub.txt": "Models: Model 3, Model 5\nParts: none", "Model 3.txt": "Price: 3"}
    assert values(files, ["Hub"], "price", via="models") == ["3", "no_document"]
    counts = [fill(files, ["Hub"], via=via, answer="count").answer for via in ("models", "parts")]
    assert counts == ["2", "0"]
