"""What the tests of PDF files draw with, and how they read the result."""

from reportlab.lib.styles import getSampleStyleSheet

from parl.corpus.formats.pdf import read_pdf
from parl.corpus.passages import passages_of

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
