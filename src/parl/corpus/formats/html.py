"""Web pages as a browser shows them, without their menus. Nothing that they link to is fetched."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
from lxml import etree

from parl.corpus.formats.blocks import Block, Code, Heading, Paragraph, flattened, table_of
from parl.corpus.formats.html_styles import has_gap, is_lifted, is_zero, styles_of
from parl.corpus.formats.inline import Run, Style, text_of
from parl.corpus.formats.markdown import Converted, Writer
from parl.corpus.formats.numbering import numeral
from parl.corpus.formats.symbols import fraction, scripted
from parl.corpus.formats.tables import Grid, Merge

_POSITIONS = {"super": Style.RAISED, "sub": Style.LOWERED}
_BLOCKS = ("block", "flex", "grid", "list-item", "flow-root", "table", "table-row")
# The roles of elements that stand in for a table's.
_TABLE_TAGS = {"table": "table", "grid": "table", "row": "tr", "columnheader": "th"}
_TABLE_TAGS |= dict.fromkeys(["cell", "gridcell", "rowheader"], "td")
_WIDEST_SPAN = 1000  # as in the standard
_NAMED_HIDDEN_CHARS = 500  # nearly every page hides a few words


class _Icon(str):
    """A picture's words, which count only where a value is otherwise missing."""


_Item = Run | _Icon | Block


def read_html(path: Path) -> Converted:
    text = UnicodeDammit(path.read_bytes(), is_html=True).unicode_markup or ""
    text = re.sub(r"(?i)</(?:body|html)\s*>", "", text)  # a browser reads on after them
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    writer = Writer()
    if (page := etree.fromstring(text.encode(errors="replace"), parser)) is None:
        return writer.finish()
    reader = _Reader(page, writer.left_out)
    writer.write(reader.blocks(page))
    if reader.hidden_chars > _NAMED_HIDDEN_CHARS:
        writer.left_out.append(f"{reader.hidden_chars:,} characters of hidden text")
    writer.left_out += (
        f"from line {error.line}: {error.message}"
        for error in parser.error_log.filter_from_fatals()
    )
    return writer.finish(page.findtext("head/title") or "")


