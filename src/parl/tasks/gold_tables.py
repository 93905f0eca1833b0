"""Gold tables, from a task's own rows or from WideSearch's files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from parl.files.grid import records_under
from parl.files.record import Record, column_key
from parl.files.records import read_records
from parl.files.text import as_text
from parl.tasks.scoring.cells import Rule, canonical
from parl.tasks.scoring.markdown import cells_of, is_rule
from parl.tasks.scoring.tables import Table

_WIDESEARCH_FOLDERS = ("widesearch_gold", "gold", ".")
_NEAR_DAYS = 31


def own_table(task: Record, rows: Sequence[Any], key: Sequence[Any]) -> Table:
    """Without a key, the first column is the key."""
    if not all(isinstance(row, dict) and row for row in rows):
        raise task.error("every row of a table answer must be an object with named cells")
    records = [Record(f"{task.place}, row {n}", row) for n, row in enumerate(rows, start=1)]
    columns = {column_key(name): as_text(name) for row in rows for name in row}
    # Parquet gives every table the columns of all the others, as nulls.
    used = {column_key(name) for row in rows for name, cell in row.items() if cell is not None}
    names = [name for column, name in columns.items() if column in used]
    if not key and 1 < len(names) < len(columns):
        raise task.error("this format does not keep the order of each table's columns; give a key")
    table = _table(task, records, names, key or names[:1], {})
    if len(table.rows) < len(rows):
        raise task.error(f"two rows have the same {' and '.join(table.key)}; give a fuller key")
    return table


def rows_in_text(task: Record, text: str) -> list[dict[str, str]]:
    """Those of a table in Markdown. Other text has none."""
    if re.search(r"(?i)</t[dh]>\s*</tr>", text):
        raise task.error("the answer is a table in HTML; write it in Markdown, or as row objects")
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    piped = [line for line in lines if len(cells_of(line)) > 1]
    rules = [line for line in piped if is_rule(line)]
    if len(rules) > 1:
        raise task.error("the answer holds several tables; give each a task of its own")
    if len(piped) < 2 or not (rules or piped == lines):
        return []
    inner = [line.removeprefix("|") if piped[0].startswith("|") else line for line in piped]
    grid = [cells_of(line) for line in inner if not is_rule(line)]
    if not all(grid[0][:-1]):
        raise task.error("a column of the answer's table has no heading; give it one")
    placed = ((f"{task.place}, row {number}", cells) for number, cells in enumerate(grid))
    return [dict(record.values) for record in records_under(placed)]


class _Column(BaseModel):
    preprocess: list[str] = []
    metric: list[str] = []
    criterion: Any = None

    def rule(self) -> Rule:
        """A column for WideSearch's language-model judge must simply be equal."""
        if "number_near" in self.metric:
            tolerance = self.criterion if isinstance(self.criterion, int | float) else 0
            return Rule("number", tolerance)
        if "date_near" in self.metric:
            return Rule("date", _NEAR_DAYS)
        if "url_match" in self.metric:
            return Rule("hosts")
        if "in_match" in self.metric:
            return Rule("substring")
        if "extract_number" in self.preprocess:
            return Rule("number")
        if "norm_date" in self.preprocess:
            return Rule("date")
        return Rule("unspaced") if "norm_str" in self.preprocess else Rule()


class _CellRules(BaseModel):
    required: list[str] = Field(min_length=1)
    unique_columns: list[str] = Field(min_length=1)
    eval_pipeline: dict[str, _Column] = {}


def widesearch_table(task: Record, id: str, folder: Path) -> Table:
    """As in WideSearch's own scorer, only the first gold row of a key is kept."""
    written = task.get("evaluation")
    try:
        plan = _CellRules.model_validate(json.loads(written) if type(written) is str else written)
    except ValidationError as error:
        first = error.errors()[0]
        raise task.error(f"evaluation {list(first['loc'])}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise task.error(f"evaluation is not valid JSON: {error}") from None
    if Path(id).name != id:
        raise task.error(f"the id {id!r} cannot name a gold file")
    paths = [folder / name / f"{id}.csv" for name in _WIDESEARCH_FOLDERS]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise task.error(f"its gold table should be {paths[0]}, and there is no such file")
    records = read_records(path, [[column] for column in plan.required])
    rules = {column_key(name): column.rule() for name, column in plan.eval_pipeline.items()}
    return _table(task, records, plan.required, plan.unique_columns, rules)


def _table(
    task: Record,
    records: Sequence[Record],
    columns: Sequence[str],
    key: Sequence[Any],
    rules: dict[str, Rule],
) -> Table:
    by_key = {column_key(column): column for column in columns}
    key = list(map(as_text, key))
    if not columns:
        raise task.error("its table has no cells")
    if unknown := [name for name in key if column_key(name) not in by_key]:
        raise task.error(f"the key {unknown[0]!r} is not among the columns {list(columns)}")
    key = [by_key[column_key(name)] for name in key]
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for record in records:
        row = {column: record.text(column) for column in columns}
        if not any(row[column] for column in key):
            raise record.missing(key[0])
        rows.setdefault(tuple(canonical(row[column]) for column in key), row)
    named_rules = {by_key[column]: rule for column, rule in rules.items() if column in by_key}
    return Table(key, list(rows.values()), named_rules)
