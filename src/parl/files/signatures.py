"""What a file's first bytes say of it."""

from pathlib import Path

from parl.errors import ParlError

WORKBOOK = b"PK\x03\x04"
PARQUET = b"PAR1"
_ADVICE = {
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file; save it as plain xlsx",
    b"\x1f\x8b": "is compressed; unpack it first",
}


def refuse_unreadable(data: bytes, path: Path) -> None:
    for start, advice in _ADVICE.items():
        if data.startswith(start):
            raise ParlError(f"{path} {advice}")
