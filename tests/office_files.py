"""One supplier's sheet, in every format that a corpus may hold."""

import docx
import openpyxl
import pptx
from docx.oxml import OxmlElement
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

PRICES = [["part", "price", "stock"], ["A1", "3.50", "12"], ["B|2", "4", "9"]]
REMARK = "# 1 in <valves> & pumps"


def write_pdf(path, name="Acme", city="Graz", days="12 days", prices=PRICES):
    styles, ruled = getSampleStyleSheet(), [("GRID", (0, 0), (-1, -1), 0.5, "black")]
    remark = REMARK.replace("&", "&amp;").replace("<", "&lt;")

    def footer(canvas, document):
        canvas.drawString(80, 20, f"Confidential, page {document.page}")

    flow = [Paragraph(name, styles["Title"]), Paragraph(remark, styles["Normal"])]
    flow += [Paragraph("Terms", styles["Heading2"])]
    flow += [Table([["City", city], ["Lead time", days]], style=ruled), PageBreak()]
    flow += [Paragraph("Prices", styles["Heading2"]), Table(prices, style=ruled)]
    SimpleDocTemplate(str(path)).build(flow, onFirstPage=lambda *_: None, onLaterPages=footer)


def write_html(path, name="Acme", city="Graz", days="12 days"):
    cells = "".join(f"<tr><td>{'<td>'.join(row)}" for row in PRICES)
    path.write_bytes(
        f"""<meta charset="windows-1252"><title>Suppliers</title><script>let secret</script>
        <nav>Home</nav><h1>{name}</h1><p># 1 in &lt;<b>valves</b>&gt;\n&amp; pumps</p><h2>Terms</h2>
        <dl><dt>City<dd><a href="/x">{city}</a></dl><table><tr><th>Lead time:<td>{days}</table>
        <h2>Prices</h2><table>{cells}</table>""".encode("cp1252")
    )


def write_docx(path, name="Acme", city="Graz", days="12 days"):
    document = docx.Document()
    document.add_heading(name, 0)
    document.add_paragraph(REMARK)
    for title, rows in {"Terms": [["City", city], ["Lead time", days]], "Prices": PRICES}.items():
        heading = document.add_heading(title, 1)
        if title == "Prices":  # as Word records the pages that it laid out
            heading.runs[0]._r.insert(0, OxmlElement("w:lastRenderedPageBreak"))
        fill(document.add_table(len(rows), len(rows[0])), rows)
    document.save(path)


def write_pptx(path, name="Acme", city="Graz", days="12 days"):
    deck = pptx.Presentation()
    cover, terms, prices = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (0, 1, 5))
    for slide, title in ((cover, name), (terms, "Terms"), (prices, "Prices")):
        slide.shapes.title.text = title
    cover.placeholders[1].text = REMARK
    terms.placeholders[1].text = f"City: {city}"
    terms.notes_slide.notes_text_frame.text = f"Lead time: {days}"
    fill(prices.shapes.add_table(3, 3, 0, 0, 10**6, 10**6).table, PRICES)
    deck.save(path)


def write_xlsx(path, name="Acme", city="Graz", days="12 days"):
    book = openpyxl.Workbook()
    terms, prices = book.active, book.create_sheet("Prices")
    terms.title = "Terms"
    for row in ([REMARK], [], ["City:", city], ["Lead time:", days]):
        terms.append(row)
    for row in (PRICES[0], ["A1", 3.5, 12], ["B|2", 4, 9]):
        prices.append(row)
    prices["B2"].number_format = "0.00"
    book.create_sheet("Old").append(["City", "Hidden"])
    book["Old"].sheet_state = "hidden"
    book.save(path)


def fill(table, rows):
    for number, row in enumerate(rows):
        for at, text in enumerate(row):
            table.cell(number, at).text = text


WRITERS = {
    "pdf": write_pdf,
    "html": write_html,
    "docx": write_docx,
    "pptx": write_pptx,
    "xlsx": write_xlsx,
}
SUPPLIERS = {
    f"{start}{end}": (f"{end.title()}ville", f"{number + 2} days")
    for number, (start, end) in enumerate(
        (start, end) for start in ("Ac", "Bor", "Cor") for end in ("me", "vo", "lin", "ta", "rix")
    )
}


def write_suppliers(folder):
    """Fifteen, three in each format."""
    folder.mkdir()
    for number, (name, facts) in enumerate(SUPPLIERS.items()):
        suffix = list(WRITERS)[number % len(WRITERS)]
        WRITERS[suffix](folder / f"{name}.{suffix}", name, *facts)
    return folder
