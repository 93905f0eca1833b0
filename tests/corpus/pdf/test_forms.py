import pytest
from pdf_files import BOLD_HEADER, NORMAL, PROSE, RULES, lines, records, write
from reportlab.platypus import Paragraph, Table


def test_labels_and_values_in_two_columns(flow):
    rows = [["City", "Graz"], ["Lead time", "12 days"], ["Terms", "Net 30"]]
    assert flow(Table(rows)) == ["City: Graz", "Lead time: 12 days", "Terms: Net 30"]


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


def test_values_that_were_written_after_all_labels(canvas, read):
    write(canvas, ["Name:", PROSE[:70], "City: ____________"], step=40)
    canvas.drawString(120, 700, "Brix")
    canvas.drawString(105, 622, "Linz")
    assert lines(read()) == ["Name: Brix", PROSE[:70].strip(), "City: Linz"]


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


def test_fields_over_their_labels_and_after_a_line_number(canvas, read):
    canvas.drawString(70, 700, "Wages . . . . . . . .")
    canvas.drawString(300, 700, "1a")
    canvas.acroForm.textfield(name="a", value="520", x=320, y=696, width=80, height=15)
    canvas.acroForm.textfield(name="b", value="Linz", x=70, y=600, width=150, height=18)
    canvas.drawString(70, 588, "Place")
    assert {"Wages: 520", "Place: Linz"} <= set(lines(read()))
