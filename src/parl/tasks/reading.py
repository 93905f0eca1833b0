"""Demonstrations of reading a corpus, built from the gold answers, for every role.

They show how to delegate and how to work alone, each as often as the other, whatever the task.
When to do which is left to RL. A cell is only ever copied from what the search has shown.

What is copied keeps the space before it. " Timor" and "Timor" are different tokens, and a small
model that has to respell a name often writes another.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from random import Random
from statistics import fmean

from parl.errors import ParlError
from parl.files.cells import as_list
from parl.files.record import Record
from parl.files.text import as_text
from parl.swarm.call_format import write_call
from parl.swarm.fan_out import ITEM
from parl.swarm.scripted import Turns
from parl.tasks.family import Demonstration, Task
from parl.tasks.invented_names import capitalised_words, invented_name
from parl.tasks.scoring import Table
from parl.tasks.scoring.cells import normalise, stands_in

NOT_FOUND = "not found"

_SINGLE_SHARE, _DELEGATING_SHARE = 0.25, 0.5  # the second is of the orchestrator's
_SUBAGENTS_TAUGHT = 2
# A model soon learns to read, which takes most of the tokens. It takes longer to learn the opening
# call, where a slip loses a whole table. So late in the warm start, wide tables are drawn more
# often, and most examples stop before the reading.
_LATE = 0.41
_OPENING_ONLY, _OPENING_ONLY_LATE = 0.6, 0.85
_DRAWS, _ROWS_TRIED = 1000, 6
# A small model also learns the training rows' names by heart, and then writes those in place of a
# new question's. The drill that may close a warm start has it copy lists of invented ones.
_DRILL_SHARE, _INVENTED_SHARE = 0.55, 0.7
_DRILL_ROWS, _LONGEST_NAME = 30, 6


@dataclass(frozen=True)
class _Lookups:
    """What is searched for each item of a task, and the cells that this should find."""

    queries: list[str]
    cells: dict[str, list[str]]
    header: list[str]  # empty for a short answer
    first_query: str  # which reveals the items, if the question does not name them

    def queries_of(self, item: str) -> list[str]:
        return [query.replace(ITEM, item) for query in self.queries]

    def reply(self, item: str, hits: str) -> str:
        shown = normalise(hits)
        cells = (cell if stands_in(cell, shown) else NOT_FOUND for cell in self.cells[item])
        return " " + (" | ".join(map(_cell, cells)) if self.header else next(cells))

    def table(self, *lines: str) -> str:
        rule = " | ".join("---" for _ in self.header)
        return "\n".join([" | ".join(map(_cell, self.header)), rule, *lines])


def reading_demonstration(
    draw: Callable[[Random, float], Task], hits: Callable[[str], str], wave: int
) -> Callable[[Random, float], Demonstration]:
    """`hits` is the corpus's search, and `wave` the items whose results one agent sees at once."""

    @cache
    def words() -> list[str]:
        plans = (_plan(draw(Random(number), 1.0)) for number in range(_DRAWS))
        rows = (row for plan in plans for row in plan.cells.items())
        return capitalised_words(text for item, cells in rows for text in (item, *cells))

    def demonstration(rng: Random, progress: float) -> Demonstration:
        is_drill = progress >= 1 and rng.random() < _DRILL_SHARE and words()
        for _ in range(_DRAWS if is_drill else 0):
            plan = _plan(task := draw(rng, progress))
            if _lists_names(task, plan) and rng.random() < len(plan.cells) / _DRILL_ROWS:
                shown = _demonstration(*_renamed(task, plan, words(), rng), wave, True, rng)
                return replace(shown, turns_taught={0}, subagents_taught=0)
        for _ in range(_DRAWS):
            task = draw(rng, progress)
            plan = _plan(task)
            is_late = progress >= _LATE
            is_wanted = not is_late or rng.random() < (len(plan.cells) + 3) / 20
            if is_wanted and _can_be_shown(task, plan, hits):
                return _demonstration(task, plan, wave, is_late, rng)
        raise ParlError(
            f"no demonstration can be built: in {_DRAWS} training tasks, such as {task.id}, the "
            "question does not name the table's rows, or searching for them misses the gold cells. "
            "Add the columns `first_query` or `queries`"
        )

    return demonstration


def _lists_names(task: Task, plan: _Lookups) -> bool:
    """Whether the rows are names, each of which the question gives once."""
    are_names = all(len(item.split()) <= _LONGEST_NAME and "?" not in item for item in plan.cells)
    listed = _any_of(plan.cells).findall(task.question)
    return bool(plan.header) and are_names and listed == list(plan.cells)


