"""The plain loop: the same matching and workers, with each heading as its own query."""

import re
from collections.abc import Mapping
from typing import get_args

from parl.cells import ColumnType
from parl.swarm.call_format import write_call
from parl.swarm.scripted import Script, Turns
from parl.swarm.settings import FILL_TABLE
from parl.tables.plan import Job, Plan

_STATED = re.compile(rf"(?is)(.+?)\s*\(({'|'.join(get_args(ColumnType))})\)")
_YES_OR_NO = re.compile(r"(?is)(?:is|are|was|were|do|does|did|has|have|can|may|must|will) .*\?")


def job_of(heading: str) -> Job:
    """A heading may state its type, as "founded (date)" does, or be a question."""
    name, type = heading.strip(), "text"
    if stated := _STATED.fullmatch(name):
        name, type = stated[1], stated[2].lower()
    elif _YES_OR_NO.fullmatch(name):
        type = "yes/no"
    elif re.search(r"(?i)^(?:date|year) of\b|\b(?:date|year)$(?<!per year)", name):
        type = "date"
    elif re.search(r"(?i)^number of\b|\b(?:term|period|duration)$", name):
        type = "number"
    return Job.model_validate({"name": name, "type": type, "question": name * name.endswith("?")})


def plain_script(plans: Mapping[str, Plan]) -> Script:
    """It reads no question, so it is given the plan for each."""

    def script(question: str) -> Turns:
        if question not in plans:
            raise ValueError("the plain loop needs a task whose question names its rows")
        yield write_call(FILL_TABLE, **plans[question].model_dump(exclude_defaults=True))

    return script
