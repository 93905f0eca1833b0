"""Web pages, without their scripts and menus. Nothing that they link to is fetched."""

import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from parl.corpus.formats.markdown import Converted, Writer, as_plain_text, one_line
from parl.corpus.formats.tables import Grid

_UNSEEN = "head, script, style, noscript, template, svg, nav, [hidden], [role=navigation]"
_INLINE = re.compile("^(a|b|i|em|strong|u|s|del|code|kbd|samp|tt|var|sub|sup|q|span|img|hr|video)$")
_HEADING = re.compile("\0([1-6])(.*?)\0")  # no parsed page holds this character
# In place of the no-break space that keeps text plain, which markdownify would strip.
_GUARD = "\1"
_WIDEST_SPAN = 50


def read_html(path: Path) -> Converted:
    page = BeautifulSoup(path.read_bytes(), "lxml")
    title = page.title.get_text() if page.title else ""
    for element in page.select(_UNSEEN):
        element.extract()
    for element in page.find_all(_INLINE):
        element.unwrap()
    page.smooth()  # so that a text starts only where a line does
    before, *parts = _HEADING.split(_Converter().convert_soup(page).replace(_GUARD, "\xa0"))
    writer = Writer()
    writer.markdown(before.strip("\n"))
    for level, name, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        writer.heading(int(level), name)
        writer.markdown(text.strip("\n"))
    return writer.finish(title)


class _Converter(MarkdownConverter):
    """Each method is given an element and the Markdown of its contents."""

    def escape(self, text: str, parent_tags: Any) -> str:
        return as_plain_text(text.replace("\n", " ").replace("\xa0", " "), _GUARD)

    def convert_hN(self, n: int, el: Any, text: str, parent_tags: Any) -> str:
        return f"\n\n\0{min(n, 6)}{one_line(el.get_text()).rstrip('¶')}\0\n\n"

    def convert_pre(self, el: Any, text: str, parent_tags: Any) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"\n\n{fence}\n{text.strip()}\n{fence}\n\n"

    def convert_dt(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"\n\n{one_line(text).rstrip(':¶')}:\n\n"

    def convert_table(self, el: Any, text: str, parent_tags: Any) -> str:
        if el.find(["table", "h1", "h2", "h3"]):  # it only lays the page out
            return f"\n\n{text}\n\n"
        rows = [row.find_all(["td", "th"]) for row in el.find_all("tr")]
        has_header = bool(rows) and all(cell.name == "th" for cell in rows[0])
        caption = as_plain_text(one_line(el.caption.get_text())) if el.caption else ""
        (writer := Writer()).table(Grid(_grid(rows), marked={0} if has_header else set()))
        return f"\n\n{caption}\n\n{writer.finish().text}\n\n".replace("\xa0", _GUARD)

    def convert_td(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"\n\n{text}\n\n"

    convert_dd = convert_th = convert_tr = convert_td


def _grid(rows: list[list[Any]]) -> list[list[str]]:
    """A cell that spans rows is repeated in each."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for number, cells in enumerate(rows):
        at = 0
        for cell in cells:
            while at in grid[number]:
                at += 1
            for part in cell.find_all(["br", "p", "li", "div"]):
                part.insert_before(" ")
            text, width = cell.get_text(), _span(cell, "colspan")
            for row in grid[number : number + _span(cell, "rowspan")]:
                row |= dict.fromkeys(range(at, at + width), "") | {at: text}
    return [[row.get(at, "") for at in range(max(row, default=-1) + 1)] for row in grid]


def _span(cell: Any, name: str) -> int:
    given = re.match(r"\s*([1-9]\d{0,3})", cell.get(name, ""))
    return min(int(given[1]), _WIDEST_SPAN) if given else 1
