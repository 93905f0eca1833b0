"""A CSV or TSV file, in which every cell that is not edited keeps its bytes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from parl.errors import ParlError
from parl.files.grid import refuse_shifted_rows
from parl.files.separators import separator_of
from parl.files.sheets.page import Edits, Page
from parl.files.spreadsheets import inert
from parl.files.text import encoding_of

_LINE_END = re.compile(r"\r*\n|\r|\Z")
_QUOTED = r' *"(?:[^"]++|"")*+" *'


@dataclass
class _Row:
    line: int
    cells: list[str]  # as they are written
    end: str


class Delimited:
    def __init__(self, data: bytes, path: Path, separator: str = "") -> None:
        self._encoding = encoding_of(data)
        whole = data.decode(self._encoding)
        text, self._path = whole.lstrip("\ufeff"), path
        self._has_mark, self._is_ascii = text != whole, whole.isascii()
        self.separator = separator or separator_of(text, path)
        self._rows = list(_rows_of(text, self.separator))
        for row in self._rows if self.separator != "\t" else ():  # plain TSV has no quoting
            if any(cell.lstrip().startswith('"') and _value(cell) == cell for cell in row.cells):
                raise ParlError(f"{path}, line {row.line}: a quoted cell is not closed properly")
        self.pages = [Page.of([*map(_value, row.cells)] for row in self._rows)]

    def check_widths(self, header: list[int], body: list[int]) -> None:
        rows = (self._rows[number] for number in body)
        widths = [(f"{self._path}, line {row.line}", len(row.cells)) for row in rows]
        refuse_shifted_rows(widths, max(len(self._rows[number].cells) for number in header))

    def edited(self, edits: Edits) -> bytes:
        rows = [list(row.cells) for row in self._rows]
        for (number, at), edit in edits.items():
            if edit.text is not None:
                rows[number] += [""] * (at + 1 - len(rows[number]))
                rows[number][at] = self._written(inert(edit.text))
        pairs = zip(rows, self._rows, strict=True)
        text = "".join(self.separator.join(cells) + row.end for cells, row in pairs)
        # Without the mark, Excel would misread the first accents that the file gets.
        has_mark = self._has_mark or (self._is_ascii and not text.isascii())
        return ("\ufeff" * has_mark + text).encode(self._encoding, errors="replace")

    def _written(self, text: str) -> str:
        is_plain = not re.search(rf'["\r\n{re.escape(self.separator)}]', text)
        return text if is_plain else '"{}"'.format(text.replace('"', '""'))


def _rows_of(text: str, separator: str) -> Iterator[_Row]:
    """The module `csv` does not say how a cell was written."""
    ends = rf"{re.escape(separator)}\r\n"
    cell = re.compile(rf"{_QUOTED}(?![^{ends}])|[^{ends}]*")
    at, line = 0, 1
    while at < len(text):
        cells = []
        while found := cell.match(text, at):
            cells.append(found[0])
            if end := _LINE_END.match(text, found.end()):
                yield _Row(line, cells, end[0])
                at, line = end.end(), line + 1 + "".join(cells).count("\n")
                break
            at = found.end() + 1


def _value(cell: str) -> str:
    is_quoted = '"' in cell and re.fullmatch(_QUOTED, cell)
    return cell.strip(" ")[1:-1].replace('""', '"') if is_quoted else cell
