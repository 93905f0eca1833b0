"""The demonstrations that the demo's starter learns: alone, delegating, and as a sub-agent."""

import re
from collections.abc import Generator, Sequence

from parl.cells import NOT_FOUND
from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.toys.demo.request import COUNTRY, DECLINED, Request

FEW = 4
_ASSIGNMENT = re.compile(r"Report the (.*) of the (city|country) (.*)")
Rows = dict[str, dict[str, str]]


def alone(request: Request, prompt: str) -> Turns:
    """The quickest way without sub-agents: one turn for each step, and nothing typed twice."""
    rows = yield from _rows(request, _plan(request, "alone"))
    if len(rows) > 1 and not request.of_country:
        yield f"{_header(request)}\n{{{{results}}}}"
    elif request.is_one_fact:
        yield _cells(request, rows[request.names[0]])
    else:
        lines = (f"{name} | {_cells(request, row)}" for name, row in rows.items())
        yield "\n".join([_header(request), *lines])


def delegating(request: Request, prompt: str) -> Turns:
    """A sub-agent for each row, whether or not that is quicker."""
    task = f"Report the {', '.join(request.fields)} of the {request.noun} {{item}}"
    call = write_call("assign_each", agent="scout", prompt=task, items=list(request.names))
    (result,) = yield _plan(request, "delegated") + call
    yield result.rpartition(" | ")[2] if request.is_one_fact else f"{_header(request)}\n{{{{1}}}}"


def subagent(prompt: str) -> Turns:
    found = _ASSIGNMENT.fullmatch(prompt)
    assert found
    request = Request(found[2], (found[3],), tuple(found[1].split(", ")))
    rows = yield from _rows(request, "")
    yield _cells(request, rows[found[3]])


def declining(prompt: str) -> Turns:
    yield DECLINED


def _plan(request: Request, way: str) -> str:
    """One token for each kind of work and each way to do it. RL's few rewards cannot teach so
    small a model to count rows, but they can move the odds between two tokens."""
    count = len(request.names)
    rows = "One row" if count == 1 else "A few rows" if count <= FEW else "Many rows"
    return f"{rows}, in {'two steps' if request.of_country else 'one step'}: {way}\n"


def _rows(request: Request, plan: str) -> Generator[str, list[str], Rows]:
    rows = yield from _look_up(request.names, request.of_place, plan)
    countries = [row[COUNTRY] for row in rows.values() if request.of_country]
    if known := [country for country in dict.fromkeys(countries) if country != NOT_FOUND]:
        further = yield from _look_up(known, request.of_country)
        rows = {name: row | further.get(row[COUNTRY], {}) for name, row in rows.items()}
    return rows


def _look_up(
    names: Sequence[str], fields: list[str], plan: str = ""
) -> Generator[str, list[str], Rows]:
    if len(names) == 1:
        results = yield plan + write_call("lookup", name=names[0], fields=fields)
    else:
        arguments = {"name": "{item}", "fields": fields}
        call = write_call("call_each", tool="lookup", arguments=arguments, items=list(names))
        (shown,) = yield plan + call
        results = shown.splitlines()[1::2]
    values = (dict(zip(fields, result.split(" | "), strict=True)) for result in results)
    return dict(zip(names, values, strict=True))


def _header(request: Request) -> str:
    return " | ".join([request.noun, *request.fields])


def _cells(request: Request, row: dict[str, str]) -> str:
    return " | ".join(row.get(field, NOT_FOUND) for field in request.fields)
