"""PDF, HTML and office files as Markdown, with their titles, headings, tables and pages."""

from functools import cache
from importlib.util import find_spec

from parl.corpus.cache import code_version

MAX_MEMORY_MIB, MAX_SECONDS = 2048, 1200
TOO_DEMANDING = f"takes over {MAX_MEMORY_MIB} MiB of memory or {MAX_SECONDS} seconds to read"
# By suffix, a module of this package and its function.
READERS = {
    ".pdf": ("pdf", "read_pdf"),
    **dict.fromkeys([".docx", ".docm"], ("word", "read_docx")),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx"], ("slides", "read_pptx")),
    **dict.fromkeys([".xlsx", ".xlsm"], ("sheets", "read_xlsx")),
    **dict.fromkeys([".csv", ".tsv"], ("sheets", "read_delimited")),
    **dict.fromkeys([".html", ".htm", ".xhtml"], ("html", "read_html")),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".tif", ".tiff"], ("ocr", "read_picture")),
}


@cache
def version() -> str:
    """Changes whenever a file might be converted differently."""
    return code_version("corpus/formats", "files") + "-ocr" * (find_spec("rapidocr") is not None)
