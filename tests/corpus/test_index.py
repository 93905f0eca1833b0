import os
import shutil

import pytest
from office_files import write_html

from parl.corpus import conversion, passage_search
from parl.corpus.documents import read_documents
from parl.corpus.tools import Corpus


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "documents").mkdir()
    (folder / "Borealis.md").write_text("City: Turku")
    (folder / "Corvo.md").write_text("City: Porto\n\nIt ships valves.")
    write_html(folder / "Acme.html")
    return folder


def opened(folder, unit="passages"):
    return Corpus(folder, 3, 400, 2000, unit)


def test_only_changed_files_are_read_again_and_an_open_index_goes_on(folder, monkeypatch):
    first, cut, were_cut = opened(folder), passage_search.cut, []

    def counted(document, *more, **named):
        were_cut.append(document.id)
        return cut(document, *more, **named)

    monkeypatch.setattr(passage_search, "cut", counted)
    monkeypatch.setattr(conversion._Worker, "convert", None)
    assert opened(folder).hits("Corvo shipping") == "[Corvo.md]\nIt ships valves."
    assert were_cut == []
    before = (folder / "Borealis.md").stat()
    (folder / "Borealis.md").write_text("City: Tartu")  # of the same size, and dated back
    os.utime(folder / "Borealis.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "Corvo.md").rename(folder / "Dunlin.md")
    second = opened(folder)
    assert were_cut == ["Borealis.md", "Dunlin.md"]
    fresh = Corpus(read_documents(folder), 3, 400, 2000)
    for query in ("Borealis city", "valves", "Corvo", "Acme price of A1"):
        assert second.hits(query) == fresh.hits(query)
    assert "Tartu" in second.hits("Borealis city")
    assert "Turku" in first.hits("Borealis city")


@pytest.mark.parametrize("unit", ["passages", "pages"])
def test_a_damaged_cache_is_made_again(folder, unit):
    expected = opened(folder, unit).hits("Acme city")
    (path,) = folder.parent.glob(f"cache/corpora/*/{unit}*")
    for size in (path.stat().st_size // 2, 50, 0):
        os.truncate(path, size)
        assert opened(folder, unit).hits("Acme city") == expected, size


def test_the_cache_is_private_and_forgets_what_is_deleted(folder):
    def cached():
        return b"".join(it.read_bytes() for it in root.rglob("*") if it.is_file())

    opened(folder)
    root = folder.parent / "cache/corpora"
    assert root.stat().st_mode & 0o077 == 0
    (folder / "Acme.html").unlink()
    opened(folder)
    assert (b"Graz" in cached(), b"Turku" in cached()) == (False, True)
    shutil.rmtree(folder)
    (folder.parent / "other.md").write_text("Other.")
    opened(folder.parent / "other.md")
    assert b"Turku" not in cached()


def test_search_works_where_no_cache_can_be_written(folder, caplog):
    (folder.parent / "cache").write_text("a file")
    assert "Graz" in opened(folder).hits("Acme city")
    assert "PARL_CACHE" in caplog.text
