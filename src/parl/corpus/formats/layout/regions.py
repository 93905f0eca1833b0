"""Finds the stretches of a page whose lines stand in columns."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import median

from parl.corpus.formats.layout.aligned import cells_of, columns_of
from parl.corpus.formats.layout.kinds import is_labelled, is_letterhead, is_prose, is_table
from parl.corpus.formats.layout.phrases import Line, Phrase, level_lines, written_lines
from parl.corpus.formats.layout.rows import Backdrop, covered
from parl.corpus.formats.layout.shapes import Cells, Span
from parl.corpus.formats.tables import is_wording

# From one baseline to the next, in letter sizes.
_ROW_PITCH, _RULED_PITCH, _PARAGRAPH_PITCH = 3.1, 5.0, 2.3
_BLOCK_LINES, _COLUMN_LINES = 3, 6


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
        if any(map(_has_rows, blocks)) or (rise >= _COLUMN_LINES and any(map(is_prose, blocks))):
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
        hits = {phrase: covered(phrase.span, columns) for phrase in held}
        stacks = [[phrase for phrase in held if hits[phrase] == [at]] for at in range(len(columns))]
        is_ruled = _is_ruled(own, columns, backdrop)
        if not is_ruled and (is_letterhead(stacks) or all(map(is_prose, stacks))):
            _put_in_order(held, stacks)
        elif len(columns) > 1:
            cells = cells_of(own, columns, backdrop)
            if goes_on or is_table(cells, own, stacks, is_ruled):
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
            or (stop < at and _is_header(line) and not _is_header(lines[stop - 1]))
            or (len(line) > 1 and is_labelled(line) > is_labelled(lines[start]))
            or (at - start > 2 and pitch > 1.8 * size and _heads_more(lines, start, at))
            or not 0.7 < own_size / size < 1.15
        ):
            break
        hits = [covered(phrase.span, columns) for phrase in line]
        bridges = sum(len(own) > 1 for own in hits)
        if len(line) == 1:
            is_first = line[0].x0 < columns[0][1] and not line[0].is_page_leftwards
            loose += is_first or bridges > 0
            is_sentence = line[0].text.endswith((".", ":"))
            is_sentence |= bridges > 0 and pitch > 1.3 * max(pitches)
            is_across = bridges and not (cuts and loose == 1)
            if loose > 3 or is_across or (cuts and is_sentence and is_first):
                break
            wraps = pitch < 1.45 * size and not cuts and not bridges
            if is_first and wraps:
                is_tight = pitch < 0.85 * max(pitches)
                wraps = is_tight or line[0].order < above[-1].order or line[0].text[:1].islower()
            is_within = line[0].order < max(phrase.order for phrase in lines[stop - 1])
            # In the middle of a row's height, a short cell stands lower than the next cell starts.
            is_within |= any(own[0].order < line[0].order for own in lines[at + 1 : at + 2])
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


def _is_header(line: Line) -> bool:
    return len(line) > 1 and all(phrase.is_bold and is_wording(phrase.text) for phrase in line)


def _starts_anew(line: Line, above: list[Line]) -> bool:
    """Whether it is another table's header, or out of line with the rows above, as a foot is."""
    rows = [own for own in above[-_COLUMN_LINES:] if len(own) > 1]
    phrases = [phrase for own in rows for phrase in own]
    is_after_amounts = any(phrase.is_amount for own in rows[-1:] for phrase in own)
    if _is_header(line) or (is_after_amounts and all(is_wording(own.text) for own in line)):
        return True
    for own in line[1:]:
        shifts = ((own.x0 - other.x0, own.x1 - other.x1) for other in phrases)
        if all(min(abs(a), abs(b), abs(a + b)) >= own.size / 3 for a, b in shifts):
            return True
    return False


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
        goes_on = stop > start and line[0].text[:1].islower()
        if goes_on and not _fits(lines[stop : stop + 1], columns):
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


def _put_in_order(phrases: list[Phrase], stacks: list[list[Phrase]]) -> None:
    if sum(map(len, stacks)) == len(phrases):
        stacks = stacks[::-1] if phrases[0].is_page_leftwards else stacks
        orders = sorted(phrase.order for phrase in phrases)
        for order, phrase in zip(orders, (p for stack in stacks for p in stack), strict=True):
            phrase.order = order
