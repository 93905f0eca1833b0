"""An index that is changed in place, by this process or another, and while it is read."""

import asyncio
import math
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random
from sqlite3 import connect

import pytest
from doubles import results, says, swarm

from parl.config.recipes import load_settings
from parl.corpus import conversion, documents, formats, passage_search, postings
from parl.corpus.documents import Document, read_documents
from parl.corpus.tools import Corpus
from parl.episode import StopReason
from parl.errors import ParlError
from parl.swarm import changing
from parl.swarm.call_format import write_call
from parl.swarm.role import Role
from parl.tables.collection import Collection
from parl.tables.filling import Reader
from parl.tables.lookup import LookupWorker
from parl.tables.tool import FillTable

NAMES = ["Acme", "Borealis", "Corvo", "Dunlin", "Eider"]
WORDS = ["valve", "pump", "seal", "Graz", "Turku", "Porto", "12", "Corvo"]
SEARCH = write_call("search", query="Acme city")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "documents").mkdir()
    write(folder / "Acme.md", "City: Graz")
    write(folder / "Corvo.md", "City: Porto")
    return folder


def write(path, text):
    """Dated back, or it would be read again at every start for being so new."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    long_ago = time.time_ns() - 10**11
    os.utime(path, ns=(long_ago, long_ago))


def opened(corpus, unit="passages"):
    return Corpus(corpus, 4, 400, 100, unit)


def serving(orchestrator, *tools):
    return replace(swarm(None), orchestrator=Role(orchestrator, tools), serves_users=True)


def random_text(random):
    def words():
        return " ".join(random.choices(WORDS, k=random.randint(1, 3)))

    rows = "".join(f"{name}|{words()}|{words()}\n" for name in random.choices(NAMES, k=3))
    blocks = [f"City: {words()}", f"## {random.choice(NAMES)}", words(), f"a|b|c\n-|-|-\n{rows}"]
    return "\n\n".join(random.choices(blocks, k=random.randint(0, 6)))


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_the_results_are_those_of_a_fresh_build(folder, monkeypatch, seed):
    def searched(corpus):
        index = corpus.state
        pages = [(own, index.page(own, own.pages)) for own in index.documents()]
        scores = [list(index.best([word.lower()], 1000).items()) for word in WORDS]
        return pages, scores, [corpus.hits(f"{name} city pump") for name in NAMES]

    def matched(rows):
        listed = [rows.match(name, is_listed=True) for name in rows.every_name("a")]
        return listed, [(rows.knows(name), rows.match(name)) for name in NAMES], rows.has_label("b")

    monkeypatch.setattr(postings, "_BLOCK_POSTINGS", 25)
    random, unit = Random(seed), "passages" if seed else "pages"
    places = [folder / part / f"{name}.md" for name in NAMES[1:] for part in ("", "a", "a b")]
    corpus, rows = opened(folder, unit), Collection(folder)
    for step in range(10):
        for path, other in (random.sample(places, 2) for _ in range(random.randint(1, 4))):
            if not path.exists() or random.random() < 0.4:
                write(path, random_text(random))
            elif other.parent.exists() and random.random() < 0.5:
                path.replace(other)
            else:
                path.unlink()
        if step % 3 == 0:  # as if another process had got there first
            opened(folder, unit)
        asyncio.run(corpus.latest())
        asyncio.run(rows.latest())
        fresh = read_documents(folder)
        assert searched(corpus) == searched(opened(fresh, unit))
        assert matched(rows) == matched(Collection(fresh))


def test_the_scores_follow_the_bm25_formula():
    texts = ["pump pump seal", "pump", "valve seal seal seal"]
    index = opened([Document(text, "", text) for text in texts], "pages").state
    rarity, mean_length = math.log(1 + 1.5 / 2.5), 8 / 3
    short, long = (1.5 * (0.25 + 0.75 * length / mean_length) for length in (1, 3))
    expected = {1: rarity / (1 + short), 0: rarity * 2 / (2 + long)}
    assert index.best(["pump", "absent"], 5) == pytest.approx(expected)
    assert list(index.best(["pump"], 1)) == [1]


def test_only_what_changed_is_read_and_of_records_only_that_is_cut(folder, monkeypatch):
    records, read, cut = folder.parent / "a.jsonl", [], []
    write(records, '{"id": "a", "text": "pump"}\n{"id": "b", "text": "pump"}')
    opened(folder)
    opened(records)
    read_bytes, cutter = documents.read_bytes, passage_search.cut
    monkeypatch.setattr(documents, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    monkeypatch.setattr(
        passage_search, "cut", lambda *a, **k: cut.append(a[0].id) or cutter(*a, **k)
    )
    write(folder / "Corvo.md", "City: Faro")
    write(records, "".join(f'{{"id": "{id}", "text": "pump"}}\n' for id in "bca"))
    assert "Faro" in opened(folder).hits("Corvo")
    assert opened(records).hits("pump").split()[::2] == ["[b]", "[c]", "[a]"]
    assert (read, cut) == ([folder / "Corvo.md"], ["Corvo.md", "c"])


def test_a_question_sees_the_documents_as_it_found_them_and_training_as_it_began(folder):
    async def edit() -> str:
        """Change the documents, and let another question notice."""
        write(folder / "Acme.md", "City: Linz")
        return results(await serving(says(SEARCH, ""), *corpus.tools).run("?"))[0]

    corpus, trained_on = opened(folder), opened(folder)
    turns = says(SEARCH, write_call("edit"), SEARCH + write_call("read", id="Acme.md"), "")
    write(folder / "Acme.md", "City: Wels")
    asking = serving(turns, *corpus.tools, *swarm(None, tools=[edit]).orchestrator.tools)
    found = results(asyncio.run(asking.run("?")))
    assert [text.split()[-1] for text in found] == ["Wels", "Linz", "Wels", "Wels"]
    training = replace(serving(says(SEARCH, ""), *trained_on.tools), serves_users=False)
    assert results(asyncio.run(training.run("?"))) == ["[Acme.md]\nCity: Graz"]


def test_a_served_table_follows_changed_added_and_removed_files(folder):
    rows = Collection(folder)
    reader = Reader("w", LookupWorker(rows.has_label), load_settings(None, {}).latency)
    plan = write_call("fill_table", rows=NAMES[:3], columns=[{"name": "city"}])

    def cities():
        top = asyncio.run(serving(says(plan), FillTable(rows, [reader], 100)).run("?"))
        return [cell.value for cell in top.calls[0].table.cells]

    assert cities() == ["Graz", "not found", "Porto"]
    write(folder / "Acme.md", "City: Linz")
    write(folder / "Borealis.md", "City: Turku")
    (folder / "Corvo.md").unlink()
    assert cities() == ["Linz", "Turku", "not found"]


def test_a_listed_row_is_still_found_after_another_file_has_changed(folder):
    write(folder / "parts.md", "part|size|stock\n-|-|-\nbolt|3|1\nbolt|3|2")
    rows = Collection(folder)
    name = rows.every_name("part")[-1]
    write(folder / "Acme.md", "City: Linz")
    asyncio.run(rows.latest())
    (excerpt,) = rows.match(name, is_listed=True).row.excerpts
    assert excerpt.source.passage.endswith("stock: 2")


def test_questions_go_on_during_a_long_update(folder, monkeypatch):
    corpus, may_end, read_bytes = opened(folder), threading.Event(), documents.read_bytes
    asking = serving(says(SEARCH, ""), *corpus.tools)
    monkeypatch.setattr(documents, "read_bytes", lambda path: may_end.wait() and read_bytes(path))
    write(folder / "Acme.md", "City: Linz")
    for patience, city in (0, "Graz"), (60, "Linz"):
        monkeypatch.setattr(changing, "_PATIENCE_SECONDS", patience)
        assert results(asyncio.run(asking.run("?"))) == [f"[Acme.md]\nCity: {city}"]
        may_end.set()


def test_a_corpus_that_goes_away_is_an_outage_until_it_is_back(folder):
    asking = serving(says(SEARCH, ""), *opened(folder).tools)
    away = folder.rename(folder.with_name("away"))
    top = asyncio.run(asking.run("?"))
    assert (top.stop_reason, str(folder) in top.error) == (StopReason.OUTAGE, True)
    away.rename(folder)
    assert results(asyncio.run(asking.run("?"))) == ["[Acme.md]\nCity: Graz"]


def test_a_server_empties_its_log_and_outlasts_its_cache(folder):
    corpus = opened(folder)
    write(folder / "Acme.md", "City: Linz")
    for _ in range(3):
        asyncio.run(corpus.latest())
    files = [path for path in folder.parent.glob("cache/**/*") if path.is_file()]
    assert [path.stat().st_size for path in files if path.name.endswith("-wal")] == [0]
    assert not any(b"graz" in path.read_bytes().lower() for path in files)
    for path in files:
        path.unlink()
    write(folder / "Acme.md", "City: Wels")
    asyncio.run(corpus.latest())
    assert "Wels" in corpus.hits("Acme")


def test_an_update_renames_and_deletes_nothing_that_is_open(folder, monkeypatch):
    def refusing(function):
        def guarded(path, *more, **named):
            assert ".sqlite" not in str(path)
            assert not Path(path).is_dir()
            return function(path, *more, **named)

        return guarded

    first = opened(folder)
    for name in ("unlink", "rename", "replace"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    write(folder / "Acme.md", "City: Linz")
    assert [corpus.hits("Acme")[-4:] for corpus in (opened(folder), first)] == ["Linz", "Graz"]


@pytest.mark.parametrize("is_first_build", [True, False])
def test_a_process_that_dies_in_an_update_leaves_none_of_it(folder, is_first_build):
    code = """