class _Reader:
    def __init__(self, page: Any, left_out: list[str]) -> None:
        self._styles, self._left_out = styles_of(page), left_out
        self._links_styles = any(link.get("rel") == "stylesheet" for link in page.iter("link"))
        self._cells: set[Any] = set()  # which their tables read
        self.hidden_chars = 0
        for element in page.xpath("//div[@role] | //span[@role]"):
            element.tag = _TABLE_TAGS.get(element.get("role"), element.tag)

    def blocks(self, element: Any, style: Style = Style.PLAIN) -> list[Block]:
        """Those inside an element."""
        blocks: list[Block] = []
        items = list(self._inside(element, style))
        for _, group in groupby(items, lambda item: isinstance(item, Run | _Icon)):
            own = list(group)
            text = text_of(item for item in own if isinstance(item, Run))
            text = "\n".join(" ".join(line.split()) for line in text.split("\n")).strip()
            if text.endswith(":"):
                text = " ".join([text, *(item for item in own if isinstance(item, _Icon))])
            blocks += [Paragraph(text)] * bool(text)
            blocks += (item for item in own if not isinstance(item, Run | _Icon))
        if not blocks and element.tag in ("td", "th", "dd"):
            icons = (
                _icon(own) for own in element.iter("img", "svg", "i", "span") if self._is_seen(own)
            )
            return [Paragraph(" ".join(filter(None, icons)))]
        return blocks

    def _inside(self, element: Any, style: Style) -> Iterator[_Item]:
        css = self._styles[element]
        is_visible = css.get("visibility") not in ("hidden", "collapse")
        is_seen = is_visible and not is_zero(css.get("font-size", ""))

        def run(text: str | None) -> list[Run]:
            return [Run(re.sub(r"\s+", " ", text), style)] if text and is_seen else []

        yield from run(element.text)
        for own in element:
            if self._is_seen(own):
                yield from () if own in self._cells else self._items(own, style)
            elif own.tag not in ("head", "script", "style", "noscript", "template", "nav"):
                self.hidden_chars += len(_words(own)) * (own.get("role") != "navigation")
            yield from run(own.tail)

    def _is_seen(self, element: Any) -> bool:
        css = self._styles.get(element, {"display": "none"})
        is_away = css.get("position") == "absolute" and re.match(r"-\d{3}", css.get("left", ""))
        return not (is_away or css.get("display") == "none" or is_zero(css.get("opacity", "")))

    def _items(self, element: Any, style: Style) -> Iterator[_Item]:
        css, tag = self._styles[element], element.tag
        style = self._style_of(element, style)
        if tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
            yield Heading(int(tag[1]), flattened(self.blocks(element, style)).rstrip("¶"))
        elif tag == "table":
            yield from self._table(element, style)
        elif tag in ("ul", "ol", "menu"):
            yield from self._list(element, style)
        elif tag == "dt":
            term = flattened(self.blocks(element, style)).rstrip(":¶")
            is_blank = element.xpath("following-sibling::*[1][not(* or normalize-space())]")
            yield Paragraph(term + ":" * bool(term and not is_blank))
        elif tag == "pre":
            yield Code(text_of(self._preformatted(element, style)))
        elif tag == "br":
            yield Run("\n")
        elif tag in ("img", "svg"):
            yield _Icon(_icon(element))
            yield from (Run(_words(text), Style.APART) for text in element.iter("text"))
        elif tag in ("input", "select", "math"):
            value = _formula(element).strip() if tag == "math" else _value(element)
            yield Run(value, style if style is Style.STRUCK else Style.APART)
        elif tag in ("iframe", "frame", "object", "embed"):
            self._left_out.append("an embedded page or object")
        elif css.get("display") in _BLOCKS:
            yield Paragraph("")
            yield from self.blocks(element, style)
        else:
            gap = [Run("", Style.APART)] * (style is Style.PLAIN and self._stands_apart(element))
            yield from [*gap, *self._inside(element, style), *gap]

    def _style_of(self, element: Any, outer: Style) -> Style:
        css = self._styles[element]
        if outer is Style.STRUCK or "line-through" in css.get("text-decoration", ""):
            return Style.STRUCK
        style = _POSITIONS.get(css.get("vertical-align", ""), outer)
        if is_lifted(css) and element.tag in ("span", "font", "small") and _is_appended(element):
            style = Style.RAISED
        if style is Style.RAISED and element.xpath("(.|..|.//a)[self::a][contains(@href, '#')]"):
            return Style.NOTE_MARK
        return style

    def _stands_apart(self, element: Any) -> bool:
        css, before = self._styles[element], element.getprevious()
        outer = self._styles[element.getparent()].get("display", "")
        is_boxed = css.get("display", "inline") not in ("inline", "contents") or "float" in css
        is_boxed = is_boxed or css.get("position") == "absolute"
        # Two classes side by side, such as a label and a value, that an unread sheet lays out.
        is_pair = before is not None and not before.tail and before.tag == element.tag == "span"
        is_styled = is_pair and self._links_styles and before.get("class") != element.get("class")
        return is_boxed or has_gap(css) or outer.endswith(("flex", "grid")) or is_styled

    def _preformatted(self, element: Any, style: Style) -> Iterator[Run]:
        yield Run("\n" if element.tag == "br" else element.text or "", style)
        for own in element:
            if self._is_seen(own):
                yield from self._preformatted(own, self._style_of(own, style))
            yield Run(own.tail or "", style)

    def _list(self, element: Any, style: Style) -> Iterator[Block]:
        number = _number(element, "start", 1)
        yield Paragraph(element.text or "")
        for item in filter(self._is_seen, element):
            number = _number(item, "value", number)
            marker = f"{numeral(number, element.get('type', '1'))}." if element.tag == "ol" else "-"
            marker, number = marker * (item.tag == "li"), number + (item.tag == "li")
            for block in self._items(item, style):
                block = Paragraph(text_of([block])) if isinstance(block, Run) else block
                if isinstance(block, Paragraph) and block.text:
                    yield Paragraph(block.text, block.depth + 1, block.marker or marker)
                    marker = ""
                elif not isinstance(block, _Icon):
                    yield block
            yield Paragraph(item.tail or "")

    def _table(self, table: Any, style: Style) -> Iterator[Block]:
        lines = sorted(self._parts(table, "tr"), key=lambda row: row.getparent().tag == "tfoot")
        self._cells.update(cell for line in lines for cell in self._parts(line, "td", "th"))
        # A browser shows the caption, and whatever else lies in no cell, above the table.
        yield from self.blocks(table, style)
        rows: list[dict[int, list[Block]]] = [{} for _ in lines]
        merges, grid = [], Grid([])
        for number, line in enumerate(lines):
            at, cells = 0, list(self._parts(line, "td", "th"))
            for cell in cells:
                while at in rows[number]:
                    at += 1
                last = number + 1  # no cell reaches past its group of rows
                end = number + (_number(cell, "rowspan", 1) or len(lines))
                while last < min(end, len(lines)) and lines[last].getparent() is line.getparent():
                    last += 1
                width = min(_number(cell, "colspan", 1) or 1, _WIDEST_SPAN)
                merges.append(Merge(range(number, last), range(at, at + width)))
                for row in rows[number:last]:
                    row |= {column: [] for column in merges[-1].columns}
                rows[number][at] = self.blocks(
                    cell, self._style_of(cell, self._style_of(line, style))
                )
            grid.mark(number, [self._is_bold(cell) for cell in cells if _words(cell)])
        grid.merges = [merge for merge in merges if len(merge.rows) * len(merge.columns) > 1]
        laid_out = [[row.get(at, []) for at in range(max(row, default=-1) + 1)] for row in rows]
        yield from table_of(laid_out, grid)

    def _parts(self, element: Any, *tags: str) -> Iterator[Any]:
        """A table's rows or a row's cells, through groups and forms."""
        for own in filter(self._is_seen, element):
            if own.tag != "table":
                yield from [own] if own.tag in tags else self._parts(own, *tags)

    def _is_bold(self, element: Any) -> bool:
        weight = self._styles[element].get("font-weight", "")
        has_words = any(
            (text or "").strip() for text in [element.text, *(own.tail for own in element)]
        )
        is_bold = weight.startswith("bold") or weight in ("600", "700", "800", "900")
        return element.tag == "th" or (
            (is_bold or not has_words) and all(map(self._is_bold, filter(self._is_seen, element)))
        )


