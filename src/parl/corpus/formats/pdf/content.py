"""Follows a page's drawing instructions, and keeps what they leave in view."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from pdfminer.pdfcolor import PDFColorSpace
from pdfminer.pdfdevice import PDFDevice, PDFTextSeq
from pdfminer.pdfinterp import PDFGraphicState, PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.pdftypes import PDFStream, dict_value, resolve1
from pdfminer.psparser import PSLiteral
from pdfminer.utils import Matrix, PathSegment, Rect, apply_matrix_pt, mult_matrix

from parl.corpus.formats.layout.shapes import Box, Glyph, Sheet
from parl.corpus.formats.pdf.fonts import Font, readable
from parl.corpus.formats.pdf.objects import Layers, box_of, numbers, text

WHITE = 0.97
_THICKEST_RULE, _SMALLEST_TYPE, _SKEW = 3.5, 1.0, 4
_INVISIBLE, _STROKED, _FILLED_AND_STROKED = (3, 7), (1, 5), (2, 6)
_PLAIN_SPACES = ("Cal", "ICC", "DeviceG", "DeviceR", "DeviceC")
# By a page's rotation, from its own space to one in which y points down.
_TURNS: dict[int, Matrix] = {
    90: (0, 1, 1, 0, 0, 0),
    180: (-1, 0, 0, 1, 0, 0),
    270: (0, -1, -1, 0, 0, 0),
}


class Fill(NamedTuple):
    box: Box
    lightness: float | None  # unknown for a picture or a pattern
    after: int  # the number of glyphs that were drawn before it


@dataclass
class Painting:
    """`inks` has each glyph's lightness, and `unpainted` those that only tell a picture's text."""

    sheet: Sheet
    matrix: Matrix
    inks: list[float | None] = field(default_factory=list)
    unpainted: set[Glyph] = field(default_factory=set)
    fills: list[Fill] = field(default_factory=list)
    pictures: list[Box] = field(default_factory=list)
    curves: int = 0


class _State(NamedTuple):
    """What pdfminer does not follow."""

    clip: Box
    alpha: float = 1
    stroke_alpha: float = 1


class _Mark(NamedTuple):
    is_hidden: bool
    meaning: str | None = None  # what its glyphs stand for, as the file says
    start: int = 0


class Painter(PDFDevice):
    def __init__(self, layers: Layers) -> None:
        super().__init__(PDFResourceManager())
        self.layers = layers
        self._font_of = cache(Font)

    def paint(self, page: PDFPage) -> Painting:
        matrix = _TURNS.get(page.rotate, (1, 0, 0, -1, 0, 0))
        box = box_of(list(page.mediabox), matrix)
        cropped = box.within(box_of(list(page.cropbox), matrix))
        box = cropped if cropped.area else box
        matrix = mult_matrix(matrix, (1, 0, 0, 1, -box.x0, -box.top))
        box = Box(0, 0, box.width, box.height)
        self._painting, self.state = Painting(Sheet(box), matrix), _State(box)
        self.marks = [_Mark(is_hidden=False)]
        _Interpreter(self.rsrcmgr, self).render_contents(page.resources, page.contents, matrix)
        return self._painting

    def open_mark(self, layer: object, meaning: str | None = None) -> None:
        is_hidden = self.marks[-1].is_hidden or self.layers.hides(layer)
        self.marks.append(_Mark(is_hidden, meaning, len(self._painting.inks)))

    def end_tag(self) -> None:
        if len(self.marks) == 1:
            return
        (_, meaning, start), glyphs = self.marks.pop(), self._painting.sheet.glyphs
        own = glyphs[start:] if meaning else []
        if meaning and own and all(abs(g.base - own[0].base) < g.size for g in own):
            main = max(own, key=lambda glyph: glyph.x1 - glyph.x0)
            main.text, main.x0, main.x1 = meaning, min(g.x0 for g in own), max(g.x1 for g in own)
            glyphs[start:], self._painting.inks[start + 1 :] = [main], []

    def render_string(
        self,
        textstate: PDFTextState,
        seq: PDFTextSeq,
        ncs: PDFColorSpace,
        graphicstate: PDFGraphicState,
    ) -> None:
        assert self.ctm
        assert textstate.font
        font, is_vertical = self._font_of(textstate.font), textstate.font.is_vertical()
        a, b, c, d, e, f = mult_matrix(textstate.matrix, self.ctm)
        x, y = textstate.linematrix
        placed = list(_advances(textstate, seq, font))
        moved = placed.pop()[1]
        textstate.linematrix = (x, y + moved) if is_vertical else (x + moved, y)
        step = (c, d) if is_vertical else (a, b)
        forward = -1 if is_vertical != (textstate.fontsize < 0) else 1
        angle = round(math.degrees(math.atan2(forward * step[1], forward * step[0])))
        square = round(angle / 90) * 90
        angle = (square if abs(angle - square) <= _SKEW else angle) % 360
        size = abs(textstate.fontsize * (a * d - b * c)) / (math.hypot(*step) or 1) * font.scale
        is_stroked, is_unpainted = textstate.render in _STROKED, textstate.render in _INVISIBLE
        alpha = self.state.stroke_alpha if is_stroked else self.state.alpha
        if self.marks[-1].is_hidden or size < _SMALLEST_TYPE:
            return
        ink = _lightness(graphicstate, is_stroked)
        is_bold = font.is_bold or textstate.render in _FILLED_AND_STROKED
        if ink and textstate.render in _FILLED_AND_STROKED:
            ink = min(ink, _lightness(graphicstate, True) or 0)
        is_faint = 0 < alpha < 0.6 or 0.65 < (ink or 0) < WHITE
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        x, y = apply_matrix_pt((a, b, c, d, e, f), (x, y + textstate.rise))
        left, base = x * cos + y * sin, y * cos - x * sin
        along, drift = step[0] * cos + step[1] * sin, step[1] * cos - step[0] * sin
        clip, painting = self.state.clip, self._painting
        x0, top, x1, bottom = clip.turned(angle) if clip.area else (0, 0, -1, -1)
        for letters, start, end in placed:
            span = left + start * along, left + end * along
            glyph = Glyph(letters, *span, base + start * drift, size, angle)
            # A line that runs out of its box stays whole, or 10 might be read as 1.
            is_inside = x0 <= (glyph.x0 + glyph.x1) / 2 <= x1 or any(
                last.base == glyph.base and abs(glyph.x0 - last.x1) < size / 10
                for last in painting.sheet.glyphs[-1:]
            )
            if letters and is_inside and top <= glyph.base - 0.3 * size <= bottom:
                glyph.is_bold, glyph.is_mono, glyph.is_faint = is_bold, font.is_mono, is_faint
                painting.sheet.glyphs.append(glyph)
                painting.inks.append(ink)
                if is_unpainted or not alpha:
                    painting.unpainted.add(glyph)

    def paint_path(
        self,
        graphicstate: PDFGraphicState,
        stroke: bool,
        fill: bool,
        evenodd: bool,
        path: Sequence[PathSegment],
    ) -> None:
        if self.marks[-1].is_hidden:
            return
        assert self.ctm
        sheet, lightness = self._painting.sheet, _lightness(graphicstate, False)
        strokes = []
        for points, sides in _outlines(path, self.ctm):
            box = Box.around(points)
            self._painting.curves += len(sides) < len(points) - 1
            if stroke and self.state.stroke_alpha:
                strokes += [side for side in sides if min(side.width, side.height) < 1]
            if not (fill and self.state.alpha):
                continue
            if min(box.width, box.height) <= _THICKEST_RULE:
                strokes += [box] if (lightness or 0) < WHITE or self._painting.fills else []
            elif (shown := box.within(self.state.clip)).area:
                self.add_fill(shown, lightness)
                is_ground = shown.area > sheet.box.area / 2 or (lightness or 0) > 0.99
                sheet.shades += [shown] if len(points) < 12 and not is_ground else []
        x0, top, x1, bottom = self.state.clip
        shown_strokes = (box.within(Box(x0 - 1, top - 1, x1 + 1, bottom + 1)) for box in strokes)
        sheet.strokes += (box for box in shown_strokes if box.width >= 0 and box.height >= 0)

    def add_fill(self, box: Box, lightness: float | None = None) -> None:
        self._painting.fills.append(Fill(box, lightness, len(self._painting.inks)))

    def render_image(self, name: str, stream: PDFStream) -> None:
        assert self.ctm
        box = box_of([0, 0, 1, 1], self.ctm).within(self.state.clip)
        if box.area and not self.marks[-1].is_hidden:
            self.add_fill(box)
            self._painting.pictures.append(box)

    def begin_figure(self, name: str, bbox: Rect, matrix: Matrix) -> None:
        assert self.ctm
        self.clip_to(box_of(numbers(list(bbox)), mult_matrix(matrix, self.ctm)))

    def clip_to(self, box: Box) -> None:
        self.state = self.state._replace(clip=self.state.clip.within(box))


class _Interpreter(PDFPageInterpreter):
    """Adds clipping, transparency and layers. pdfminer finds operators by these names."""

    device: Painter

    def get_current_state(self) -> Any:
        return super().get_current_state(), self.device.state

    def set_current_state(self, state: Any) -> None:
        super().set_current_state(state[0])
        self.device.state = state[1]

    def subinterp(self) -> PDFPageInterpreter:
        inner = super().subinterp()
        inner.graphicstate = self.graphicstate
        return inner

    def init_state(self, ctm: Matrix) -> None:
        inherited = getattr(self, "graphicstate", PDFGraphicState())
        super().init_state(ctm)
        self.graphicstate = inherited.copy()

    def do_W(self) -> None:
        if points := [point for own, _ in _outlines(self.curpath, self.ctm) for point in own]:
            self.device.clip_to(Box.around(points))

    do_W_a = do_W

    def do__w(self, aw: Any, ac: Any, s: Any) -> None:
        self.do_T_a()  # pdfminer forgets to start the new line
        super().do__w(aw, ac, s)

    def do_gs(self, name: Any) -> None:
        own, state = dict_value(self._resource("ExtGState", name)), self.device.state
        alpha = [*numbers(own.get("ca")), state.alpha][0]
        stroke_alpha = [*numbers(own.get("CA")), state.stroke_alpha][0]
        self.device.state = _State(state.clip, alpha, stroke_alpha)

    def do_sh(self, name: object) -> None:
        self.device.add_fill(self.device.state.clip)

    def do_BMC(self, tag: Any) -> None:
        self.device.open_mark(None)

    def do_BDC(self, tag: Any, props: Any) -> None:
        own = self._resource("Properties", props) if isinstance(props, PSLiteral) else props
        meaning = readable(text(dict_value(own).get("ActualText")))
        self.device.open_mark(own if text(tag) == "OC" else None, meaning)

    def do_EI(self, obj: Any) -> None:
        self.device.render_image("", obj)

    def do_Do(self, xobjid_arg: Any) -> None:
        drawn = resolve1(self._resource("XObject", xobjid_arg))
        if not (isinstance(drawn, PDFStream) and self.device.layers.hides(drawn.get("OC"))):
            self.do_q()
            super().do_Do(xobjid_arg)
            self.do_Q()

    def _resource(self, kind: str, name: object) -> object:
        return dict_value(dict_value(self.resources).get(kind)).get(text(name))


def _advances(
    state: PDFTextState, seq: PDFTextSeq, font: Font
) -> Iterator[tuple[str, float, float]]:
    """Each glyph's text, start and end along the line, and last where the line goes on."""
    assert state.font
    scale = 1 if state.font.is_vertical() else state.scaling / 100
    word_space = 0 if state.font.is_multibyte() else state.wordspace
    # Spaced-out letters are still one word, but some programs use the spacing to reach a column.
    tracking = state.charspace if state.charspace < 0.35 * abs(state.fontsize) else 0
    at = 0.0
    for item in seq:
        if isinstance(item, int | float):
            at -= item * state.fontsize * scale / 1000
        for code in state.font.decode(item) if isinstance(item, bytes) else ():
            letters, width = font.glyph(code)
            width = width * state.fontsize + (word_space if code == 32 else 0)
            yield letters, at, at + (width + tracking) * scale
            at += (width + state.charspace) * scale
    yield "", at, at


