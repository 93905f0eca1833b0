"""Text that is drawn but cannot be seen: in its ground's colour, covered, or not painted."""

import numpy as np

from parl.corpus.formats.layout.shapes import Box, Glyph
from parl.corpus.formats.pdf.content import WHITE, Painting
from parl.corpus.formats.pdf.pictures import View, is_text_layer

_ALIKE = 0.04  # in lightness


def without_camouflaged(painting: Painting, view: View) -> list[Glyph]:
    """The order of drawing finds the suspects, and the drawn page decides."""
    glyphs = painting.sheet.glyphs
    inks = np.array([np.nan if ink is None else ink for ink in painting.inks])
    grounds, (has_ground, is_covered) = np.ones(len(glyphs)), np.zeros((2, len(glyphs)), bool)
    if painting.fills and glyphs:
        xs, ys = np.array([glyph.box.centre for glyph in glyphs]).T
        by_height = np.argsort(ys)
        heights = ys[by_height]
        for box, lightness, after in painting.fills:
            start, stop = heights.searchsorted((box.top, box.bottom))
            own = by_height[start:stop]
            own = own[(box.x0 <= xs[own]) & (xs[own] <= box.x1)]
            is_covered[own[own < after]] = True
            has_ground[own] |= (own >= after) & (lightness != 1)
            grounds[own[own >= after]] = np.nan if lightness is None else lightness
    is_alike = np.abs(inks - grounds) < _ALIKE
    is_suspect = is_covered | is_alike | (np.isnan(grounds) & (inks > WHITE))
    is_hidden = is_alike & ~has_ground
    for start, stop in _words(glyphs, is_suspect & ~is_hidden):
        first, last = glyphs[start], glyphs[stop - 1]
        if first not in painting.unpainted and not first.text.isspace():
            box = Box(first.x0, first.base - 0.65 * first.size, last.x1, first.base)
            darkest, lightest = view.range_in(box.turned(-first.angle))
            # A font that is missing here draws nothing either, so the colours must match too.
            is_lost = is_covered[start] or abs(lightest - inks[start]) < 2 * _ALIKE
            is_hidden[start:stop] = is_lost and lightest - darkest < 2 * _ALIKE
    unseen = set() if is_text_layer(painting) else painting.unpainted
    return [g for g, hidden in zip(glyphs, is_hidden, strict=True) if not (hidden or g in unseen)]


def _words(glyphs: list[Glyph], chosen: np.ndarray) -> list[tuple[int, int]]:
    words: list[range] = []
    for at in np.flatnonzero(chosen).tolist():
        glyph, last = glyphs[at], glyphs[at - 1]
        is_next = glyph.base == last.base and abs(glyph.x0 - last.x1) < 0.2 * glyph.size
        goes_on = words and words[-1].stop == at and is_next and not last.text.isspace()
        words.append(range(words.pop().start if goes_on else at, at + 1))
    return [(word.start, word.stop) for word in words]
