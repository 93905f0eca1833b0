import io
import socket
import sys
from importlib.util import find_spec

import pypdfium2
import pytest
from pdf_files import PROSE, RULES, lines, records, write
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Table

from parl.corpus.formats.ocr import read_picture
from parl.errors import ParlError

needs_ocr = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")


def photographed(draw, size=(260, 130)):
    canvas = Canvas(io.BytesIO(), pagesize=size)
    draw(canvas)
    return pypdfium2.PdfDocument(canvas.getpdfdata())[0].render(2).to_pil().convert("L")


def scanned_page(canvas, picture=None):
    picture = picture or photographed(lambda own: write(own, ["Lead time: 21 days"], 20, 80))
    canvas.drawImage(ImageReader(picture), 0, 0, *canvas._pagesize)
    canvas.drawString(20, 4, "Scanned by Office 3")


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)


@pytest.mark.usefixtures("without_ocr")
def test_a_stamped_scan_is_named_with_the_install_command(canvas, read):
    scanned_page(canvas)
    with pytest.raises(ParlError, match=r"is a scan.*pip install '\.\[ocr\]'"):
        read()


@pytest.mark.usefixtures("without_ocr")
def test_scans_and_large_pictures_among_text_are_named(canvas, read):
    write(canvas, [PROSE[:80]] * 4)
    canvas.drawImage(ImageReader(Image.new("L", (9, 9))), 70, 200, 300, 300)
    for _ in range(2):
        canvas.showPage()
        scanned_page(canvas)
    converted = read()
    assert "Scanned" not in converted.text
    assert converted.left_out[0] == "page 1: a picture"
    assert converted.left_out[1].startswith("pages 2–3: a scan")
    assert "pip install '.[ocr]'" in converted.left_out[1]


@pytest.mark.usefixtures("without_ocr")
def test_a_scans_own_text_layer_is_read(canvas, read):
    scanned_page(canvas)
    canvas.drawString(70, 500, "Lead time: 21 days", mode=3)
    converted = read()
    assert (lines(converted)[0], converted.left_out) == ("Lead time: 21 days", ())


@needs_ocr
def test_a_scanned_table_is_read_without_the_network(canvas, read, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))
    monkeypatch.setattr("parl.corpus.formats.pdf.pictures.LONGEST_SIDE", 800)
    rows = [["Depot", "Region", "Vans"], ["Linz", "North", "12"], ["Wels", "North", "35"]]

    def draw(own):
        table = Table(rows, 70, style=[*RULES["grid"], ("SPAN", (1, 1), (1, 2))])
        table.wrapOn(own, 0, 0)
        table.drawOn(own, 20, 110)

    canvas.setPageSize((260, 220))
    scanned_page(canvas, photographed(draw, (260, 220)).rotate(1, Image.BICUBIC, fillcolor=255))
    assert lines(read()) == [*records(rows[0], rows[1:]), "Scanned by Office 3"]


@needs_ocr
def test_a_sideways_picture_is_read(tmp_path):
    picture = photographed(lambda own: write(own, ["Lead time: 21 days"], 20, 80), (160, 160))
    picture.rotate(-90).save(tmp_path / "a.png")
    assert read_picture(tmp_path / "a.png").text == "Lead time: 21 days"
