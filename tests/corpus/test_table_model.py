"""One random table, written in each format, is read as the same cells."""

import random
from html import escape
from typing import NamedTuple

import docx
import openpyxl
import pptx
import pytest
from reportlab.platypus import SimpleDocTemplate, Table

from parl.corpus.formats.__main__ import convert
from parl.corpus.formats.markdown import Writer
from parl.corpus.formats.tables import Grid, Merge
from parl.corpus.passages import passages_of


class Box(NamedTuple):
    text: str
    top: int
    left: int
    bottom: int
    right: int


def random_table(seed):
    """Its boxes, and each row's cells under their full headings."""
    chance = random.Random(seed)
    widths = [chance.randint(2, 3), *(chance.randint(1, 2) for _ in range(chance.randint(0, 2)))]
    chance.shuffle(widths)
    names, boxes = [], []
    for group, width in zip(["Site", "Sales", "Staff", "Area"], [1, *widths], strict=False):
        at, parts = len(names), chance.sample(["2019", "2020", "east", "west", "Q1"], width)
        boxes.append(Box(group, 1, at, 1 + (width == 1), at + width - 1))
        boxes += (Box(part, 2, at + n, 2, at + n) for n, part in enumerate(parts) if width > 1)
        names += [f"{group} {part}" if width > 1 else group for part in parts]
    boxes.append(Box("Yearly figures", 0, 0, 0, len(names) - 1))
    cells, end = {}, chance.randint(5, 9)
    for row in range(3, end):
        for column in (column for column in range(len(names)) if (row, column) not in cells):
            bottom, right = min(row + chance.choice([0, 0, 0, 1, 2]), end - 1), column
            if 0 < column < len(names) - 1 and (row, column + 1) not in cells:
                right += chance.random() < 0.2
            text = chance.choice([str(chance.randint(1, 999)), f"w{row}{column}", "a|b", "<x>"])
            if column == 0:
                text, bottom = f"Site{row}", row
            boxes.append(Box(text, row, column, bottom, right))
            cells |= {
                (r, c): text for r in range(row, bottom + 1) for c in range(column, right + 1)
            }
    rows = [[(name, cells[row, at]) for at, name in enumerate(names)] for row in range(3, end)]
    return boxes, (end, len(names)), rows


def merged(table, boxes):
    for box in boxes:
        if box[1:3] != box[3:]:
            table.cell(*box[1:3]).merge(table.cell(*box[3:]))
        table.cell(*box[1:3]).text = box.text


def write_docx(path, boxes, size):
    merged((document := docx.Document()).add_table(*size), boxes)
    document.save(path)


def write_pptx(path, boxes, size):
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6])
    merged(slide.shapes.add_table(*size, 0, 0, 10**6, 10**6).table, boxes)
    deck.save(path)


def write_xlsx(path, boxes, size):
    sheet = (book := openpyxl.Workbook()).active
    for text, top, left, bottom, right in boxes:
        sheet.cell(top + 2, left + 2, int(text) if text.isdigit() else text)
        sheet.merge_cells(None, top + 2, left + 2, bottom + 2, right + 2)
    book.save(path)


def write_html(path, boxes, size):
    rows = ["<tr>"] * size[0]
    for text, top, left, bottom, right in sorted(boxes, key=lambda box: box.left):
        rows[top] += f"<td rowspan={bottom - top + 1} colspan={right - left + 1}>{escape(text)}"
    path.write_text(f"<table>{''.join(rows)}</table>")


def write_pdf(path, boxes, size):
    rows, style = (
        [[""] * size[1] for _ in range(size[0])],
        [("GRID", (0, 0), (-1, -1), 0.5, "black")],
    )
    for text, top, left, bottom, right in boxes:
        rows[top][left] = text
        style.append(("SPAN", (left, top), (right, bottom)))
    SimpleDocTemplate(str(path)).build([Table(rows, 50, 20, style=style)])


@pytest.mark.parametrize("write", [write_docx, write_pptx, write_xlsx, write_html, write_pdf])
def test_a_table_with_merges_a_title_and_two_header_rows_reads_alike(tmp_path, write):
    path = tmp_path / write.__name__.replace("_", ".")
    for seed in range(20):
        boxes, size, rows = random_table(seed)
        write(path, boxes, size)
        title, *read = passages_of(convert(path)["text"], 2000)
        assert (title.text, [list(row.cells) for row in read]) == ("Yearly figures", rows), seed