def _outlines(
    path: Sequence[Any], matrix: Matrix
) -> Iterator[tuple[list[tuple[float, float]], list[Box]]]:
    """For each part of a path, its points and its straight sides."""
    starts = [at for at, segment in enumerate(path) if segment[0] == "m"]
    for start, end in pairwise([*starts, len(path)]):
        points, sides = [apply_matrix_pt(matrix, path[start][-2:])], []
        for segment in path[start + 1 : end]:
            point = points[0] if segment[0] == "h" else apply_matrix_pt(matrix, segment[-2:])
            if segment[0] in "lh":
                sides.append(Box.around((points[-1], point)))
            points.append(point)
        yield points, sides


def _lightness(state: PDFGraphicState, of_stroke: bool) -> float | None:
    colour, space = (state.scolor, state.scs) if of_stroke else (state.ncolor, state.ncs)
    parts = numbers(list(colour) if isinstance(colour, tuple) else colour)
    if len(parts) not in (1, 3, 4) or not space.name.startswith(_PLAIN_SPACES):
        return None
    if len(parts) == 4:
        parts = [(1 - part) * (1 - parts[3]) for part in parts[:3]]
    return parts[0] if len(parts) == 1 else 0.3 * parts[0] + 0.59 * parts[1] + 0.11 * parts[2]
