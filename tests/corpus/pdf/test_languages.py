from pathlib import Path

import matplotlib
import pytest
from pdf_files import RULES, records, write
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Table


@pytest.fixture(scope="module")
def wide_font():
    file = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    pdfmetrics.registerFont(TTFont("Wide", file))
    return "Wide"


@pytest.mark.parametrize(
    ("from_the_left", "meant"),
    [
        (["םימי", "14", ":הקפסא ןמז"], "זמן אספקה: 14 ימים"),
        (["1,200.50", "ריחמב", "Brix Ltd", "קפסה"], "הספק Brix Ltd במחיר 1,200.50"),
        (["(הפיח)", "15%", "החנה"], "הנחה 15% (חיפה)"),
        (["The word", "םלוע םולש", "has 8 letters"], "The word שלום עולם has 8 letters"),
        (["١٢٣", "\ufee1\ufefc\ufeb4\ufedf\ufe8d"], "السلام ١٢٣"),
    ],
)
def test_right_to_left_text_is_in_reading_order(canvas, read, wide_font, from_the_left, meant):
    canvas.setFont(wide_font, 12)
    canvas.drawString(70, 700, " ".join(from_the_left))
    assert read().text == meant


@pytest.mark.parametrize("rules", ["grid", "none"])
def test_a_right_to_left_table_starts_on_the_right(flow, wide_font, rules):
    rows = [["ספק", "עיר", "מחיר"], ["אלפא", "תל אביב", "120"], ["בטא", "חיפה", "90"]]
    drawn = [[text if text.isdigit() else text[::-1] for text in row[::-1]] for row in rows]
    style = [*RULES[rules], ("FONTNAME", (0, 0), (-1, -1), wide_font)]
    assert flow(Table(drawn, style=style)) == records(rows[0], rows[1:])


def test_a_minus_on_the_right_of_a_right_to_left_page_comes_first(canvas, read, wide_font):
    canvas.setFont(wide_font, 12)
    write(canvas, ["הרתי", "45.90-"])
    assert read().text == "יתרה\n-45.90"


def test_japanese_lines_are_joined_without_spaces(canvas, read):
    pdfmetrics.registerFont(UnicodeCIDFont("HeiseiMin-W3"))
    canvas.setFont("HeiseiMin-W3", 12)
    write(canvas, ["本社は大", "阪にあります。"])
    assert read().text == "本社は大阪にあります。"


@pytest.mark.parametrize(
    ("end", "start", "word"),
    [
        ("de-", "livering", "delivering"),
        ("Man-", "agement", "Management"),
        ("organisa-", "tion", "organisation"),
        ("well-", "known", "well-known"),
        ("fire-", "resistant", "fire-resistant"),
        ("Baden-", "Baden", "Baden-Baden"),
        ("12-", "day", "12-day"),
        ("pre-", "and post-war", "pre- and post-war"),
    ],
)
def test_a_word_split_at_the_end_of_a_line(canvas, read, end, start, word):
    write(canvas, [f"They wrote about {end}", f"{start} yesterday"])
    assert read().text == f"They wrote about {word} yesterday"


def test_a_word_split_between_pages(canvas, read):
    canvas.drawString(70, 200, "Die Ware kommt mit der nächsten Lie-")
    canvas.showPage()
    canvas.drawString(70, 700, "ferung nach Linz.")
    assert read().text.split()[-3:] == ["Lieferung", "nach", "Linz."]
