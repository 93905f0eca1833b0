import pytest
from pdf_files import RULES, lines, records, write
from reportlab.platypus import PageBreak, Spacer, Table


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
