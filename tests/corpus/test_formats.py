import asyncio
import os
import zlib

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml
from hypothesis import given
from hypothesis import strategies as st
from office_files import PRICES, REMARK, WRITERS, write_html, write_pdf
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from parl.corpus.documents import read_documents
from parl.corpus.formats.html import read_html
from parl.corpus.formats.markdown import Writer
from parl.corpus.formats.pdf import read_pdf
from parl.corpus.formats.word import read_docx
from parl.corpus.passages import passages_of
from parl.corpus.tools import Corpus
from parl.episode import Source
from parl.errors import ParlError

PAGES = {"pdf": (1, 2), "docx": (1, 2), "pptx": (2, 3), "html": (None, None), "xlsx": (None, None)}


def passages(converted):
    return [(it.headings, it.text) for it in passages_of(converted.text, 400)]


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_passages_with_their_headings_and_pages(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"Acme.{suffix}")
    (document,) = read_documents(tmp_path)
    texts = [it.text for it in passages_of(document.text, 400) if "Confidential" not in it.text]
    assert texts == [
        REMARK,
        "City: Graz",
        "Lead time: 12 days",
        "part: A1; price: 3.50; stock: 12",
        "part: B|2; price: 4; stock: 9",
    ]
    corpus, (terms, prices) = Corpus(tmp_path, 1, 400, 2000), PAGES[suffix]
    assert [*corpus.hits("Acme lead time").sources, *corpus.hits("A1 price").sources] == [
        Source(document.id, terms, "Acme > Terms", texts[2]),
        Source(document.id, prices, "Acme > Prices", texts[3]),
    ]
    page = asyncio.run(corpus.read(document.id, prices or 1))
    assert "3.50" in page
    assert ("Graz" in page) == (prices is None)


def test_a_long_pdf_table_keeps_its_header_and_loses_the_running_foot(tmp_path):
    write_pdf(tmp_path / "a.pdf", prices=[PRICES[0], *([f"P{n}", "1", "2"] for n in range(150))])
    converted = read_pdf(tmp_path / "a.pdf")
    assert len(converted.page_lines) > 4
    rows = [f"part: P{n}; price: 1; stock: 2" for n in range(150)]
    assert [text for _, text in passages(converted)][3:] == rows


