"""Values that were put on a page after its text, joined to the labels printed beside them."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from parl.corpus.formats.layout.phrases import Phrase, level_lines
from parl.corpus.formats.layout.rows import Backdrop, covered
from parl.corpus.formats.layout.shapes import Box, Cells, Field, Kind, overlap

YES, NO = "yes", "no"
_BLANK = re.compile(r"[\s_]*_{3,}$|\s*(?:\. ?){5,}$")
_CUE = re.compile(r"\d{1,2}[a-z]?|[$€£]")  # stands between a label and its field
_LABEL_CHARS = 40
_BUTTONS = (Kind.CHECK_BOX, Kind.RADIO_BUTTON)
# How far a label may stand, in letter sizes.
_BESIDE, _AFTER_BUTTON, _ABOVE, _NEAR = 30, 2.5, 1.6, 4


def as_phrases(fields: Iterable[Field], angle: int, size: float) -> list[Phrase]:
    phrases: list[Phrase] = []
    for field in fields:
        field = field._replace(box=field.box.turned(angle))
        phrases.append(Phrase.placed(field.value, field.box, size, 1e9 + len(phrases)))
        phrases[-1].field = field
    return phrases


def with_late_values(phrases: list[Phrase]) -> None:
    """A template's labels are often written first, and their values last."""
    following = dict(pairwise(phrases))
    for line in level_lines(phrases):
        for label, value in pairwise(line):
            name = _BLANK.sub("", label.text)
            is_label = name.endswith(":") or (name != label.text and value.x0 < label.x1)
            is_late = following.get(label) not in line and following.get(value) is not label
            is_late = is_late or value.x0 < label.x1 - label.size
            is_value = not _BLANK.sub("", value.text).endswith(":")
            if is_label and is_late and is_value and len(name) <= _LABEL_CHARS:
                _fill(label, value.text)
                value.text = ""


def with_colons(table: Cells, phrases: list[Phrase], backdrop: Backdrop) -> Cells:
    """Where every other column is bold or shaded, those are labels, and there is no header."""
    labels, values = set[int](), set[int]()
    for own in phrases:
        is_label = own.is_bold or backdrop.is_shaded(own)
        (labels if is_label else values).update(covered(own.span, table.columns)[:1])
        if labels & values:
            return table
    if len(labels) > 1 and labels == {at - 1 for at in values}:
        for row in table.grid.rows:
            row[:] = (re.sub(r"(?<=[^:])$", ":" * (at in labels), t) for at, t in enumerate(row))
    return table


def labelled(phrases: list[Phrase], fields: list[Phrase]) -> list[Phrase]:
    """Writes each value into its label. Gives the fields that stand in rows, or have no label."""
    boxes = {phrase: phrase.field.box for phrase in fields if phrase.field}
    free, left_over = dict.fromkeys(phrase for phrase in phrases if phrase.text), []
    groups: dict[str | int, list[tuple[Phrase, Phrase]]] = defaultdict(list)
    ordered = sorted([*free, *fields], key=lambda phrase: phrase.base)
    bases = [phrase.base for phrase in ordered]

    def near(own: Phrase) -> list[Phrase]:
        reach = boxes[own].height + _NEAR * own.size
        found = ordered[bisect(bases, own.base - reach) : bisect(bases, own.base + reach)]
        return [other for other in found if other is not own]

    for own in sorted(fields, key=lambda phrase: phrase.x0):
        assert own.field
        box, kind, others = boxes[own], own.field.kind, near(own)
        if kind is Kind.TEXT:
            others = [other for other in others if other.field or not _CUE.fullmatch(other.text)]
        left, right = _beside(box, others)
        is_in_row = left in boxes or right in boxes
        if kind in _BUTTONS:
            is_in_row &= not any(side in free and _is_close(side, box) for side in (left, right))
        else:
            is_in_row &= _is_stacked(box, (boxes[f] for f in others if f.field), own.size)
        labels = [other for other in others if other in free]
        if is_in_row or (label := _label(own, left, right, labels)) is None:
            left_over.append(own)
            continue
        del free[label]
        if kind in _BUTTONS:
            key = own.field.name if kind is Kind.RADIO_BUTTON else round(label.base)
            groups[key].append((own, label))
        else:
            _fill(label, own.text)
    for options in groups.values():
        _choose(options, free)
    return left_over


