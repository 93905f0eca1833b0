"""Scripted ways to answer a geo question. Like a model, they see only the prompt and results."""

from collections.abc import Callable, Generator, Sequence
from itertools import cycle, islice

from parl.swarm.budget import ANSWER_NOW
from parl.swarm.call_format import write_call
from parl.swarm.memory import SHARED
from parl.swarm.scripted import Turns
from parl.toys.geo.atlas import NEIGHBOURS, SEPARATOR
from parl.toys.geo.query import KEYS, Form, Query

_SUBAGENT = "scout"
_SUBAGENT_PROMPT = "You look up facts about one place."
_MOST_COUNTED = 6
_MOST_SUBAGENTS = 16


def serial(prompt: str, counting: bool = True) -> Turns:
    """One look-up a turn, row after row. A fact that another agent shared is quoted instead.

    Told to answer, it gives the rows that are whole.
    """
    query = Query.parse(prompt)
    rows = [[place] for place in (yield from _places(query))]
    note = _count(query, len(rows)) if counting else ""
    shared: list[str] = []
    result = ""
    for done, row in enumerate(rows):
        for field in query.path:
            if result.endswith(ANSWER_NOW):
                yield _answer(query, rows[:done] if query.form in KEYS else rows)
            if fact := next((f for f in shared if f.startswith(f"{row[-1]}, {field}: ")), None):
                note += f"{fact}\n"
            else:
                (result,) = yield note + write_call("lookup", name=row[-1], field=field)
                fact, *new = result.removesuffix(ANSWER_NOW).split(SHARED)
                note, shared = "", shared + new
            row.append(_value(fact))
    yield note + _answer(query, rows)


def delegating(
    prompt: str,
    counting: bool = True,
    at_least: int = 0,
    reword: Callable[[list[str]], list[str]] = list,
) -> Turns:
    """One sub-agent for each row, whether or not that saves a step; then repeats, to `at_least`."""
    query = Query.parse(prompt)
    form = Form.ROW if query.form in KEYS else query.form
    calls = [write_call("create_subagent", name=_SUBAGENT, system_prompt=_SUBAGENT_PROMPT)]
    places = yield from _places(query)
    assigned = islice(cycle(places), max(len(places), at_least))
    for part in reword([str(Query(form, query.path, (place,))) for place in assigned]):
        calls.append(write_call("assign_task", agent=_SUBAGENT, prompt=part))
    note = _count(query, len(places)) if counting else ""
    _, *replies = yield note + "\n".join(calls)
    replies = replies[: len(places)]
    yield _answer(query, [reply.splitlines()[-1].split(" | ") for reply in replies])


def always_spawning(prompt: str) -> Turns:
    """The baseline that starts all the sub-agents that the geo recipe allows."""
    return delegating(prompt, at_least=_MOST_SUBAGENTS)


def multi_call(prompt: str) -> Turns:
    """Every look-up that is ready in the same turn, and none twice."""
    query = Query.parse(prompt)
    rows = [[place] for place in (yield from _places(query))]
    for field in query.path:
        names = list(dict.fromkeys(row[-1] for row in rows))
        results = yield "".join(write_call("lookup", name=name, field=field) for name in names)
        values = dict(zip(names, map(_value, results), strict=True))
        for row in rows:
            row.append(values[row[-1]])
    yield _answer(query, rows)


def _places(query: Query) -> Generator[str, list[str], Sequence[str]]:
    """Where the rows start. The question lists them, or two look-ups reveal them."""
    if query.form is not Form.NEIGHBOURS:
        return query.places
    country = yield from _look_up(query.places[0], "country")
    return (yield from _look_up(country, NEIGHBOURS)).split(SEPARATOR)


def _count(query: Query, rows: int) -> str:
    """Written before the work, however it is done. A model that never had to count cannot tell
    two rows from three, and RL's few rewards do not teach it to."""
    if query.form not in KEYS:
        return "One value to find\n" if query.form is Form.VALUE else ""
    if rows == 1:
        return "1 row to fill in\n"
    return f"{rows if rows <= _MOST_COUNTED else 'Many'} rows to fill in\n"


def _look_up(name: str, field: str) -> Generator[str, list[str], str]:
    (result,) = yield write_call("lookup", name=name, field=field)
    return _value(result)


def _value(result: str) -> str:
    return result.partition(": ")[2]


def _answer(query: Query, rows: Sequence[Sequence[str]]) -> str:
    if query.form is Form.VALUE:
        return rows[0][-1]
    header = [query.columns] if query.form in KEYS else []
    return "\n".join(map(" | ".join, [*header, *rows]))
