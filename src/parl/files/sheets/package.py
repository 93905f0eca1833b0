"""A workbook as the zip of XML parts that it is. A part that is not edited keeps its bytes.

Libraries that load and save a workbook drop what they do not model: openpyxl drops shapes, the
formulas' saved results, sparklines and much of a chart.
"""

import io
import posixpath
import re
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from lxml import etree

from parl.files.office import Element, Part, main_part

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
RELATION_ID = f"{{{_KINDS}}}id"
_RELATIONS = "{http://schemas.openxmlformats.org/package/2006/relationships}"
_TYPES = "[Content_Types].xml"
OFFICE_TYPE = "application/vnd.openxmlformats-officedocument."


class Package:
    def __init__(self, data: bytes, path: Path) -> None:
        with main_part(io.BytesIO(data), path) as part:
            self._archive = zipfile.ZipFile(io.BytesIO(data))  # which stays open
            self.main = Part(self._archive, part.name)
        self._names = {name.lower(): name for name in self._archive.namelist()}
        self._edited: dict[str, Element] = {}
        self._streams: dict[bytes, Iterable[Element]] = {}

    def read(self, name: str) -> Element:
        if name in self._edited:
            return self._edited[name]
        data = self._archive.read(name)
        if name.endswith(".vml"):  # in which Excel leaves this tag open
            data = data.replace(b"</br>", b"").replace(b"<br>", b"<br/>")
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))

    def edit(self, name: str) -> Element:
        return self._edited.setdefault(name, self.read(name))

    def stream(self, parent: Element, children: Iterable[Element]) -> None:
        """They are made one by one as the workbook is saved, since a tree of all would be huge."""
        parent.append(mark := etree.Comment(f"parl {uuid.uuid4().hex}"))
        self._streams[etree.tostring(mark)] = children

    def add(self, owner: Part, kind: str, path: str, type: str, root: Element) -> tuple[str, str]:
        """Returns the new part's id and its name, which is `path` with a free number."""
        name = next(own for own in map(path.format, count(1)) if own.lower() not in self._names)
        self._names[name.lower()], self._edited[name] = name, root
        self.set_type(name, OFFICE_TYPE + type)
        if (key := owner.listing.lower()) not in self._names:
            self._names[key] = owner.listing
            self._edited[owner.listing] = new_root(f"{_RELATIONS}Relationships")
        relations = self.edit(self._names[key])
        taken = {relation.get("Id") for relation in relations}
        id = next(own for own in map("rId{}".format, count(1)) if own not in taken)
        target = posixpath.relpath(f"/{name}", f"/{posixpath.dirname(owner.name)}")
        attributes = {"Id": id, "Type": f"{_KINDS}/{kind}", "Target": target}
        etree.SubElement(relations, f"{_RELATIONS}Relationship", attributes)
        return id, name

    def set_type(self, name: str, type: str) -> None:
        types = self.edit(_TYPES)
        own = [entry for entry in types if entry.get("PartName", "").lower() == f"/{name.lower()}"]
        tag = f"{{{etree.QName(types).namespace}}}Override"
        entry = own[0] if own else etree.SubElement(types, tag, PartName=f"/{name}")
        entry.set("ContentType", type)

    def names(self, suffix: str) -> Iterator[str]:
        return (name for key, name in self._names.items() if key.endswith(suffix))

    def saved(self) -> bytes:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in self._names.values():
                with archive.open(name, "w") as file:
                    file.writelines(self._bytes_of(name))
        return data.getvalue()

    def _bytes_of(self, name: str) -> Iterator[bytes]:
        if name not in self._edited:
            yield self._archive.read(name)
            return
        if not name.endswith(".vml"):
            yield b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
        for piece in re.split(rb"(<!--parl \w+-->)", _xml(self._edited[name])):
            yield from map(_xml, self._streams[piece]) if piece in self._streams else [piece]


def new_root(tag: str) -> Element:
    return etree.Element(tag, nsmap={None: etree.QName(tag).namespace})


def child(parent: Element, name: str, /, **attributes: str) -> Element:
    return etree.SubElement(parent, MAIN + name, attributes)


def insert(parent: Element, name: str, before: str) -> Element:
    """Excel refuses elements out of order, so `before` lists those that must follow it."""
    names = [etree.QName(each).localname if isinstance(each.tag, str) else "" for each in parent]
    later = (at for at, own in enumerate(names) if own in before.split())
    parent.insert(next(later, len(names)), element := child(parent, name))
    return element


def _xml(element: Element) -> bytes:
    return bytes(etree.tostring(element, encoding="UTF-8"))
