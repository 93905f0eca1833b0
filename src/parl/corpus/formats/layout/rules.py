"""The level and upright lines on a page, put together from their pieces."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from parl.corpus.formats.layout.shapes import Box, Span, runs_of

NEAR = 3.0  # lines that are closer than this are one, such as a double border


class Rule(NamedTuple):
    at: float
    start: float
    end: float

    @property
    def span(self) -> Span:
        return self.start, self.end


def level(strokes: Iterable[Box]) -> list[Rule]:
    flat = (box for box in strokes if box.width >= box.height)
    return joined(Rule(box.centre[1], box.x0, box.x1) for box in flat)


def upright(strokes: Iterable[Box]) -> list[Rule]:
    tall = (box for box in strokes if box.width <= box.height)
    return joined(Rule(box.centre[0], box.top, box.bottom) for box in tall)


def joined(pieces: Iterable[Rule]) -> list[Rule]:
    """In order. Those in line with each other get exactly the same place."""
    rules: list[Rule] = []
    for group in runs_of(sorted(pieces), lambda run, piece: piece.at - run[0].at <= NEAR):
        at = max(group, key=lambda piece: piece.end - piece.start).at
        for _, start, end in sorted(group, key=lambda piece: piece.start):
            if rules and rules[-1].at == at and start <= rules[-1].end + NEAR:
                rules[-1] = Rule(at, rules[-1].start, max(end, rules[-1].end))
            else:
                rules.append(Rule(at, start, end))
    return [rule for rule in rules if rule.end - rule.start > NEAR]


def between(rules: list[Rule], low: float, high: float) -> list[Rule]:
    return rules[bisect_left(rules, (low,)) : bisect_left(rules, (high,))]
