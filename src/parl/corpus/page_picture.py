"""A page of a PDF as a picture, with the places of a value's words on it.

It is a program, which takes the arguments of `drawn` as JSON on standard input.
"""

import base64
import io
import json
import sys
import unicodedata
from itertools import takewhile
from typing import Any, NamedTuple

import pypdfium2

from parl.corpus.formats.memory import limit_memory

_LONGEST_SIDE = 1600  # pixels
# Of the letters around a value: how many are compared, and by how many the best place must lead.
_CONTEXT, _LEAD = 60, 4
_MOST_PLACES = 2000


class _Place(NamedTuple):
    fit: int
    page: int
    chars: range


def drawn(path: str, number: int, before: str, words: str, after: str) -> dict[str, Any]:
    """Its `page`, its `png` in base64, and `boxes` as shares of its sides: left, top, width and
    height. A passage that starts on the page `number` may have its words on the next."""
    document = pypdfium2.PdfDocument(path)
    document.init_forms()
    numbers = range(number, min(number + 1, len(document)) + 1)
    places = [place for n in numbers for place in _places(document, n, before, words, after)]
    best, *others = sorted(places, key=lambda place: -place.fit) or [_Place(0, number, range(0))]
    # No mark is better than one on the wrong words.
    is_unsure = (others and best.fit - others[0].fit < _LEAD) or (
        best.page != number and best.fit < _CONTEXT / 4
    )
    _, number, chars = _Place(0, number, range(0)) if is_unsure else best
    page = document[number - 1]
    bitmap = page.render(_LONGEST_SIDE / max(page.get_size()))
    text, to_pixels, boxes = page.get_textpage(), bitmap.get_posconv(page).to_bitmap, []
    for at in range(text.count_rects(chars.start, len(chars)) if chars else 0):
        left, bottom, right, top = text.get_rect(at)
        xs, ys = map(sorted, zip(to_pixels(left, top), to_pixels(right, bottom), strict=True))
        width, height = bitmap.width, bitmap.height
        boxes.append(
            [xs[0] / width, ys[0] / height, (xs[1] - xs[0]) / width, (ys[1] - ys[0]) / height]
        )
    bitmap.to_pil().save(png := io.BytesIO(), "PNG", compress_level=3)
    return {"page": number, "png": base64.b64encode(png.getvalue()).decode(), "boxes": boxes}


def _places(
    document: pypdfium2.PdfDocument, number: int, before: str, words: str, after: str
) -> list[_Place]:
    """Only letters and digits are compared, since a page breaks lines and words as it likes."""
    text = document[number - 1].get_textpage()
    chars = [chr(pypdfium2.raw.FPDFText_GetUnicode(text, at)) for at in range(text.count_chars())]
    origins = [at for at, char in enumerate(chars) for _ in _letters(char)]
    letters, wanted = "".join(map(_letters, chars)), _letters(words)
    earlier, later = _letters(before)[::-1], _letters(after)
    places, start = list[_Place](), letters.find(wanted) if wanted else -1
    while start >= 0 and len(places) < _MOST_PLACES:
        end = start + len(wanted)
        first, stop = origins[start], origins[end - 1] + 1
        fit = _agreement(letters[max(start - _CONTEXT, 0) : start][::-1], earlier)
        fit += _agreement(letters[end : end + _CONTEXT], later)
        is_whole = not _letters("".join(chars[max(first - 1, 0) : first] + chars[stop : stop + 1]))
        if is_whole or fit >= _CONTEXT / 4:  # some scripts have no spaces
            places.append(_Place(fit, number, range(first, stop)))
        start = letters.find(wanted, start + 1)
    return places


def _agreement(one: str, other: str) -> int:
    """How many letters they start with alike."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


if __name__ == "__main__":
    limit_memory()
    print(json.dumps(drawn(*json.load(sys.stdin))))
