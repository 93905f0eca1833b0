"""Records from a file of any format that we read. The content decides, not the name."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from parl.errors import ParlError
from parl.files.delimited import read_delimited
from parl.files.json_records import as_record, read_json
from parl.files.record import Needed, Record
from parl.files.signatures import kind_of
from parl.files.text import MAX_FILE_MIB, decode, read_bytes
from parl.files.workbook import read_workbook

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_records(path: Path, needed: Needed) -> list[Record]:
    """`needed` tells a table's header from its titles. Records may still lack those columns."""
    records = _read_saved_dataset(path) if path.is_dir() else _read_file(path, needed)
    if not records:
        raise ParlError(f"{path} has no records")
    return records


def given_records(rows: Iterable[Any], name: str) -> list[Record]:
    """From mappings in memory, such as a list of dicts or a Hugging Face `Dataset`."""
    if isinstance(rows, Mapping | str) or not isinstance(rows, Iterable):
        raise ParlError(f"{name} must be a list of dicts or one split of a dataset")
    records = [
        as_record(f"{name}, record {n}", dict(row) if isinstance(row, Mapping) else row)
        for n, row in enumerate(rows, start=1)
    ]
    if not records:
        raise ParlError(f"{name} has no records")
    return records


def _read_file(path: Path, needed: Needed) -> list[Record]:
    data = read_bytes(path)
    kind = kind_of(data, path)
    if kind == "workbook":
        return read_workbook(data, path, needed)
    if kind == "parquet":
        return given_records(_parquet_rows(data, path), str(path))
    text = decode(data, path)
    read = read_json if is_json(text, path) or not text.strip() else read_delimited
    return read(text, path, needed)


def is_json(text: str, path: Path) -> bool:
    return text.lstrip().startswith(("{", "[{", "[\n")) or path.suffix.lower() in _JSON_SUFFIXES


def _parquet_rows(data: bytes, path: Path) -> list[Any]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        rows, size = [], 0
        for batch in file.iter_batches(batch_size=256):
            if (size := size + batch.nbytes) > MAX_FILE_MIB << 20:
                raise ParlError(f"{path} unpacks to over {MAX_FILE_MIB} MiB, the most that is read")
            rows += batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ParlError(f"{path} is not a readable Parquet file: {error}") from None
    return rows


def is_saved_dataset(path: Path) -> bool:
    return (path / "state.json").is_file() and (path / "dataset_info.json").is_file()


def _read_saved_dataset(folder: Path) -> list[Record]:
    """What a Hugging Face `Dataset` writes with `save_to_disk`: Arrow streams and their list."""
    import pyarrow

    if not is_saved_dataset(folder):
        raise ParlError(f"{folder} is a folder; name a file, or one split of a saved dataset")
    rows = []
    try:
        for part in json.loads(read_bytes(folder / "state.json"))["_data_files"]:
            data = read_bytes(folder / Path(part["filename"]).name)
            rows += pyarrow.ipc.open_stream(data).read_all().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise ParlError(f"{folder} is not a readable dataset: {error!r}") from None
    return given_records(rows, str(folder))
