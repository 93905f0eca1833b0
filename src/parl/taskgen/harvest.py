"""Facts from the documents alone: labelled fields and table rows that many subjects share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from parl.corpus.documents import Document
from parl.corpus.passages import Passage, heading_of, passages_of
from parl.tasks.scoring.cells import canonical

LEAST_SUBJECTS = 5
# Of the commonest field's subjects. In a large corpus, "Note:" and the like reach five by chance.
_LEAST_SHARE = 0.05
_PASSAGE_CHARS = 2000
_LONGEST_NAME, _LONGEST_VALUE = 80, 200
_MOST_LABEL_WORDS = 6
# A heading that so many documents have names a kind of section, and not a subject.
_COMMON_HEADING = 3


class _Line(NamedTuple):
    document: str  # its id
    title: str
    headings: tuple[str, ...]
    label: str
    value: str


def harvest(documents: Sequence[Document]) -> dict[str, dict[str, str]]:
    """Values by subject, then by field. One that two passages disagree on is left out."""
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    facts, names = list(_facts(documents)), dict[str, str]()
    for name, _ in Counter(name for fact in facts for name in fact[:2]).most_common():
        names.setdefault(canonical(name), name)  # its usual spelling
    for subject, field, value in facts:
        if 0 < len(subject) <= _LONGEST_NAME and any(map(str.isalpha, subject)):
            subject, field = (names[canonical(text)] for text in (subject, field))
            found[subject, field].setdefault(canonical(value), value)
    by_field: dict[str, dict[str, str]] = defaultdict(dict)
    for (subject, field), spellings in found.items():
        value, *others = spellings.values()
        if not others and len(value) <= _LONGEST_VALUE and any(map(str.isalnum, value)):
            by_field[field][subject] = value
    values: dict[str, dict[str, str]] = defaultdict(dict)
    least = max(LEAST_SUBJECTS, _LEAST_SHARE * max(map(len, by_field.values()), default=0))
    for field, own in by_field.items():
        if len(own) >= least:
            for subject, value in own.items():
                values[subject][field] = value
    return dict(values)


def _facts(documents: Sequence[Document]) -> Iterator[tuple[str, str, str]]:
    cut = [(document, list(passages_of(document.text, _PASSAGE_CHARS))) for document in documents]
    tops = Counter(heading_of(*pair) for pair in cut)
    spread = Counter(
        name for _, own in cut for name in {n for passage in own for n in passage.headings}
    )
    lines: list[_Line] = []
    for document, passages in cut:
        top = heading_of(document, passages)
        title = top if tops[top] == 1 else document.title  # a form's heading names no subject
        for passage in passages:
            yield from _of_row(passage)
            if _is_field(passage):
                headings = tuple(name for name in passage.headings if name != top)
                value = passage.text[len(passage.label) + 1 :].strip("*_ ")
                lines.append(_Line(document.id, title, headings, passage.label.strip("*_ "), value))
    # A label that documents repeat is a field of their sections. Any other is the document's own.
    repeats: dict[str, list[int]] = defaultdict(list)
    for (_, label), count in Counter((line.document, line.label) for line in lines).items():
        repeats[label].append(count)
    repeated = {label for label, counts in repeats.items() if sum(counts) > 1.5 * len(counts)}
    for line in lines:
        subject, section = line.title, ""
        for heading in line.headings if line.label in repeated else ():
            is_common = spread[heading] >= _COMMON_HEADING
            subject, section = (subject, heading) if is_common else (heading, "")
        yield subject, " > ".join(filter(None, [section, line.label])), line.value


def _is_field(passage: Passage) -> bool:
    return 0 < len(passage.label.split()) <= _MOST_LABEL_WORDS and len(passage.cells) <= 2


def _of_row(passage: Passage) -> Iterator[tuple[str, str, str]]:
    """Its first cell names the subject. A table of two columns may also be a form."""
    if passage.cells:
        (_, subject), *others = passage.cells
        is_form = [column.casefold() for column, _ in others] == ["value"]
        yield from ((subject, column, cell) for column, cell in others if column and not is_form)