def _words(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def _is_appended(element: Any) -> bool:
    """Whether it is a few signs right after a letter or a digit."""
    before = element.xpath("string(preceding-sibling::node()[1])")
    return len(_words(element)) < 4 and str(before)[-1:].isalnum()


def _icon(element: Any) -> str:
    named = (element.get(name) for name in ("alt", "aria-label", "title"))
    return str(next(filter(None, named), element.findtext("title") or ""))


def _value(field: Any) -> str:
    """What a form's field shows."""
    if field.tag == "select":
        options = list(field.iter("option"))
        chosen = [option for option in options if option.get("selected") is not None]
        return ", ".join(map(_words, chosen or options[: field.get("multiple") is None]))
    kind = field.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return "☐" if field.get("checked") is None else "☒"
    is_shown = kind not in ("hidden", "password", "submit", "reset", "button", "image")
    return str(field.get("value", "")) * is_shown


def _formula(element: Any) -> str:
    """MathML on one line."""
    parts = [_formula(own) for own in element if not own.tag.startswith("annotation")]
    match element.tag, parts:
        case "msup", [base, raised]:
            return scripted(base, raised=raised)
        case "msub" | "msubsup", [_, _] | [_, _, _]:
            return scripted(*parts)
        case "mfrac", [above, below]:
            return fraction(above, below)
        case "msqrt", _:
            return f"√({''.join(parts)})"
    gap = " " * (element.tag in ("mtr", "mtable"))
    return str(element.text or "").strip() + gap.join(parts)


def _number(element: Any, name: str, default: int) -> int:
    given = re.match(r"\s*(\d{1,9})", element.get(name, ""))
    return int(given[1]) if given else default
