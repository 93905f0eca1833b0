"""A depth-first solver that writes its search down, alone or with a child for each first move."""

import re
from collections.abc import Iterable
from itertools import islice

from parl.swarm.call_format import write_call
from parl.swarm.scripted import Turns
from parl.swarm.thinking import thinking_block
from parl_studies.countdown.puzzle import Move, moves

CHILDREN, FURTHER_CHILDREN = 8, 3
NOT_FOUND = "No way found"
_CHILD = "solver"
_PROMPT = re.compile(r"Reach the target: (\d+); (?:(\S+):)?([\d,]+)")


def question(numbers: tuple[int, ...], target: int) -> str:
    return f"Reach the target: {target}; {_listed(numbers)}"


def parse(prompt: str) -> tuple[tuple[int, ...], int, list[str]]:
    """The numbers, the target, and the move that led to them if this is a child's prompt."""
    found = _PROMPT.fullmatch(prompt)
    if not found:
        raise ValueError(f"{prompt!r} is not a Countdown question")
    return tuple(map(int, found[3].split(","))), int(found[1]), [found[2]] if found[2] else []


def serial(prompt: str) -> Turns:
    """The whole search is one turn's thinking, so a child's reply is its solution alone."""
    numbers, target, made = parse(prompt)
    lines: list[str] = []
    steps = _search(numbers, target, lines)
    yield thinking_block("\n".join(lines)) + (";".join(made + steps) if steps else NOT_FOUND)


def parallel(prompt: str, persists: bool = False) -> Turns:
    """A child for each of the first moves. If it `persists`, for some more when those all fail."""
    numbers, target, _ = parse(prompt)
    calls = [write_call("create_subagent", name=_CHILD, system_prompt="Finish the puzzle.")]
    untried = moves(numbers)
    for count in (CHILDREN, FURTHER_CHILDREN * persists):
        if not (wave := list(islice(untried, count))):
            break
        for move in wave:
            part = f"Reach the target: {target}; {_written(move)}"
            calls.append(write_call("assign_task", agent=_CHILD, prompt=part))
        replies = (yield "\n".join(calls))[-len(wave) :]
        if found := [reply for reply in replies if reply != NOT_FOUND]:
            yield found[0]
        calls = []
    yield NOT_FOUND


def _search(numbers: tuple[int, ...], target: int, lines: list[str]) -> list[str]:
    """The steps to the target, or none. Of the last two numbers only the best try is written."""
    for move in moves(numbers):
        if len(move.left) > 2:
            lines.append(_written(move))
            if steps := _search(move.left, target, lines):
                return [move.text, *steps]
        elif last := min(moves(move.left), key=lambda m: abs(m.left[0] - target), default=None):
            lines.append(f"{move.text};{last.text}")
            if last.left == (target,):
                return [move.text, last.text]
    return []


def _written(move: Move) -> str:
    return f"{move.text}:{_listed(move.left)}"


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
