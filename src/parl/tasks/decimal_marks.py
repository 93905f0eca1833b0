"""Whether a file's `1,234` is over a thousand or under two."""

import re
from collections.abc import Sequence
from typing import Any

from parl.files.record import Record
from parl.files.text import Spelled

# One number, perhaps with a sign or a unit.
_AMOUNT = re.compile(r"[^\d]{0,4}?(\d[\d.,]{0,40}\d)[^\d.,]{0,20}")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_COMMA = re.compile(r"\d+,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_WITH_POINT = re.compile(r"\d+\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def has_decimal_commas(records: Sequence[Record], columns: Sequence[str]) -> bool:
    """Spreadsheets separate by semicolons where the comma is taken. The numbers must agree."""
    numbers = {n: record for record in records if (n := _number(record.get(*columns)))}
    unclear = [number for number in numbers if _EITHER.fullmatch(number)]
    if not unclear:
        return False
    clear = numbers.keys() - unclear
    comma, point = (any(map(form.fullmatch, clear)) for form in (_WITH_COMMA, _WITH_POINT))
    record = numbers[unclear[0]]
    if record.separator == ";" and comma != point:
        return comma
    if record.separator != ";" and (point or not comma):
        return False
    digits = unclear[0]
    raise record.error(
        f"{digits} may be {re.sub('[.,]', '', digits)} or a decimal, and the file's other numbers "
        f"do not settle it; write it without a thousands' mark, or as {digits}0"
    )


def with_decimal_point(answer: Any) -> Any:
    """From a file with decimal commas. The file's own spelling stays right."""
    if not (number := _number(answer)) or not _WITH_COMMA.fullmatch(number):
        return answer
    return Spelled(answer.replace(number, number.replace(".", "").replace(",", ".")), answer)


def _number(cell: Any) -> str:
    """A workbook's numbers are `Spelled`, and need no guess."""
    found = type(cell) is str and _AMOUNT.fullmatch(cell.strip())
    return found[1] if found else ""
