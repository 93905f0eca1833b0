import pytest
from pdf_files import lines
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate

from parl.corpus.formats.pdf import read_pdf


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
