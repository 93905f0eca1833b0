"""Filters, sorting and counts over a finished table, and the answer that the user reads."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from parl.cells import NOT_FOUND, Cell, ColumnType, FilledTable, WhyEmpty
from parl.tables.names import name_words
from parl.tables.plan import ANY, Comparison, Job, Plan
from parl.tables.values import Value, in_unit, is_placeholder, read_value, typed_spans

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "over": operator.gt,
    "under": operator.lt,
    "at least": operator.ge,
    "at most": operator.le,
}
_EITHER = " or "
_VERSION = re.compile(r"v?\d+(?:\.\d+){2,}\w*")
_FULL_DATE = re.compile(r"\D*\b[12]\d{3}\D*|.*\b[12]\d{3}\b.*[a-z/.-].*|.*[a-z/.-].*\b[12]\d{3}\b")


def meets(cell: Cell, job: Job) -> bool | None:
    """Whether it passes the job's filter. None if it is empty or cannot be compared."""
    verdicts = [_holds(cell, how, bound) for how, bound in job.where.items()]
    return False if False in verdicts else None if None in verdicts else True


def joined(one: dict[Comparison, str], other: dict[Comparison, str]) -> dict[Comparison, str]:
    """Two filters on one column. It is either of two values, or it is neither."""
    both = (how for how in one if how not in _ORDERS and other.get(how, one[how]) != one[how])
    return one | other | {how: one[how] + _EITHER + other[how] for how in both}


def computed(table: FilledTable, plan: Plan) -> FilledTable:
    """The rows that the plan keeps, in its order, with notes on those that it could not judge."""
    rows, notes = list(zip(table.names, table.rows, strict=True)), list(table.notes)
    for at, job in enumerate(plan.columns):
        if job.where and not is_yes_or_no(table, plan):
            verdicts = [meets(cells[at], job) for _, cells in rows]
            cells = [
                row[1][at] for row, verdict in zip(rows, verdicts, strict=True) if verdict is None
            ]
            notes += _notes(cells, len(rows), job, "left out")
            rows = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict]
    for at, job in reversed(list(enumerate(plan.columns))):
        if job.sort:
            keys = _sort_keys([cells[at] for _, cells in rows])
            ranked = [(key, row) for key, row in zip(keys, rows, strict=True) if key is not None]
            rest = [row for key, row in zip(keys, rows, strict=True) if key is None]
            fate = "left out" if plan.limit else "put last"
            notes += _notes([cells[at] for _, cells in rest], len(rows), job, fate)
            ranked.sort(key=lambda pair: pair[0], reverse=job.sort == "descending")
            rows = [row for _, row in ranked] + ([] if plan.limit else rest)
    rows = rows[: plan.limit]
    return replace(table, names=[n for n, _ in rows], rows=[c for _, c in rows], notes=notes)


def is_yes_or_no(table: FilledTable, plan: Plan) -> bool:
    """Whether the request asks if one row meets the filter."""
    is_one = len(table.names) == 1 and isinstance(plan.rows, list)
    return plan.answer == "value" and is_one and any(job.where for job in plan.columns)


def written(table: FilledTable, plan: Plan) -> str:
    """A count, a value or a Markdown table, with the notes after it."""
    if plan.answer == "count":
        text = str(len(table.names))
    elif is_yes_or_no(table, plan):
        verdicts = list(map(meets, table.rows[0], plan.columns))
        text = "no" if False in verdicts else NOT_FOUND if None in verdicts else "yes"
    elif plan.answer == "value" and len(table.cells) == 1 and isinstance(plan.rows, list):
        text = table.cells[0].value
    else:
        header, *body = table.lines
        rows = [header, ["---"] * len(header), *body]
        text = "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return "\n\n".join(filter(None, [text, "\n".join(table.notes)]))


