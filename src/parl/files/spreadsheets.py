"""Tables written as CSV or xlsx, so that a spreadsheet program takes no cell for a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

Rows = Sequence[Sequence[str]]

MOST_CHARS = 32_767  # in a workbook's cell
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+]\d[\d.,]*%?")
# As many digits as a spreadsheet keeps, and no zeros that it would drop.
NUMBER = re.compile(r"-?(?=[\d.]{1,15}\Z)(?:0|[1-9]\d*)(?:\.\d*[1-9])?", re.ASCII)


def csv_bytes(rows: Rows, separator: str = ",") -> bytes:
    """An apostrophe comes before what would be a formula. Excel needs the mark to read UTF-8."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def xlsx_bytes(sheets: Mapping[str, Rows], header: int = 0) -> bytes:
    """Under the row `header`, a plain number becomes one. All else is text."""
    import xlsxwriter

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for at, cell in enumerate(row):
                    if number > header and NUMBER.fullmatch(cell):
                        sheet.write_number(number, at, float(cell))
                    elif cell:
                        sheet.write_string(number, at, cell, bold if number == header else None)
            sheet.freeze_panes(header + 1, 0)
            sheet.autofit(400)
    return data.getvalue()


def inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell
