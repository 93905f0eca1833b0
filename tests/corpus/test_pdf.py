import io
import random
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Spacer, Table

from parl.corpus.formats.ocr import read_picture
from parl.corpus.formats.pdf import read_pdf
from parl.corpus.passages import passages_of
from parl.errors import ParlError

needs_ocr = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")
NORMAL = getSampleStyleSheet()["Normal"]
BOLD_HEADER = [("FONTNAME", (0, 0), (-1, 0), "Helvetica-Bold")]
RULES = {
    "grid": [("GRID", (0, 0), (-1, -1), 0.5, "black")],
    "inner grid": [("INNERGRID", (0, 0), (-1, -1), 0.5, "black")],
    "level rules": [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black")],
    "three rules": [
        ("LINEABOVE", (0, 0), (-1, 1), 1, "black"),
        ("LINEBELOW", (0, -1), (-1, -1), 1, "black"),
    ],
    "upright rules": [
        ("BOX", (0, 0), (-1, -1), 0.5, "black"),
        ("LINEAFTER", (0, 0), (-1, -1), 0.5, "black"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, "black"),
    ],
    "shaded": [("ROWBACKGROUNDS", (0, 0), (-1, -1), ["lightgrey", None])],
    "none": [],
}
PROSE = (
    "the plant makes valves for water works and sends them by rail to every port on the coast "
    "where agents keep a small stock so that an order is met within a week of its arrival"
)


def lines(converted):
    return [passage.text for passage in passages_of(converted.text, 2000)]


def records(header, rows):
    cells = (zip(header, row, strict=True) for row in rows)
    return ["; ".join(f"{name}: {value}" for name, value in row if value) for row in cells]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pdf"


@pytest.fixture
def canvas(path):
    return Canvas(str(path), pagesize=A4)


@pytest.fixture
def read(path, canvas):
    def saved():
        canvas.save()
        return read_pdf(path)

    return saved


@pytest.fixture
def flow(path):
    def built(*parts, footer=lambda *_: None):
        SimpleDocTemplate(str(path)).build(list(parts), onFirstPage=footer, onLaterPages=footer)
        return lines(read_pdf(path))

    return built


def write(canvas, texts, x=70, y=700, step=14):
    for number, text in enumerate(texts):
        canvas.drawString(x, y - step * number, text)


def by_hand(path, content, page="", catalog="", resources="", more=()):
    """A page with the font /F. Further objects are numbered from 5."""
    font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R{page}"
        f"/Resources<<{font}{resources}>>>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
        *more,
    ]
    body = "".join(f"{n} 0 obj\n{own}\nendobj\n" for n, own in enumerate(objects, start=1))
    path.write_text(f"%PDF-1.7\n{body}trailer\n<</Root 1 0 R>>\n%%EOF")
    return read_pdf(path)


def shown(text, x=70, y=700):
    return f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET "


