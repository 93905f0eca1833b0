"""An answer's table and its sources as a file: CSV, xlsx or JSON."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Self

from parl.ask.answering import Answer
from parl.ask.batch import is_whole, why_unfinished
from parl.cells import Cell, Source, Support, WhyEmpty
from parl.errors import ParlError
from parl.files import atomic
from parl.files.spreadsheets import csv_bytes, xlsx_bytes
from parl.tasks.scoring.markdown import WrittenTable

SUFFIXES = (".csv", ".xlsx", ".json")
SOURCE_COLUMNS = [
    *("row", "column", "value", "support", "document", "page", "heading", "passage", "line"),
    *("words", "type", "normalised", "unit", "confidence", "worker", "why empty"),
]


@dataclass(frozen=True)
class Result:
    table: WrittenTable
    cells: Sequence[Cell]

    @classmethod
    def of(cls, answer: Answer) -> Self:
        """An answer that is no table is a row beside its question."""
        return cls(answer.table, answer.cells) if answer.table else cls.of_questions([answer])

    @classmethod
    def of_questions(cls, answers: Sequence[Answer], ids: Sequence[str] = ()) -> Self:
        """A row for each question. Its cells are named after its id, or else after itself."""
        rows, cells = [], []
        for number, answer in enumerate(answers):
            question = answer.transcript.prompt
            text = answer.text_with_notice
            if not is_whole(answer):
                text = f"Not finished ({why_unfinished(answer) or 'a reply is missing'}).\n\n{text}"
            rows.append([*ids[number : number + 1], question, text.strip()])
            for cell in answer.cells:
                row = " / ".join(filter(None, [rows[-1][0], cell.row]))
                cells.append(replace(cell, row=row, column=cell.column or "answer"))
        return cls(WrittenTable(["id"] * bool(ids) + ["question", "answer"], rows), cells)

    def write(self, path: Path) -> None:
        write_output(path, self.encoded(path.suffix.lower()))

    def encoded(self, suffix: str, notes: Sequence[str] = ()) -> bytes:
        """In a workbook, any `notes` get a sheet of their own."""
        if suffix == ".csv":
            return csv_bytes(self._with_source_columns())
        if suffix == ".xlsx":
            sources = [SOURCE_COLUMNS, *map(source_row, self.cells)]
            sheets = {"Answer": self._with_source_columns(), "Sources": sources}
            about = {"Notes": [["notes"], *([note] for note in notes)]} if notes else {}
            return xlsx_bytes(sheets | about)
        return json.dumps(asdict(self), indent=2).encode()

    def _with_source_columns(self) -> list[list[str]]:
        """After the table's own columns, one for the source of each that has any."""
        notes = {(cell.row, cell.column, cell.value): citation_of(cell) for cell in self.cells}
        columns, rows = self.table.columns, self.table.rows
        noted = [
            [notes.get((row[0], *cell), "") for cell in zip(columns, row, strict=True)]
            for row in rows
        ]
        kept = [at for at in range(len(columns)) if any(row[at] for row in noted)]
        taken, titles = set(map(str.casefold, columns)), (f"{columns[at]} source" for at in kept)
        header = [*columns, *(title + " (parl)" * (title.casefold() in taken) for title in titles)]
        pairs = zip(rows, noted, strict=True)
        return [header, *([*row, *(own[at] for at in kept)] for row, own in pairs)]


def check_destination(path: Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes:
        raise ParlError(f"--out must end in {', '.join(suffixes)}, and {path.name} does not")
    if path.is_dir():
        raise ParlError(f"{path} is a folder; choose another --out")


def check_unlocked(path: Path) -> None:
    with _unless_locked(path):
        path.open("r+b").close()


def write_output(path: Path, data: bytes, original: Path | None = None) -> None:
    """It is no more open to others than the file that it replaces, or else than its `original`."""
    with atomic.writing(path), _unless_locked(path), atomic.new_file(path.resolve()) as file:
        new = Path(file.name)
        with suppress(OSError):  # some file systems have no modes
            if path.exists():
                shutil.copymode(path, new)
            elif original:
                new.chmod(new.stat().st_mode & (original.stat().st_mode | 0o600))
        file.write(data)


def digest_of(path: Path) -> str:
    """Empty for a file that is not there."""
    with _unless_locked(path):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else ""


@contextmanager
def _unless_locked(path: Path) -> Iterator[None]:
    """Windows refuses to change a file that a program has open, as it does a read-only one."""
    try:
        yield
    except PermissionError:
        if not path.exists():
            raise
        raise ParlError(
            f"{path} is open in another program, such as Excel, or is read-only; close it and run "
            "the command again with --resume. It is unchanged, and the answers so far are kept"
        ) from None


def citation_of(cell: Cell) -> str:
    if cell.is_checked:
        return f"{cell.support}: {cell.source.place}" if cell.source else cell.support
    if cell.why_empty:
        is_held_back = cell.source and cell.why_empty is WhyEmpty.DOUBTFUL
        return (
            f"{cell.reason} ({cell.source.place})" if cell.source and is_held_back else cell.reason
        )
    if cell.source and cell.is_marked:
        return f"unsupported: {cell.source.place} may be about something else"
    return cell.source.place if cell.source else "unsupported" * (cell.support is not Support.EMPTY)


def source_row(cell: Cell) -> list[str]:
    source = astuple(cell.source or Source("", None, "", ""))
    plain = "; ".join(cell.normalised) if isinstance(cell.normalised, list) else cell.normalised
    typed = cell.words, cell.worker and cell.type, plain, cell.unit, cell.confidence, cell.worker
    values = cell.row, cell.column, cell.value, cell.support, *source, *typed, cell.reason
    return ["" if value is None else str(value) for value in values]
