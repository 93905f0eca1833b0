"""Finds the stretches of a page whose lines stand in columns, and tells tables from the rest."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import median

from parl.corpus.formats.layout.aligned import cells_of, columns_of
from parl.corpus.formats.layout.phrases import Line, Phrase, level_lines, written_lines
from parl.corpus.formats.layout.rows import Backdrop, are_bound, covered
from parl.corpus.formats.layout.shapes import Cells, Span
from parl.corpus.formats.tables import heads_amounts, is_wording

# From one baseline to the next, in letter sizes.
_ROW_PITCH, _RULED_PITCH, _PARAGRAPH_PITCH = 3.1, 5.0, 2.3
_BLOCK_LINES, _COLUMN_LINES, _PROSE_WORDS = 3, 6, 4
_LIST_MARK = re.compile(
    r"[^\w\s]|o|[(\[]?(?:\d{1,3}|[a-zA-Z]|[ivxIVX]+)[.)\]]|\d{1,3}(?:\.\d{1,2})*\.?|\[\w+\]"
)
_LABELLED = re.compile(r"[^\W\d][^:]{0,40}: \S")
_LEADERS = re.compile(r"(?:\. ?){5}")
_CODE = re.compile(r"[{}<>=\\]|;$|^(?:#|//|/\*)|\w\(")


def page_columns(phrases: list[Phrase]) -> Iterator[list[Phrase]]:
    """Parted where the writing goes back up the page, to a column of prose or another block."""
    start = 0
    for at in range(1, len(phrases)):
        last, first = phrases[at - 1], phrases[at]
        rise = (last.base - first.base) / min(first.size, last.size)
        if at <= start or rise < 2:
            continue
        top, is_right = first.base - first.size, first.x0 > last.x0
        earlier = (phrases[number] for number in range(at - 1, start - 1, -1))
        before = list(takewhile(lambda own: own.base >= top, earlier))[::-1]  # noqa: B023
        edge = median(own.x1 if is_right else own.x0 for own in before)
        stop = at
        while stop < len(phrases) and phrases[stop].base >= top:
            if phrases[stop].x0 <= edge if is_right else phrases[stop].x1 >= edge:
                break
            stop += 1
        blocks = before, phrases[at:stop]
        if min(len(level_lines(block)) for block in blocks) < _BLOCK_LINES:
            continue
        if any(map(_has_rows, blocks)) or (rise >= _COLUMN_LINES and any(map(_is_prose, blocks))):
            yield from (phrases[start:at], phrases[at:stop])
            start = stop
    if start < len(phrases):
        yield phrases[start:]


def _has_rows(block: list[Phrase]) -> bool:
    """Whether it was written row by row, unlike the wrapped cells of one row."""
    lines = [line for line in written_lines(block) if len(line) > 1]
    return len(lines) > 1 and lines[1][0].base > lines[0][0].base


def tables(
    phrases: list[Phrase], backdrop: Backdrop, columns_before: Sequence[Span]
) -> Iterator[tuple[Cells, list[Phrase]]]:
    """Each with its phrases. Prose that was written across its columns is put in order."""
    lines, start, free = level_lines(phrases), 0, 0
    if tail := _lone_tail(lines, columns_before):
        own = lines[tail.start : tail.stop]
        yield cells_of(own, list(columns_before), backdrop), [line[0] for line in own]
        start = free = tail.stop
    while start < len(lines):
        stop = _end(lines, start, backdrop) if len(lines[start]) > 1 else start
        if stop == start:
            start += 1
            continue
        own = lines[start:stop]
        columns = columns_of(own)
        first = start
        while first > max(free, start - 2) and _heads(lines[first - 1], lines[first], columns):
            first -= 1
        # A page may hold only the end of a table's last row, or none of a column's values.
        goes_on = not free and _fits(lines[first:stop], columns_before)
        while goes_on and first and _is_tail(lines[first - 1], lines[first], columns_before):
            first -= 1
        goes_on, own = goes_on and first <= 2, lines[first:stop]
        held = [phrase for line in own for phrase in line]
        columns = list(columns_before) if goes_on else columns_of(own)
        stacks = [
            [p for p in held if covered(p.span, columns) == [at]] for at in range(len(columns))
        ]
        is_ruled = _is_ruled(own, columns, backdrop)
        if not is_ruled and len(own) > 2 and all(map(_is_prose, stacks)):
            _put_in_order(held, stacks)
        elif len(columns) > 1:
            cells = cells_of(own, columns, backdrop)
            if goes_on or _is_table(cells, own, stacks, is_ruled):
                yield cells, held
                free = stop
            elif stop - start <= 3:
                stop = start + 1
        start = stop


def _end(lines: list[Line], start: int, backdrop: Backdrop) -> int:
    """Where the lines end that keep the columns of this one."""
    columns = [phrase.span for phrase in lines[start]]
    stop, pitches, loose = start + 1, [0.0], 0
    size = max(phrase.size for phrase in lines[start])
    for at in range(start + 1, len(lines)):
        above, line = lines[at - 1], lines[at]
        pitch, own_size = line[0].base - above[0].base, max(phrase.size for phrase in line)
        span = columns[0][0], columns[-1][1]
        cuts = {cut.at for cut in backdrop.cuts_between(above, line, span)}
        is_closed = bool(cuts) and max(cuts) - min(cuts) > 0.7 * size
        is_far = pitch > max(1.25 * max(pitches), 1.8 * size) and len(pitches) > 2
        if (
            pitch > (_RULED_PITCH if cuts else _ROW_PITCH) * size
            or (is_far and len(line) > 1 and _starts_anew(line, lines[start:stop]))
            or is_closed
            or (at - start > 2 and pitch > 1.8 * size and _heads_more(lines, start, at))
            or not 0.7 < own_size / size < 1.15
        ):
            break
        hits = [covered(phrase.span, columns) for phrase in line]
        bridges = sum(len(own) > 1 for own in hits)
        if len(line) == 1:
            is_first = line[0].x0 < columns[0][1] and not line[0].is_page_leftwards
            loose += is_first or bridges > 0
            is_sentence = line[0].text.endswith((".", ":")) or (
                bridges and pitch > 1.3 * max(pitches)
            )
            if (
                loose > 3
                or (bridges and not (cuts and loose == 1))
                or (cuts and is_sentence and is_first)
            ):
                break
            wraps = pitch < 1.45 * size and not cuts and not bridges
            if is_first and wraps:
                is_tight = pitch < 0.85 * max(pitches)
                wraps = is_tight or line[0].order < above[-1].order or line[0].text[:1].islower()
            is_within = line[0].order < max(phrase.order for phrase in lines[stop - 1])
            if stop == at and (wraps or (is_within and pitch < _PARAGRAPH_PITCH * size)):
                stop, loose = at + 1, 0
        else:
            is_near_top = at - start < 3
            places = {own[0] for own in hits if own}
            if (bridges and (len(columns) < 3 or len(places) < 2)) or not (places or is_near_top):
                break
            if at == start + 1 and pitch > _PARAGRAPH_PITCH * size and _is_stray(lines, start):
                return start
            columns, stop, loose = _refined(columns, line, hits, is_near_top), at + 1, 0
        pitches.append(pitch)
    return stop


def _starts_anew(line: Line, above: list[Line]) -> bool:
    """Whether it is another table's header, or out of line with the rows above, as a foot is."""
    rows = [own for own in above[-_COLUMN_LINES:] if len(own) > 1]
    phrases = [phrase for own in rows for phrase in own]
    if all(is_wording(phrase.text) for phrase in line) and (
        all(phrase.is_bold for phrase in line) or (rows and any(p.is_amount for p in rows[-1]))
    ):
        return True
    return not all(
        any(
            min(abs(own.x0 - p.x0), abs(own.x1 - p.x1), abs(own.x0 + own.x1 - p.x0 - p.x1))
            < own.size / 3
            for p in phrases
        )
        for own in line[1:]
    )


def _heads_more(lines: list[Line], start: int, at: int) -> bool:
    """Whether this line is the header of a table with more columns than the lines above."""
    if not all(is_wording(phrase.text) for phrase in lines[at]):
        return False
    has_amounts = any(phrase.is_amount for line in lines[at + 1 : at + 3] for phrase in line)
    return has_amounts and len(lines[at]) > max(map(len, lines[start:at])) and at - start > 3


def _is_stray(lines: list[Line], start: int) -> bool:
    """Such as a running head over a table."""
    bases = [line[0].base for line in lines[start : start + 4]]
    pitches = [lower - upper for upper, lower in pairwise(bases)]
    is_alike = len(lines[start]) == len(lines[start + 1])
    return len(pitches) > 1 and pitches[0] > 1.4 * max(pitches[1:]) and not is_alike


def _refined(columns: list[Span], line: Line, hits: list[list[int]], may_split: bool) -> list[Span]:
    fresh = [phrase.span for phrase, own in zip(line, hits, strict=True) if not own]
    for at, column in enumerate(columns):
        spans = [phrase.span for phrase, own in zip(line, hits, strict=True) if own == [at]]
        if len(spans) > 1 and may_split:
            fresh += spans
        else:
            fresh.append((min(column, *spans, column)[0], max(x1 for _, x1 in [column, *spans])))
    return sorted(fresh)


