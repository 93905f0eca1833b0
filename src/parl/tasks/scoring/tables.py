"""Tables are compared row by row, joined on their key columns.

Only a key's first row can be right. Any other row, repeated or invented, lowers precision.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from parl.episode import Check
from parl.tasks.scoring.cells import Rule, canonical, normalise, uncited
from parl.tasks.scoring.markdown import heading_key, read_table

Row = Mapping[str, str]


@dataclass(frozen=True)
class Table:
    """A gold table. Every row has the same columns, and a key of its own."""

    key: Sequence[str]
    rows: Sequence[Row]
    rules: Mapping[str, Rule] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0])


def table_measures(response: str, gold: Table) -> dict[str, float]:
    """WideSearch's three figures, in which the key cells count too."""
    predicted, joined = _join(response, gold)
    rows = predicted + len(gold.rows)
    whole = sum(len(right) == len(gold.columns) for _, right in joined)
    return {
        "item_f1": 2 * sum(len(right) for _, right in joined) / (rows * len(gold.columns)),
        "row_f1": 2 * whole / rows,
        "success": float(2 * whole == rows),
    }


def table_score(response: str, gold: Table, question: str = "") -> float:
    """F1 over the cells that take work to find: not keys, blanks or what the question gives."""
    others = [c for c in gold.columns if c not in gold.key and any(row[c] for row in gold.rows)]
    asked = {c for c in others if not _is_given(c, gold, question)} or set(others or gold.key)
    predicted, joined = _join(response, gold)
    right = [bool(row[column]) for row, columns in joined for column in asked & columns]
    written = predicted * len(asked) - right.count(False)
    wanted = sum(bool(row[column]) for row in gold.rows for column in asked)
    return 2 * sum(right) / max(written + wanted, 1)


def table_checks(response: str, gold: Table) -> list[Check]:
    """The gold's rows in order, and then the written ones that are not among them."""
    pairs = _paired(response, gold)
    written = {id(true): row for row, true in pairs}
    checks = []
    rows = [(written.get(id(true), {}), true) for true in gold.rows]
    for row, true in [*rows, *(pair for pair in pairs if not pair[1])]:
        name = " | ".join((true or row).get(column, "") for column in gold.key)
        right = _right(row, true, gold) if true else ()
        for column in [name for name in gold.columns if name not in gold.key] or gold.key:
            wanted = str(true[column]) if true else None
            is_right = column in right or (wanted == "" and not row.get(column))
            checks.append(Check(name, column, row.get(column), wanted, is_right))
    return checks


def _join(response: str, gold: Table) -> tuple[int, list[tuple[Row, set[str]]]]:
    """How many rows were written; and each gold row that was, with its right columns."""
    pairs = _paired(response, gold)
    return len(pairs), [(true, _right(written, true, gold)) for written, true in pairs if true]


def _right(written: Row, true: Row, gold: Table) -> set[str]:
    return {c for c, cell in written.items() if gold.rules.get(c, Rule()).accepts(cell, true[c])}


def _paired(response: str, gold: Table) -> list[tuple[Row, Row | None]]:
    """Each written row, by the gold's columns, and the gold row that it stands for."""
    keys = {column: heading_key(column) for column in gold.columns}
    rules = {column: gold.rules.get(column, Rule()) for column in keys}
    unmatched = {tuple(canonical(row[column]) for column in gold.key): row for row in gold.rows}

    def by_rules(cells: Sequence[str]) -> tuple[object, ...]:
        return tuple(rules[c].as_key(cell) for c, cell in zip(gold.key, cells, strict=True))

    spellings = {by_rules([row[c] for c in gold.key]): key for key, row in unmatched.items()}
    exact = set(unmatched)
    pairs: list[tuple[Row, Row | None]] = []
    for row in read_table(response, [keys[column] for column in gold.key]):
        cells = [row.get(keys[column], "") for column in gold.key]
        if tuple(map(canonical, cells)) not in exact and by_rules(cells) not in spellings:
            cells = [uncited(cell)[-1] for cell in cells]
        key = tuple(map(canonical, cells))
        true = unmatched.pop(key if key in exact else spellings.get(by_rules(cells), ()), None)
        pairs.append(({column: row[name] for column, name in keys.items() if name in row}, true))
    return pairs


def _is_given(column: str, gold: Table, question: str) -> bool:
    """Whether the question names the column's only value, as in "the winners of 2020"."""
    value, *others = {normalise(row[column]) for row in gold.rows} - {""}
    return not others and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", normalise(question)))
