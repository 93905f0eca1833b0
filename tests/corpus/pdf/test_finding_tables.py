import random

import pytest
from pdf_files import BOLD_HEADER, NORMAL, PROSE, RULES, lines, records, write
from reportlab.platypus import Paragraph, Spacer, Table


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
