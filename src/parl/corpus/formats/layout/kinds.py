"""Tells tables from the other things that stand in columns: prose, lists, code and addresses."""

import re
from statistics import median

from parl.corpus.formats.layout.phrases import Line, Phrase, level_lines
from parl.corpus.formats.layout.rows import are_bound
from parl.corpus.formats.layout.shapes import Cells
from parl.corpus.formats.tables import over_amounts

_PROSE_WORDS = 4
_LIST_MARK = re.compile(
    r"[^\w\s]|o|[(\[]?(?:\d{1,3}|[a-zA-Z]|[ivxIVX]+)[.)\]]|\d{1,3}(?:\.\d{1,2})*\.?|\[\w+\]"
)
_LABELLED = re.compile(r"[^\W\d][^:]{0,40}: \S")
_DENSE = re.compile(r"(?:[\u2e80-\U0003ffff][^\u2e80-\U0003ffff]*){13}")  # has no spaces
_LEADERS = re.compile(r"(?:\. ?){5}")
_CODE = re.compile(r"[{}<>=\\]|;$|^(?:#|//|/\*)|\w\(")


def is_labelled(line: Line) -> bool:
    return all(_LABELLED.match(phrase.text) for phrase in line)


def is_letterhead(stacks: list[list[Phrase]]) -> bool:
    """Such as an address, beside lines that each have a label of their own."""
    labels = {phrase.text.partition(":")[0] for phrase in stacks[-1]}
    is_beside = len(stacks) == 2 and is_labelled(stacks[1]) > is_labelled(stacks[0])
    return is_beside and len(labels) == len(stacks[1]) > 1


def is_prose(phrases: list[Phrase]) -> bool:
    """Whether most of these lines fill their column, and run on into the next."""
    if len(phrases) < 3:
        return False
    lines = level_lines(phrases)
    width = max(line[-1].x1 for line in lines) - min(line[0].x0 for line in lines)
    texts = [line[0].text for line in lines if line[0].x1 - line[0].x0 > 0.7 * width]
    full = [text for text in texts if text.count(" ") >= _PROSE_WORDS - 1 or _DENSE.search(text)]
    run_on = sum(not text[:1].isupper() or text.endswith(".") for text in full)
    return len(full) >= 0.5 * len(lines) and (
        run_on >= 0.3 * len(full) or median(text.count(" ") for text in full) > _PROSE_WORDS + 1
    )


def is_table(cells: Cells, lines: list[Line], stacks: list[list[Phrase]], is_ruled: bool) -> bool:
    rows = [row for row in cells.grid.rows if sum(map(bool, row)) > 1]
    phrases = [phrase for line in lines for phrase in line]
    values = stacks[any(p.is_amount for p in stacks[-1]) :]  # the names of amounts may be indented
    if len(rows) < max(2, len(cells.grid.rows) / 2) or not all(map(_is_aligned, values)):
        return False
    body = [phrase for line in lines[len(lines) > 3 :] for phrase in line if len(line) > 1]
    placed = {phrase for stack in stacks if len(stack) > 1 for phrase in stack}
    if sum(phrase in placed for phrase in body) < 0.75 * len(body):  # as in loosely set prose
        return False
    has_leaders = any(_LEADERS.search(phrase.text) for phrase in phrases)
    if has_leaders or all(text.endswith(":") for text in rows[0]):
        return False
    if 2 * sum(bool(_LABELLED.match(text)) for text in rows[0]) > len(stacks):
        return False
    columns = zip(*rows, strict=True)
    labels = [2 * sum(text.endswith(":") for text in own) > len(rows) for own in columns]
    if any(labels):
        labels = labels[::-1] if phrases[0].is_page_leftwards else labels
        return all(labels[::2]) and not any(labels[1::2]) and len(labels) % 2 == 0
    is_headed = bool(over_amounts(rows[0], rows[1:]))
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
        has_amounts = any(all(p.is_amount for p in stack[1:]) for stack in stacks[1:])
        return (has_amounts and len(rows) > 2) or _are_pairs(rows)
    if len(stacks) > 2:
        is_address = rows[0][0].count("\n") > 1
        return is_marked or (not is_address and (len(rows) > 2 or is_headed))
    return _are_pairs(rows) or (len(rows) > 2 and all(len(row[0].split()) <= 6 for row in rows))


def _are_pairs(rows: list[list[str]]) -> bool:
    """Short labels, and values of which many have digits. Addresses have them on both sides."""
    counts = [sum(bool(re.search(r"\d", text)) for text in own) for own in zip(*rows, strict=True)]
    is_short = all(len(row[0].split()) <= 3 for row in rows)
    return len(counts) == 2 and is_short and not counts[0] and 2 * counts[1] >= len(rows)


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
