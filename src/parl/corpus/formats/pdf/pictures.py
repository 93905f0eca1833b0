"""A page as it is drawn, and whether it is a picture of text."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw

from parl.corpus.formats.layout.shapes import Box, Glyph, Sheet
from parl.corpus.formats.ocr import LONGEST_SIDE
from parl.corpus.formats.pdf.content import Painting
from parl.corpus.formats.symbols import UNKNOWN

# Of a page's area, and of its height.
_SCAN, _LARGE, _MARGIN = 0.4, 0.08, 0.1
_STAMP_LETTERS, _OUTLINED_LETTERS = 200, 40


class View:
    """Drawn only when it is looked at."""

    def __init__(self, document: pypdfium2.PdfDocument, index: int, box: Box) -> None:
        self._document, self._index, self._box = document, index, box
        self._scale = LONGEST_SIDE / max(box.width, box.height, 1)

    def range_in(self, box: Box) -> tuple[float, float]:
        """The least and the greatest lightness, well inside its edges."""
        x0, top, x1, bottom = (max(round(side * self._scale), 0) for side in box)
        part = self._greys[top + 1 : bottom, x0 + 1 : max(x1 - 1, 0)]
        return (part.min() / 255, part.max() / 255) if part.size else (0, 1)

    def without(self, glyphs: Iterable[Glyph]) -> Image.Image:
        picture = self._drawn()
        pen = ImageDraw.Draw(picture)
        for glyph in glyphs:
            base, size = glyph.base, glyph.size
            box = Box(glyph.x0, base - 0.85 * size, glyph.x1, base + size / 4)
            if glyph.angle % 90 == 0 and glyph.text != UNKNOWN and not glyph.is_faint:
                x0, top, x1, bottom = (side * self._scale for side in box.turned(-glyph.angle))
                ground = picture.getpixel((max(int(x0) - 1, 0), max(int(top) - 1, 0)))
                pen.rectangle((min(x0, x1), top, max(x0, x1), bottom), ground)
        return picture

    @cached_property
    def _greys(self) -> np.ndarray:
        return np.asarray(self._drawn())

    def _drawn(self) -> Image.Image:
        page = self._document[self._index]
        scale = self._scale * self._box.width / page.get_width()
        picture: Image.Image = page.render(scale, grayscale=True, draw_annots=False).to_pil()
        page.close()
        return picture.convert("L")


def is_text_layer(painting: Painting) -> bool:
    """Whether the unpainted text is what OCR read in the page's pictures."""
    unpainted, painted = painting.unpainted, len(painting.inks) - len(painting.unpainted)
    if (len(unpainted) <= painted and painted > _STAMP_LETTERS) or not painting.pictures:
        return False
    whole = Box.around(point for box in painting.pictures for point in (box[:2], box[2:]))
    return 2 * sum(whole.holds(*glyph.box.centre) for glyph in unpainted) > len(unpainted)


def has_body(sheet: Sheet) -> bool:
    """Whether it has more text than a stamp in a margin."""
    low, high = _MARGIN * sheet.box.height, (1 - _MARGIN) * sheet.box.height
    glyphs = (glyph for glyph in sheet.glyphs if glyph.text != UNKNOWN and glyph.text.strip())
    return bool(sheet.fields) or any(low < glyph.box.centre[1] < high for glyph in glyphs)


def is_scan(painting: Painting) -> bool:
    """Whether its text is a picture's, is drawn as shapes, or has no known letters."""
    letters = [glyph.text for glyph in painting.sheet.glyphs if not glyph.text.isspace()]
    if 2 * letters.count(UNKNOWN) > len(letters):
        return True
    if len(letters) > _STAMP_LETTERS or is_text_layer(painting):
        return False
    if _share(painting) > (_SCAN if has_body(painting.sheet) else _LARGE if letters else 0):
        return True
    return painting.curves > _OUTLINED_LETTERS and not has_body(painting.sheet)


def has_large_picture(painting: Painting) -> bool:
    return _share(painting) > _LARGE and not is_text_layer(painting)


def _share(painting: Painting) -> float:
    return sum(box.area for box in painting.pictures) / (painting.sheet.box.area or 1)