def span(top, left, down=1, across=1):
    return Merge(range(top, top + down), range(left, left + across))


@pytest.mark.parametrize(
    ("rows", "merges", "marked", "lines"),
    [
        (  # three levels, under blanks that are not merged
            "|Sales||| / |North||South| / Firm|H1|H2|H1|H2 / Acme|1|2|3|4",
            [span(0, 1, across=4), span(1, 1, across=2), span(1, 3, across=2)],
            [],
            [
                "Firm: Acme; Sales North H1: 1; Sales North H2: 2; Sales South H1: 3; Sales "
                "South H2: 4"
            ],
        ),
        (  # units under their headings
            "Firm|Mass|Size / |kg|mm / Acme|1|2 / Borg|3|4",
            [span(0, 0, down=2)],
            [],
            ["Firm: Acme; Mass kg: 1; Size mm: 2", "Firm: Borg; Mass kg: 3; Size mm: 4"],
        ),
        ("|Air|Sea / Acme|x| / Borg||x", [], [], ["Acme; Air: x", "Borg; Sea: x"]),
        (  # a column without a name does not make the header a title
            "Firm|Town||Days / Acme|Graz|a|Open / Borg|Pune|b|2",
            [],
            [],
            ["Firm: Acme; Town: Graz; a; Days: Open", "Firm: Borg; Town: Pune; b; Days: 2"],
        ),
        (  # one heading over two cells has no second row
            "Name||Age / Ann|Lee|31 / Bo|Wu|40",
            [span(0, 0, across=2)],
            [],
            ["Name: Ann; Name: Lee; Age: 31", "Name: Bo; Name: Wu; Age: 40"],
        ),
        (  # a bold total is no header, and its name is no value
            "Part|Count|Sum / Total||9 / A|1|9",
            [span(1, 0, across=2)],
            [0, 1],
            ["Part: Total; Sum: 9", "Part: A; Count: 1; Sum: 9"],
        ),
        (
            "Site|Staff|Area / Europe / Graz|1|2 / Asia / Pune|3|4 / Source: a survey",
            [span(row, 0, across=3) for row in (1, 3, 5)],
            [],
            [
                "Site: Graz; Staff: 1; Area: 2; Europe",
                "Site: Pune; Staff: 3; Area: 4; Asia",
                "Source: a survey",
            ],
        ),
        (
            "Name:|Acme|City:|Graz / Phone:||Fax:|12",
            [],
            [],
            ["Name: Acme", "City: Graz", "Phone", "Fax: 12"],
        ),
        (  # labels and values, on a grid with more columns than any row has cells
            "City||Graz / Phone|12|",
            [span(0, 0, across=2), span(1, 1, across=2)],
            [],
            ["City: Graz", "Phone: 12"],
        ),
        (
            "Part|Count|Sum / A|1|2 / Part|Count|Sum / B|3|4",
            [],
            [],
            ["Part: A; Count: 1; Sum: 2", "Part: B; Count: 3; Sum: 4"],
        ),
    ],
)
def test_each_value_stands_under_its_full_heading(rows, merges, marked, lines):
    writer = Writer()
    writer.table(Grid([row.split("|") for row in rows.split(" / ")], merges, set(marked)))
    assert [passage.text for passage in passages_of(writer.finish().text, 400)] == lines


def test_a_group_holds_on_the_next_page_but_not_for_the_total():
    writer, head = Writer(), ["Site", "Staff", "Area"]
    writer.table(Grid([head, ["Asia:"], ["Pune", "3", "4"]], [span(1, 0, across=3)]))
    writer.table(Grid([head, ["Goa", "1", "2"], ["Total", "4", "6"]]), may_continue=True)
    assert [passage.text for passage in passages_of(writer.finish().text, 400)] == [
        "Site: Pune; Staff: 3; Area: 4; Asia",
        "Site: Goa; Staff: 1; Area: 2; Asia",
        "Site: Total; Staff: 4; Area: 6",
    ]
