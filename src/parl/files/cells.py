"""Lists and objects that are spelled out in a spreadsheet's cell, as JSON or as Python does."""

import ast
import json
import re
import warnings
from typing import Any

LIST_IN_A_CELL = re.compile(r"""\[\s*(["'{]|\]$)""")
_OBJECT_IN_A_CELL = re.compile(r"""\{\s*["']""")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*)+\]")


def as_list(value: Any) -> list[Any]:
    """A list, a cell that spells one, or one value."""
    value = unpacked(value)
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def unpacked(value: Any) -> Any:
    """An object is unpacked only in the forms of an answer. Any other may be text to match."""
    text = value.strip() if isinstance(value, str) else ""
    if not (LIST_IN_A_CELL.match(text) or _OBJECT_IN_A_CELL.match(text)):
        return value
    if _NUMPY_LIST.fullmatch(text):  # Python would join texts that have no comma between
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        is_answer = isinstance(parsed, dict) and parsed.keys() & {"all_of", "answer_start"}
        return parsed if is_answer or text.startswith("[") else value
    return value
