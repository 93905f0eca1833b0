"""Office Open XML files, as parts that refer to each other."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from lxml import etree

from parl.errors import ParlError
from parl.files.text import MAX_FILE_MIB

Element = Any  # of lxml. Tags are matched in any namespace, as strict files have others.


@dataclass
class Part:
    archive: zipfile.ZipFile
    name: str

    @cached_property
    def xml(self) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.archive.read(self.name), parser)

    def streamed(self, *tags: str) -> Iterator[Element]:
        """Those elements, each of which is forgotten once the next is asked for."""
        with self.archive.open(self.name) as file:
            wanted = [f"{{*}}{tag}" for tag in tags]
            for _, element in etree.iterparse(file, tag=wanted, resolve_entities=False):
                yield element
                element.clear()

    def related(self, kind: str) -> list["Part"]:
        return [part for own, part in self._relations.values() if own == kind]

    def target(self, element: Element, name: str = "id") -> "Part | None":
        """The part that an attribute refers to. None for one outside the file."""
        keys = (key for key in element.attrib if key.endswith(f"relationships}}{name}"))
        return self._relations.get(element.get(next(keys, name)), (None, None))[1]

    @property
    def listing(self) -> str:
        """The name of the part that lists its relations."""
        folder, name = posixpath.split(self.name)
        return posixpath.join(folder, "_rels", f"{name}.rels")

    @cached_property
    def _relations(self) -> dict[str, tuple[str, "Part"]]:
        folder, listing, found = posixpath.dirname(self.name), self._named(self.listing), {}
        for relation in listing.xml if listing else ():
            path = posixpath.join("/", folder, unquote(relation.get("Target", "")))
            if part := self._named(posixpath.normpath(path).lstrip("/")):
                found[relation.get("Id")] = relation.get("Type", "").rpartition("/")[2], part
        return found

    def _named(self, name: str) -> "Part | None":
        """Letter case does not count in a part's name."""
        names = [name] if name in self.archive.NameToInfo else self.archive.NameToInfo
        return next((Part(self.archive, own) for own in names if own.lower() == name.lower()), None)


@contextmanager
def main_part(file: Path | BinaryIO, path: Path) -> Iterator[Part]:
    """The document, the presentation or the workbook."""
    advice = ParlError(f"{path} is damaged, encrypted or in an old format; save it again")
    if not zipfile.is_zipfile(file):
        raise advice
    with zipfile.ZipFile(file) as archive:
        check_size(archive, path)
        if not (parts := Part(archive, "").related("officeDocument")):
            raise advice
        yield parts[0]


def check_size(archive: zipfile.ZipFile, path: Path) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_FILE_MIB << 20:
        raise ParlError(f"{path} unpacks to over {MAX_FILE_MIB} MiB, the most that is read")


def tag_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def children(element: Element | None, path: str) -> list[Element]:
    """By a path such as `pPr/numPr`."""
    steps = "/".join(step if step in ("", ".", "*") else f"{{*}}{step}" for step in path.split("/"))
    return [] if element is None else list(element.findall(steps))


def child(element: Element | None, path: str) -> Element | None:
    return next(iter(children(element, path)), None)


def attribute(element: Element | None, name: str = "val", default: str = "") -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), default)


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


def is_set(switch: Element | None) -> bool:
    """Of an element such as `<b/>`, which may also say that it is off."""
    return switch is not None and is_on(attribute(switch, default="1"))
