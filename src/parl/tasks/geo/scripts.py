"""Scripted ways to answer a geo question. Like a model, they see only the prompt and results."""

from collections.abc import Sequence

from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.tasks.geo.query import Form, Query

_SUBAGENT = "scout"
_SUBAGENT_PROMPT = "You look up facts about one city."


def serial(prompt: str) -> Turns:
    """One look-up a turn, city after city."""
    query = Query.parse(prompt)
    rows = [[city] for city in query.cities]
    for row in rows:
        for field in query.path:
            (result,) = yield write_call("lookup", name=row[-1], field=field)
            row.append(_value(result))
    yield _answer(query, rows)


def delegating(prompt: str) -> Turns:
    """One sub-agent for each city, whether or not that saves a step."""
    query = Query.parse(prompt)
    form = Form.ROW if query.form is Form.TABLE else query.form
    calls = [write_call("create_subagent", name=_SUBAGENT, system_prompt=_SUBAGENT_PROMPT)]
    for city in query.cities:
        part = Query(form, query.path, (city,))
        calls.append(write_call("assign_task", agent=_SUBAGENT, prompt=str(part)))
    _, *replies = yield "\n".join(calls)
    yield _answer(query, [reply.split(" | ") for reply in replies])


def multi_call(prompt: str) -> Turns:
    """Every look-up that is ready in the same turn, and none twice."""
    query = Query.parse(prompt)
    rows = [[city] for city in query.cities]
    for field in query.path:
        names = list(dict.fromkeys(row[-1] for row in rows))
        results = yield "".join(write_call("lookup", name=name, field=field) for name in names)
        values = dict(zip(names, map(_value, results), strict=True))
        for row in rows:
            row.append(values[row[-1]])
    yield _answer(query, rows)


def _value(result: str) -> str:
    return result.partition(": ")[2]


def _answer(query: Query, rows: Sequence[Sequence[str]]) -> str:
    if query.form is Form.VALUE:
        return rows[0][-1]
    header = [("city", *query.path)] if query.form is Form.TABLE else []
    return "\n".join(map(" | ".join, [*header, *rows]))
