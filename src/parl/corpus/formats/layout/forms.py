"""Values that were put on a page after its text, joined to the labels printed beside them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from parl.corpus.formats.layout.phrases import Phrase, level_lines
from parl.corpus.formats.layout.shapes import Box, Field, Kind, overlap

YES, NO = "yes", "no"
_BLANK = re.compile(r"[\s_]*_{3,}$|\s*\.{5,}$")
_LABEL_CHARS = 40
_BUTTONS = (Kind.CHECK_BOX, Kind.RADIO_BUTTON)
# How far a label may stand, in letter sizes.
_BESIDE, _AFTER_BUTTON, _ABOVE = 30, 2.5, 1.6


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


def labelled(phrases: list[Phrase], fields: list[Phrase]) -> list[Phrase]:
    """Writes each value into its label. Gives the fields that stand in rows, or have no label."""
    boxes = {phrase: phrase.field.box for phrase in fields if phrase.field}
    free, left_over = dict.fromkeys(phrase for phrase in phrases if phrase.text), []
    groups: dict[str, list[tuple[Phrase, Phrase]]] = defaultdict(list)
    for own in sorted(fields, key=lambda phrase: phrase.x0):
        assert own.field
        box, kind = boxes[own], own.field.kind
        row = [other for other in fields if other is not own and _is_level(other, box)]
        left, right = _beside(box, [*free, *row])
        is_in_row = kind is Kind.TEXT and any(other in row for other in (left, right))
        label = (
            _label(own, left, right, free)
            if not (is_in_row and _has_heading(box, fields))
            else None
        )
        if label is None:
            left_over.append(own)
            continue
        del free[label]
        if kind is Kind.RADIO_BUTTON:
            groups[own.field.name].append((own, label))
        else:
            _fill(label, own.text)
        own.text = ""
    for name, options in groups.items():
        _choose(name, options, boxes, free)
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
    own: Phrase, left: Phrase | None, right: Phrase | None, free: dict[Phrase, None]
) -> Phrase | None:
    assert own.field
    box, kind = own.field.box, own.field.kind
    left = left if left in free and box.x0 - left.x1 < _BESIDE * left.size else None
    if kind in _BUTTONS and right in free and right.x0 - box.x1 < _AFTER_BUTTON * right.size:
        is_nearer = left and box.x0 - left.x1 < right.x0 - box.x1 and not left.text.endswith(":")
        if not (is_nearer or right.text.endswith(":")):
            return right
    if kind is Kind.REMARK:
        return left if left and left.text.endswith((":", "___")) else None
    above = _above(box, free)
    if left and (left.text.endswith(":") or not above or box.x0 - left.x1 < 3 * left.size):
        return left
    return above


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


def _has_heading(box: Box, fields: list[Phrase]) -> bool:
    """Whether it is one of a stack of fields with no room for labels between them."""
    others = (own.field.box for own in fields if own.field and own.field.box != box)
    return any(
        abs(other.x0 - box.x0) < 2
        and -overlap((other.top, other.bottom), (box.top, box.bottom)) < fields[0].size
        for other in others
    )


def _choose(
    name: str,
    options: list[tuple[Phrase, Phrase]],
    boxes: dict[Phrase, Box],
    free: dict[Phrase, None],
) -> None:
    """Radio buttons are one question, whose answer is the chosen button's label."""
    first, first_label = min(options, key=lambda option: option[1].order)
    box = boxes[first]._replace(x0=min(boxes[first].x0, first_label.x0))
    chosen = [label.text for own, label in options if own.field and own.field.value == YES]
    question = _beside(box, free)[0] or _above(box._replace(x1=first_label.x1), free)
    for _, label in options:
        label.text = ""
    if question is None:
        question, first_label.text = first_label, name
    free.pop(question, None)
    _fill(question, "; ".join(chosen))


def _fill(label: Phrase, value: str) -> None:
    # With its colon, a label that has no value would take the next line for one.
    name = _BLANK.sub("", label.text).rstrip(": ")
    label.text, label.is_alone = ": ".join(filter(None, (name, " ".join(value.split())))), True
