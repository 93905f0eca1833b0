"""The notes on a sheet's cells. Each is a comment in one part, and its box in another."""

import re
from collections.abc import Mapping

from lxml import etree

from parl.files.office import Element, Part
from parl.files.sheet_layout import Place, address, place_of
from parl.files.sheets.package import MAIN, RELATION_ID, Package, child, insert, new_root
from parl.files.spreadsheets import MOST_CHARS

_AUTHOR = "parl"
_AFTER_THE_BOXES = (
    "legacyDrawingHF drawingHF picture oleObjects controls webPublishItems tableParts extLst"
)
_OFFICE = "urn:schemas-microsoft-com:"
_V, _O, _X = (f"{{{_OFFICE}{name}}}" for name in ("vml", "office:office", "office:excel"))
_IDS_IN_A_BLOCK = 1024
_DRAWING = f"""\
<xml xmlns:v="{_V[1:-1]}" xmlns:o="{_O[1:-1]}" xmlns:x="{_X[1:-1]}">\
<o:shapelayout v:ext="edit"><o:idmap v:ext="edit" data=""/></o:shapelayout>\
<v:shapetype id="_x0000_t202" coordsize="21600,21600" o:spt="202" \
path="m,l,21600r21600,l21600,xe"><v:stroke joinstyle="miter"/>\
<v:path gradientshapeok="t" o:connecttype="rect"/></v:shapetype>\
<v:shape type="#_x0000_t202" fillcolor="#ffffe1" o:insetmode="auto" \
style="position:absolute;width:240pt;height:105pt;z-index:1;visibility:hidden">\
<v:fill color2="#ffffe1"/><v:shadow on="t" color="black" obscured="t"/>\
<v:path o:connecttype="none"/><v:textbox style="mso-direction-alt:auto">\
<div style="text-align:left"/></v:textbox><x:ClientData ObjectType="Note">\
<x:MoveWithCells/><x:SizeWithCells/><x:Anchor/><x:AutoFill>False</x:AutoFill>\
<x:Row/><x:Column/></x:ClientData></v:shape></xml>"""


def write_notes(package: Package, sheet: Part, notes: Mapping[Place, str]) -> None:
    """An empty one removes the note that is there."""
    if not (any(notes.values()) or (notes and sheet.related("comments"))):
        return
    comments = _comments_of(package, sheet)
    authors, listing = comments.find(f"{MAIN}authors"), comments.find(f"{MAIN}commentList")
    if _AUTHOR not in [author.text for author in authors]:
        child(authors, "author").text = _AUTHOR
    author = str([author.text for author in authors].index(_AUTHOR))
    listing[:] = [comment for comment in listing if _place_of(comment) not in notes]
    for place, note in notes.items():
        if note:
            comment = child(listing, "comment", ref=address(place), authorId=author)
            write_text(child(comment, "text"), note)
    listing[:] = sorted(listing, key=_place_of)
    _draw_boxes(package, sheet, notes)


def write_text(parent: Element, text: str) -> None:
    """XML has no control characters, and Excel reads `_x0041_` as a letter."""
    text = re.sub("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", " ", text[:MOST_CHARS])
    element = child(parent, "t")
    element.text = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)
    if text != " ".join(text.split()):
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _place_of(comment: Element) -> Place:
    return place_of(comment.get("ref"))


def _comments_of(package: Package, sheet: Part) -> Element:
    for part in sheet.related("comments"):
        return package.edit(part.name)
    root = new_root(f"{MAIN}comments")
    child(root, "authors")
    child(root, "commentList")
    package.add(sheet, "comments", "xl/comments{}.xml", "spreadsheetml.comments+xml", root)
    return root


def _draw_boxes(package: Package, sheet: Part, notes: Mapping[Place, str]) -> None:
    template = etree.fromstring(_DRAWING)
    layout, kind, box = template
    drawing = _drawing_of(package, sheet, etree.Element("xml", nsmap=template.nsmap))
    if drawing.find(f"{_O}shapelayout/{_O}idmap") is None:
        drawing.insert(0, layout)
    if drawing.find(f"{_V}shapetype[@id='{kind.get('id')}']") is None:
        drawing.append(kind)
    for data in drawing.findall(f"{_V}shape/{_X}ClientData[@ObjectType='Note']"):
        if tuple(int(data.findtext(_X + name, "-1")) for name in ("Row", "Column")) in notes:
            drawing.remove(data.getparent())
    # A shape's id comes from a block that no other drawing of the workbook has.
    maps = (own for name in package.names(".vml") for own in package.read(name).iter(f"{_O}idmap"))
    taken = [int(block) for own in maps for block in re.findall(r"\d+", own.get("data", ""))]
    first = _IDS_IN_A_BLOCK * (max(taken, default=0) + 1) + 1
    places = [place for place, note in notes.items() if note]
    package.stream(drawing, (_moved(box, *own) for own in enumerate(places, start=first)))
    idmap = drawing.find(f"{_O}shapelayout/{_O}idmap")
    blocks = range(first // _IDS_IN_A_BLOCK, (first + len(places)) // _IDS_IN_A_BLOCK + 1)
    idmap.set("data", ",".join(filter(None, [idmap.get("data"), *map(str, blocks)])))


def _moved(box: Element, id: int, place: Place) -> Element:
    row, column = place
    box.set("id", f"_x0000_s{id}")
    anchor = f"{column + 1}, 15, {row}, 2, {column + 5}, 15, {row + 7}, 2"
    for name, value in {"Anchor": anchor, "Row": row, "Column": column}.items():
        box.find(f"{_X}ClientData/{_X}{name}").text = str(value)
    return box


def _drawing_of(package: Package, sheet: Part, empty: Element) -> Element:
    root = package.edit(sheet.name)
    if (link := root.find(f"{MAIN}legacyDrawing")) is None:
        link = insert(root, "legacyDrawing", _AFTER_THE_BOXES)
    elif part := sheet.target(link):
        return package.edit(part.name)
    id, _ = package.add(sheet, "vmlDrawing", "xl/drawings/vmlDrawing{}.vml", "vmlDrawing", empty)
    link.set(RELATION_ID, id)
    return empty