def random_table(rng, count):
    makers = {
        "Unit price": lambda: f"{rng.uniform(1, 3000):,.2f}",
        "Stock": lambda: str(rng.randrange(500)),
        "City": lambda: rng.choice(["Graz", "San Luis Obispo", "Porto", "Le Havre"]),
        "Since": lambda: f"20{rng.randrange(10, 30)}-0{rng.randrange(1, 9)}-15",
        "State": lambda: rng.choice(["open", "on hold", "closed"]),
    }
    names = rng.sample(list(makers), rng.randint(2, 5))
    rows = []
    for number in range(count):
        row = [makers[name]() for name in names]
        if rng.random() < 0.3:
            row[rng.randrange(len(row))] = ""
        rows.append(
            [f"{rng.choice(['Acme', 'Eiger Plastics', 'Bo'])} {chr(65 + number % 26)}", *row]
        )
    return ["Supplier", *names], rows


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("seed", range(3))
def test_a_table_is_read_however_it_is_ruled_and_aligned(flow, rules, seed):
    rng = random.Random(f"{rules}{seed}")
    header, rows = random_table(rng, rng.choice([3, 8, 45]))
    style = RULES[rules] + BOLD_HEADER * rng.randrange(2)
    style += [("ALIGN", (1, rng.randrange(2)), (-1, -1), rng.choice(["LEFT", "RIGHT", "CENTER"]))]
    table = Table([header, *rows], style=style, repeatRows=rng.randrange(2))
    parts = Paragraph(PROSE, NORMAL), Spacer(1, 8), table, Spacer(1, 8), Paragraph("Ends.", NORMAL)
    assert flow(*parts) == [PROSE, *records(header, rows), "Ends."]


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("place", ["TOP", "MIDDLE", "BOTTOM"])
def test_cells_that_wrap_stay_whole(flow, rules, place):
    header = ["Part", "Description", "Price", "Remark"]
    rows = [
        ["Gate valve with flange", PROSE[:88].strip(), "3.50", "Sold out until the end of May"],
        ["Seal", "Short", "4.00", ""],
        ["Pump", "Quiet and small, for Graz and Upper Austria", "12.00", "New"],
    ]
    cells = [[Paragraph(text, NORMAL) for text in row] for row in rows]
    style = [*RULES[rules], ("VALIGN", (0, 0), (-1, -1), place)]
    assert flow(Table([header, *cells], [80, 150, 50, 90], style=style)) == records(header, rows)


def test_merged_cells_a_title_and_two_header_rows(flow):
    cells = [
        ["Deliveries", "", "", ""],
        ["Supplier", "Region", "Tonnes", ""],
        ["", "", "2030", "2031"],
        ["Arco", "West", "5", "6"],
        ["Brix", "", "7", ""],
    ]
    spans = [((0, 0), (3, 0)), ((0, 1), (0, 2)), ((1, 1), (1, 2)), ((2, 1), (3, 1))]
    spans += [((1, 3), (1, 4)), ((2, 4), (3, 4))]
    assert flow(Table(cells, style=RULES["grid"] + [("SPAN", *span) for span in spans])) == [
        "Deliveries",
        "Supplier: Arco; Region: West; Tonnes 2030: 5; Tonnes 2031: 6",
        "Supplier: Brix; Region: West; Tonnes 2030: 7; Tonnes 2031: 7",
    ]


@pytest.mark.parametrize("align", ["LEFT", "CENTER"])
@pytest.mark.parametrize("has_short_rules", [False, True])
@pytest.mark.parametrize("name_row", [0, 1])
def test_headings_over_several_columns_without_upright_rules(
    flow, align, has_short_rules, name_row
):
    cells = [["", "Sales", "", "Staff", ""], ["", "2030", "2031", "Full", "Part"]]
    cells[name_row][0] = "Firm"
    rows = [["Arco", "5", "6", "70", "8"], ["Brix", "1,200", "", "3", "4"]]
    style = [("SPAN", (1, 0), (2, 0)), ("SPAN", (3, 0), (4, 0)), ("ALIGN", (1, 0), (-1, -1), align)]
    style += [("LINEBELOW", (0, row), (-1, row), 1, "black") for row in (1, 3)]
    style += [("LINEBELOW", (1, 0), (4, 0), 0.5, "black")] * has_short_rules
    header = ["Firm", "Sales 2030", "Sales 2031", "Staff Full", "Staff Part"]
    assert flow(Table(cells + rows, 60, style=style)) == records(header, rows)


@pytest.mark.parametrize("place", ["TOP", "MIDDLE", "BOTTOM"])
def test_a_merged_cell_between_level_rules(flow, place):
    header, rows = ["Region", "Firm", "Days"], [["West", "Arco", "5"], ["West", "Brix", "7"]]
    rows += [["East", "Cato", "9"], ["East", "Dux", "2"]]
    style = [*RULES["level rules"], ("SPAN", (0, 1), (0, 2)), ("SPAN", (0, 3), (0, 4))]
    style += [("VALIGN", (0, 0), (-1, -1), place)]
    assert flow(Table([header, *rows], style=style)) == records(header, rows)


