"""A small model may copy only a part of a heading or of a list. The documents show the rest."""

import re
from collections.abc import Callable, Iterable, Iterator

from parl.tables.labels import label_stems
from parl.tables.names import BULLET, name_words, run_span
from parl.tables.plan import THROUGH

Known = Callable[[str], bool]
_MOST_WORDS, _MOST_CHARS = 8, 200  # that a heading or a name grows by at either end
_MOST_UNKNOWN = 3  # names in a row, past which a list is taken to have ended
_GAP = re.compile(rf"[,;]? (?P<last>and|or) |[,;] |\s*\n\s*(?:{BULLET} )?")
_REVERSED_GAP = re.compile(r" (?P<last>dna|ro) [,;]?| [,;]|(?: (?:[-*•]|[.)]\d+))?\s*\n\s*")
_CLAUSE_END = r"[,;:?!\n]|\.(?:\s|$)"
_OTHER_WORDS = re.compile(r"[a-z]+ [a-z]+\b|[a-z]+ [A-Z]|.*(?:[.:?!]\s|\s[.:?!])")  # than a name
_LAYOUT = re.compile(r"(?i),? (?:in|as) an? (?:table|spreadsheet|sheet)$")
_NOUN = re.compile(r"\b(?:each|every|per|by) (?!one\b)([a-z]{3,})(?=[.,:;?]|$| (?:has|have|in)\b)")


def whole_headings(heading: str, others: list[str], request: str, has_label: Known) -> list[str]:
    """The longest label that the request has around it; or the two labels that it joins."""
    heading = _LAYOUT.sub("", heading)
    for other in sorted((other for other in others if other not in heading), key=len, reverse=True):
        request = re.sub(rf"(?<!\w){re.escape(other)}(?!\w)", ";", request)
    if not (found := re.search(rf"(?<!\w){re.escape(heading)}(?!\w)", request)):
        return [heading]
    # A label's words may come in any order, so a whole one must not take in the next phrase's.
    end = _CLAUSE_END + r"|\b(?:and|or|the|by|for|with)\b" * has_label(heading)
    before = re.split(end, request[: found.start()][-_MOST_CHARS:])[-1]
    after = re.split(end, request[found.end() :][:_MOST_CHARS])[0]
    wider = (
        left[::-1] + heading + right for left in _growing(before[::-1]) for right in _growing(after)
    )
    labels = [heading, *filter(has_label, wider)]
    whole = max(labels, key=lambda label: (len(set(label_stems(label))), -len(label)))
    parts = whole.split(" and ")
    return parts if all(map(has_label, parts)) and not has_label(whole) else [whole]


def without_row(heading: str, first_row: str) -> str:
    """A heading may have run on into the list, as in "Price for Acme"."""
    own, _, rest = heading.rpartition(" for ")
    return own if own and f"{first_row} ".startswith(f"{rest} ") else heading


def whole_run(row: str, request: str, is_name: Known) -> str:
    """A run "First ... Last", with its ends moved out to the list's outermost known names."""
    first, through, last = row.partition(THROUGH)
    if not (through and (span := run_span(first, last, request))):
        return row
    backwards, onwards = request[: span[0]][::-1], request[span[1] :]
    earlier = _names(first[::-1], backwards, _REVERSED_GAP, lambda text: is_name(text[::-1]))
    for at, (name, gap) in enumerate(earlier):
        if at and gap and gap["last"]:  # it ends another list
            break
        first = name[::-1]
    is_closed = request[: span[1] - len(last)].endswith((" and ", " or "))
    for name, gap in _names(last, onwards, _GAP, is_name):
        last = name
        if is_closed:
            break
        is_closed = bool(gap and gap["last"])
    return first + THROUGH + last


def row_noun(request: str, taken: Iterable[str]) -> str:
    """What the request calls a row, as in "by country", unless a heading or a name has the word."""
    words = {word for text in taken for word in re.findall(r"\w+", text.casefold())}
    return next((noun for noun in _NOUN.findall(request) if noun not in words), "name")


def _names(
    name: str, rest: str, gaps: re.Pattern[str], is_name: Known
) -> Iterator[tuple[str, re.Match[str] | None]]:
    """`name` made whole, and the known names that follow it in a list, each with its next gap."""
    text, at, unknown = name + rest, 0, 0
    while unknown <= _MOST_UNKNOWN:
        line = text[at : at + _MOST_CHARS].partition("\n")[0]
        starts = filter(None, (start.rstrip(".?!:,;") for start in _growing(line)))
        known = [*filter(is_name, starts), *[name] * (not at)]
        if known:
            whole = max(known, key=lambda run: (len(name_words(run)), run == name, -len(run)))
            gap, unknown = gaps.match(text, at + len(whole)), 0
            yield whole, gap
        else:
            gap, unknown = gaps.search(text, at), unknown + 1
            if gap and _OTHER_WORDS.match(text[at : gap.start()]):
                return
        if not gap:
            return
        at = gap.end()


def _growing(text: str) -> Iterator[str]:
    """Nothing, its first word, its first two, and so on."""
    yield ""
    for _, word in zip(range(_MOST_WORDS), re.finditer(r"\S+", text), strict=False):
        yield text[: word.end()]
