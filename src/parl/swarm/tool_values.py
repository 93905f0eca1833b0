"""What a tool returns, as text that leaves none of it out."""

import json
from collections.abc import Iterable, Mapping, MappingView, Sequence
from typing import Any, cast

from pydantic_core import to_jsonable_python


def as_result(value: Any) -> str:
    """A value that is not text becomes JSON. One without a faithful form is a ValueError."""
    if isinstance(value, str):
        return value
    return json.dumps(to_jsonable_python(value, fallback=_plain), ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Tables and arrays by their contents, since their own text leaves entries out."""
    if hasattr(value, "reset_index"):  # pandas
        is_numbered = type(value.index).__name__ == "RangeIndex" and value.index.name is None
        if hasattr(value, "columns"):
            table = value if is_numbered else value.reset_index(allow_duplicates=True)
            rows = _with_nulls(table).itertuples(index=False, name=None)
            return [_row(table.columns, row) for row in rows]
        cells = _with_nulls(value).tolist()
        return cells if is_numbered else _row(value.index, cells)
    for method in ("tolist", "to_dicts", "to_pylist", "to_list", "_asdict"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, range):
        return _row(value.keys(), value) if hasattr(value, "keys") else list(value)  # sqlite3.Row
    if isinstance(value, MappingView):
        return list(cast(Iterable[Any], value))
    text = str(value)
    is_abridged = hasattr(value, "__len__") and ("..." in text or "…" in text)
    if is_abridged or (text.startswith("<") and " at 0x" in text):
        raise ValueError(f"the tool returned a {type(value).__name__}, which has no form as text")
    return text


def _with_nulls(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def _row(names: Any, cells: Any) -> Any:
    """Where names repeat, as after a join, an object would lose cells."""
    pairs = [(str(name), cell) for name, cell in zip(names, cells, strict=True)]
    return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs
