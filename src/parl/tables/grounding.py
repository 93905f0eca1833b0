"""A small model may copy only a part of a heading or of a list. The documents show the rest."""

import re
from collections.abc import Callable, Iterable, Iterator

from parl.tables.labels import label_stems
from parl.tables.plan import THROUGH

Known = Callable[[str], bool]
_MOST_WORDS = 8  # that a heading or a name grows by at either end
_MOST_CHARS = 200
_MOST_UNKNOWN = 3  # names in a row, past which a list is taken to have ended
_GAP = re.compile(r"[,;]? (?:and|or) |[,;] |\s*\n\s*")
_REVERSED_GAP = re.compile(r" (?:dna|ro) [,;]?| [,;]|\s*\n\s*")
_CLAUSE_END = re.compile(r"[,;:?!\n]|\.(?:\s|$)")
_SENTENCE_END = re.compile(r"[.:?!]\s|\s[.:?!]")  # the second is for a text read backwards
_LAYOUT = re.compile(r"(?i),? (?:in|as) an? (?:table|spreadsheet|sheet)$")
_NOUN = re.compile(r"\b(?:each|every|per|by) (?!one\b)([a-z]{3,})(?=[.,:;?]|$| (?:has|have|in)\b)")


def whole_headings(heading: str, request: str, has_label: Known) -> list[str]:
    """The longest label that the request has around it; or the two labels that it joins."""
    heading = _LAYOUT.sub("", heading)
    found = re.search(rf"(?<!\w){re.escape(heading)}(?!\w)", request)
    if not found:
        return [heading]
    before = _CLAUSE_END.split(request[: found.start()][-_MOST_CHARS:])[-1]
    after = _CLAUSE_END.split(request[found.end() :][:_MOST_CHARS])[0]
    wider = (
        start[::-1] + heading + end for start in _growing(before[::-1]) for end in _growing(after)
    )
    labels = [heading, *filter(has_label, wider)]
    whole = max(labels, key=lambda label: (len(label_stems(label)), -len(label)))
    parts = whole.split(" and ")
    return parts if all(map(has_label, parts)) and not has_label(whole) else [whole]


def whole_run(row: str, request: str, is_name: Known) -> str:
    """A run "First ... Last", with its ends moved out to the list's outermost known names."""
    first, through, last = row.partition(THROUGH)
    start, end = request.find(first), request.rfind(last) + len(last)
    if not (through and 0 <= start <= end - len(last) - len(first)):
        return row
    backwards = request[:start][::-1]
    first = _last_name(first[::-1], backwards, _REVERSED_GAP, lambda it: is_name(it[::-1]))[::-1]
    return first + THROUGH + _last_name(last, request[end:], _GAP, is_name)


def row_noun(request: str, taken: Iterable[str]) -> str:
    """What the request calls a row, as in "by country", unless a heading or a name has the word."""
    words = {word for text in taken for word in re.findall(r"\w+", text.casefold())}
    return next((noun for noun in _NOUN.findall(request) if noun not in words), "name")


def _last_name(name: str, rest: str, gap: re.Pattern[str], is_name: Known) -> str:
    """Of the list that goes on from `name` through `rest`."""
    text, at, unknown = name + rest, 0, 0
    while unknown <= _MOST_UNKNOWN:
        starts = (it.rstrip(".?!:,;") for it in _growing(text[at : at + _MOST_CHARS]))
        known = max(filter(is_name, filter(None, starts)), key=len, default="")
        if known or not at:
            name, unknown = known if at else max(name, known, key=len), 0
            after = gap.match(text, at + len(name))
        else:
            after, unknown = gap.search(text, at), unknown + 1
            after = None if after and _SENTENCE_END.search(text, at, after.end()) else after
        if not after:
            break
        at = after.end()
    return name


def _growing(text: str) -> Iterator[str]:
    """Nothing, its first word, its first two, and so on."""
    yield ""
    for _, word in zip(range(_MOST_WORDS), re.finditer(r"\S+", text), strict=False):
        yield text[: word.end()]
