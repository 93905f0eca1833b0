"""PDF, HTML and office files as Markdown, with their titles, headings, tables and pages."""

MAX_MEMORY_MIB, MAX_SECONDS = 2048, 1200
TOO_DEMANDING = f"takes over {MAX_MEMORY_MIB} MiB of memory or {MAX_SECONDS} seconds to read"
# By suffix, a module of this package and its function.
READERS = {
    ".pdf": ("pdf", "read_pdf"),
    ".docx": ("office", "read_docx"),
    ".pptx": ("office", "read_pptx"),
    **dict.fromkeys([".xlsx", ".xlsm"], ("office", "read_xlsx")),
    **dict.fromkeys([".csv", ".tsv"], ("office", "read_delimited")),
    **dict.fromkeys([".html", ".htm", ".xhtml"], ("html", "read_html")),
}
