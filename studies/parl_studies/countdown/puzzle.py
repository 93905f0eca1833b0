"""The rules of Countdown: combine all the numbers, each once, into the target."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

# The solver keeps to results up to this. An answer may go beyond it.
_LARGEST = 60
_STEP = re.compile(r"([0-9]{1,9})([-+*/])([0-9]{1,9})=([0-9]{1,9})")


@dataclass(frozen=True)
class Move:
    text: str
    left: tuple[int, ...]  # the numbers after it, with its result last


def moves(numbers: tuple[int, ...]) -> Iterator[Move]:
    """The distinct moves, in a fixed order, whose result is a whole number from 1 up."""
    seen = set()
    for first, second in combinations(range(len(numbers)), 2):
        high, low = sorted((numbers[first], numbers[second]), reverse=True)
        rest = [number for index, number in enumerate(numbers) if index not in (first, second)]
        for operator in "+-*/":
            result = _apply(high, operator, low)
            if result and result <= _LARGEST and (high, low, result) not in seen:
                seen.add((high, low, result))
                yield Move(f"{high}{operator}{low}={result}", (*rest, result))


def is_solvable(numbers: tuple[int, ...], target: int) -> bool:
    return numbers == (target,) or any(is_solvable(move.left, target) for move in moves(numbers))


def solves(answer: str, numbers: tuple[int, ...], target: int) -> bool:
    """Whether the answer is steps such as `8-3=5;5*4=20;20+4=24`, and all of them are right."""
    left = list(numbers)
    for step in "".join(answer.split()).split(";"):
        if not (found := _STEP.fullmatch(step)):
            return False
        first, second, result = int(found[1]), int(found[3]), int(found[4])
        for number in (first, second):
            if number not in left:
                return False
            left.remove(number)
        if _apply(first, found[2], second) != result:
            return False
        left.append(result)
    return left == [target]


def _apply(first: int, operator: str, second: int) -> int | None:
    if operator == "/":
        return first // second if second and not first % second else None
    return {"+": first + second, "-": first - second, "*": first * second}[operator]
