"""Where a value is marked on a PDF's page."""

import base64
import io

import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from parl.corpus import page_picture

# In Courier of 10 points, a letter is 6 points wide.
PAGES = [
    {700: "Allow 15 days for returns.", 500: "We ship in 5 days by road.", 300: "Fees: 9  9"},
    {700: "and the guarantee then lasts 24 months."},
]


@pytest.fixture
def drawn(tmp_path):
    def draw(before, words, after, turn=0):
        canvas = Canvas(path := str(tmp_path / "a.pdf"), pagesize=(800, 800))
        canvas.setPageRotation(turn)
        for lines in PAGES:
            canvas.setFont("Courier", 10)
            for y, line in lines.items():
                canvas.drawString(100, y, line)
            canvas.showPage()
        canvas.save()
        return page_picture.drawn(path, 1, before, words, after)

    return draw


@pytest.mark.parametrize(
    ("passage", "page", "corners"),
    [
        (("We ship in ", "5 days", " by road."), 1, [(166, 293)]),
        (("Time: ", "5  Days", ""), 1, [(166, 293)]),
        (("It is signed, and the guarantee then lasts ", "24 months", "."), 2, [(274, 93)]),
        (("Term: ", "24 months", ""), 1, []),
        (("Second: ", "9", ""), 1, []),
        (("", "", "Allow"), 1, []),
    ],
)
def test_only_words_that_are_surely_the_value_are_marked(drawn, passage, page, corners):
    picture = drawn(*passage)
    assert picture["page"] == page
    found = [(800 * left, 800 * top) for left, top, _, _ in picture["boxes"]]
    assert found == [pytest.approx(corner, abs=3) for corner in corners]


@pytest.mark.parametrize("turn", [0, 90, 180])
def test_the_mark_lies_on_ink_however_the_page_is_turned(drawn, turn):
    picture = drawn("We ship in ", "5 days", " by road.", turn)
    image = Image.open(io.BytesIO(base64.b64decode(picture["png"]))).convert("L")
    ((left, top, width, height),) = [[side * 1600 for side in box] for box in picture["boxes"]]
    assert image.crop((left, top, left + width, top + height)).getextrema()[0] < 100
    assert max(width, height) == pytest.approx(2 * 36, abs=6)
