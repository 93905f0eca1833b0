"""Marks an orchestrator's plans, and writes the collection that the test requests are about.

requests/test.jsonl has 60 requests about it, and validation.jsonl 120 about other, imagined
collections, and 8 that should be declined. The requests and their labels are model-written, without
sight of the orchestrator or its training data. Tune on the validation requests only.

Each line has a `kind`, a `request` and a `plan`: a `RightPlan`, a list of them where several would
give the right answer, or null where the request should be declined.
"""

import re
import tomllib
from importlib import metadata
from itertools import permutations
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from parl.cells import ColumnType
from parl.tables.plan import Comparison, Job, Plan

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


class RightColumn(TypedDict):
    """Any one entry of each list is right."""

    names: list[str]
    types: list[ColumnType]
    where: NotRequired[dict[Comparison, list[str]]]
    sort: NotRequired[Literal["ascending", "descending"]]


class RightPlan(TypedDict):
    rows: list[str] | Literal["all"]
    columns: list[RightColumn]
    limit: NotRequired[int]
    answers: list[Literal["table", "value", "count"]]


def is_planned_rightly(plan: Plan | None, right: RightPlan | list[RightPlan] | None) -> bool:
    """Whether the plan is one that a line's `plan` accepts. None is a declined request.

    The plan's rows must be spelled out. Its key, questions, queries and workers are not marked.
    """
    if plan is None or right is None:
        return plan is None and right is None
    if isinstance(right, list):
        return any(is_planned_rightly(plan, one) for one in right)
    return (
        _rows(plan.rows) == _rows(right["rows"])
        and not plan.via
        and plan.limit == right.get("limit")
        and plan.answer in right["answers"]
        and len(plan.columns) == len(right["columns"])
        and any(
            all(map(_is_right_column, jobs, right["columns"]))
            for jobs in permutations(plan.columns)
        )
    )


def write_packages(folder: Path) -> None:
    """Writes the installed METADATA of each of the project's direct dependencies, as NAME.txt."""
    folder.mkdir(parents=True, exist_ok=True)
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    for requirement in project["dependencies"]:
        name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
        text = metadata.distribution(name).read_text("METADATA")
        if text is None:
            raise FileNotFoundError(f"{name} is installed without a METADATA file")
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")


def _is_right_column(job: Job, right: RightColumn) -> bool:
    where = right.get("where", {})
    return (
        _heading(job.name) in map(_heading, right["names"])
        and job.type in right["types"]
        and job.sort == right.get("sort", "")
        and job.where.keys() == where.keys()
        and all(_plain(value) in map(_plain, where[how]) for how, value in job.where.items())
    )


def _rows(rows: list[str] | str) -> list[str] | str:
    return rows if isinstance(rows, str) else [_plain(name) for name in rows]


def _heading(name: str) -> str:
    return re.sub(r"^(?:the|an?) ", "", _plain(name))


def _plain(words: str) -> str:
    return " ".join(words.casefold().split())
