"""The searches that answer a task, worked out from its gold answer."""

from dataclasses import dataclass

from parl.files.cells import as_list
from parl.files.record import Record
from parl.files.text import as_text
from parl.swarm.fan_out import ITEM
from parl.tasks.family import Task
from parl.tasks.scoring import Table


@dataclass(frozen=True)
class Lookups:
    """What is searched for each item of a task, and the cells that this should find."""

    queries: list[str]
    cells: dict[str, list[str]]
    header: list[str]  # empty for a short answer
    first_query: str  # which reveals the items, if the question does not name them

    @property
    def template(self) -> str:
        """All of an item's queries as one text, which the search takes apart."""
        return " | ".join(self.queries)

    def queries_of(self, item: str) -> list[str]:
        return [query.replace(ITEM, item) for query in self.queries]


def lookups_of(task: Task) -> Lookups:
    """The columns `queries`, `item` and `first_query` may say how; without them it is inferred."""
    record = Record(f"task {task.id}", task.fields)
    queries = list(map(as_text, as_list(record.get("queries"))))
    if isinstance(gold := task.answer, Table):
        key = gold.key[0]
        asked = [column for column in gold.columns if column != key]
        if len(gold.key) > 1 or not asked:
            raise record.error("a demonstration needs one key column, and another to look up")
        cells = {row[key]: [row[column] for column in asked] for row in gold.rows}
        queries, header = queries or [f"{ITEM} {column}" for column in asked], [key, *asked]
    else:
        cells, header = {record.text("item") or task.question: [as_text(gold)]}, []
        queries = queries[:1] or [ITEM]
    if not all(ITEM in query for query in queries):
        raise record.error(f"each of its queries must have {ITEM} where the row's key belongs")
    return Lookups(queries, cells, header, record.text("first_query"))