@pytest.mark.parametrize("rules", ["grid", "level rules", "none"])
@pytest.mark.parametrize("count", [38, 60])
def test_a_table_keeps_its_header_past_a_footer(flow, rules, count):
    def footer(canvas, document):
        canvas.drawString(80, 30, "Price list")
        canvas.drawString(480, 30, f"{document.page}")

    header, rows = ["Firm", "City", "Trade"], [[f"Firm {n}", "Graz", "steel"] for n in range(count)]
    found = flow(Table([header, *rows], style=RULES[rules]), footer=footer)
    assert [line for line in found if line != "Price list 1"] == records(header, rows)


@pytest.mark.parametrize("rules", ["grid", "none"])
def test_another_table_on_the_next_page_keeps_its_own_header(flow, rules):
    first = [["Part", "Price", "Stock"], *([f"P{n}", "1.50", "2"] for n in range(36))]
    second = [["Depot", "Staff", "Vans"], ["Linz", "4", "2"], ["Wels", "9", "3"]]
    one, two = (Table(rows, 70, style=RULES[rules]) for rows in (first, second))
    assert flow(one, PageBreak(), two)[-2:] == records(second[0], second[1:])


def test_a_header_alone_at_the_foot_of_a_page_heads_the_next(flow):
    header, rows = ["Part", "Price", "Stock"], [["Nut", "1", "2"], ["Bolt", "3", "4"]]
    table = Table([header, *rows], style=RULES["grid"])
    assert flow(Spacer(1, 660), table) == records(header, rows)


def test_a_row_that_the_break_cuts_is_whole_however_high_its_rest_stands(canvas, read):
    def row(y, *texts):
        canvas.grid([65, 165, 365, 465], [y + 13, y - 5])
        for x, text in zip((70, 170, 370), texts, strict=True):
            canvas.drawString(x, y, text)

    row(118, "Part", "Kind", "Price")
    row(100, "Nut", "made of stainless", "4.50")
    canvas.showPage()
    row(800, "", "steel", "")
    row(782, "Bolt", "brass", "2.00")
    canvas.drawString(70, 700, "Prices are net.")
    assert lines(read()) == [
        "Part: Nut; Kind: made of stainless steel; Price: 4.50",
        "Part: Bolt; Kind: brass; Price: 2.00",
        "Prices are net.",
    ]


@pytest.mark.parametrize("page_with_text", [0, 1])
def test_a_merged_cell_runs_over_the_break(flow, page_with_text):
    header = ["Region", "Firm", "Days"]
    rows = [["West", name, "5"] for name in ("Arco", "Brix", "Cato", "Dux")] + [
        ["East", "Eon", "1"]
    ]
    cells = [["", *row[1:]] if row[0] == "West" else row for row in rows]
    cells[2 * page_with_text][0] = "West"
    upper = Table([header, *cells[:2]], 70, style=[*RULES["grid"], ("SPAN", (0, 1), (0, 2))])
    lower = Table([header, *cells[2:]], 70, style=[*RULES["grid"], ("SPAN", (0, 1), (0, 2))])
    assert flow(upper, PageBreak(), lower) == records(header, rows)


def test_labels_and_values_in_two_columns(flow):
    rows = [["City", "Graz"], ["Lead time", "12 days"], ["Terms", "Net 30"]]
    assert flow(Table(rows)) == ["City: Graz", "Lead time: 12 days", "Terms: Net 30"]


