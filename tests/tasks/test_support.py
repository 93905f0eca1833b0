import asyncio
from dataclasses import replace

import pytest
from doubles import rewards, run, says, scored, swarm

from parl.ask.answering import Answer
from parl.corpus.documents import Document
from parl.corpus.tools import Corpus
from parl.episode import Episode, Source
from parl.swarm.call_format import write_call
from parl.swarm.delegation import ASSIGN_EACH
from parl.swarm.scripted import ScriptedEngine
from parl.tasks.family import Task
from parl.tasks.scoring import Table, default_score
from parl.tasks.scoring.markdown import WrittenTable, written_table
from parl.tasks.support import cells_of, supported_share

CORPUS = Corpus(
    [
        Document("acme.pdf", "Acme", "City: Graz\n\nStaff: 1,200\n\nFounded: 2012", (0, 2)),
        Document("borealis.md", "Borealis", "City: Turku\nStaff: 40"),
        Document("corvo.md", "Corvo", "City: Porto"),
    ],
    results=1,
    snippet_chars=400,
    page_chars=2000,
)
SEARCH = CORPUS.search


def delegated(replies):
    def reader(prompt):
        yield write_call("search", query=prompt)
        yield replies[prompt.removesuffix(" city")]

    call = write_call("assign_each", agent="r", prompt="{item} city", items=list(replies))
    loop = swarm(says(call, "name | city\n--- | ---\n{{1}}"), ScriptedEngine(reader), [SEARCH])
    return asyncio.run(replace(loop, delegation=[ASSIGN_EACH]).run("Go."))


def test_a_cell_is_supported_only_by_what_its_own_agent_read_about_its_row():
    replies = {"Acme": "Graz [acme.pdf]", "Borealis": "Porto", "Corvo": "Porto", "Zed": "Graz"}
    top = delegated(replies | {"Yak": "not found", "Xi": ""})
    acme = Source("acme.pdf", 1, "Acme", "City: Graz")
    assert [(cell.row, cell.support, cell.source) for cell in cells_of(top)] == [
        ("Acme", "supported", acme),
        ("Borealis", "unsupported", None),  # which only Corvo's agent read
        ("Corvo", "supported", Source("corvo.md", None, "Corvo", "City: Porto")),
        ("Zed", "other_subject", acme),
        ("Yak", "empty", None),
        ("Xi", "empty", None),
    ]
    assert supported_share(cells_of(top)) == 0.5
    answer = Answer.of(Episode.from_json(Episode("t", "all", top).to_json()).orchestrator)
    assert answer.notice == "Missing: Xi\nUnsupported: Borealis (city); Zed (city)"
    assert answer.failed_subagents == 1


@pytest.mark.parametrize(
    ("value", "passage"),
    [("1200", "Staff: 1,200"), ("2012.", "Founded: 2012"), ("12", None), ("Graz", None)],
)
def test_a_page_that_was_read_is_narrowed_to_the_line_with_the_whole_value(value, passage):
    top = run(says(write_call("read", id="acme.pdf", page=2), value), tools=[CORPUS.read])
    (cell,) = cells_of(top)
    assert cell.source == (passage and Source("acme.pdf", 2, "Acme", passage))


def test_what_was_cut_from_a_result_or_only_echoes_the_query_is_no_evidence():
    turns = write_call("read", id="acme.pdf", page=2), "2012"
    cut = run(says(*turns), tools=[CORPUS.read], result_chars=45)
    echoed = run(says(write_call("search", query="Atlantis city"), "Atlantis"), tools=[SEARCH])
    assert "atlantis" in echoed.calls[0].result
    assert [cells_of(top)[0].support for top in (cut, echoed)] == ["unsupported"] * 2


def test_a_table_that_was_written_without_a_search_is_all_unsupported():
    answer = Answer.of(run(says("name | city\nAcme | Graz"), tools=[SEARCH]), has_corpus=True)
    assert answer.notice == "Unsupported: Acme (city)"


