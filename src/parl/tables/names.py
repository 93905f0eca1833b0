"""Names as people write them: when two are the same, and how a request lists them."""

import re
import unicodedata
from collections.abc import Callable

import regex

from parl.tables.plan import THROUGH

LEGAL_FORMS = """ltd limited inc incorporated corp corporation co company llc llp lp plc gmbh kg ag
    sa sarl sas srl spa bv nv ab oy aps pty pte""".split()  # noqa: SIM905
# With one of these before it, a name is another's: New Mexico is not Mexico.
_QUALIFIERS = re.compile(
    r"(?:north|south|east|west)(?:ern)?|new|old|upper|lower|central|equatorial|greater|little"
    r"|american|british|dutch|french|non|anti|ex"
)
# Not before a last capital, as in GmbH.
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu}\p{L})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
# 1.10 is one word, and not 1.1. So are C++ and C#.
_WORD = regex.compile(r"\d+(?:\.\d+)*|[\p{L}\p{M}]+(?:\+\+?|#)?(?!\p{L})|[\p{L}\p{M}]+")
_ASIDE = re.compile(r"\s*\([^()]*\)")
# Such as Acme [2] and Acme², but not km².
_NOTE_MARK = regex.compile(
    r"(?<=\S) \[(?:\d{1,3}(?:, ?\d{1,3})*|[a-z]|[ivx]+)\]|(?<=\p{L}{3})[⁰¹²³⁴-⁹]+"
)
_INITIALS = re.compile(r"(?<=\b[A-Za-z])\.(?=[A-Za-z]\b)")
BULLET = r"(?:[-*•]|\d+[.)])"
_JOINS = r"(?:and|or|&|plus|vs\.?|versus|as well as)"
_MOST_PIECES = 4  # that one name's own commas and "and"s cut it into


def split_humps(text: str) -> str:
    return str(_HUMP.sub(" ", text))


def without_note_marks(text: str) -> str:
    return str(_NOTE_MARK.sub("", text))


def name_words(name: str) -> list[str]:
    """Without case, accents, punctuation, leading zeros and a leading "the"."""
    name = without_note_marks(_INITIALS.sub("", name))
    plain = unicodedata.normalize("NFKD", split_humps(name)).casefold()
    plain = re.sub("[\u0300-\u036f'\u2019]", "", plain).replace("&", " and ")
    words = [word.lstrip("0") or "0" if word.isdigit() else word for word in _WORD.findall(plain)]
    return words[1:] if words[1:] and words[0] == "the" else words


def full_key(name: str) -> str:
    return _joined(name_words(name))


def short_key(name: str) -> str:
    """Also without an aside in brackets and a legal form."""
    return _joined(short_words(name))


def short_words(name: str) -> list[str]:
    words = name_words(without_asides(name))
    while words[1:] and words[-1] in LEGAL_FORMS:
        words.pop()
    return words


def without_asides(name: str) -> str:
    return _ASIDE.sub("", name).strip() or name


def singular(noun: str) -> str:
    """Of a regular English noun. Any other stays as it is."""
    for ending, own in (
        (r"(?<=[^aeiou])(?<!mov|spec|ser)ies", "y"),
        (r"(?<=ss|sh|ch)es|(?<=x)es", ""),
    ):
        if (changed := regex.sub(f"(?:{ending})$", own, noun)) != noun:
            return str(changed)
    return str(regex.sub(r"(?<=\w[^\Wsui])(?<!specie|serie|new)s$", "", noun))


def is_part_of(name: str, whole: str) -> bool:
    """Whether `whole` has the name's words in a row, and no word that makes it another name."""
    wanted, words = short_words(name), name_words(whole)
    return any(
        words[at : at + len(wanted)] == wanted and not (at and _QUALIFIERS.fullmatch(words[at - 1]))
        for at in range(len(words) if wanted else 0)
    )


def spelled_out(rows: list[str], request: str, is_known: Callable[[str], bool]) -> list[str]:
    """Each name once, with each "First ... Last" replaced by the request's list between them."""
    names: list[str] = []
    for row in map(str.strip, rows):
        first, through, last = row.partition(THROUGH)
        if through and (span := run_span(first, last, request)):
            names += _split(request[slice(*span)], is_known)
        elif through:
            names += first, last
        else:  # two names may have been taken for one
            pieces = [row] if is_known(row) else _split(row, is_known)
            names += pieces if all(map(is_known, pieces)) else [row]
    return list(dict.fromkeys(filter(None, names)))


def run_span(first: str, last: str, request: str) -> tuple[int, int] | None:
    """From one name to the other. Either may also stand outside the list, or start a longer one."""
    starts, ends = (
        list(re.finditer(rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\d)", request))
        for name in (first, last)
    )
    after_gap = re.compile(rf"(?:[,;\n/|]|\b{_JOINS})\s*(?:{BULLET} )?[\"'“]?$")
    ends = [found for found in ends if after_gap.search(request[: found.start()][-15:])] or ends
    starts = [start for start in starts if ends and start.end() <= ends[-1].start()]
    listed = [
        found for found in starts if re.match(r"[\"'”]?\s*[,;\n/|]", request[found.end() :][:9])
    ]
    return ((listed or starts)[0].start(), ends[-1].end()) if starts else None


def _split(listed: str, is_known: Callable[[str], bool]) -> list[str]:
    """A comma or an "and" stays inside a name that the documents know."""
    mark = next((mark for mark in ("\n", ";", ",", "|", " / ") if mark in listed), ",")
    gap = rf"[,;]?\s*\n\s*(?:{BULLET} )?" if mark == "\n" else rf"\s*{re.escape(mark)}\s*"
    parts = re.split(rf"((?:{gap})(?:{_JOINS} )?| {_JOINS} )(?![^()]{{0,80}}\))", listed)
    names: list[str] = []
    at = 0
    while at < len(parts):
        ends = range(min(at + 2 * _MOST_PIECES - 1, len(parts)), at + 1, -2)
        end = next((end for end in ends if is_known("".join(parts[at:end]))), at + 1)
        name, before = "".join(parts[at:end]), parts[at - 1] if at else mark
        # Only a list's last two names are set apart by "and" alone.
        is_early_and = mark in listed and mark not in before and mark in "".join(parts[end:])
        if names and (is_early_and or full_key(name) in LEGAL_FORMS) and not is_known(name):
            name = names.pop() + before + name
        names.append(name)
        at = end + 1
    return [name.strip(" \"'“”`") for name in names]


def _joined(words: list[str]) -> str:
    """Spaces count only between numbers, so that "Fjord Line" is "fjordline"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))
