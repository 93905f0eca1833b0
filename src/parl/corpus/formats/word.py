"""Word files, with tracked changes accepted. Their pages are those that Word last laid out."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from parl.corpus.formats.blocks import Block, Heading, PageBreak, Paragraph, flattened, table_of
from parl.corpus.formats.drawings import graphic, is_large
from parl.corpus.formats.inline import POSITIONS, Run, Style, text_of
from parl.corpus.formats.markdown import Converted, Writer
from parl.corpus.formats.numbering import numeral
from parl.corpus.formats.symbols import equation, in_font
from parl.corpus.formats.tables import Grid, Merge
from parl.corpus.formats.word_styles import Properties, Styles
from parl.files.office import (
    Element,
    Part,
    attribute,
    child,
    children,
    is_on,
    is_set,
    main_part,
    tag_of,
)

_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "sdtPr", "pPr", "rPr"}
_SPACING = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MARKS = (*_SPACING, "t", "sym", "fldChar", "lastRenderedPageBreak", "drawing", "pict", "object")
_MARKS += ("footnoteReference", "endnoteReference")
_WIDEST_SPAN = 100
_ICON_CHARS = 30


def read_docx(path: Path) -> Converted:
    with main_part(path, path) as document:
        writer = Writer()
        reader = _Reader(document, Styles(document), left_out := [])
        blocks = list(reader.with_notes(child(document.xml, "body")))
        # At the end they would fall under the last heading, and a first line may name the document.
        first = next((at for at, block in enumerate(blocks) if flattened([block])), None)
        start = 0 if first is None or isinstance(blocks[first], Heading) else first + 1
        writer.write([*blocks[:start], *reader.margins(), *blocks[start:]])
        left_out += ["comments"] * bool(children(document.xml, ".//commentReference"))
        writer.left_out += (
            kind + f" ({count} times)" * (count > 1) for kind, count in Counter(left_out).items()
        )
        cores = Part(document.archive, "").related("core-properties")
        title = "".join(core.xml.findtext("{*}title") or "" for core in cores)
    return writer.finish(title, is_paged=len(writer.pages) > 1)


def _seen(element: Element, *tags: str) -> Iterator[Element]:
    """The outermost of those, through content controls, links, fields and insertions."""
    for own in element:
        if (tag := tag_of(own)) in tags:
            yield own
        elif tag not in _UNSEEN and not (tag == "sdt" and _is_prompt(own)):
            yield from _seen(own, *tags)


def _is_prompt(control: Element) -> bool:
    """An empty control shows words such as "Click to enter text". A cell stays, without them."""
    return is_set(child(control, "sdtPr/showingPlcHdr")) and not any(
        tag_of(own) in ("tc", "tr", "tbl") for own in children(control, "sdtContent/*")
    )


class _Reader:
    """Of one part: the body, a header or the notes."""

    def __init__(self, part: Part, styles: Styles, left_out: list[str]) -> None:
        self._part, self._styles, self._left_out = part, styles, left_out
        self._notes = {
            (kind, attribute(note, "id")): (notes, note)
            for kind in ("footnote", "endnote")
            for notes in part.related(f"{kind}s")
            for note in notes.xml
        }
        self._cited: Counter[str] = Counter()
        self._waiting: list[Block] = []

    def with_notes(self, body: Element) -> Iterator[Block]:
        """A note follows the paragraph or the table that cites it."""
        for element in _seen(body, "p", "tbl", "altChunk"):
            yield from self._block(element)
            yield from self._waiting
            self._waiting = []

    def margins(self) -> Iterator[Block]:
        """Each header and footer that some page shows, once."""
        settings = (part.xml for part in self._part.related("settings"))
        has_even = any(is_set(child(own, "evenAndOddHeaders")) for own in settings)
        found: dict[str, list[Block]] = {}
        for section in children(self._part.xml, ".//sectPr"):
            is_shown = {"first": is_set(child(section, "titlePg")), "even": has_even}
            for reference in _seen(section, "headerReference", "footerReference"):
                part = self._part.target(reference)
                if part and is_shown.get(attribute(reference, "type"), True):
                    blocks = self._of(part)._blocks(part.xml)
                    found[flattened(blocks)] = blocks
        for block in (block for blocks in found.values() for block in blocks):
            yield Paragraph(block.name) if isinstance(block, Heading) else block

    def _of(self, part: Part) -> "_Reader":
        return _Reader(part, self._styles, self._left_out)

    def _blocks(self, container: Element) -> list[Block]:
        elements = _seen(container, "p", "tbl", "altChunk")
        return [block for element in elements for block in self._block(element)]

    def _block(self, element: Element) -> list[Block]:
        if tag_of(element) == "altChunk":
            self._left_out.append("an embedded document")
            return []
        return self._table(element) if tag_of(element) == "tbl" else self._paragraph(element)

    def _paragraph(self, paragraph: Element) -> list[Block]:
        form = self._styles.of_paragraph(paragraph)
        pages: list[list[Run]] = [[]]
        floating: list[Block] = []
        for item in self._contents(paragraph, attribute(form.get("pStyle"))):
            if isinstance(item, PageBreak):
                pages.append([])
            elif isinstance(item, Run):
                pages[-1].append(item)
            else:
                floating.append(item)
        texts, level = list(map(text_of, pages)), self._styles.heading_level(form)
        is_gone = not any(texts) and any(
            child(form.get("rPr"), change) is not None for change in ("del", "moveFrom", "vanish")
        )
        depth, marker = (0, "") if is_gone else self._styles.next_marker(form)
        blocks: list[Block] = []
        for number, text in enumerate(texts):
            blocks += [PageBreak()] * bool(number)
            if text.strip():
                name = f"{marker.strip('-')} {text}"
                blocks.append(
                    Paragraph(text, depth, marker) if level is None else Heading(level, name)
                )
                marker = ""
        return blocks + floating

    def _contents(self, paragraph: Element, style_name: str) -> Iterator[Run | Block]:
        fields: list[str] = []  # how far each open one has come
        for run in _seen(paragraph, "r", "oMath"):
            if tag_of(run) == "oMath":
                yield Run(equation(run).strip(), Style.APART)
                continue
            font = self._styles.of_run(run, style_name)
            style = _style_of(font)
            for mark in _seen(run, *_MARKS):
                if tag_of(mark) == "lastRenderedPageBreak":
                    yield PageBreak()
                elif style in (Style.HIDDEN, Style.STRUCK):
                    yield Run("", style)
                elif "begin" not in fields:  # a field in another's instruction is not shown
                    yield from self._mark(mark, style, attribute(font.get("rFonts"), "ascii"))
                if step := attribute(mark, "fldCharType"):
                    fields = fields[: None if step == "begin" else -1] + [step] * (step != "end")

    def _mark(self, mark: Element, style: Style, font: str) -> Iterator[Run | Block]:
        match kind := tag_of(mark):
            case "t":
                yield Run(in_font(mark.text or "", font), style)
            case "sym":
                letter = chr(int(attribute(mark, "char") or "20", 16))
                yield Run(in_font(letter, attribute(mark, "font")), style)
            case "fldChar":
                yield from (Run(_choice(own), Style.APART) for own in children(mark, "ffData"))
            case "footnoteReference" | "endnoteReference":
                yield Run(self._cite(kind.removesuffix("Reference"), mark), Style.NOTE_MARK)
            case "drawing" | "pict" | "object":
                yield from self._drawing(mark)
            case _:
                yield Run(_SPACING[kind])

    def _cite(self, kind: str, reference: Element) -> str:
        is_numbered = not is_on(attribute(reference, "customMarkFollows"))
        self._cited[kind] += is_numbered
        mark = numeral(self._cited[kind], "1" if kind == "footnote" else "i") * is_numbered
        if found := self._notes.get((kind, attribute(reference, "id"))):
            text = flattened(self._of(found[0])._blocks(found[1]))
            self._waiting.append(Paragraph(f"[{mark}] {text}" if mark else text))
        return mark

    def _drawing(self, drawing: Element) -> Iterator[Run | Block]:
        about = child(drawing, "*/docPr")
        if is_on(attribute(about, "hidden")):
            return
        for box in _seen(drawing, "txbxContent"):
            yield from (block for block in self._blocks(box) if not isinstance(block, PageBreak))
        yield from graphic(self._part, child(drawing, "*/graphic/graphicData"), self._left_out)
        if tag_of(drawing) == "object":
            self._left_out.append("an embedded object")
        elif children(drawing, ".//pic") and is_large(child(drawing, "*/extent")):
            self._left_out.append("a picture")
        elif (cell := next(drawing.iterancestors("{*}tc"), None)) is not None:
            words = attribute(about, "descr")  # such as a tick's
            is_icon = len(words) <= _ICON_CHARS and not children(cell, ".//t")
            yield Run(words * is_icon, Style.APART)

    def _table(self, table: Element) -> list[Block]:
        rows: list[list[list[Block]]] = []
        merges: dict[tuple[int, int], Merge] = {}
        above: dict[int, tuple[int, int]] = {}  # by column, where its open merge starts
        grid = Grid([], marked={0} if self._styles.shows_header(table) else set())
        for row in (row for row in _seen(table, "tr") if child(row, "trPr/del") is None):
            number, cells = len(rows), list(_seen(row, "tc"))
            own: list[list[Block]] = [[] for _ in range(_count(row, "trPr/gridBefore", 0))]
            rows.append(own)
            starts: dict[int, tuple[int, int]] = {}
            for cell in cells:
                at, width = len(own), _count(cell, "tcPr/gridSpan", 1)
                start = number, at
                if _continues(cell, "vMerge") and at in above:
                    start = above[at]
                elif _continues(cell, "hMerge") and starts:
                    start = starts[max(starts)]
                starts[at] = start
                merges[start] = Merge(range(start[0], number + 1), range(start[1], at + width))
                is_prompt = is_set(child(cell.getparent().getparent(), "sdtPr/showingPlcHdr"))
                own += [[] if is_prompt else self._blocks(cell), *([] for _ in range(width - 1))]
            above = starts
            bold = [all(runs) for runs in map(self._bold_runs, cells) if runs]
            grid.mark(number, [True] if is_set(child(row, "trPr/tblHeader")) else bold)
        grid.merges = [own for own in merges.values() if len(own.rows) * len(own.columns) > 1]
        return table_of(rows, grid)

    def _bold_runs(self, cell: Element) -> list[bool]:
        fonts = (
            self._styles.of_run(run, attribute(child(paragraph, "pPr/pStyle")))
            for paragraph in _seen(cell, "p")
            for run in _seen(paragraph, "r")
            if (run.findtext("{*}t") or "").strip()
        )
        return [is_set(font.get("bCs" if is_set(font.get("rtl")) else "b")) for font in fonts]


def _style_of(font: Properties) -> Style:
    if is_set(font.get("vanish")):
        return Style.HIDDEN
    if is_set(font.get("strike")) or is_set(font.get("dstrike")):
        return Style.STRUCK
    # Converters from PDF shift whole lines by a point or so.
    half_points = attribute(font.get("position"))
    is_lifted = half_points.isdigit() and int(half_points) >= 6
    style = Style.RAISED if is_lifted else Style.PLAIN
    return POSITIONS.get(attribute(font.get("vertAlign")), style)


def _choice(field: Element) -> str:
    """What a form's check box or drop-down list shows. Other fields' values are plain runs."""
    if (box := child(field, "checkBox")) is not None:
        states = children(box, "checked") + children(box, "default")
        return "☒" if states and is_set(states[0]) else "☐"
    chosen = children(field, "ddList/result") + children(field, "ddList/default")
    entries = children(field, "ddList/listEntry")[int(attribute(chosen[0])) if chosen else 0 :]
    return attribute(entries[0]) if entries else ""


def _continues(cell: Element, direction: str) -> bool:
    merge = child(cell, f"tcPr/{direction}")
    return merge is not None and attribute(merge) != "restart"


def _count(element: Element, path: str, least: int) -> int:
    return max(least, min(int(attribute(child(element, path), default="0")), _WIDEST_SPAN))
