"""A table of the page as a file: with its sources, or as the sheet that `parl adapt` reads."""

from typing import Literal

from parl.ask.results import Result
from parl.cells import NOT_CHECKED, Cell, FilledTable
from parl.files.spreadsheets import xlsx_bytes
from parl.tasks.scoring.markdown import WrittenTable

Format = Literal["xlsx", "csv", "examples"]


def encoded(table: FilledTable, format: Format) -> bytes:
    header, *rows = table.lines
    if format == "examples":
        pairs = zip(table.names, table.rows, strict=True)
        examples = [[name, *map(_example, cells)] for name, cells in pairs]
        return xlsx_bytes({"Examples": [header, *examples]})
    return Result(WrittenTable(header, rows), table.cells).encoded(f".{format}", table.notes)


def _example(cell: Cell) -> str:
    """A blank would teach that the document states nothing."""
    return cell.value if cell.is_checked else NOT_CHECKED
