"""DrawingML, which all Office files share: shapes' text, tables, charts, diagrams and pictures."""

from collections.abc import Iterator

from parl.corpus.formats.blocks import Block, Paragraph, flattened
from parl.corpus.formats.inline import Run, Style, text_of
from parl.corpus.formats.symbols import equation, in_font
from parl.corpus.formats.tables import Grid, Merge
from parl.files.office import Element, Part, attribute, child, children, is_on, tag_of
from parl.files.workbook import shown_number

_INCH = 914400
_LARGE_PICTURE = 4 * _INCH**2  # a smaller one is taken for a logo or an icon


def paragraphs(body: Element | None) -> list[Block]:
    return [Paragraph(text_of(_runs(paragraph))) for paragraph in children(body, "p")]


def graphic(part: Part, data: Element | None, left_out: list[str]) -> list[Block]:
    """The contents of a `graphicData`, with the kinds of those that cannot be read."""
    blocks: list[Block] = []
    for content in () if data is None else data:
        kind = tag_of(content)
        if kind == "tbl":
            blocks.append(_table(content))
        elif kind == "chart":
            target = part.target(content)
            blocks += (own := chart(target.xml) if target else [])
            left_out += [] if own else ["a chart without data that can be read"]
        elif kind == "relIds" and (diagram := part.target(content, "dm")):
            texts = children(diagram.xml, "ptLst/pt/t")
            blocks += (block for text in texts for block in paragraphs(text))
        elif content.find(".//{*}oleObj") is not None or kind == "oleObj":
            left_out.append("an embedded object")
    return blocks


def is_large(extent: Element | None) -> bool:
    return int(attribute(extent, "cx", "0")) * int(attribute(extent, "cy", "0")) >= _LARGE_PICTURE


def chart(space: Element) -> list[Block]:
    """The values that were saved with it: a row for each category, a column for each series."""
    title = _title(child(space, "chart"))
    kinds = ("catAx", "dateAx", "valAx")
    axes = [_title(axis) for kind in kinds for axis in children(space, f"chart/plotArea/{kind}")]
    across, up = [*axes, "", ""][:2]
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in children(space, "chart/plotArea/*/ser"):
        categories = _points(child(series, "cat")) or _points(child(series, "xVal"))
        name = " ".join(value.text or "" for value in children(series, "tx//v"))
        if values := _points(child(series, "val")) or _points(child(series, "yVal")):
            tables.setdefault(tuple(categories.items()), []).append((name or up or title, values))
    blocks: list[Block] = [Paragraph(title), Paragraph(up)] if tables else []
    for labels, columns in tables.items():
        names, places = dict(labels), sorted({at for _, values in columns for at in values})
        rows = [[across or "category", *(name or "value" for name, _ in columns)]]
        rows += (
            [names.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)]
            for at in places
        )
        blocks.append(Grid(rows, marked={0}))
    return blocks


def _points(reference: Element | None) -> dict[int, str]:
    """Outer levels of categories are given only where they start."""
    shared = child(reference, ".//formatCode")
    levels = children(reference, ".//lvl") or [reference]
    found: list[dict[int, str]] = [{} for _ in levels]
    for own, level in zip(found, levels, strict=True):
        for point in children(level, ".//pt"):
            text = point.findtext("{*}v") or ""
            if tag_of(point.getparent()).startswith("num"):
                form = point.get("formatCode") or ("General" if shared is None else shared.text)
                text = shown_number(text, form or "General")
            own[int(point.get("idx"))] = text
    points, current = {}, [""] * len(found)
    for at in sorted(found[0]):
        current = [level.get(at, before) for level, before in zip(found, current, strict=True)]
        points[at] = " ".join(reversed(current))
    return points


def _title(element: Element | None) -> str:
    linked = " ".join(value.text or "" for value in children(element, "title/tx//v"))
    return flattened(paragraphs(child(element, "title/tx/rich"))) or linked


def _table(table: Element) -> Grid:
    grid = Grid([], marked={0} if is_on(attribute(child(table, "tblPr"), "firstRow")) else set())
    for number, row in enumerate(children(table, "tr")):
        cells = children(row, "tc")
        grid.rows.append([flattened(paragraphs(child(cell, "txBody"))) for cell in cells])
        for at, cell in enumerate(cells):
            down, across = (int(cell.get(name, 1)) for name in ("rowSpan", "gridSpan"))
            if down * across > 1 and not (is_on(cell.get("hMerge")) or is_on(cell.get("vMerge"))):
                grid.merges.append(Merge(range(number, number + down), range(at, at + across)))
        grid.mark(number, [all(runs) for runs in map(_bold_runs, cells) if runs])
    return grid


def _bold_runs(cell: Element) -> list[bool]:
    runs = (run for run in children(cell, ".//r") if (run.findtext("{*}t") or "").strip())
    return [is_on(attribute(child(run, "rPr"), "b")) for run in runs]


def _runs(paragraph: Element) -> Iterator[Run]:
    for element in paragraph:
        font, text = child(element, "rPr"), element.findtext("{*}t") or ""
        shift = float(attribute(font, "baseline", "0").rstrip("%"))
        style = Style.RAISED if shift > 0 else Style.LOWERED if shift else Style.PLAIN
        is_struck = attribute(font, "strike", "noStrike") != "noStrike"
        match tag_of(element):
            case "r" | "fld":
                latin, sign = (
                    attribute(child(font, kind), "typeface") for kind in ("latin", "sym")
                )
                letters = (in_font(one, sign if ord(one) >> 8 == 0xF0 else latin) for one in text)
                yield Run("".join(letters), Style.STRUCK if is_struck else style)
            case "br":
                yield Run("\n")
            case "m":
                yield Run(equation(child(element, "*")), Style.APART)
            case "AlternateContent":
                yield from _runs(element[0])
