"""Demonstrations for multi-hop questions over a corpus, built from each task's `gold_titles`."""

import re
from random import Random

from parl.files.cells import as_list
from parl.files.record import Record
from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.tasks.family import Task

# Of the questions that name every document they need. It shows how, and leaves when to RL.
DELEGATING_SHARE = 0.3

_ASSIGNMENT = "Find out about "
# A page's text follows its title on the same line, and a passage's on the next.
_HIT = re.compile(
    r"(?:No document (?:here )?has: .*\n)*\[(?P<id>[^\]]+)\](?: .*?: |.*\n)(?P<text>.*)"
)


def demonstrate(task: Task, rng: Random) -> Turns:
    """Search for each gold title, first those that the question names; then answer."""
    record = Record(f"task {task.id}", task.fields)
    titles = [re.sub(r" \(.*\)$", "", str(title)) for title in as_list(record.get("gold_titles"))]
    if not titles:
        raise record.missing("gold_titles")
    if not isinstance(task.answer, str):
        raise record.error(
            "multi-hop demonstrations need a short answer; for tables, "
            "--set tasks.demonstration=gold"
        )
    question = task.question.casefold()
    named = sorted(
        (title for title in titles if title.casefold() in question),
        key=lambda title: question.index(title.casefold()),
    )
    if len(named) == len(titles) > 1 and rng.random() < DELEGATING_SHARE:
        create = write_call("create_subagent", name="reader", system_prompt="Search and report.")
        calls = [write_call("assign_task", agent="reader", prompt=_ASSIGNMENT + t) for t in named]
        yield "\n".join([create, *calls])
    else:
        yield from _search_in_turn(task, named or [task.question], titles)
    yield task.answer


def report(prompt: str) -> Turns:
    """A sub-agent searches once and replies with the first sentence of the best hit."""
    (hits,) = yield write_call("search", query=prompt.removeprefix(_ASSIGNMENT))
    best = _HIT.match(hits)
    yield re.split(r"(?<=[\w)]{3}\.) ", best["text"])[0] if best else "Nothing was found."


def _search_in_turn(task: Task, first: list[str], titles: list[str]) -> Turns:
    """A title that no result has shown yet could not be known, so it is not searched for."""
    seen = hits = ""
    for query in dict.fromkeys([*first, *titles]):
        if query in first or (query.casefold() in seen and f"] {query}" not in hits):
            (hits,) = yield write_call("search", query=query)
            seen += hits.casefold()
    is_open = task.answer.casefold() not in ("yes", "no") and task.answer.casefold() not in seen
    if is_open and (best := _HIT.match(hits)) and "…" in best["text"]:
        yield write_call("read", id=best["id"])
