"""The formatting that Word's text inherits, and the numbers of its lists."""

import re
from collections import defaultdict
from functools import cache

from parl.corpus.formats.numbering import numeral
from parl.files.office import Element, Part, attribute, child, children, is_on, tag_of

Properties = dict[str, Element]
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_NUMERALS |= {"decimalZero": "01"}
_HEADING = re.compile(r"(?i)heading (\d)|title")


class Styles:
    def __init__(self, document: Part) -> None:
        self._styles = _by(document, "styles", "style", "styleId")
        self._lists = _by(document, "numbering", "num", "numId")
        self._schemes = _by(document, "numbering", "abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._started: set[tuple[str, int]] = set()
        self._inherited = cache(self._from_style)

    def of_paragraph(self, paragraph: Element) -> Properties:
        own = _properties(child(paragraph, "pPr"))
        return self._inherited(attribute(own.get("pStyle")), "pPr") | own

    def of_run(self, run: Element, paragraph_style: str) -> Properties:
        own = _properties(child(run, "rPr"))
        inherited = self._inherited(attribute(own.get("rStyle")), "rPr")
        return self._inherited(paragraph_style, "rPr") | inherited | own

    def heading_level(self, paragraph: Properties) -> int | None:
        """The title's is 0. Word keeps the English names of its own styles in every language."""
        for style in self._chain(attribute(paragraph.get("pStyle"))):
            if found := _HEADING.fullmatch(attribute(child(style, "name"))):
                return int(found[1] or 0)
        return None

    def shows_header(self, table: Element) -> bool:
        """Whether the table's style sets its first row apart."""
        look = child(table, "tblPr/tblLook")
        is_asked = is_on(attribute(look, "firstRow")) or int(attribute(look) or "0", 16) & 0x20
        styles = self._chain(attribute(child(table, "tblPr/tblStyle")))
        parts = (attribute(part, "type") for own in styles for part in children(own, "tblStylePr"))
        return bool(is_asked) and "firstRow" in parts

    def next_marker(self, paragraph: Properties) -> tuple[int, str]:
        """The depth and the bullet or number of a list's item, which this counts."""
        style = self._inherited(attribute(paragraph.get("pStyle")), "pPr").get("numPr")
        listed = _properties(style) | _properties(paragraph.get("numPr"))
        name = attribute(listed.get("numId"))
        depth = int(attribute(listed.get("ilvl"), default="0"))
        if name in ("", "0"):
            return 0, ""
        scheme = attribute(child(self._lists.get(name), "abstractNumId"))
        defined = children(self._schemes.get(scheme), "lvl")
        defined += children(self._lists.get(name), "lvlOverride/lvl")
        levels = {int(attribute(level, "ilvl")): level for level in defined}

        def setting(level: int, key: str, default: str) -> str:
            return attribute(child(levels.get(level), key), default=default)

        counts = self._counts[scheme]  # lists of one scheme count on, unless one starts again
        counts[depth] = counts.get(depth, int(setting(depth, "start", "0")) - 1) + 1
        for change in children(self._lists.get(name), "lvlOverride/startOverride"):
            if (
                attribute(change.getparent(), "ilvl") == str(depth)
                and (name, depth) not in self._started
            ):
                counts[depth] = int(attribute(change))
        self._started.add((name, depth))
        self._counts[scheme] = {level: count for level, count in counts.items() if level <= depth}

        def number(found: re.Match[str]) -> str:
            level = int(found[1]) - 1
            kind = _NUMERALS.get(setting(level, "numFmt", ""), "1")
            return numeral(counts.get(level, int(setting(level, "start", "1"))), kind, repeats=True)

        is_numbered = setting(depth, "numFmt", "bullet") not in ("bullet", "none")
        marker = re.sub(r"%(\d)", number, setting(depth, "lvlText", "")) if is_numbered else ""
        return depth + 1, marker or "-"

    def _from_style(self, name: str, kind: str) -> Properties:
        levels = (_properties(child(style, kind)) for style in reversed(self._chain(name)))
        return {key: value for level in levels for key, value in level.items()}

    def _chain(self, name: str) -> list[Element]:
        """A style, and those that it is based on."""
        chain: list[Element] = []
        while (style := self._styles.get(name)) is not None and style not in chain:
            chain.append(style)
            name = attribute(child(style, "basedOn"))
        return chain


def _by(document: Part, kind: str, tag: str, key: str) -> dict[str, Element]:
    found = (element for part in document.related(kind) for element in children(part.xml, tag))
    return {attribute(element, key): element for element in found}


def _properties(element: Element | None) -> Properties:
    return {tag_of(own): own for own in (() if element is None else element)}
