"""One page as lines of text and tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby

from parl.corpus.formats.inline import Style
from parl.corpus.formats.layout import forms, regions, ruled, rules, scripts, styles
from parl.corpus.formats.layout.phrases import (
    Phrase,
    Phraser,
    Word,
    line_text,
    words_of,
    written_lines,
)
from parl.corpus.formats.layout.rows import Backdrop
from parl.corpus.formats.layout.shapes import (
    Block,
    Box,
    Cells,
    Edge,
    Field,
    Glyph,
    Sheet,
    Span,
    Text,
)
from parl.corpus.formats.tables import Grid, Merge

# Of a page's height. The first line from its edge may stand further in than the others.
_RIM, _INNER_MARGIN, _MARGIN, _LOW = 0.04, 0.08, 0.12, 0.72
_WATERMARK_SIZE, _CELL_LINES = 24, 3
_TYPED_RULE = re.compile(r"[-=─═ ]{4,}")
_NEXT_LABEL = re.compile(r"\t(?=[^\W\d][^:\t]{0,40}:(?:\s|$))")


def blocks_of(sheet: Sheet, before: Sequence[Block] = ()) -> list[Block]:
    """`before` is the page before, whose last table may go on here."""
    by_angle: dict[int, list[Glyph]] = defaultdict(list)
    watermarks: list[Glyph] = []
    for glyph in sheet.glyphs:
        is_watermark = glyph.size >= _WATERMARK_SIZE and (glyph.is_faint or glyph.angle % 90)
        (watermarks if is_watermark else by_angle[glyph.angle]).append(glyph)
    square = [angle for angle in by_angle if angle % 90 == 0]
    main = max(square, key=lambda angle: len(by_angle[angle]) * (1 if angle else 3), default=0)
    words = {angle: words_of(glyphs) for angle, glyphs in by_angle.items()}
    # Text at another angle may be a table's heading, so the main text is laid out first.
    guests = {
        _guest(phrase, angle, main): (angle, phrase)
        for angle in words.keys() - {main}
        for phrase in Phraser(words[angle])(words[angle])
    }
    ending = [block for block in before if not block.edge or isinstance(block, Cells)][-2:]
    last = [block for block in ending if isinstance(block, Cells) and block.ends_low][-1:]
    frame = _Frame(sheet, main, words.pop(main, []), last[0].columns if last else [])
    running = (own.text for own in before if isinstance(own, Text) and own.edge is Edge.HEAD)
    blocks = {main: frame.blocks(list(guests), sheet.fields, "\t".join(running).split("\t"))}
    taken = {word for own in frame.taken & guests.keys() for word in guests[own][1].words}
    for angle, own in words.items():
        own = [word for word in own if word not in taken]
        frame = _Frame(sheet, angle, own, [])
        blocks[angle] = frame.blocks([], [], []) if angle in square else _asides(own)
    found = [block for angle in sorted(blocks) for block in blocks[angle]]
    for _, group in groupby(watermarks, lambda glyph: glyph.angle):
        found += _asides(words_of(group))
    heads = sorted((own for own in found if own.edge is Edge.HEAD), key=lambda own: own.box.top)
    rest = (block for block in found if block.edge is not Edge.HEAD)
    return heads + sorted(rest, key=lambda block: block.edge is Edge.FOOT)


def _guest(phrase: Phrase, angle: int, main: int) -> Phrase:
    x, y = phrase.box.turned(main - angle).centre
    text = Phrase.of(phrase.words, phrase.is_page_leftwards).text
    return Phrase.placed(text, Box(x, y, x, y), phrase.size, 1e6 + phrase.order)


def _asides(words: list[Word]) -> list[Block]:
    """Watermarks and slanted text. They count as feet, which are dropped where they repeat."""
    lines = written_lines(Phraser(words)(words))
    return [Text(line_text(own), 0, own[0].box, 0, True, Edge.FOOT) for own in lines]


class _Frame:
    """The page, turned so that text of one angle stands upright."""

    def __init__(self, sheet: Sheet, angle: int, words: list[Word], columns: list[Span]) -> None:
        self._sheet, self._angle, self._words, self._columns_before = sheet, angle, words, columns
        self._box, self._phraser = sheet.box.turned(angle), Phraser(words)
        sizes = Counter(round(word.size, 1) for word in words)
        self._size = max(sizes, key=sizes.__getitem__, default=10.0)
        self.taken: set[Phrase] = set()

    def blocks(self, guests: list[Phrase], filled: list[Field], heads: list[str]) -> list[Block]:
        """`heads` are the texts at the head of the page before, which start no table here."""
        sheet, angle, words = self._sheet, self._angle, self._words
        strokes, shades, struck = (
            [box.turned(angle) for box in own]
            for own in (sheet.strokes, sheet.shades, sheet.struck)
        )
        levels = styles.strike(words, rules.level(strokes), struck)
        styles.shift(self._phraser(words), self._size)
        edges = (rules.Rule(y, box.x0, box.x1) for box in shades for y in (box.top, box.bottom))
        backdrop = Backdrop(rules.joined([*levels, *edges]), shades)
        fields = forms.as_phrases(filled, angle, self._size)
        lattices = ruled.lattices(levels, rules.upright(strokes))
        tables = list(self._ruled(lattices, guests + fields, backdrop))
        gone = {word for phrase in self.taken for word in phrase.words}
        phrases = [own for own in self._phraser(w for w in words if w not in gone) if own.text]
        fields = forms.labelled(phrases, [own for own in fields if own not in self.taken])
        plain = [phrase for phrase in phrases if phrase.text and not phrase.is_alone]
        plain = [phrase for phrase in plain if not _TYPED_RULE.fullmatch(phrase.text)]
        plain = list(dropwhile(lambda phrase: phrase.text in heads, plain))
        for column in _zones(plain, lattices):
            box = Box.around(corner for own in column for corner in (own.box[:2], own.box[2:]))
            level = (own for own in fields if box.top < own.base and own not in self.taken)
            own = column + list(level)
            is_high = box.top < self._box.bottom - _LOW * self._box.height
            for table, held in regions.tables(own, backdrop, self._columns_before * is_high):
                tables.append(forms.with_colons(table, held, backdrop))
                self.taken.update(held)
            forms.with_late_values([phrase for phrase in column if phrase not in self.taken])
        phrases += forms.with_names([own for own in fields if own not in self.taken], phrases)
        rest = [phrase for phrase in phrases if phrase not in self.taken and phrase.text]
        blocks: list[Block] = [*map(self._finished, tables), *_texts(rest)]
        self._mark_edges(blocks)
        return sorted(blocks, key=lambda block: block.order)

    def _ruled(
        self, lattices: list[ruled.Lattice], guests: list[Phrase], backdrop: Backdrop
    ) -> Iterator[Cells]:
        centres = {word: word.centre for word in self._words} if lattices else {}
        for lattice in (lattice for lattice in lattices if len(lattice.xs) > 2):
            words = [word for word, centre in centres.items() if lattice.box.holds(*centre)]
            own = [g for g in guests if g not in self.taken and lattice.box.holds(*g.box.centre)]
            parts = words, own, self._phraser, backdrop, self._columns_before
            if found := words and ruled.table(lattice, *parts):
                self.taken.update(found[1])
                for word in (word for phrase in found[1] for word in phrase.words):
                    del centres[word]
                yield forms.with_colons(*found, backdrop)

    def _finished(self, table: Cells) -> Cells:
        table.size = self._size
        table.ends_low = table.box.bottom > self._box.top + _LOW * self._box.height
        texts = [text for row in table.grid.rows for text in row]
        has_own = scripts.runs_leftwards(next((row for row in table.grid.rows if all(row)), texts))
        if scripts.runs_leftwards(texts) or has_own:
            table.grid = _mirrored(table.grid)
        return table

    def _mark_edges(self, blocks: list[Block]) -> None:
        """Those in a margin that a blank line parts from the rest of the page."""
        for edge, angle in ((Edge.HEAD, 0), (Edge.FOOT, 180)):
            page = self._box.turned(angle)
            boxes = [block.box.turned(angle) for block in blocks]
            order = sorted(range(len(blocks)), key=lambda at: boxes[at].top)
            reach, margin = page.top, _MARGIN
            for count, at in enumerate(order):
                is_outermost = reach - page.top < _RIM * page.height
                if count and boxes[at].top - reach > (0 if is_outermost else 0.7 * self._size):
                    for earlier in order[:count]:
                        blocks[earlier].edge = edge
                    margin = _INNER_MARGIN
                if boxes[at].centre[1] > page.top + margin * page.height:
                    break
                reach = max(reach, boxes[at].bottom)
            else:
                for block in blocks:
                    block.edge = edge


def _zones(phrases: list[Phrase], frames: list[ruled.Lattice]) -> Iterator[list[Phrase]]:
    """No table reaches out of a large frame, or from one of a page's columns into the next."""
    for frame in frames:
        inside = {own: None for own in phrases if frame.box.holds(*own.box.centre)}
        if len(inside) > _CELL_LINES:
            phrases = [own for own in phrases if own not in inside]
            yield from regions.page_columns(list(inside))
    yield from regions.page_columns(phrases)


def _texts(phrases: list[Phrase]) -> Iterator[Text]:
    phrases.sort(key=lambda phrase: phrase.order)
    for is_alone, group in groupby(phrases, lambda phrase: phrase.is_alone):
        for line in ([phrase] for phrase in group) if is_alone else written_lines(group):
            main = max(line, key=lambda phrase: phrase.size)
            box = main.box._replace(x0=min(p.x0 for p in line), x1=max(p.x1 for p in line))
            sizes = [w.size for p in line for w in p.words if w.glyphs[0].style is Style.PLAIN]
            text = line_text(line, "\t")
            text = _NEXT_LABEL.sub("\n", text) if ":" in text.partition("\t")[0] else text
            yield Text(text, round(min(sizes, default=main.size), 1), box, line[0].order, is_alone)


def _mirrored(grid: Grid) -> Grid:
    """With its first column first, which stands on the right."""
    width, rows, merges = len(grid.rows[0]), [row[::-1] for row in grid.rows], []
    for down, across in grid.merges:
        across = range(width - across.stop, width - across.start)
        row = rows[down[0]]
        row[across[0]], row[across[-1]] = row[across[-1]], row[across[0]]
        merges.append(Merge(down, across))
    return Grid(rows, merges, grid.marked)
