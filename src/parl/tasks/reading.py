"""Demonstrations of reading a corpus, built from the gold answers, for every role.

They show how to delegate and how to work alone, by default each as often as the other, whatever
the task. When to do which is then left to RL. A cell is only ever copied from what the search
has shown.

What is copied keeps the space before it. " Timor" and "Timor" are different tokens, and a small
model that has to respell a name often writes another.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from random import Random
from statistics import fmean

from parl.cells import NOT_FOUND
from parl.errors import ParlError
from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.tasks.drill import Drill
from parl.tasks.family import Demonstration, Task
from parl.tasks.lookups import Lookups, lookups_of
from parl.tasks.scoring.cells import normalise, stands_in

_SINGLE_SHARE, _DELEGATING_SHARE = 0.25, 0.5  # the second is of the orchestrator's
_DRAWS, _ROWS_TRIED = 1000, 6


@dataclass(frozen=True)
class _Stage:
    """What a part of the warm start spends its tokens on."""

    head_start: int  # a task is kept in (rows + this) of 20 draws
    read_share: float  # of the tables, of which the others teach only the opening call
    subagents: int  # taught, of an episode's


# A model soon learns to read, which takes most of the tokens. It takes longer to learn the opening
# call, where a slip loses a whole table. The drill then practises both on invented names.
_EARLY, _LATE, _DRILL = _Stage(20, 0.4, 2), _Stage(3, 0.25, 1), _Stage(6, 0.5, 3)
_LATE_FROM = 0.41


def reading_demonstration(
    draw: Callable[[Random, float], Task],
    hits: Callable[[str], str],
    wave: int,
    delegating: str = "random",
) -> Callable[[Random, float], Demonstration]:
    """`hits` is the corpus's search, and `wave` the items whose results one agent sees at once."""

    @cache
    def drill() -> Drill:
        return Drill.of([draw(Random(number), 1.0) for number in range(_DRAWS)], hits)

    def demonstration(rng: Random, progress: float) -> Demonstration:
        stage = _DRILL if progress >= 1 else _LATE if progress >= _LATE_FROM else _EARLY
        for _ in range(_DRAWS):
            plan = lookups_of(task := draw(rng, progress))
            is_wanted = rng.random() < (len(plan.cells) + stage.head_start) / 20
            if not (is_wanted and _can_be_shown(task, plan, hits)):
                continue
            share = _DELEGATING_SHARE if delegating == "random" else len(plan.cells) > 1
            if stage is not _DRILL:
                return _demonstration(task, plan, wave, stage, share, rng)
            task, plan = drill().with_absent_rows(task, plan, rng)
            shown = _demonstration(task, plan, wave, stage, share, rng)
            return replace(shown, disguise=drill().disguise(task, plan, rng))
        raise ParlError(
            f"no demonstration can be built: in {_DRAWS} training tasks, such as {task.id}, the "
            "question does not name the table's rows, or searching for them misses the gold cells. "
            "Add the columns `first_query` or `queries`"
        )

    return demonstration


def _can_be_shown(task: Task, plan: Lookups, hits: Callable[[str], str]) -> bool:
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
    task: Task, plan: Lookups, wave: int, stage: _Stage, delegating_share: float, rng: Random
) -> Demonstration:
    is_single = rng.random() < _SINGLE_SHARE
    delegates = not is_single and rng.random() < delegating_share
    opening, taught = 1 + bool(plan.first_query), None
    if plan.header:
        later = 1 if delegates else -(-len(plan.cells) // wave)
        # Reading in waves is the single agent's whole craft, so that is always practised.
        is_read = is_single or rng.random() < stage.read_share
        taught = {*range(opening), *([opening + rng.randrange(later)] if is_read else [])}
    items = {" | ".join(plan.queries_of(item)): item for item in plan.cells}

    def subagent(prompt: str) -> Turns:
        (hits,) = yield write_call("search", query=prompt)
        yield _reply(plan, items[prompt], hits)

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
        subagents_taught=stage.subagents,
        turns_taught=taught,
        is_single=is_single,
    )


def _delegating(plan: Lookups, seen: str) -> Turns:
    items = [_as_in(seen, item) for item in plan.cells]
    yield write_call("assign_each", agent="reader", prompt=plan.template, items=items)
    yield _table(plan, "{{1}}") if plan.header else "{{1: " + items[0].strip() + "}}"


def _alone(plan: Lookups, seen: str, wave: int) -> Turns:
    items = list(plan.cells)
    if not plan.header:
        (hits,) = yield write_call("search", query=_as_in(seen, plan.queries_of(items[0])[0]))
        yield _reply(plan, items[0], hits)
        return
    arguments, listed = {"query": plan.template}, [_as_in(seen, item) for item in items]
    (shown,) = yield write_call("call_each", tool="search", arguments=arguments, items=listed)
    for start in range(0, len(items), wave):
        own = items[start : start + wave]
        found = re.split("(?m)^## ", shown)[1:]
        rows = [
            f" {_cell(item)} |{_reply(plan, item, hits)}"
            for item, hits in zip(own, found, strict=True)
        ]
        if start + wave < len(items):
            (shown,) = yield write_call("keep_note", text="\n".join(rows))
    yield _table(plan, *(["{{notes}}"] if start else []), *rows)


def _reply(plan: Lookups, item: str, hits: str) -> str:
    shown = normalise(hits)
    cells = (cell if stands_in(cell, shown) else NOT_FOUND for cell in plan.cells[item])
    return " " + (" | ".join(map(_cell, cells)) if plan.header else next(cells))


def _table(plan: Lookups, *lines: str) -> str:
    rule = " | ".join("---" for _ in plan.header)
    return "\n".join([" | ".join(map(_cell, plan.header)), rule, *lines])


def _as_in(source: str, text: str) -> str:
    return f" {text}" if f" {text.partition(' ')[0]}" in source else text


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