def with_names(fields: list[Phrase], phrases: list[Phrase]) -> list[Phrase]:
    """Fields without a printed label, under their own names, after the text above them."""
    for own in fields:
        assert own.field
        name = own.field.name
        if own.field.kind is Kind.RADIO_BUTTON:
            own.text = own.field.option * (own.text == YES)
        own.text, own.is_alone = f"{name}: {own.text}" if name and own.text else own.text, True
        above = [phrase for phrase in phrases if phrase.base < own.base + own.size / 2]
        own.order = max(above, key=lambda phrase: phrase.base).order + 0.5 if above else -1
    return fields


def _label(
    own: Phrase, left: Phrase | None, right: Phrase | None, free: list[Phrase]
) -> Phrase | None:
    assert own.field
    box, kind = own.field.box, own.field.kind
    left = left if left in free and box.x0 - left.x1 < _BESIDE * left.size else None
    if kind in _BUTTONS and right in free and _is_close(right, box):
        is_asked = left is None or left.text.endswith((":", "?"))
        is_nearer = left and not is_asked and box.x0 - left.x1 < right.x0 - box.x1
        if not (is_nearer or right.text.endswith(":")):
            return right
    if kind is Kind.REMARK:
        return left if left and left.text.endswith((":", "___")) else None
    above = _above(box, free)
    if left and (left.text.endswith(":") or not above or box.x0 - left.x1 < 3 * left.size):
        return left
    return above or _above(box._replace(top=box.bottom + 1.8 * own.size), free)  # or just under


def _is_level(phrase: Phrase, box: Box) -> bool:
    return overlap((phrase.box.top, phrase.box.bottom), (box.top, box.bottom)) > 0.35 * phrase.size


def _beside(box: Box, phrases: Iterable[Phrase]) -> tuple[Phrase | None, Phrase | None]:
    """The neighbours on the left and the right. A label's blank may run under the field."""
    row = [phrase for phrase in phrases if _is_level(phrase, box)]
    left = [p for p in row if p.x0 < box.x0 and (p.x1 < box.centre[0] or _BLANK.search(p.text))]
    right = [phrase for phrase in row if phrase.x0 > box.centre[0]]
    return (
        max(left, key=lambda phrase: min(phrase.x1, box.x0), default=None),
        min(right, key=lambda phrase: phrase.x0, default=None),
    )


def _above(box: Box, phrases: Iterable[Phrase]) -> Phrase | None:
    near = [
        phrase
        for phrase in phrases
        if -phrase.size < box.top - phrase.base < _ABOVE * phrase.size
        and box.x0 - 2 * phrase.size < phrase.x0 < box.centre[0]
    ]
    return max(near, key=lambda phrase: phrase.base, default=None)


def _is_close(label: Phrase, box: Box) -> bool:
    return max(box.x0 - label.x1, label.x0 - box.x1) < _AFTER_BUTTON * label.size


def _is_stacked(box: Box, boxes: Iterable[Box], size: float) -> bool:
    """Whether another field stands right over or under it, with no room for a label between."""
    level = (other for other in boxes if other != box and abs(other.x0 - box.x0) < 2)
    return any(-overlap((own.top, own.bottom), (box.top, box.bottom)) < size for own in level)


def _choose(options: list[tuple[Phrase, Phrase]], free: dict[Phrase, None]) -> None:
    """Radio buttons, or check boxes after a question, are answered by the chosen ones' labels."""
    first, first_label = min(options, key=lambda option: option[1].order)
    assert first.field
    box = first.field.box._replace(x0=min(first.x0, first_label.x0), x1=first_label.x1)
    question = _beside(first.field.box._replace(x0=box.x0), free)[0]
    if first.field.kind is Kind.RADIO_BUTTON:
        question = question or _above(box, free)
    elif question is None or len(options) == 1:
        for own, label in options:
            _fill(label, own.text)
        return
    chosen = "; ".join(label.text for own, label in options if own.text == YES)
    for _, label in options:
        label.text = ""
    if question is None:
        question, first_label.text = first_label, first.field.name
    free.pop(question, None)
    _fill(question, chosen)


def _fill(label: Phrase, value: str) -> None:
    # With its colon, a label that has no value would take the next line for one.
    name = _BLANK.sub("", label.text).rstrip(": ")
    label.text, label.is_alone = ": ".join(filter(None, (name, " ".join(value.split())))), True
