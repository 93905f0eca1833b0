"""What a file's first bytes say of it."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from parl.errors import ParlError

_ADVICE = {
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file; save it as plain xlsx",
    b"\x1f\x8b": "is compressed; unpack it first",
    b"%PDF-": "is a PDF, not a table",
}
_ARCHIVES = {
    "word": "is a Word document, not a table",
    "ppt": "is a PowerPoint file, not a table",
    "content.xml": "is an OpenDocument file; save it as xlsx, CSV or plain text",
}


def kind_of(data: bytes, path: Path) -> Literal["workbook", "parquet", "text"]:
    """A file that holds no table that we read gets advice."""
    for start, advice in _ADVICE.items():
        if data.startswith(start):
            raise ParlError(f"{path} {advice}")
    if data.startswith(b"PK\x03\x04"):
        _refuse_other_archives(data, path)
        return "workbook"
    return "parquet" if data.startswith(b"PAR1") else "text"


def _refuse_other_archives(data: bytes, path: Path) -> None:
    """Word, PowerPoint and OpenDocument files start as a workbook does."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
        if "xl" not in tops:
            advice = (advice for top, advice in _ARCHIVES.items() if top in tops)
            raise ParlError(f"{path} {next(advice, 'is a zip archive; unpack it first')}")