@pytest.mark.parametrize("is_written_across", [False, True])
def test_prose_in_two_columns_is_no_table(canvas, read, is_written_across):
    words = PROSE.split()
    texts = [" ".join(words[at : at + 6]) for at in range(0, 36, 6)]
    for number in (0, 3, 1, 4, 2, 5) if is_written_across else range(6):
        canvas.drawString(70 + 240 * (number // 3), 700 - 14 * (number % 3), texts[number])
    assert read().text.split() == words[:36]


def test_a_table_in_one_of_two_columns(canvas, read):
    words = PROSE.split() * 2
    texts = [" ".join(words[at : at + 6]) for at in range(0, 66, 6)]
    write(canvas, texts)
    rows = [["Part", "Price", "Stock"], ["Nut", "1", "2"], ["Bolt", "3", "4"]]
    for number, row in enumerate(rows):
        for x, text in zip((320, 400, 470), row, strict=True):
            canvas.drawString(x, 700 - 14 * number, text)
    assert lines(read()) == [" ".join(texts), *records(rows[0], rows[1:])]


def test_lists_code_and_addresses_are_no_tables(canvas, read):
    for number, text in enumerate(["Open the valve", "Wait", "Close it"]):
        canvas.drawString(70, 700 - 14 * number, f"{number + 1}.")
        canvas.drawString(100, 700 - 14 * number, text)
    write(canvas, ["Bill to", "Arco", "Linz"], y=600)
    write(canvas, ["Ship to", "Brix", "Wels"], x=300, y=600)
    canvas.setFont("Courier", 10)
    write(canvas, ["x    = 1     # one", "yy   = 22    # two", "zzz  = 333   # three"], y=500)
    assert read().text.split("\n\n") == [
        "1. Open the valve\n2. Wait\n3. Close it",
        "Bill to\nArco\nLinz",
        "Ship to\nBrix\nWels",
        "x = 1 # one\nyy = 22 # two\nzzz = 333 # three",
    ]


def test_what_differs_in_a_margin_stays_and_repeats_go(canvas, read):
    totals = ["70.00", "70.00", "70.00", "15.50"]
    for number, total in enumerate(totals, start=1):
        write(canvas, [f"Order no. {number}", "Brix Ltd, Linz"], y=815)
        canvas.drawString(70, 500, f"Item {number}")
        write(canvas, [f"Total {total}", f"Page {number} of 4"], y=40)
        canvas.showPage()
    text = read().text
    assert [line[6:] for line in text.splitlines() if line.startswith("Total")] == totals
    assert all(f"Order no. {number}" in text for number in range(1, 5))
    assert (text.count("Brix Ltd"), text.count("Page")) == (1, 0)


def test_a_forms_values_stand_beside_their_labels(canvas, read):
    form, small = canvas.acroForm, {"size": 12}
    canvas.drawString(70, 700, "Name:")
    form.textfield(name="a", value="Brix Ltd", x=120, y=695, width=120, height=18)
    canvas.drawString(300, 700, "Fax")
    form.textfield(name="b", x=330, y=695, width=120, height=18)
    canvas.drawString(70, 660, "Country")
    options = [("Austria", "AT"), ("Chile", "CL")]
    form.choice(name="c", value="CL", options=options, x=70, y=636, width=120, height=18)
    for x, label, is_checked in ((70, "Insured", True), (200, "Fragile", False)):
        form.checkbox(name=label, checked=is_checked, x=x, y=598, **small)
        canvas.drawString(x + 18, 600, label)
    canvas.drawString(70, 560, "Delivery:")
    for x, label in ((140, "Road"), (230, "Rail")):
        form.radio(name="d", value=f"v{x}", selected=label == "Rail", x=x, y=558, **small)
        canvas.drawString(x + 18, 560, label)
    canvas.drawString(70, 520, "Signed at ______________")
    form.textfield(name="e", value="Linz", x=125, y=516, width=90, height=16)
    form.textfield(name="f", tooltip="Clerk", value="Ines", x=300, y=400, width=90, height=16)
    form.textfield(name="g", value="unseen", x=70, y=300, annotationFlags="hidden")
    assert lines(read()) == [
        "Name: Brix Ltd",
        "Fax",
        "Country: Chile",
        "Insured: yes",
        "Fragile: no",
        "Delivery: Rail",
        "Signed at: Linz",
        "Clerk: Ines",
    ]


@pytest.mark.parametrize("is_ruled", [False, True])
def test_fields_in_rows_and_columns_are_a_table(canvas, read, is_ruled):
    rows = [["Part", "Count", "Price"], ["Nut", "4", "1.50"], ["Bolt", "", "2.25"]]
    if is_ruled:
        canvas.grid([65, 165, 265, 365], [715, 695, 675, 655])
    for column, x in enumerate((70, 170, 270)):
        canvas.drawString(x, 700, rows[0][column])
        for y, row in zip((677, 657), rows[1:], strict=True):
            box = {"x": x, "y": y, "width": 90, "height": 16}
            canvas.acroForm.textfield(name=f"{x}-{y}", value=row[column], **box)
    assert lines(read()) == records(rows[0], rows[1:])


def test_check_boxes_after_a_question_and_under_headings(canvas, read):
    def box(x, y, is_checked):
        canvas.acroForm.checkbox(name=f"{x}-{y}", checked=is_checked, x=x, y=y - 2, size=12)

    canvas.drawString(70, 700, "Is it insured?")
    for x, label in ((170, "Yes"), (240, "No")):
        box(x, 700, label == "No")
        canvas.drawString(x + 16, 700, label)
    write(canvas, ["Depot", "Linz", "Wels"], y=600, step=20)
    for x, name in ((200, "Road"), (280, "Rail")):
        canvas.drawString(x, 600, name)
        box(x, 580, name == "Rail")
        box(x, 560, True)
    assert lines(read()) == [
        "Is it insured?: No",
        "Depot: Linz; Road: no; Rail: yes",
        "Depot: Wels; Road: yes; Rail: yes",
    ]


def test_a_rule_over_a_total_makes_no_header_and_no_merge(flow):
    sums = Table([["Net", "10"], ["Tax", "2"], ["Total", "12"]])
    sums.setStyle([("LINEABOVE", (0, 2), (1, 2), 1, "black")])
    rows = [["Part", "Kind", "Price"], ["Nut", "steel", "4"], ["", "Total", "4"]]
    items = Table(rows, style=[("LINEABOVE", (1, 2), (2, 2), 1, "black")])
    assert flow(sums, Spacer(1, 60), items) == [
        "Net: 10",
        "Tax: 2",
        "Total: 12",
        *records(rows[0], rows[1:]),
    ]


def test_values_that_were_written_after_all_labels(canvas, read):
    write(canvas, ["Name:", PROSE[:70], "City: ____________"], step=40)
    canvas.drawString(120, 700, "Brix")
    canvas.drawString(105, 622, "Linz")
    assert lines(read()) == ["Name: Brix", PROSE[:70].strip(), "City: Linz"]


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


@pytest.mark.parametrize("rules", ["none", "level rules"])
def test_a_caption_parts_two_tables(flow, rules):
    rows = [["Risk", "Owner", "Plan"], ["Flood", "Ines", "Dike"], ["Fire", "Omar", "Drill"]]
    more = [["Site", "Town", "Use"], ["Quay", "Linz", "Store"], ["Yard", "Wels", "Park"]]
    one, two = (
        Table(own, 140, style=RULES[rules] + BOLD_HEADER, hAlign="LEFT") for own in (rows, more)
    )
    found = flow(one, Paragraph("<b>Our sites</b>", NORMAL), Spacer(1, 4), two)
    assert found == [*records(rows[0], rows[1:]), "Our sites", *records(more[0], more[1:])]


def test_a_bold_name_without_rules_is_its_rows_group(flow):
    rows = [["Part", "Stock", "Price"], ["Steel"], ["Nut", "4", "1.50"], ["Brass"]]
    style = [("FONTNAME", (0, row), (-1, row), "Helvetica-Bold") for row in (0, 1, 3)]
    assert flow(Table([*rows, ["Nut", "9", "2.50"]], style=style)) == [
        "Part: Nut; Stock: 4; Price: 1.50; Steel",
        "Part: Nut; Stock: 9; Price: 2.50; Brass",
    ]


@pytest.mark.parametrize("rules", ["grid", "none"])
@pytest.mark.parametrize("mark", [("FONTNAME", "Helvetica-Bold"), ("BACKGROUND", "lightgrey")])
def test_labels_in_every_other_column_are_no_header(flow, rules, mark):
    rows = [["Name", "Ines", "Born", "1984"], ["City", "Linz", "Grade", "7"]]
    style = RULES[rules] + [(mark[0], (at, 0), (at, -1), mark[1]) for at in (0, 2)]
    found = flow(Table([*rows, ["Role", "Clerk", "Room", "12"]], 80, style=style))
    assert found[:4] == ["Name: Ines", "Born: 1984", "City: Linz", "Grade: 7"]


def test_boxes_with_a_label_over_each_value(flow):
    rows = [[("Client", "Brix"), ("Order", "4711")], [("Date", "3 May"), ("Weight", "12 kg")]]
    cells = [[Paragraph(f"{a}<br/><b>{b}</b>", NORMAL) for a, b in row] for row in rows]
    found = flow(Table(cells, style=RULES["grid"]))
    assert found == ["Client: Brix", "Order: 4711", "Date: 3 May", "Weight: 12 kg"]


def test_a_bold_invoice_number_is_no_header(flow):
    rows = [["Invoice", "AB-0007"], ["Issued", "4 May"], ["Due", "3 June"]]
    assert flow(Table(rows, style=BOLD_HEADER)) == [": ".join(row) for row in rows]


def test_two_labels_that_were_written_before_their_values(canvas, read):
    write(canvas, ["Customer", "Balance"])
    write(canvas, ["Brix Ltd", "77.00"], x=250)
    assert lines(read()) == ["Customer: Brix Ltd", "Balance: 77.00"]


def test_an_address_does_not_label_the_lines_beside_it(canvas, read):
    left, right = ["14 Quay Road", "Linz", "Austria"], ["Order: 7", "Date: 3 May", "Due: 2 June"]
    for number, row in enumerate(zip(left, right, strict=True)):
        for x, text in zip((70, 350), row, strict=True):
            canvas.drawString(x, 700 - 14 * number, text)
    assert read().text.split("\n\n") == ["\n".join(left), "\n".join(right)]


def test_a_number_that_ends_in_a_space_right_before_the_next_cell(canvas, read):
    rows = [["Part", "Price", "Note"], ["Nut", "1.50", "new"], ["Bolt", "2.25", ""]]
    for number, (part, price, note) in enumerate(rows):
        y = 700 - 14 * number
        canvas.drawString(70, y, part)
        canvas.drawRightString(200 if number else 185, y, f"{price} ")
        canvas.drawString(202, y, note)
    assert lines(read()) == records(rows[0], rows[1:])


def test_a_typed_table_with_a_rule_of_dashes(canvas, read):
    canvas.setFont("Courier", 10)
    write(canvas, ["Part   Qty   Price", "-" * 18, "Nut     10    4.50", "Seal          1.00"])
    assert lines(read())[:2] == ["Part: Nut; Qty: 10; Price: 4.50", "Part: Seal; Price: 1.00"]


def test_fields_over_their_labels_and_after_a_line_number(canvas, read):
    canvas.drawString(70, 700, "Wages . . . . . . . .")
    canvas.drawString(300, 700, "1a")
    canvas.acroForm.textfield(name="a", value="520", x=320, y=696, width=80, height=15)
    canvas.acroForm.textfield(name="b", value="Linz", x=70, y=600, width=150, height=18)
    canvas.drawString(70, 588, "Place")
    assert {"Wages: 520", "Place: Linz"} <= set(lines(read()))


def test_a_large_figure_is_no_heading(canvas, read):
    write(canvas, [PROSE[:60], "Revenue"], step=40)
    canvas.setFont("Helvetica", 24)
    canvas.drawString(70, 630, "$4.2M")
    assert read().text.endswith("Revenue\n\n$4.2M")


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
