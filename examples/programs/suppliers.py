"""Made-up suppliers' files, questions about several of them at once, and a score."""

import re
from itertools import product
from operator import eq
from random import Random

from parl import Task

INSTRUCTIONS = "Ask a clerk about each supplier. Then answer with the numbers alone."
_STARTS = ["Nor", "Bel", "Cor", "Dal", "Fen", "Gar", "Hal", "Kel", "Lum", "Mar", "Ost", "Tor"]
_ENDS = ["vik", "ton", "dex", "mont", "wick", "sen", "ford", "ley", "berg", "land"]
NAMES = [start + end for start, end in product(_STARTS, _ENDS)]
DAYS = {name: Random(name).randint(3, 60) for name in NAMES}
FILES = {name: f"{name} delivers {days} days after an order." for name, days in DAYS.items()}


def _questions(names: list[str], count: int) -> list[dict[str, object]]:
    rng, rows = Random(0), []
    for _ in range(count):
        asked = rng.sample(names, rng.randint(2, 3))
        question = f"How many days do {', '.join(asked[:-1])} and {asked[-1]} take to deliver?"
        rows.append({"question": question, "answer": [DAYS[name] for name in asked]})
    return rows


# No supplier is in two splits.
def train() -> list[dict[str, object]]:
    return _questions(NAMES[::2], 400)


def validation() -> list[dict[str, object]]:
    return _questions(NAMES[1::4], 40)


def test() -> list[dict[str, object]]:
    return _questions(NAMES[3::4], 40)


def score(task: Task, response: str) -> float:
    """The share of the numbers that are right and in their place. Extra ones count as wrong."""
    given = [int(number) for number in re.findall(r"\b\d{1,9}\b", response)]
    return sum(map(eq, given, task.answer)) / max(len(given), len(task.answer))