def test_another_tool_is_its_own_source_and_adds_no_notice():
    answer = Answer.of(run(says(write_call("echo", text="A1 7"), "part | n | twice\nA1 | 7 | 14")))
    assert [cell.source and cell.source.document for cell in answer.cells] == ["echo(A1 7)", None]
    assert answer.notice == ""


def test_the_reward_for_support_is_scaled_by_the_score():
    top = run(says("done"))
    group = [scored(top, 0.5, supported=0.4), scored(top, 0.0, supported=1.0), scored(top, 1.0)]
    plain = dict.fromkeys(["steps_weight", "parallel_weight", "finish_weight"], 0)
    assert rewards(group, supported_weight=2, **plain) == pytest.approx([0.9, 0.0, 3.0])


@pytest.mark.parametrize(
    "citation",
    [
        " [acme.pdf]",
        "[1][2]",
        " [^1].",
        " [acme.pdf, p. 3]",
        " (acme.pdf, page 3)",
        " (source: the annual report)",
        " ([Acme](https://example.org/a))",
        "【4†source】",
        ". Source: acme.pdf",
    ],
)
def test_citing_lowers_no_score(citation):
    rows = [{"name": "Acme", "city": "Graz"}, {"name": "Corvo", "city": "Porto [old town]"}]
    table = f"name | city\nAcme{citation} | Graz{citation}\nCorvo | Porto [old town]{citation}"
    assert default_score(Task("t", "?", Table(["name"], rows)), table) == 1
    assert default_score(Task("t", "?", "12 days"), f"12 days{citation}") == 1


@pytest.mark.parametrize("cell", ["Linz [Graz]", "[Graz]", "Graz (or Linz)", "Linz (see Graz)"])
def test_a_citation_is_no_second_guess(cell):
    gold = Table(["name"], [{"name": "Acme", "city": "Graz"}])
    assert default_score(Task("t", "?", gold), f"name | city\nAcme | {cell}") == 0


def test_the_last_table_of_a_text_is_read_whole():
    text = "a | b\n1 | 2\nSo:\n| name | x |\n|---|---|\n| A\\|B | 1 | 2 |\n| C |\nDone | ."
    rows = [["A|B", "1", "2"], ["C", "", ""], ["Done", ".", ""]]
    assert written_table(text) == WrittenTable(["name", "x", ""], rows)
    assert written_table("either | or") is None


def corpus_of(**texts):
    return Corpus([Document(name, name, text) for name, text in texts.items()], 3, 400, 2000)


def judged(corpus, call, answer, question="Go."):
    tools = [corpus.search, corpus.read]
    return cells_of(run(says(call, answer), tools=tools, question=question))


def fanned_out(corpus, replies, answer):
    def reader(item):
        yield write_call("read", id=item)
        yield replies[item]

    call = write_call("assign_each", agent="r", prompt="{item}", items=list(replies))
    loop = swarm(says(call, answer), ScriptedEngine(reader), [corpus.read])
    return asyncio.run(replace(loop, delegation=[ASSIGN_EACH]).run("Go."))


def test_a_value_with_a_bar_stays_whole():
    corpus = corpus_of(Mill="Fuels: gas | coal\nTown: Leoben")
    replies = {"Mill": "gas | coal | Leoben"}
    cells = cells_of(fanned_out(corpus, replies, "plant | fuels | town\n{{1}}"))
    assert [(it.column, it.value, it.support) for it in cells] == [
        ("fuels", "gas | coal", "supported"),
        ("town", "Leoben", "supported"),
    ]
    assert fanned_out(corpus, {"Mill": "gas | coal"}, "{{1: Mill}}").answer == "gas | coal"


@pytest.mark.parametrize("row", ["gas | coal | Leoben", "gas | coal", "Leoben", "Leoben | gas"])
def test_values_that_slipped_into_other_columns_are_not_supported(row):
    corpus = corpus_of(Mill="Fuels: gas | coal\nTown: Leoben")
    cells = judged(corpus, write_call("read", id="Mill"), f"plant | fuels | town\nMill | {row}")
    assert {it.support for it in cells} <= {"unsupported", "empty"}
    assert cells[0].note


