"""Text files, and values as text."""

import codecs
import datetime
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from parl.errors import ParlError

MAX_FILE_MIB = 1024
_MARKED = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Spelled(str):
    """A number or a date as plain text, with the spelling that its file shows."""

    shown: str

    def __new__(cls, plain: str, shown: str = "") -> Self:
        text = super().__new__(cls, plain)
        text.shown = shown or plain
        return text


def read_bytes(path: Path, max_mib: int = MAX_FILE_MIB) -> bytes:
    limit = max_mib << 20
    try:
        # A pipe has no size, so it is measured by reading.
        size = path.stat().st_size
        if size <= limit:
            with path.open("rb") as file:
                data = file.read() if size else file.read(limit + 1)
            if len(data) <= limit:
                return data
    except OSError as error:
        raise ParlError(f"cannot read {path}: {error.strerror}") from None
    raise ParlError(f"{path} is over {max_mib} MiB, the most that is read")


def encoding_of(start: bytes) -> str:
    """UTF-8, or UTF-16 with a byte order mark. Other encodings cannot be told apart."""
    return _MARKED.get(start[:2], "utf-8")


def decode(data: bytes, path: Path) -> str:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParlError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ParlError(f"{path} is not UTF-8 text; save it as UTF-8")
    # Files that were joined end to end have a mark at the start of each.
    return re.sub("(?<!\r)\r++\n|\r", "\n", text).replace("\n\ufeff", "\n").lstrip("\ufeff")


def read_text(path: Path, max_mib: int = MAX_FILE_MIB) -> str:
    return decode(read_bytes(path, max_mib), path)


def as_text(value: Any) -> str:
    """A cell as a person would type it, so that every format gives the same text."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, Spelled):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{Decimal(str(value)).normalize():f}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip().encode(errors="replace").decode()
