"""Rows of figures in a CSV file."""

import csv
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl.errors import UsageError


class CSVLogger:
    """A log of figures in a CSV file, one row at a time. Threads may share it.

    Args:
        output_file: The file, which starts empty even if it exists.

    Example:
        >>> from pathlib import Path
        >>> from parl.utils import CSVLogger
        >>> CSVLogger("returns.csv").log_dict({"step": 1, "return": 9.5})
        >>> Path("returns.csv").read_text().splitlines()
        ['step,return', '1,9.5']
    """

    def __init__(self, output_file: str | os.PathLike[str]) -> None:
        self._path = Path(output_file).resolve()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(b"")
        self._columns: list[str] = []
        self._lock = threading.Lock()

    def log_dict(self, result: Mapping[str, Any]) -> None:
        """Append a row. The first row's keys are the columns, and later rows need the same keys."""
        with self._lock, self._path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            if not self._columns:
                self._columns = list(result)
                writer.writerow(map(_cell, self._columns))
            if set(result) != set(self._columns):
                raise UsageError(f"the row has {list(result)}, but the file has {self._columns}")
            writer.writerow(_cell(result[column]) for column in self._columns)

    def flush(self) -> None:
        """Do nothing: each row is written at once, so there is nothing to flush or close."""

    close = flush


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not (isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))):
        return value
    with suppress(ValueError):
        float(value)
        return value
    return f"'{value}"