def _heads(line: Line, below: Line, columns: list[Span]) -> bool:
    """Whether this lone phrase is a heading over some columns, or a cell's first line."""
    phrase, size = line[0], below[0].size
    pitch = below[0].base - phrase.base
    if len(line) > 1 or pitch > _PARAGRAPH_PITCH * size or not 0.85 < phrase.size / size < 1.15:
        return False
    own = covered(phrase.span, columns)
    if len(own) < 2 and (pitch < 0.8 * size or phrase.order > min(p.order for p in below)):
        return True
    is_inset = columns[0][1] < phrase.x0 and phrase.x1 < columns[-1][1] + 2 * size
    return is_inset and len(columns) > 2 and len(own) < len(columns) and len(phrase.words) < 6


def _is_tail(line: Line, below: Line, columns: Sequence[Span]) -> bool:
    is_near = below[0].base - line[0].base < _PARAGRAPH_PITCH * line[0].size
    return is_near and any(-1 < line[0].x0 - x0 < line[0].size for x0, _ in columns[1:])


def _lone_tail(lines: list[Line], columns: Sequence[Span]) -> range:
    """The end of the last cell of a table, where nothing else of it is on this page."""
    for start, line in enumerate(lines[:2]):
        if start and line[0].base - lines[0][0].base < _PARAGRAPH_PITCH * line[0].size:
            break  # the first line is no running head
        stop = start
        while (
            stop < len(lines)
            and len(lines[stop]) == 1
            and _is_tail(lines[max(stop - 1, start)], lines[stop], columns)
            and abs(lines[stop][0].x0 - line[0].x0) < 1
        ):
            stop += 1
        if (
            stop > start
            and line[0].text[:1].islower()
            and not _fits(lines[stop : stop + 1], columns)
        ):
            return range(start, stop)
    return range(0)


def _fits(lines: list[Line], columns: Sequence[Span]) -> bool:
    hits = [[covered(phrase.span, columns) for phrase in line] for line in lines]
    is_single = all(len(own) == 1 for line in hits for own in line)
    is_own = is_single and all(len({own[0] for own in line}) == len(line) for line in hits)
    return is_own and 2 * max(map(len, lines), default=0) > len(columns)


def _is_ruled(lines: list[Line], columns: list[Span], backdrop: Backdrop) -> bool:
    span = columns[0][0], columns[-1][1]
    cuts = (cut for pair in pairwise(lines) for cut in backdrop.cuts_between(*pair, span))
    return any(len(covered(cut.span, columns)) > 1 for cut in cuts)


def _is_prose(phrases: list[Phrase]) -> bool:
    """Whether most of these lines fill their column, and run on into the next."""
    if len(phrases) < 3:
        return False
    lines = level_lines(phrases)
    width = max(line[-1].x1 for line in lines) - min(line[0].x0 for line in lines)
    texts = [line[0].text for line in lines if line[0].x1 - line[0].x0 > 0.7 * width]
    full = [text for text in texts if text.count(" ") >= _PROSE_WORDS - 1 or _is_dense(text)]
    run_on = sum(not text[:1].isupper() or text.endswith(".") for text in full)
    return len(full) >= 0.5 * len(lines) and (
        run_on >= 0.3 * len(full) or median(text.count(" ") for text in full) > _PROSE_WORDS + 1
    )