def _holds(cell: Cell, how: Comparison, bound: str) -> bool | None:
    if bound.casefold() == ANY:
        if cell.why_empty not in (None, WhyEmpty.NOTHING_FOUND) or cell.note:
            return None
        return (not cell.why_empty and not is_placeholder(cell.value)) == (how != "is not")
    if cell.why_empty:
        return None
    if how not in _ORDERS and _EITHER in bound:
        return any(_holds(cell, "is", one) for one in bound.split(_EITHER)) == (how == "is")
    pair = _comparable(cell, bound, how in _ORDERS)
    if how in _ORDERS:
        return pair and _ORDERS[how](*pair)
    if pair:
        return bool(pair[0] == pair[1]) == (how == "is")
    return _has_words(cell.value, bound) == (how == "is")


def _has_words(value: str, wanted: str) -> bool:
    """But "not active" is not active, and A- is not A."""
    if len(wanted) < 3 or not name_words(wanted):
        return wanted.casefold() in re.split(r"[\s,;()]+", value.casefold().rstrip("."))
    words, own = (" ".join(name_words(text)) for text in (value, wanted))
    return bool(
        re.search(rf"(?<!\bnot )(?<!\bnon )(?<!no longer )(?<!\S){re.escape(own)}(?!\S)", words)
    )


def _comparable(cell: Cell, bound: str, is_order: bool) -> tuple[Any, Any] | None:
    """The two as dates or numbers. A column of text is read as what it is compared with."""
    is_text = cell.type not in ("date", "number")
    if is_text and not is_order:
        return None
    own, other = read_value(cell.value, "date"), read_value(bound, "date")
    is_year = cell.type != "number" or len(str(own and own.normalised)) > 4
    if own and other and (cell.type == "date" or (is_year and _FULL_DATE.fullmatch(bound))):
        day, limit = str(own.normalised or ""), str(other.normalised or "")
        # 1990 is neither before nor after 3 May 1990.
        is_open = len(day) < len(limit) and limit.startswith(day)
        return (day[: len(limit)], limit) if day and limit and not is_open else None
    number, wanted = _number(cell), read_value(bound, "number")
    if not (number and wanted and isinstance(wanted.normalised, int | float)):
        return None
    converted = in_unit(number[0], number[1], wanted.unit)
    return None if converted is None else (converted, wanted.normalised)


def _number(cell: Cell) -> tuple[float, str] | None:
    value = (None if cell.why_empty else read_value(cell.value, "number")) or Value(None)
    return (value.normalised, value.unit) if isinstance(value.normalised, int | float) else None


def _sort_keys(cells: Sequence[Cell]) -> list[Any]:
    """None for what has no place in the order. Numbers are put in their most common unit."""
    given = [cell for cell in cells if not (cell.why_empty or is_placeholder(cell.value))]
    type = given[0].type if given else "text"

    def are_most(fits: Callable[[str], object]) -> bool:
        return 2 * sum(bool(fits(cell.value)) for cell in given) > len(given)

    def opens_with(kind: ColumnType, value: str) -> bool:
        return any(start == 0 for start, _ in typed_spans(value, kind) or ())

    is_dated = are_most(partial(opens_with, "date")) and not all(
        cell.value.isdigit() for cell in given
    )
    if type == "date" or (type != "number" and is_dated):
        days = (None if cell.why_empty else read_value(cell.value, "date") for cell in cells)
        return [day and day.normalised for day in days]
    if any(_VERSION.fullmatch(cell.value) and _number(cell) is None for cell in given):
        return [[*map(int, re.findall(r"\d{1,9}", cell.value))] or None for cell in cells]
    if type == "number" or are_most(partial(opens_with, "number")):
        numbers = list(map(_number, cells))
        units = Counter(number[1] for number in numbers if number and number[1])
        unit = max(units, key=units.__getitem__, default="")
        return [number and in_unit(*number, unit) for number in numbers]
    words = (None if cell.why_empty or is_placeholder(cell.value) else cell.value for cell in cells)
    return [own and own.casefold() for own in words]


def _notes(unjudged: Sequence[Cell], total: int, job: Job, fate: str) -> list[str]:
    empty = sum(cell.why_empty is not None for cell in unjudged)
    causes = {"is empty": empty, "cannot be compared": len(unjudged) - empty}
    return [
        f"{count} of {total} rows {'was' if count == 1 else 'were'} {fate}, as {job.name} {cause}."
        for cause, count in causes.items()
        if count
    ]


def _escaped(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