import os, pathlib, sys
from parl.corpus import tools, updating
updating.keep_only = lambda *_: os._exit(9)  # the last step before the commit
tools.Corpus(pathlib.Path(sys.argv[1]), 4, 400, 100)
"""
    before = None if is_first_build else opened(folder)
    write(
        folder / "Acme.md", "City: Linz\n\n" + ("-" * 300 + " pump\n\n") * 4000
    )  # more than SQLite's cache
    assert subprocess.run([sys.executable, "-c", code, folder]).returncode == 9
    assert is_first_build or "Graz" in before.hits("Acme city")
    write(folder / "Acme.md", "City: Wels")
    assert opened(folder).hits("Acme city pump") == "No document has: pump\n[Acme.md]\nCity: Wels"
    with closing(connect(*folder.parent.glob("cache/**/*.sqlite"))) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_cache_among_the_documents_is_not_one_of_them(folder, monkeypatch, caplog):
    monkeypatch.setenv("PARL_CACHE", str(folder))
    opened(folder)
    assert [document.id for document in opened(folder).state.documents()] == ["Acme.md", "Corvo.md"]
    assert not caplog.text


def test_a_file_that_was_locked_is_read_at_the_next_start(folder, monkeypatch, caplog):
    def locked(path):
        if path.name == "Acme.md":
            raise ParlError(f"cannot read {path}: Permission denied")
        return path.read_bytes()

    with monkeypatch.context() as patch:
        patch.setattr(documents, "read_bytes", locked)
        assert "Graz" not in opened(folder).hits("Acme city")
    assert "Acme.md: Permission denied" in caplog.text
    assert "Graz" in opened(folder).hits("Acme city")


@pytest.fixture
def conversions(folder, monkeypatch):
    """The results that the converter has yet to give."""
    write(folder / "Dunlin.pdf", "%PDF")
    waiting = []
    monkeypatch.setattr(conversion._Worker, "convert", lambda *_: waiting.pop(0))
    return waiting


def converted(text, *left_out):
    return {"text": text, "page_lines": [], "left_out": left_out}


def test_a_failed_conversion_is_tried_again_ever_less_often(folder, conversions, monkeypatch):
    conversions += [*({"problem": "stopped its reader"} for _ in range(3)), converted("City: Oban")]
    for _ in range(5):
        assert "Oban" not in opened(folder).hits("Dunlin city")
    assert len(conversions) == 1
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "Oban" in opened(folder).hits("Dunlin city")


def test_every_part_left_out_is_named_until_a_new_converter_reads_it(
    folder, conversions, monkeypatch, caplog
):
    scans = [f"page {number} is a scan." for number in range(12)]
    conversions += converted("", *scans), converted("City: Oban")
    for _ in range(2):
        caplog.clear()
        opened(folder)
        assert all(f"Dunlin.pdf: {scan}" in caplog.text for scan in scans)
    caplog.clear()
    monkeypatch.setattr(formats, "version", lambda: "with-ocr")
    assert "Oban" in opened(folder).hits("Dunlin city")
    assert not caplog.text
    assert len(list(folder.parent.glob("cache/**/converted/*"))) == 1
