"""A workbook's cell styles. A new one goes after the others, so that theirs keep their numbers."""

from copy import deepcopy

from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS

from parl.files.office import Element
from parl.files.sheets.package import MAIN, Package

_LEAST = f"""<styleSheet xmlns="{MAIN[1:-1]}"><fonts><font/></fonts><fills>\
<fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>\
</fills><borders><border/></borders><cellXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>\
</cellXfs></styleSheet>"""


class Styles:
    def __init__(self, package: Package) -> None:
        if parts := package.main.related("styles"):
            self._part = parts[0].name
        else:
            kind = "styles", "xl/styles{}.xml", "spreadsheetml.styles+xml"
            _, self._part = package.add(package.main, *kind, etree.fromstring(_LEAST))
        self._package, root = package, package.read(self._part)
        own = root.iterfind(f"{MAIN}numFmts/{MAIN}numFmt")
        self._formats = BUILTIN_FORMATS | {int(f.get("numFmtId")): f.get("formatCode") for f in own}
        self._added: dict[tuple[int, str | None, bool], int] = {}
        self._styles = list(root.find(f"{MAIN}cellXfs"))
        self._fills: dict[int, str] = {
            number: etree.tostring(fill, method="c14n", exclusive=True).decode()
            for number, fill in enumerate(root.iterfind(f"{MAIN}fills/{MAIN}fill"))
        }

    def number_format(self, style: int) -> str:
        """One that only a locale defines is taken as text, which shows any value rightly."""
        return str(self._formats.get(int(self._styles[style].get("numFmtId", 0)), "@"))

    def fill(self, style: int) -> str:
        """As XML, which `changed` takes."""
        return self._fills.get(int(self._styles[style].get("fillId", 0)), "")

    def changed(self, style: int, fill: str | None, stays_text: bool) -> int:
        """An empty `fill` is none, and None leaves the one that it has."""
        if fill is None and not stays_text:
            return style
        if (key := (style, fill, stays_text)) not in self._added:
            new = deepcopy(self._styles[style])
            if fill is not None:
                new.set("fillId", str(self._append("fills", etree.fromstring(fill)) if fill else 0))
                new.set("applyFill", "1")
            if stays_text:  # also when it is edited
                new.set("quotePrefix", "1")
            self._added[key] = self._append("cellXfs", new)
        return self._added[key]

    def _append(self, name: str, element: Element) -> int:
        listing = self._package.edit(self._part).find(MAIN + name)
        listing.append(element)
        listing.set("count", str(len(listing)))
        return len(listing) - 1
