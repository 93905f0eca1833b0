"""Questions of every kind, drawn from the facts of one split."""

import re
from collections import Counter
from collections.abc import Callable, Container
from random import Random
from typing import Any

from parl.cells import NOT_FOUND
from parl.corpus.words import words_of
from parl.taskgen import wordings
from parl.taskgen.facts import Facts
from parl.taskgen.wordings import field_phrase, listed
from parl.tasks.scoring.cells import canonical

Drawn = dict[str, Any] | None

SHORT_ROWS, WIDE_ROWS = (2, 12), (16, 40)
MOST_COLUMNS = 2
_ABSENT_SHARE = 0.1
_LONGEST_CELL, _LONGEST_CLUE, _MOST_REVEALED = 200, 30, 40
_ATTEMPTS = 20
# Training also uses these for the table's own noun, so that a model learns to take the question's.
_OTHER_NOUNS = "item entry place company product person city team site region project model"
_PART = re.compile(r"[;,|] | and ")


class Questions:
    """`known_words` are the corpus's, of which an invented name must not be one."""

    def __init__(self, facts: Facts, split: str, known_words: Container[str]) -> None:
        self._facts, self._split, self._known_words = facts, split, known_words
        own = [entity for entity, its in facts.entity_splits.items() if its == split]
        self.entities = [entity for entity in own if facts.values[entity]]
        self._absent = [entity for entity in own if not facts.values[entity]]
        self._present = {
            canonical(entity): entity for entity, fields in facts.values.items() if fields
        }
        self._counts = Counter(
            (field, canonical(value))
            for fields in facts.values.values()
            for field, value in fields.items()
        )
        # Training sees nothing of the test's. A held-out question may pass through anything.
        self._links = [
            (entity, field, rows)
            for entity in self.entities
            for field, value in facts.values[entity].items()
            if 2 <= len(rows := self._named_in(value)) <= _MOST_REVEALED
            if split == "test"
            or "test" not in (facts.field_splits[field], *map(facts.entity_splits.get, rows))
        ]
        held_out = [field for field, its in facts.field_splits.items() if its == split]
        is_split = len(set(facts.field_splits.values())) == 3
        self._fields = held_out if is_split else list(facts.field_splits)

    @property
    def kinds(self) -> dict[str, Callable[[Random], Drawn]]:
        return {
            "wide": lambda rng: self.table(rng, rng.randint(*WIDE_ROWS)),
            "short": lambda rng: self.table(rng, rng.randint(*SHORT_ROWS)),
            "narrow": self._narrow,
            "chain": self._chain,
            "revealed": self._revealed,
        }

    def draw(self, kind: str, count: int, rng: Random) -> list[dict[str, Any]]:
        """Up to `count` different questions: few facts may not give so many."""
        tasks: dict[str, dict[str, Any]] = {}
        for _ in range(count * _ATTEMPTS if self.entities else 0):
            if (task := self.kinds[kind](rng)) and task["question"] not in tasks:
                name = f"{self._split}-{kind}-{len(tasks) + 1}"
                tasks[task["question"]] = {"id": name, "kind": kind} | task
            if len(tasks) == count:
                break
        return list(tasks.values())

    def table(self, rng: Random, width: int, columns: int = 0) -> Drawn:
        fields = self._columns(rng, columns)
        able = [entity for entity in self.entities if self._has(entity, *fields)]
        absent = {self._absent_name(rng) for _ in range(width) if rng.random() < _ABSENT_SHARE}
        names = sorted(absent - {""})[: width - 1]
        if len(able) < width - len(names):
            return None
        names += rng.sample(able, width - len(names))
        rng.shuffle(names)
        wording = wordings.draw(wordings.TABLE, self._split, rng)
        return self._tabulated(wording, names, fields, rng, entities=listed(names, rng, True))

    def _narrow(self, rng: Random) -> Drawn:
        entity, field = rng.choice(self.entities), rng.choice(self._fields)
        if not self._has(entity, field):
            return None
        if rng.random() < _ABSENT_SHARE:
            entity = self._absent_name(rng) or entity
        phrase = field_phrase(field, rng)
        return {
            "question": wordings.draw(wordings.NARROW, self._split, rng).format(
                entity=entity, field=phrase
            ),
            "answer": self._value(entity, field),
            "item": entity,
            "queries": [f"{{item}} {phrase}"],
            "splittable": False,
        }

    def _chain(self, rng: Random) -> Drawn:
        """The entity is given by a value that it alone has."""
        entity, (clue, field) = rng.choice(self.entities), rng.choices(self._fields, k=2)
        if clue == field or not self._has(entity, clue, field):
            return None
        value = self._value(entity, clue)
        is_given_away = set(words_of(entity)) & set(words_of(value))
        if self._counts[clue, canonical(value)] > 1 or len(value) > _LONGEST_CLUE or is_given_away:
            return None
        said = {"clue": field_phrase(clue, rng), "field": field_phrase(field, rng), "value": value}
        wording = wordings.draw(wordings.CHAIN, self._split, rng)
        return {
            "question": wording.format(noun=self._noun(rng), **said),
            "answer": self._value(entity, field),
            "first_query": f"{said['clue']} {value}",
            "item": entity,
            "queries": [f"{{item}} {said['field']}"],
            "splittable": False,
        }

    def _revealed(self, rng: Random) -> Drawn:
        if not self._links:
            return None
        (entity, link, rows), fields = rng.choice(self._links), self._columns(rng)
        if link in fields or not all(self._has(row, *fields) for row in rows):
            return None
        wording = wordings.draw(wordings.REVEALED, self._split, rng)
        phrase = field_phrase(link, rng)
        task = self._tabulated(wording, rows, fields, rng, entity=entity, link=phrase)
        return task and task | {"first_query": f"{entity} {phrase}"}

    def _tabulated(
        self, wording: str, names: list[str], fields: list[str], rng: Random, **said: str
    ) -> Drawn:
        noun = self._noun(rng) if "{noun}" in wording else "name"
        phrases = {field_phrase(field, rng): field for field in fields}
        if len({noun, *map(str.lower, phrases)}) <= len(fields):
            return None
        return {
            "question": wording.format(noun=noun, fields=listed(list(phrases), rng), **said),
            "answer": [
                {noun: name}
                | {phrase: self._value(name, column) for phrase, column in phrases.items()}
                for name in names
            ],
            "splittable": len(names) > 1,
        }

    def _columns(self, rng: Random, count: int = 0) -> list[str]:
        count = count or rng.randint(1, MOST_COLUMNS)
        return rng.sample(self._fields, min(count, len(self._fields)))

    def _has(self, entity: str, *fields: str) -> bool:
        values = (self._facts.values[entity].get(field, "") for field in fields)
        return all(0 < len(value) <= _LONGEST_CELL for value in values)

    def _value(self, entity: str, field: str) -> str:
        return self._facts.values.get(entity, {}).get(field, NOT_FOUND)

    def _noun(self, rng: Random) -> str:
        is_varied = self._split == "train" and rng.random() < 0.4
        return rng.choice(_OTHER_NOUNS.split()) if is_varied else self._facts.noun

    def _absent_name(self, rng: Random) -> str:
        """One of the table's that the corpus lacks, or two names spliced; empty if that exists."""
        if self._absent and rng.random() < 0.6:
            return rng.choice(self._absent)
        first, second = rng.choices(self.entities, k=2)
        name = first[: (len(first) + 1) // 2].rstrip() + second[len(second) // 2 :].lstrip().lower()
        is_new = any(word not in self._known_words for word in words_of(name))
        return name if is_new and re.fullmatch(r"[\w -]+", name) else ""

    def _named_in(self, value: str) -> list[str]:
        """The entities of a list such as "Mali 828 km; Niger 277 km", if all its parts are some."""
        names = []
        for part in value.split("; ") if "; " in value else _PART.split(value):
            words = part.split()[:8]
            starts = (canonical(" ".join(words[:end])) for end in range(len(words), 0, -1))
            if not (name := next(filter(None, map(self._present.get, starts)), None)):
                return []
            names.append(name)
        return list(dict.fromkeys(names))
