"""Tasks with invented names and fields, which a model cannot know and so has to copy.

A small model learns the training entities by heart. It then writes those in place of a new
question's, and takes any name that it has not met for an absent one. Substituting entities
against this is due to Longpre et al. (EMNLP 2021).
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from string import ascii_uppercase
from typing import Self

from parl.cells import NOT_FOUND
from parl.tasks.family import Task
from parl.tasks.lookups import Lookups, lookups_of
from parl.tasks.scoring.cells import normalise, stands_in

_ABSENT_SHARE, _NEAR_MISS_SHARE = 0.12, 0.3
_NAMES_SHARE, _FIELDS_SHARE = 0.7, 0.5
_LONGEST_NAME = 6  # words
_CAPITALISED = re.compile(r"\b[A-Z][^\W\d_]{2,11}\b")
_PLAIN = re.compile(r"\b[a-z]{4,12}\b")
# With how often each is used. W is a word, A an acronym and N a number.
_FORMS = {"W": 52, "W W": 22, "W-W": 6, "A": 6, "W W W": 3, "W (W)": 3, "W and W": 4, "W N": 4}
# Calls, results and references have these whatever the task, so they must stay as they are.
_FIXED = re.compile(
    "agent|arguments|call|document|found|items?|kept|matches|more|name|notes|page|prompt|query"
    "|reader|search|text|tool|wait",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Drill:
    """`capitalised` and `plain` are the words that names and fields are made of."""

    hits: Callable[[str], str]
    capitalised: Sequence[str]
    plain: Sequence[str]

    @classmethod
    def of(cls, tasks: Sequence[Task], hits: Callable[[str], str]) -> Self:
        rows = (row for task in tasks for row in lookups_of(task).cells.items())
        text = "\n".join(part for item, cells in rows for part in (item, *cells))
        capitalised, plain = (
            sorted(word for word in set(kind.findall(text)) if not _FIXED.fullmatch(word))
            for kind in (_CAPITALISED, _PLAIN)
        )
        return cls(hits, capitalised, plain)

    def with_absent_rows(self, task: Task, plan: Lookups, rng: Random) -> tuple[Task, Lookups]:
        """Some of the names that the question lists give way to ones that no hit has."""
        if _any_of(plan.cells).findall(task.question) != list(plan.cells):
            return task, plan
        names: dict[str, str] = {}
        for item, name in self._new_names(plan, _ABSENT_SHARE, rng).items():
            if rng.random() < _NEAR_MISS_SHARE:
                name = f"{rng.choice(self.capitalised)} {item}"
            if not stands_in(name, normalise(self._documents_shown(plan, name))):
                names[item] = name
        cells = {
            names.get(item, item): [NOT_FOUND] * len(own) if item in names else own
            for item, own in plan.cells.items()
        }
        question = _substituted(dict(zip(plan.cells, cells, strict=True)), task.question)
        return replace(task, question=question), replace(plan, cells=cells)

    def disguise(self, task: Task, plan: Lookups, rng: Random) -> Callable[[str], str]:
        """What turns every text of the task's episode into one about other names and fields."""
        known = task.question + (self.hits(plan.first_query) if plan.first_query else "")
        words = {item: item for item in plan.cells}
        if rng.random() < _NAMES_SHARE:
            words |= {
                item: name
                for item, name in self._new_names(plan, _NAMES_SHARE, rng).items()
                if item in known and item in self._documents_shown(plan, item)
            }
        if self.plain and rng.random() < _FIELDS_SHARE:
            fields = " ".join([*plan.header, *plan.queries]).lower()
            for word in dict.fromkeys(_PLAIN.findall(fields)):
                if not _FIXED.fullmatch(word):
                    other = rng.choice(self.plain)
                    words = {word: other, word.title(): other.title()} | words
        return partial(_substituted, words)

    def _new_names(self, plan: Lookups, share: float, rng: Random) -> dict[str, str]:
        names: dict[str, str] = {}
        for place, item in enumerate(plan.cells, start=1 - len(plan.cells)):
            if self.capitalised and _is_name(item) and rng.random() < share:
                name = _invented_name(self.capitalised, rng)
                # Among the last two, "and" would read as the list's own.
                is_clear = " and " not in name or place < -1
                if is_clear and name not in plan.cells and name not in names.values():
                    names[item] = name
        return names

    def _documents_shown(self, plan: Lookups, item: str) -> str:
        """Without the notice of unknown words, which repeats the query's."""
        return "\n".join("".join(self.hits(q).partition("[")[1:]) for q in plan.queries_of(item))


def _is_name(item: str) -> bool:
    is_short = len(item.split()) <= _LONGEST_NAME and "?" not in item
    return is_short and item[:1].isupper() and not _FIXED.fullmatch(item)


def _invented_name(words: Sequence[str], rng: Random) -> str:
    def part(kind: re.Match[str]) -> str:
        if kind[0] == "A":
            return "".join(rng.choices(ascii_uppercase, k=rng.randint(2, 4)))
        if kind[0] == "N":
            return str(rng.randrange(1, 1000))
        first, second = rng.choices(words, k=2)
        return rng.choice([first, first[: len(first) // 2] + second[len(second) // 2 :].lower()])

    (form,) = rng.choices(list(_FORMS), list(_FORMS.values()))
    return re.sub("[WAN]", part, form)


def _substituted(words: Mapping[str, str], text: str) -> str:
    return _any_of(words).sub(lambda found: words[found[0]], text)


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    longest_first = map(re.escape, sorted(names, key=len, reverse=True))
    return re.compile(rf"(?<!\w)(?:{'|'.join(longest_first)})(?!\w)")
