"""Values in a PDF's dictionaries, any of which may be a reference, or of the wrong type."""

import codecs
from typing import Any

from pdfminer.pdftypes import PDFStream, dict_value, resolve1
from pdfminer.psparser import PSLiteral
from pdfminer.utils import Matrix, apply_matrix_rect, decode_text

from parl.corpus.formats.layout.shapes import Box


def items(value: object) -> list[Any]:
    """One value counts as a list of one."""
    found = resolve1(value)
    return found if isinstance(found, list) else [] if found is None else [value]


def numbers(value: object) -> list[float]:
    return [item for item in map(resolve1, items(value)) if isinstance(item, int | float)]


def text(value: object) -> str:
    """Of a string, a name or a stream."""
    found = resolve1(value)
    found = found.name if isinstance(found, PSLiteral) else found
    found = found.get_data() if isinstance(found, PDFStream) else found
    if not isinstance(found, bytes):
        return found if isinstance(found, str) else ""
    is_utf8 = found.startswith(codecs.BOM_UTF8)
    return found.decode("utf-8-sig", "replace") if is_utf8 else decode_text(found)


def box_of(points: list[float], matrix: Matrix) -> Box:
    """Around a rectangle's two corners, or more points."""
    xs, ys = points[::2], points[1::2]
    return Box(*apply_matrix_rect(matrix, (min(xs), min(ys), max(xs), max(ys))))


class Layers:
    """Optional content, as it is set when the file opens."""

    def __init__(self, catalog: dict[str, Any]) -> None:
        properties = dict_value(catalog.get("OCProperties"))
        default = dict_value(properties.get("D"))
        self._off = _ids(default.get("OFF"))
        if text(default.get("BaseState")) == "OFF":
            self._off |= _ids(properties.get("OCGs")) - _ids(default.get("ON"))

    def hides(self, layer: object) -> bool:
        membership = dict_value(layer)
        if "OCGs" not in membership:
            return getattr(layer, "objid", None) in self._off
        are_off = [number in self._off for number in _ids(membership["OCGs"])]
        policies = {"AllOn": any(are_off), "AnyOff": not any(are_off), "AllOff": not all(are_off)}
        return bool(are_off) and policies.get(text(membership.get("P")), all(are_off))


def _ids(references: object) -> set[int]:
    return {item.objid for item in items(references) if hasattr(item, "objid")}
