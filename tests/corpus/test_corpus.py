import asyncio
import json
import zipfile
from random import Random

import pytest
from doubles import results, run, says
from hypothesis import given
from hypothesis import strategies as st

from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.corpus.documents import Document, pages_of, read_documents
from parl.corpus.tools import Corpus
from parl.corpus.words import words_of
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


def test_one_odd_entry_does_not_lose_a_folder(tmp_path, caplog):
    corpus, elsewhere = tmp_path / "corpus", tmp_path / "elsewhere"
    (corpus / "own").mkdir(parents=True)
    elsewhere.mkdir()
    (corpus / "own" / "a.txt").write_text("A river.")
    (elsewhere / "b.md").write_text("A lake.")
    (corpus / "linked").symlink_to(elsewhere)
    (corpus / "also-own").symlink_to(corpus / "own")
    (elsewhere / "circle").symlink_to(corpus)
    (corpus / "gone.txt").symlink_to(tmp_path / "nothing")
    (corpus / "~$draft.txt").write_bytes(b"\x05\0\0")
    (corpus / "latin.txt").write_bytes("Rhône".encode("latin-1"))
    documents = read_documents(corpus, follow_links=True)
    assert [document.id for document in documents] == ["linked/b.md", "own/a.txt"]
    assert "left out 2 entries" in caplog.text
    assert "gone.txt is a broken link" in caplog.text
    assert "latin.txt, line 1: not UTF-8" in caplog.text


def test_links_that_lead_out_are_left_out_and_named_unless_asked_for(tmp_path, caplog):
    real, outside = tmp_path / "corpus", tmp_path / "corpus-private"
    for folder, text in {real / "own": "A river.", outside: "A secret."}.items():
        folder.mkdir(parents=True)
        (folder / "a.txt").write_text(text)
    links = {"file.txt": outside / "a.txt", "folder": outside, "own/up": "../..", "hop": "file.txt"}
    for name, target in (links | {"inside.txt": "own/a.txt"}).items():
        (real / name).symlink_to(target)
    (corpus := tmp_path / "current").symlink_to(real)
    assert [document.id for document in read_documents(corpus)] == ["inside.txt", "own/a.txt"]
    assert all(f"{corpus / name}\n" in caplog.text for name in links)
    assert read_documents(real / "file.txt")[0].text == "A secret."  # the user named it

    def hits(**more):
        settings = load_settings(None, {"tools.corpus": str(corpus), **more})
        return family_of(RunContext(settings), with_tasks=False).search("secret")

    assert "A secret." in hits(**{"tools.follow_links": True})
    assert hits() == "no document matches"


def test_a_folder_of_nothing_but_links_says_how_to_read_them(tmp_path):
    (tmp_path / "a.txt").write_text("A river.")
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a.txt").symlink_to(tmp_path / "a.txt")
    with pytest.raises(ParlError, match=r"(?s)has no text.*set tools\.follow_links"):
        read_documents(tmp_path / "corpus")


def test_a_folder_with_nothing_readable_gives_the_cause(tmp_path):
    (tmp_path / "latin.txt").write_bytes("Rhône".encode("latin-1"))
    with pytest.raises(ParlError, match="save the file as UTF-8"):
        read_documents(tmp_path)


def test_an_empty_file_and_a_record_with_only_a_title_are_named(tmp_path, caplog):
    (tmp_path / "a.md").write_text("A river.")
    (tmp_path / "blank.md").write_text(" \n")
    (tmp_path / "c.jsonl").write_text('{"text": "a"}\n{"title": "Mur", "text": ""}')
    read_documents(tmp_path)
    read_documents(tmp_path / "c.jsonl")
    assert f"1 files without text:\n  {tmp_path / 'blank.md'}" in caplog.text
    assert "line 2: it has only a title" in caplog.text


def test_an_empty_record_is_left_out_and_keeps_the_numbering(tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": " "}\n{}\n{"text": "b"}')
    assert [document.id for document in read_documents(tmp_path / "a.jsonl")] == ["1", "4"]
    assert "left out 2 records without text" in caplog.text
    assert "line 3" in caplog.text


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("word/document.xml", "is a Word document"),
        ("ppt/presentation.xml", "is a PowerPoint file"),
        ("content.xml", "is an OpenDocument file"),
        ("notes.txt", "is a zip archive"),
    ],
)
def test_an_archive_that_is_no_workbook_is_called_what_it_is(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr(member, "")
    with pytest.raises(ParlError, match=message):
        read_documents(tmp_path / "a.xlsx")


@pytest.mark.parametrize("unit", ["pages", "passages"])
@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("पानी", "नदी का पानी ठंडा है और वह पहाड़ से आता है", "पान पीना नानी"),
        ("น้ำ", "แม่น้ำสายนี้มีน้ำเย็นมาก", "นานมาแล้วมีช้างตัวหนึ่ง"),
        ("서울", "서울은 한국의 수도이다", "부산은 항구 도시이다"),
        ("مدرسة", "هذه مَدْرَسَة كبيرة", "هذا بيت صغير"),
        ("ガス", "このガスは危ない", "このカメラは安い"),
        ("தண்ணீர்", "ஆற்றில் தண்ணீர் உள்ளது என்று சொன்னார்", "தணி ணீ ர் தண"),
    ],
)
def test_search_works_in_any_script(unit, query, wanted, other):
    documents = [Document("other", "", other), Document("wanted", "", wanted)]
    hits = Corpus(documents, 5, 400, 2000, unit).hits(query)
    assert hits.startswith("[wanted]")
    assert "[other]" not in hits


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("10⁶ 10⁻¹²", "10 6 10 12"),
        ("5,400² 101₂", "5 400 2 101 2"),
        ("1½", "1 1 2"),
        ("Graz¹ ²3", "graz 1 2 3"),
        ("12 m² km² H₂O C₆H₁₂O₆", "12 m2 km2 h2o c6h12o6"),
    ],
)
def test_a_raised_digit_is_not_glued_to_a_number_or_a_name(text, words):
    assert words_of(text) == words.split()


def test_the_order_of_characters_and_a_words_accents_count():
    texts = (
        "京都の東にある山。",
        "昨日は雨でした。東京は大きい都市です。",
        "Le thé vert",
        "Acme™ ١٢٣",
    )
    corpus = Corpus([Document(str(n), "", text) for n, text in enumerate(texts)], 5, 400, 2000)
    assert [corpus.hits(query)[:3] for query in ("東京", "thé", "acme", "123")] == [
        "[1]",
        "[2]",
        "[3]",
        "[3]",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "line 2: the id '1' was already used"),
        ('{"title": "a"}', "line 1: there is no text"),
        ('{"id": 2, "text": " "}', "line 1: text is empty"),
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


def test_text_files_need_no_extension_and_other_files_without_one_are_named(tmp_path, caplog):
    for name in ("NOTICE", "Licence-2.0", "St. Ives"):
        (tmp_path / name).write_text("A text.")
    (tmp_path / "program").write_bytes(b"\x7fELF\0\0")
    assert [it.title for it in read_documents(tmp_path)] == ["Licence-2.0", "NOTICE", "St. Ives"]
    assert "program is not UTF-8 text" in caplog.text
