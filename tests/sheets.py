"""Labelled documents, and `parl run --fill` over them without any model."""

import csv
from pathlib import Path

import openpyxl

DOCUMENTS = {
    "lumen.md": "# Lumen\n\nTown: Bern\nLead time: 12 days\nCode: 00731\nPrice: 4.50\n",
    "nadir.md": "# Nadir\n\nTown: Zürich\nLead time: 5 days\nCode: =1+1\nPrice: 7\n",
}


def write_documents(**changes):
    Path("documents").mkdir(exist_ok=True)
    for name, text in (DOCUMENTS | {f"{name}.md": text for name, text in changes.items()}).items():
        Path("documents", name).write_text(text, encoding="utf-8")


def fill(parl, sheet, out, *more):
    if not Path("documents").exists():
        write_documents()
    options = "--from=builtin:reader", "--corpus=documents", "--set=worker.span.kind=lookup"
    return parl("run", f"--fill={sheet}", f"--out={out}", *options, *more)


def workbook(*rows, merges=(), **others):
    book = openpyxl.Workbook()
    book.active.title = "Firms"
    for title, own in {"Firms": rows, **others}.items():
        sheet = book[title] if title in book else book.create_sheet(title)
        for row in own:
            sheet.append([value if value != "" else None for value in row])
    for merge in merges:
        book.active.merge_cells(merge)
    return book


def values_of(path, title=None):
    book = openpyxl.load_workbook(path)
    sheet = book[title] if title else book.worksheets[0]
    return [["" if value is None else value for value in row] for row in sheet.values]


def rows_of(path, separator=","):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))
