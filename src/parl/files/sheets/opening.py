"""A file of any format that holds a table, as pages. The content decides, not the name."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl.files.records import is_json, read_records
from parl.files.sheet_layout import Area
from parl.files.sheets.delimited import Delimited
from parl.files.sheets.page import Page
from parl.files.sheets.workbook import Workbook
from parl.files.signatures import kind_of
from parl.files.text import as_text, decode, read_bytes


class Records:
    """Rows with named fields, which have no layout to keep."""

    def __init__(self, rows: list[list[Any]], header: int = 0) -> None:
        page = Page.of([*map(_text, row)] for row in rows)
        page.declared.append((Area(range(header, len(rows)), range(len(rows[header]))), 0))
        self.pages = [page]


Book = Workbook | Delimited | Records


def open_book(path: Path) -> Book:
    data = b"" if path.is_dir() else read_bytes(path)
    kind = kind_of(data, path)
    if kind == "workbook":
        return Workbook(data, path)
    if kind == "text" and not path.is_dir():
        if not is_json(text := decode(data, path), path):
            return Delimited(data, path)
        with suppress(ValueError, TypeError, RecursionError):
            match json.loads(text):  # an earlier output
                case {"table": {"columns": [*columns], "rows": [*rows]}} as result:
                    above = result.get("above", [])
                    return Records([*above, columns, *rows], len(above))
    records = [record.values for record in read_records(path, [])]
    columns = list(dict.fromkeys(name for record in records for name in record))
    return Records([columns, *([record.get(name) for name in columns] for record in records)])


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return value if isinstance(value, str) else as_text(value)
