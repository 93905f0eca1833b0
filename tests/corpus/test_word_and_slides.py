import io

import docx
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from parl.corpus.formats.slides import read_pptx
from parl.corpus.formats.word import read_docx
from parl.corpus.passages import passages_of

SPACES = nsdecls("w", "m") + ' xmlns:v="urn:schemas-microsoft-com:vml"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def lines(converted):
    return [passage.text for passage in passages_of(converted.text, 400)]


def run(text, font=""):
    return f'<w:r><w:rPr>{font}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def control(content, options=""):
    return f"<w:sdt><w:sdtPr>{options}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def cells(*texts):
    return "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in texts)


def math(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


def step(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def table(*rows):
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"


def word(tmp_path, body, document=None):
    document = document or docx.Document()
    for element in list(parse_xml(f"<w:body {SPACES}>{body}</w:body>")):
        document.element.body.sectPr.addprevious(element)
    document.save(tmp_path / "a.docx")
    return read_docx(tmp_path / "a.docx")


def picture():
    Image.new("L", (9, 9)).save(data := io.BytesIO(), "png")
    return data


UP, DOWN = (f'<w:vertAlign w:val="{way}script"/>' for way in ("super", "sub"))
BOX = "<w:r><w:fldChar><w:ffData><w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>"
LIST = "<w:r><w:fldChar><w:ffData><w:ddList><w:result w:val='1'/><w:listEntry w:val='air'/>"


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (run("3 × 10") + run("-", UP) + run("4", UP) + run(" m"), "3 × 10⁻⁴ m"),
        (run("CO") + run("2", DOWN) + run(" on the 1") + run("st", UP), "CO₂ on the 1st"),
        (run("7") + run("a", UP) + run("8"), "7^a 8"),
        (run("Was") + run("80", "<w:strike/>") + run("65"), "Was 65"),
        (run("8") + run("0", '<w:strike w:val="0"/>') + run(" old", "<w:dstrike/>"), "80"),
        (run("12") + run("secret", "<w:vanish/>") + run("5"), "125"),
        (run("Cost") + run(" 9", '<w:rStyle w:val="Heir"/>'), "Cost"),
        (run("4 ") + '<w:r><w:sym w:font="Symbol" w:char="F057"/></w:r>', "4 Ω"),
        (run("2 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("l"), "2 µl"),
        (run("Paid: ") + '<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "Paid: ✓"),
        (
            step("begin") * 2
            + "".join(step("separate") + run(text) + step("end") for text in ("99", "5")),
            "5",
        ),
        (run("Town:\tGraz\tZip:\t8010"), "Town:\tGraz\nZip:\t8010"),
        (run("Rush:") + BOX + "</w:ffData></w:fldChar></w:r>", "Rush: ☒"),
        (
            run("By:")
            + LIST
            + "<w:listEntry w:val='sea'/></w:ddList></w:ffData></w:fldChar></w:r>",
            "By: sea",
        ),
        (
            run("Town: ") + control(run("Graz")) + control(run("Click"), "<w:showingPlcHdr/>"),
            "Town: Graz",
        ),
        (
            f"{run('Rate')}<m:oMath>{math('1')}<m:f><m:num>{math('a+b')}</m:num><m:den><m:sSup>"
            f"<m:e>{math('c')}</m:e><m:sup>{math('2')}</m:sup></m:sSup></m:den></m:f></m:oMath>",
            "Rate 1 (a+b)/c²",
        ),
    ],
)
def test_a_line_in_word_is_what_a_reader_sees(tmp_path, runs, text):
    document = docx.Document()
    (unseen := document.styles.add_style("Unseen", 2)).font.hidden = True
    document.styles.add_style("Heir", 2).base_style = unseen
    assert word(tmp_path, f"<w:p>{runs}</w:p>", document) == (text, (), ())


def test_words_controls_and_late_rows_keep_cells_under_their_headings(tmp_path):
    rows = [
        f"<w:tr>{cells('Firm', 'Days', 'Price')}</w:tr>",
        f"<w:tr>{cells('Acme')}{control(cells('14'))}{cells('50')}</w:tr>",
        control(
            f"<w:tr>{cells('Borg')}{control(cells('Pick'), '<w:showingPlcHdr/>')}{cells('7')}"
            f"</w:tr>"
        ),
        f"<w:tr><w:trPr><w:gridBefore w:val='2'/></w:trPr>{cells('57')}</w:tr>",
        f"<w:tr><w:trPr><w:del/></w:trPr>{cells('Gone', '1', '2')}</w:tr>",
    ]
    box = f"<v:shape><w:txbxContent>{paragraph('20 boxed')}</w:txbxContent></v:shape>"
    body = f"{control(paragraph('Sum: 9'))}<w:tbl>{''.join(rows)}</w:tbl>"
    body += f"<w:p>{run('Room 10')}<w:r><w:pict>{box}</w:pict></w:r></w:p>"
    assert lines(word(tmp_path, body)) == [
        "Sum: 9",
        "Firm: Acme; Days: 14; Price: 50",
        "Firm: Borg; Price: 7",
        "Price: 57",
        "Room 10",
        "20 boxed",
    ]


def wide(text):
    return f'<w:tc><w:tcPr><w:gridSpan w:val="2"/></w:tcPr>{paragraph(text)}</w:tc>'


HEAD, ACME = cells("Firm", "Days", "Price"), "Firm: Acme; Days: 14; Price: 50"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (  # borders that are slightly out of line
            table(wide("Firm") + cells("Days", "Price"), cells("Acme") + wide("14") + cells("50")),
            [ACME],
        ),
        (
            table(HEAD, cells("Borg", "1", "2")) + "<w:p/>" + table(cells("Acme", "14", "50")),
            ["Firm: Borg; Days: 1; Price: 2", ACME],
        ),
        (
            table(cells("Firm: Acme", "Town: Graz"), cells("Fee: 5", "Tax: 1")),
            ["Firm: Acme", "Town: Graz", "Fee: 5", "Tax: 1"],
        ),
        (
            table(
                HEAD,
                cells("Acme", "14", "50"),
                f"{cells('Borg', '1')}<w:tc>{table(cells('air', '9'))}</w:tc>",
            ),
            [ACME, "Firm: Borg; Days: 1; Price: air 9"],
        ),
    ],
)
def test_words_uneven_parted_and_nested_tables_and_its_forms(tmp_path, body, expected):
    assert lines(word(tmp_path, body)) == expected


def test_a_slide_headed_by_a_text_box_is_not_under_the_last_title(tmp_path):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Acme"
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_textbox(0, 99, 9, 9).text = "Fee: 5"
    shapes.add_textbox(0, 0, 9, 9).text = "Borg"
    deck.save(tmp_path / "a.pptx")
    *_, last = passages_of(read_pptx(tmp_path / "a.pptx").text, 400)
    assert (last.headings, last.text) == (("Borg",), "Fee: 5")


def test_words_notes_margins_and_numbers_are_read_and_the_rest_is_named(tmp_path):
    document = docx.Document()
    section = document.sections[0]
    section.header.paragraphs[0].text, section.footer.paragraphs[0].text = (
        "Order: 77",
        "Bank: Erste",
    )
    section.first_page_header.paragraphs[0].text = "Never shown"
    document.add_heading("Terms", 1)
    clauses = [document.add_paragraph(text, "List Number") for text in ("Pay", "Ship")]
    document.add_comment(clauses[0].runs, "Check")
    document.add_picture(picture(), width=docx.shared.Inches(5))
    note = f'<w:footnote w:id="7">{paragraph("Net of tax.")}</w:footnote>'
    notes = f"<w:footnotes {SPACES}>{note}</w:footnotes>"
    part = Part(
        PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), document.part.package
    )
    document.part.relate_to(part, f"{RELATIONS}/footnotes")
    body = f'<w:p>{run("Fee: 5,400")}<w:r><w:footnoteReference w:id="7"/></w:r></w:p>'
    converted = word(tmp_path, body, document)
    assert lines(converted) == [
        "Order: 77",
        "Bank: Erste",
        "1. Pay",
        "2. Ship",
        "Fee: 5,400 [1]",
        "[1] Net of tax.",
    ]
    assert converted.left_out == ("a picture", "comments")


def test_a_word_table_keeps_its_header_and_a_merge_on_the_next_page(tmp_path):
    table = (document := docx.Document()).add_table(3, 3)
    for at, text in enumerate(["Firm", "Zone", "Days", "Acme", "north", "1", "Borg", "", "2"]):
        table.cell(*divmod(at, 3)).text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    table.cell(2, 0).paragraphs[0].runs[0]._r.insert(
        0, docx.oxml.OxmlElement("w:lastRenderedPageBreak")
    )
    converted = word(tmp_path, "", document)
    second_page = converted.text.split("\n")[converted.page_lines[1] :]
    assert second_page == ["| Firm | Zone | Days |", "| --- | --- | --- |", "| Borg | north | 2 |"]


def test_slides_give_their_charts_data_and_nothing_that_the_audience_misses(tmp_path):
    deck = pptx.Presentation()
    hidden, shown = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in "12")
    hidden.shapes.title.text, shown.shapes.title.text = "Old prices", "Shares"
    hidden._element.set("show", "0")
    line = shown.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, font in [
        ("Area: 10", {}),
        ("3", {"baseline": "30000"}),
        ("99", {"strike": "sngStrike"}),
    ]:
        (own := line.add_run()).text = text
        own.font._element.attrib.update(font)
    shown.shapes.add_textbox(-99, 0, 9, 9).text = "Parked"
    (unseen := shown.shapes.add_textbox(0, 0, 9, 9)).text = "Unseen"
    unseen._element.nvSpPr.cNvPr.set("hidden", "1")
    shares, points = CategoryChartData("0%"), XyChartData()
    shares.categories = ["Acme", "Borg"]
    shares.add_series("2024", [0.25, None])
    shares.add_series("2025", [0.5, 0.1])
    points.add_series("Load").add_data_point(1.5, 3)
    shown.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, shares)
    shown.shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, points)
    shown.shapes.add_picture(picture(), 0, 0, 4 * 10**6)
    deck.save(tmp_path / "a.pptx")
    converted = read_pptx(tmp_path / "a.pptx")
    assert lines(converted) == [
        "Area: 10³",
        "category: Acme; 2024: 25%; 2025: 50%",
        "category: Borg; 2025: 10%",
        "1.5, Load: 3",
    ]
    assert converted.left_out == ("slide 1 is hidden", "slide 2 has a picture")
    assert len(converted.page_lines) == 2
