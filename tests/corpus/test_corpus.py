import asyncio
import json
from random import Random

import pytest
from doubles import results, run, says
from hypothesis import given
from hypothesis import strategies as st

from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.corpus.documents import Document, pages_of, read_documents
from parl.corpus.tools import Corpus
from parl.errors import ParlError
from parl.rollout.family import family_of
from parl.swarm.call_format import write_call
from parl.train.sft.examples import scripted_dataset

DOCUMENTS = [
    Document("a", "Mur", "The Mur is a river. It flows through Graz."),
    Document(
        "b", "Rhône", "A river of Lyon. " + "Nothing here. " * 20 + "Its source is a glacier."
    ),
    Document("c", "Graz", "Graz is a city, and Graz is in Styria."),
    Document("d", "", "長江是中国的河流"),
]


@pytest.fixture(scope="module")
def corpus():
    return Corpus(DOCUMENTS, results=2, snippet_chars=50, page_chars=200, unit="pages")


def test_search_ranks_pages_and_shows_where_the_words_are(corpus):
    assert corpus.hits("graz").splitlines() == [
        "[c] Graz: Graz is a city, and Graz is in Styria.",
        "[a] Mur: The Mur is a river. It flows through Graz.",
    ]
    glacier = corpus.hits("RHONE glacier").splitlines()[0]
    assert glacier == "[b] Rhône (page 2 of 2): …Nothing here. Its source is a glacier."
    assert corpus.hits("中国").startswith("[d]")
    assert corpus.hits("the zebra") == corpus.hits("") == "no document matches"


def test_read_pages_through_a_document_and_explains_mistakes(corpus):
    calls = [{"id": "b", "page": 2}, {"id": "b", "page": 3}, {"id": "../x"}]
    turn = "".join(write_call("read", **arguments) for arguments in calls)
    last, beyond, unknown = results(run(says(turn, "done"), tools=[corpus.read]))
    assert last.startswith("[b] Rhône (page 2 of 2): Nothing")
    assert last.endswith("glacier.")
    assert beyond == "error: b has pages 1 to 2"
    assert "no document has the id" in unknown
    assert asyncio.run(corpus.read("[a]")) == f"[a] Mur: {DOCUMENTS[0].text}"


@given(st.text(" .\nab"), st.integers(1, 20))
def test_pages_fit_and_lose_nothing_but_spaces(text, size):
    pages = pages_of(text, size)
    assert max(map(len, pages)) <= size
    assert "".join("".join(pages).split()) == "".join(text.split())


def test_a_folder_is_read_with_its_sub_folders_and_says_what_it_left_out(tmp_path, caplog):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "Mur.TXT").write_text("A river.\r\n", "utf-16")
    (tmp_path / ".hidden.txt").write_bytes(b"\xff")
    (tmp_path / "scan.pdf").write_bytes(b"%PDF")
    assert read_documents(tmp_path) == [Document("sub/Mur.TXT", "Mur", "A river.")]
    assert "scan.pdf" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "line 2: the id '1' was already used"),
        ('{"title": "a"}', "line 1: there is no text"),
        ('{"text": "a"}\n{"id": 2, "text": " "}', "line 2: text is empty"),
        ('{"title": "a", "text": ""}', "has no text"),
    ],
)
def test_a_bad_corpus_is_named(tmp_path, content, message):
    (tmp_path / "corpus.jsonl").write_text(content)
    with pytest.raises(ParlError, match=message):
        read_documents(tmp_path / "corpus.jsonl")


@pytest.mark.parametrize("unit", ["pages", "passages"])
def test_multihop_demonstrations_search_only_for_what_they_have_seen(tmp_path, unit):
    bridge = {"question": "Where is the city on the Mur?", "answer": "Styria"}
    both = {"question": "Are Mur and Graz both rivers?", "answer": "no"}
    files = {
        "tasks.train": [task | {"gold_titles": ["Graz", "Mur (river)"]} for task in (bridge, both)],
        "tasks.test": [{"question": "q", "answer": "a"}],
        "tools.corpus": [vars(document) for document in DOCUMENTS],
    }
    paths = {key: str(tmp_path / f"{key}.json") for key in files}
    for key, records in files.items():
        (tmp_path / f"{key}.json").write_text(json.dumps(records))
    more = {"tasks.validation": paths["tasks.test"], "tools.search": unit}
    settings = load_settings("multihop", paths | more)
    examples = scripted_dataset(family_of(RunContext(settings)), settings)(Random(0), 40, 0)
    shapes = {
        (" ".join(str(call.arguments.get("query", call.name)) for call in t.calls), t.answer)
        for t in (example.transcript for example in examples)
    }
    assert shapes == {
        ("Mur Graz", "Styria"),
        ("Mur Graz", "no"),
        ("create_subagent assign_task assign_task", "no"),
        ("Mur", "The Mur is a river."),
        ("Graz", "Graz is a city, and Graz is in Styria."),
        ("", "Styria"),  # from one search
        ("", "no"),
    }