PRICES = {
    "rows": "item | size | price\n-|-|-\nLamp XL | 9 | 40\nLamp | 3 | 40\nCot | 1 | 75",
    "two columns": "| item | price |\n|-|-|\n| Lamp XL | 40 |\n| Lamp | 40 |\n| Cot | 75 |",
    "coded": "no | item | price\n-|-|-\nA7 | Lamp XL | 40\nA8 | Lamp | 40\nA9 | Cot | 75",
    "a later page": "| Lamp XL | 9 | 40 |\n| Lamp | 3 | 40 |\n| Cot | 1 | 75 |",
    "columns": "| | Cot | Lamp |\n|-|-|-|\n| price | 75 | 40 |",
    "sections": "## Vase\nPrice: 40\n## Lamp\nPrice: 40\n## Cot\nPrice: 75",
}


@pytest.mark.parametrize("layout", PRICES)
def test_on_a_page_that_was_read_only_the_rows_own_value_counts(layout):
    answer = "item | price\nLamp | 40\nLamp | 75"
    own, other = judged(corpus_of(list=PRICES[layout]), write_call("read", id="list"), answer)
    assert (own.support, other.support) == ("supported", "other_subject")
    cited = f"{own.source.heading} {own.source.passage}"
    assert ("Lamp" in cited, "XL" in cited) == (True, False)


def test_a_form_is_about_the_subject_that_one_of_its_lines_names():
    corpus = corpus_of(scan="| field | value |\n|-|-|\n| Firm | Lumen |\n| Town | Bern |")
    (cell,) = judged(corpus, write_call("read", id="scan"), "firm | town\nLumen | Bern")
    assert cell.support == "supported"


def test_rows_whose_numbers_differ_by_a_zero_each_have_their_own_value():
    corpus = corpus_of(**{"2.10": "Due: May\nOwner: Ida", "2.1": "Due: June\nOwner: Ida"})
    top = fanned_out(corpus, {"2.10": "May", "2.1": "June"}, "release | due\n{{1}}")
    assert [(it.row, it.value, it.source.document) for it in cells_of(top)] == [
        ("2.10", "May", "2.10"),
        ("2.1", "June", "2.1"),
    ]
    picked = fanned_out(corpus, {"2.10": "May", "2.1": "June"}, "{{1: 2.1}}, {{1 except 2.1}}")
    assert picked.answer == "June, 2.10 | May"
    cells = judged(corpus, write_call("read", id="2.10"), "release | due\n2.10 | May\n2.1 | May")
    assert [it.support for it in cells] == ["supported", "other_subject"]


@pytest.mark.parametrize("call", [("search", {"query": "Lumen town"}), ("read", {"id": "Lumen"})])
@pytest.mark.parametrize(
    ("name", "support"),
    [
        ("Lumen", "supported"),
        ("Lumen GmbH", "supported"),
        ("Lumen, Inc.", "supported"),
        ("Lumen Glass", "other_subject"),
        ("Nadir", "other_subject"),
    ],
)
def test_a_row_and_a_single_fact_are_checked_against_their_subject(call, name, support):
    corpus, call = corpus_of(Lumen="Town: Bern\nMakes: glass"), write_call(call[0], **call[1])
    cells = judged(corpus, call, f"firm | town\n{name} | Bern")
    for question in ("What is the Town of {}?", "Find {}'s town in 2020.", "town of {}"):
        asked = question.format(name if question[0].isupper() else name.lower().replace(",", ""))
        cells += judged(corpus, call, "Bern", asked.replace("inc.", "inc"))
    assert [it.support for it in cells] == [support] * 4


@pytest.mark.parametrize("question", ["Which town is it?", 'Give the town whose code is "X9".'])
def test_a_single_fact_may_have_a_clue_or_nothing_for_a_subject(question):
    call = write_call("search", query=["code X9", "Lumen town"])
    (cell,) = judged(corpus_of(Lumen="Town: Bern\nCode: X9"), call, "Bern", question)
    assert cell.support == "supported"