def _renamed(task: Task, plan: _Lookups, words: list[str], rng: Random) -> tuple[Task, _Lookups]:
    names: dict[str, str] = {}
    for place, item in enumerate(plan.cells, start=1 - len(plan.cells)):
        name = invented_name(words, rng)
        # Among the last two, "and" would read as the list's own.
        is_clear = " and " not in name or place < -1
        is_new = name not in plan.cells and name not in names.values()
        names[item] = name if is_clear and is_new and rng.random() < _INVENTED_SHARE else item
    question = _any_of(names).sub(lambda found: names[found[0]], task.question)
    cells = {names[item]: own for item, own in plan.cells.items()}
    return replace(task, question=question), replace(plan, cells=cells)


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    longest_first = map(re.escape, sorted(names, key=len, reverse=True))
    return re.compile(rf"(?<!\w)(?:{'|'.join(longest_first)})(?!\w)")


def _can_be_shown(task: Task, plan: _Lookups, hits: Callable[[str], str]) -> bool:
    """An item that nothing has named would teach making things up, and many misses giving up."""
    known = normalise(task.question + (hits(plan.first_query) if plan.first_query else ""))
    if not all(stands_in(item, known) for item in plan.cells):
        return False
    found: list[bool] = []
    for item, cells in islice(plan.cells.items(), _ROWS_TRIED):
        shown = normalise("\n".join(map(hits, plan.queries_of(item))))
        found += (stands_in(cell, shown) or cell == NOT_FOUND for cell in cells)
    return fmean(found) > 0.5


def _demonstration(
    task: Task, plan: _Lookups, wave: int, is_late: bool, rng: Random
) -> Demonstration:
    is_single = rng.random() < _SINGLE_SHARE
    delegates = not is_single and rng.random() < _DELEGATING_SHARE
    opening = 1 + bool(plan.first_query)
    taught, subagents = None, _SUBAGENTS_TAUGHT
    if plan.header:
        later = 1 if delegates else -(-len(plan.cells) // wave)
        # Taking notes between waves is the single agent's whole craft, so that is kept up.
        skipped = _OPENING_ONLY_LATE if is_late and later == 1 else _OPENING_ONLY
        is_read = (is_single and not is_late) or rng.random() >= skipped
        subagents = 1 if is_late else subagents
        taught = {*range(opening), *([opening + rng.randrange(later)] if is_read else [])}
    items = {" | ".join(plan.queries_of(item)): item for item in plan.cells}

    def subagent(prompt: str) -> Turns:
        (hits,) = yield write_call("search", query=_one_or_all(plan.queries_of(items[prompt])))
        yield plan.reply(items[prompt], hits)

    def top(question: str) -> Turns:
        seen = question
        if plan.first_query:
            (hits,) = yield write_call("search", query=_as_in(question, plan.first_query))
            seen += hits
        yield from _delegating(plan, seen) if delegates else _alone(plan, seen, wave)

    return Demonstration(
        task,
        top,
        None if is_single else subagent,
        subagents_taught=subagents,
        turns_taught=taught,
        is_single=is_single,
    )


def _delegating(plan: _Lookups, seen: str) -> Turns:
    items = [_as_in(seen, item) for item in plan.cells]
    yield write_call("assign_each", agent="reader", prompt=" | ".join(plan.queries), items=items)
    yield plan.table("{{1}}") if plan.header else "{{1: " + items[0].strip() + "}}"


def _alone(plan: _Lookups, seen: str, wave: int) -> Turns:
    items = list(plan.cells)
    if not plan.header:
        (hits,) = yield write_call("search", query=_as_in(seen, plan.queries_of(items[0])[0]))
        yield plan.reply(items[0], hits)
        return
    arguments = {"query": _one_or_all(plan.queries)}
    listed = [_as_in(seen, item) for item in items]
    (shown,) = yield write_call("call_each", tool="search", arguments=arguments, items=listed)
    for start in range(0, len(items), wave):
        own = items[start : start + wave]
        found = re.split("(?m)^## ", shown)[1:]
        rows = [
            f" {_cell(item)} |{plan.reply(item, hits)}"
            for item, hits in zip(own, found, strict=True)
        ]
        if start + wave < len(items):
            (shown,) = yield write_call("keep_note", text="\n".join(rows))
    yield plan.table(*(["{{notes}}"] if start else []), *rows)


def _plan(task: Task) -> _Lookups:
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
    return _Lookups(queries, cells, header, record.text("first_query"))


def _as_in(source: str, text: str) -> str:
    return f" {text}" if f" {text.partition(' ')[0]}" in source else text


def _one_or_all(queries: Sequence[str]) -> str | Sequence[str]:
    return queries[0] if len(queries) == 1 else queries


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
