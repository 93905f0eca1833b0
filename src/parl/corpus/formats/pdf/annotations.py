"""What lies on top of a page: a form's fields, typed remarks, and marks that strike text out."""

from collections.abc import Iterator
from typing import Any

from pdfminer.pdfpage import PDFPage
from pdfminer.pdftypes import dict_value
from pdfminer.utils import Matrix

from parl.corpus.formats.layout.forms import NO, YES
from parl.corpus.formats.layout.shapes import Box, Field, Kind, Sheet
from parl.corpus.formats.pdf.fonts import readable
from parl.corpus.formats.pdf.objects import Layers, box_of, items, numbers, text

_HIDDEN, _NOT_VIEWED = 1 << 1, 1 << 5
_PASSWORD, _RADIO, _PUSH_BUTTON = 1 << 13, 1 << 15, 1 << 16
_DEEPEST_FIELD = 32
_UNREAD = {"Text": "comments", "FileAttachment": "attached files", "Stamp": "a stamp"}


def add_to(sheet: Sheet, page: PDFPage, matrix: Matrix, layers: Layers) -> set[str]:
    """Gives the names of those that are not read."""
    unread = set()
    for own in map(dict_value, items(page.annots)):
        kind, corners = text(own.get("Subtype")), numbers(own.get("Rect"))
        if len(corners) != 4 or _flags(own, "F") & (_HIDDEN | _NOT_VIEWED):
            continue
        box = box_of(corners, matrix)
        if layers.hides(own.get("OC")) or not box.within(sheet.box).area:
            continue
        if kind == "StrikeOut":
            points = numbers(own.get("QuadPoints"))
            quads = [points[at : at + 8] for at in range(0, len(points) - 7, 8)]
            sheet.struck += [box_of(quad, matrix) for quad in quads] or [box]
        elif kind == "Widget":
            sheet.fields += _field(own, box)
        elif kind == "FreeText" and (remark := readable(text(own.get("Contents")))):
            sheet.fields.append(Field(Kind.REMARK, box, "\n".join(remark.splitlines())))
        elif kind in _UNREAD or (kind != "Link" and text(own.get("Contents"))):
            unread.add(_UNREAD.get(kind, "comments"))
    return unread


def _field(widget: dict[str, Any], box: Box) -> Iterator[Field]:
    lineage = [widget]
    while len(lineage) < _DEEPEST_FIELD and (parent := dict_value(lineage[-1].get("Parent"))):
        lineage.append(parent)
    own = {key: value for level in reversed(lineage) for key, value in level.items()}
    kind, flags = text(own.get("FT")), _flags(own, "Ff")
    name, values = readable(text(own.get("T"))), [text(item) for item in items(own.get("V"))]
    tip = readable(text(own.get("TU")))
    if kind == "Btn" and not flags & _PUSH_BUTTON:
        states = [key for key in dict_value(dict_value(widget.get("AP")).get("N")) if key != "Off"]
        state = text(widget.get("AS")) or "".join(values)
        is_on = state in states if states else state not in ("", "Off")
        if flags & _RADIO:
            yield Field(Kind.RADIO_BUTTON, box, YES if is_on else NO, name, "".join(states[:1]))
        else:
            yield Field(Kind.CHECK_BOX, box, YES if is_on else NO, tip or name)
    elif kind in ("Tx", "Ch") and not (kind == "Tx" and flags & _PASSWORD):
        # An option may have a code, which is stored, and a name, which is shown.
        options = [[text(part) for part in items(option)] for option in items(own.get("Opt"))]
        shown = {option[0]: option[-1] for option in options if option}
        value = "; ".join(shown.get(value, value) for value in values)
        yield Field(Kind.TEXT, box, " ".join(readable(value).split()), tip or name)


def _flags(own: dict[str, Any], key: str) -> int:
    return int(sum(numbers(own.get(key))))
