import pypdfium2
import pytest
from pdf_files import NORMAL, PROSE, RULES, by_hand, lines, records, shown, write
from reportlab.platypus import Paragraph, Table

from parl.corpus.formats.pdf import read_pdf


def test_annotations_add_and_strike_text(path):
    notes = [
        "<</Subtype/FreeText/Rect[70 600 200 620]/Contents(Agreed by phone)>>",
        "<</Subtype/StrikeOut/Rect[0 0 600 800]/QuadPoints[103 711 118 711 103 697 118 697]>>",
        "<</Subtype/Text/Rect[9 9 20 20]/Contents(Really?)>>",
    ]
    converted = by_hand(path, shown("Price: 80 65"), f"/Annots[{''.join(notes)}]")
    assert lines(converted) == ["Price: 65", "Agreed by phone"]
    assert converted.left_out == ("page 1: comments",)


@pytest.mark.parametrize("page_turn", [0, 90, 180, 270])
@pytest.mark.parametrize("text_turn", [0, 90, 180, 270])
def test_sideways_pages_and_text(path, canvas, page_turn, text_turn):
    canvas.translate(300, 400)
    canvas.rotate(text_turn)
    write(canvas, ["Depots of the firm"], x=-100, y=60)
    rows = [["Depot", "Staff", "Vans"], ["Linz", "4", "2"], ["Wels", "9", ""]]
    table = Table(rows, style=RULES["grid"])
    table.wrapOn(canvas, 0, 0)
    table.drawOn(canvas, -100, -20)
    with pypdfium2.PdfDocument(canvas.getpdfdata()) as document:
        document[0].set_rotation(page_turn)
        document.save(path)
    assert lines(read_pdf(path)) == ["Depots of the firm", *records(rows[0], rows[1:])]


def test_upright_headings_and_a_watermark(canvas, read):
    canvas.grid([70, 170, 270, 370], [500, 440, 420, 400])
    for y, row in ((425, ["Linz", "4", "2"]), (405, ["Wels", "9", "3"])):
        for x, text in zip((75, 175, 275), row, strict=True):
            canvas.drawString(x, y, text)
    canvas.rotate(90)
    write(canvas, ["Depot", "Staff", "Vans"], x=445, y=-90, step=100)
    canvas.rotate(-45)
    canvas.setFont("Helvetica", 50)
    canvas.drawString(380, 150, "SPECIMEN")
    assert lines(read()) == [
        "Depot: Linz; Staff: 4; Vans: 2",
        "Depot: Wels; Staff: 9; Vans: 3",
        "SPECIMEN",
    ]


def test_raised_lowered_and_struck_text(flow):
    texts = [
        "Cycles: 10<super>7</super> in CO<sub>2</sub>, on 9 m<super>2</super>",
        "Staff: 8,300<super>2</super>",
        "Price: <strike>75</strike>60, <u>net</u>, for 3 μm ≤ x",
        "<super>2</super> With apprentices.",
    ]
    assert flow(*(Paragraph(text, NORMAL) for text in texts)) == [
        "Cycles: 10⁷ in CO₂, on 9 m²",
        "Staff: 8,300 [2]",
        "Price: 60, net, for 3 µm ≤ x",
        "[2] With apprentices.",
    ]


@pytest.mark.parametrize(
    "unseen",
    [
        f"1 g {shown('9', 120)}",
        f"0 0 0 0 k {shown('999', 70)}",
        f"3 Tr {shown('9', 120)}",
        f"/Clear gs {shown('9', 120)}",
        f"0 0 50 50 re W n {shown('9', 130)}",
        shown("9", 500),
        f"/OC /Off BDC {shown('9', 120)} EMC",
        f"{shown('999', 130)} 125 690 60 30 re f",
        f"{shown('999', 130)} 1 g 125 690 60 30 re f",
        f"0 0 1 rg 125 690 60 30 re f {shown('999', 130)}",
    ],
)
def test_text_that_cannot_be_seen_is_not_read(path, unseen):
    layers = "/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>"
    resources = "/ExtGState<</Clear<</ca 0>>>>/Properties<</Off 5 0 R>>"
    content = f"q {unseen} Q {shown('Count: 20')}"
    crop, more = "/CropBox[0 0 400 800]", ["<</Type/OCG/Name(Draft)>>"]
    assert by_hand(path, content, crop, layers, resources, more).text == "Count: 20"


@pytest.mark.parametrize(
    "content",
    [
        f"60 690 200 30 re f 1 g {shown('Count: 20')}",
        f"{shown('Count: 20')} /Marker gs 1 1 0 rg 60 690 200 30 re f",
        f"{shown('Count: 20')} 50 680 220 50 re 60 690 200 30 re f*",
        shown("Count: 20") + shown("Count: 20", 70.4, 700.2),
        f"3 Tc {shown('Count: 20')}",
    ],
)
def test_text_that_can_be_seen_is_read_once(path, content):
    marker = "/ExtGState<</Marker<</BM/Multiply>>>>"
    assert by_hand(path, content, resources=marker).text == "Count: 20"


def test_ligatures_are_spelled_out_and_unknown_signs_named(path):
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding<</Differences[1/fi/g77]>>>>"
    content = r"BT /G 12 Tf 70 700 Td (A \001rm of 5\002 staff) Tj ET"
    converted = by_hand(path, content, resources=f"/Font<</G {font}>>")
    assert converted.text == "A firm of 5\ufffd staff"
    assert "no known letter" in converted.left_out[0]


@pytest.mark.parametrize("odd", ["BT /F 9 Tf 5 TJ ET ", "/P <</A>> BDC EMC "])
def test_an_odd_object_costs_only_its_pages_layout(path, odd):
    converted = by_hand(path, odd + shown("Count: 20"))
    assert converted.text == "Count: 20"
    assert converted.left_out == ("page 1: the layout, since the page is damaged",)


def test_the_operator_that_sets_spacing_starts_a_line(path):
    content = 'BT /F 12 Tf 14 TL 70 700 Td (Count: 20) Tj 0 0 (15 more) " ET'
    assert by_hand(path, content).text == "Count: 20\n15 more"


def test_a_comment_on_marked_text_is_named(path):
    note = "/Annots[<</Subtype/Highlight/Rect[70 690 130 712]/Contents(Too low)>>]"
    assert by_hand(path, shown("Count: 20"), note).left_out == ("page 1: comments",)


def test_a_large_figure_is_no_heading(canvas, read):
    write(canvas, [PROSE[:60], "Revenue"], step=40)
    canvas.setFont("Helvetica", 24)
    canvas.drawString(70, 630, "$4.2M")
    assert read().text.endswith("Revenue\n\n$4.2M")