def _is_dense(text: str) -> bool:
    return sum(letter > "\u2e7f" for letter in text) > 3 * _PROSE_WORDS


def _put_in_order(phrases: list[Phrase], stacks: list[list[Phrase]]) -> None:
    if sum(map(len, stacks)) == len(phrases):
        stacks = stacks[::-1] if phrases[0].is_page_leftwards else stacks
        orders = sorted(phrase.order for phrase in phrases)
        for order, phrase in zip(orders, (p for stack in stacks for p in stack), strict=True):
            phrase.order = order


def _is_table(cells: Cells, lines: list[Line], stacks: list[list[Phrase]], is_ruled: bool) -> bool:
    rows = [row for row in cells.grid.rows if sum(map(bool, row)) > 1]
    phrases = [phrase for line in lines for phrase in line]
    if len(rows) < max(2, len(cells.grid.rows) / 2) or not all(map(_is_aligned, stacks)):
        return False
    body = [phrase for line in lines[len(lines) > 3 :] for phrase in line if len(line) > 1]
    placed = {phrase for stack in stacks if len(stack) > 1 for phrase in stack}
    if sum(phrase in placed for phrase in body) < 0.75 * len(body):  # as in loosely set prose
        return False
    if all(text.endswith(":") for text in rows[0]) or any(
        _LEADERS.search(phrase.text) for phrase in phrases
    ):
        return False
    if 2 * sum(bool(_LABELLED.match(text)) for text in rows[0]) > len(stacks):
        return False
    labels = [
        2 * sum(row[at].endswith(":") for row in rows) > len(rows) for at in range(len(stacks))
    ]
    if any(labels):
        is_leftwards = phrases[0].is_page_leftwards
        labels = labels[::-1] if is_leftwards else labels
        return all(labels[::2]) and not any(labels[1::2]) and len(labels) % 2 == 0
    is_headed = heads_amounts(rows[0], rows[1:])
    is_marked = 0 in cells.grid.marked and len(cells.grid.marked) < len(rows)
    if is_ruled or sum(phrase.field is not None for phrase in phrases) > len(stacks):
        return True
    is_mono = [phrase.words[0].glyphs[0].is_mono for phrase in phrases if phrase.words]
    if sum(is_mono) > 0.8 * len(is_mono):
        has_code = any(_CODE.search(phrase.text) for phrase in phrases)
        return is_headed and len(stacks) > 2 and len(rows) > 2 and not has_code
    if all(_LIST_MARK.fullmatch(row[0]) for row in rows) and (
        len(stacks) == 2 or not any(phrase.is_amount for stack in stacks[2:] for phrase in stack)
    ):
        return False
    if all(are_bound(lines)) and not (is_headed and len(stacks) > 2):  # blocks side by side
        return len(rows) > 2 and any(all(p.is_amount for p in stack[1:]) for stack in stacks[1:])
    if len(stacks) > 2:
        is_address = rows[0][0].count("\n") > 1
        return is_marked or (not is_address and (len(rows) > 2 or is_headed))
    return len(rows) > 2 and all(len(row[0].split()) <= 6 for row in rows)


def _is_aligned(stack: list[Phrase]) -> bool:
    """On the left, on the right, in the middle or at the decimal point. A heading may differ."""
    body = stack[1:] if len(stack) > 2 else stack
    if len(body) < 2 or 2 * sum(phrase.is_amount for phrase in body) > len(body):
        return True
    for edges in zip(*((p.x0, p.x1, p.box.centre[0]) for p in body), strict=True):
        middle = sorted(edges)[len(edges) // 2]
        if sum(abs(edge - middle) < 0.4 * body[0].size for edge in edges) > len(body) / 2:
            return True
    return len({round(phrase.x0) for phrase in body}) <= len(body) / 2  # indented by level
