"""What is placed on a page, and what is made of it. Lengths are in points, and y points down."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from parl.corpus.formats.inline import Style
from parl.corpus.formats.tables import Grid

Span = tuple[float, float]
_Item = TypeVar("_Item")


class Box(NamedTuple):
    x0: float
    top: float
    x1: float
    bottom: float

    @classmethod
    def around(cls, points: Iterable[tuple[float, float]]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width, 0) * max(self.height, 0)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.top + self.bottom) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.x0 <= x <= self.x1 and self.top <= y <= self.bottom

    def within(self, other: "Box") -> "Box":
        x0, top = max(self.x0, other.x0), max(self.top, other.top)
        return Box(x0, top, min(self.x1, other.x1), min(self.bottom, other.bottom))

    def turned(self, angle: int) -> "Box":
        """As it lies for a reader of text that runs at this angle, clockwise in degrees."""
        if not angle:
            return self
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        corners = ((x, y) for x in (self.x0, self.x1) for y in (self.top, self.bottom))
        return Box.around((x * cos + y * sin, y * cos - x * sin) for x, y in corners)


@dataclass(slots=True, eq=False)
class Glyph:
    """Its place is measured on the page turned by its angle, where it stands upright."""

    text: str
    x0: float
    x1: float
    base: float
    size: float
    angle: int = 0
    is_bold: bool = False
    is_mono: bool = False
    is_faint: bool = False
    style: Style = Style.PLAIN

    @property
    def box(self) -> Box:
        return Box(self.x0, self.base - 0.7 * self.size, self.x1, self.base).turned(-self.angle)


class Kind(Enum):
    TEXT = auto()
    CHECK_BOX = auto()
    RADIO_BUTTON = auto()
    REMARK = auto()


class Field(NamedTuple):
    """Something filled in or written onto the page."""

    kind: Kind
    box: Box
    value: str
    name: str = ""
    option: str = ""  # what a radio button stands for


@dataclass
class Sheet:
    """Glyphs are in the order in which they were written, which follows a page's columns."""

    box: Box
    glyphs: list[Glyph] = field(default_factory=list)
    strokes: list[Box] = field(default_factory=list)  # level or upright
    shades: list[Box] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)


class Edge(Enum):
    HEAD = auto()
    FOOT = auto()


@dataclass
class Text:
    """A line, or later a paragraph. Tabs part what stands far apart on the line."""

    text: str
    size: float
    box: Box
    order: float
    is_alone: bool = False  # neither a heading nor part of a paragraph
    edge: Edge | None = None


@dataclass
class Cells:
    grid: Grid
    columns: list[Span]
    box: Box
    order: float
    size: float = 0
    ends_low: bool = False  # so that the page had little room for more
    edge: Edge | None = None


Block = Text | Cells


def runs_of(
    items: Iterable[_Item], goes_on: Callable[[list[_Item], _Item], object]
) -> list[list[_Item]]:
    """Each item joins the run before it if it `goes_on` with that, and otherwise starts one."""
    runs: list[list[_Item]] = []
    for item in items:
        if runs and goes_on(runs[-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def overlap(one: Span, other: Span) -> float:
    return min(one[1], other[1]) - max(one[0], other[0])