def test_a_pdfs_columns_are_read_in_turn_and_broken_words_are_mended(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    columns = [["An inter-", "national and well-", "known firm."], ["It is", "international."]]
    for x, lines in zip((70, 320), columns, strict=True):
        for number, line in enumerate(lines):
            canvas.drawString(x, 700 - 14 * number, line)
    canvas.save()
    assert passages(read_pdf(tmp_path / "a.pdf")) == [
        ((), "An international and well-known firm."),
        ((), "It is international."),
    ]


def test_scans_and_damaged_files_are_named_at_every_start(tmp_path, caplog):
    write_html(tmp_path / "good.html", city="Besançon")
    Image.new("L", (50, 50)).save(tmp_path / "scan.pdf")
    write_pdf(tmp_path / "mixed.pdf")
    with pypdfium2.PdfDocument((tmp_path / "mixed.pdf").read_bytes()) as mixed:
        mixed.import_pages(pypdfium2.PdfDocument(tmp_path / "scan.pdf"))
        mixed.save(tmp_path / "mixed.pdf")
    locked = Canvas(str(tmp_path / "locked.pdf"), encrypt="secret")
    locked.drawString(9, 9, "x")
    locked.save()
    (tmp_path / "old.docx").write_bytes(b"\xd0\xcf\x11\xe0")
    (tmp_path / "blank.html").write_text("<script>app()</script>")
    (tmp_path / "notes.odt").write_text("")
    for _ in range(2):
        caplog.clear()
        assert "City: Besançon" in Corpus(tmp_path, 1, 400, 2000).hits("Besancon")
        for notice in ("scan.pdf is a scan", "mixed.pdf: page 3", "blank.html", "notes.odt"):
            assert notice in caplog.text
        assert "password" in caplog.text.partition("locked.pdf")[2]
        assert "old.docx is damaged, encrypted or in an old format" in caplog.text


def test_documents_are_converted_on_a_system_without_posix_calls(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, psutil\n"  # which chooses its calls by the platform
        "sys.modules.update(dict.fromkeys(['fcntl', 'grp', 'pwd', 'resource', 'termios']))\n"
        "del os.fork, os.getuid, os.killpg, os.sched_getaffinity"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (folder := tmp_path / "documents").mkdir()
    for suffix, write in WRITERS.items():
        write(folder / f"a.{suffix}")
    assert ["Graz" in document.text for document in read_documents(folder)] == [True] * 5


def test_files_past_a_limit_are_refused(tmp_path):
    with (tmp_path / "large.pdf").open("wb") as file:
        file.truncate((200 << 20) + 1)
    with pytest.raises(ParlError, match=r"large\.pdf is over 200 MiB"):
        read_documents(tmp_path / "large.pdf")
    with pypdfium2.PdfDocument.new() as long:
        for _ in range(5001):
            long.new_page(9, 9)
        long.save(tmp_path / "long.pdf")
    with pytest.raises(ParlError, match="has 5,001 pages, and at most 5,000"):
        read_documents(tmp_path / "long.pdf")


@pytest.mark.slow
def test_a_small_file_that_unpacks_to_gigabytes_costs_only_itself(tmp_path, caplog):
    packer = zlib.compressobj()
    first, again = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    stream = first + again * 3000
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]/Contents 4 0 R>>",
        b"<</Length %d/Filter/FlateDecode>>\nstream\n%s\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % it for it in enumerate(objects, start=1))
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF")
    write_pdf(tmp_path / "b.pdf")
    assert [document.id for document in read_documents(tmp_path)] == ["b.pdf"]
    assert "takes over 2048 MiB" in caplog.text


def test_spanned_cells_and_tables_that_only_lay_a_page_out(tmp_path):
    (tmp_path / "a.html").write_text(
        "<title>Parts</title><table><tr><td><h2>Stock</h2><table><tr><th>site<th>part<th>left"
        "<tr><td rowspan=2>Graz<td>A1<td>3<br>boxes<tr><td>B2<td>4</table><td><h2>Else</h2>"
        "<pre># not a heading\n```</pre></table>"
    )
    assert passages(read_html(tmp_path / "a.html")) == [
        (("Parts", "Stock"), "site: Graz; part: A1; left: 3 boxes"),
        (("Parts", "Stock"), "site: Graz; part: B2; left: 4"),
        (("Parts", "Else"), "# not a heading"),
        (("Parts", "Else"), "```"),
    ]


@pytest.mark.parametrize("tags", ["<p>", "<div>", "<ul><li>", "<dl><dt>", "<div><table><tr><td>"])
def test_a_pages_text_never_becomes_a_heading(tmp_path, tags):
    (tmp_path / "a.html").write_text(f"<h1>Top</h1>{tags}<code>#</code> of users")
    ((headings, text),) = passages(read_html(tmp_path / "a.html"))
    assert (headings, text.rstrip(":")) == (("Top",), "# of users")


def test_word_is_read_with_its_tracked_changes_accepted(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Price: ")._p
    space = f'xmlns:w="{paragraph.nsmap["w"]}"'
    paragraph.append(parse_xml(f"<w:del {space}><w:r><w:delText>3</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {space}><w:r><w:t>4</w:t></w:r></w:ins>"))
    document.save(tmp_path / "a.docx")
    assert read_docx(tmp_path / "a.docx") == ("Price: 4", (), ())


@given(st.lists(st.text("#>`~=-_*| a\n", max_size=8), max_size=4))
def test_a_paragraph_never_becomes_a_heading_or_swallows_the_next(texts):
    writer = Writer()
    writer.heading(1, "Top")
    for text in [*texts, "last"]:
        writer.paragraph(text)
    assert passages(writer.finish())[-1] == (("Top",), "last")


def test_a_csv_keeps_its_title_and_the_cells_of_columns_without_a_name(tmp_path):
    (tmp_path / "prices.csv").write_text("Prices;;\nsupplier;;price\nAcme;Graz;12\n")
    (document,) = read_documents(tmp_path)
    assert document.text.startswith("Prices\n")
    assert "| Acme | Graz | 12 |" in document.text
