"""An answer as the terms that the reward compares. Unlike SQuAD's words, they keep their signs."""

import re
import unicodedata
from string import punctuation

import regex

from parl.corpus.words import folded, spaced
from parl.tasks.scoring.cells import normalise, plain_number, with_carets

ARTICLES = ("a", "an", "the")
_NUMBER = r"(?:(?<![\w.])\.)?\d+(?:[.,]\d+)*"
TRUTH = {"true": "yes", "false": "no"}
_SPELLINGS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in {
        "<=": "≤",
        ">=": "≥",
        "</?(?:b|i|em|strong|br|p)>": " ",
        r"(?<=\w) ([+=<>≤≥]|&&|\|\|) (?=\w)": r"\1",
        r"([<>≤≥\p{Sc}]) (?=\p{Sc}? ?[-.]?\d)": r"\1",
        r"(?<=\b\p{L}{1,2}) (?=[+-]\W*$)": "",
        r"(?<=\d) ?(?:%|per ?cent\b)": "%",
        r"(?<=\d) (\p{Sc})(?!\d)": r"\1",
        # Thousands as the French and as Indians group them.
        r"(?<=(?<![\w.,])\d{1,3}(?: \d{3}){0,6}) (?=\d{3}\b)": "",
        r"(?<=\b\d\d?(?:,\d\d){0,6}),(?=\d\d(?:,\d\d){0,6},\d{3}\b)|(?<=\d,\d\d),(?=\d{3}\b)": "",
        r"(?<=\d),(?= )|(?<!\d),|[;、]": " ",
        r"(?<=\p{Hangul})(?:입니다|이에요|예요|이다)(?=\W*$)": "",  # Korean's "it is"
        # 5kg is 5 kg, but 3rd, 1e5 and the 1990s are no measures.
        r"(?<![\w.,])(\d[\d.,]*+)(?!(?:st|nd|rd|th|(?<=0)s|e-?\d+)\b)-?(?=[\p{L}°])": r"\1 ",
    }.items()
]
# Punctuation that means something: 1/2, -5, 5%, <5, x+1, x^2, a/b, C#, O- and A*.
_SIGN = regex.compile(
    r"(?<=\d)\W(?=\d)|(?<!\w)-(?=\W?\d)|(?<=\de)-(?=\d)|(?<=\d)[%$]|\$(?=-?\d)"
    r"|[+=<>](?=\W?\w)|(?<=\w\+*)\+|(?<=\w)[*^](?=\w)|(?<=\w)(?:&&|\|\|)|(?<=\b\w)/(?=\w\b)"
    r"|(?<=\p{L})#|(?<=^\W*\p{L}{1,3})-(?=\W*$)|(?<=^\p{L})\*(?=[.,]?$)"
)

_UNIT = regex.compile(r"[%\p{Sc}]")
_LONGEST_TERM = 200


def terms_of(text: str, with_articles: bool = False) -> list[str]:
    text = normalise(spaced(folded(with_carets(text))))
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    terms = list(filter(None, map(_bare, text.split())))
    if with_articles:
        return terms
    # An article stands before something: the A of "vitamin A" is none.
    return [*(term for term in terms[:-1] if term not in ARTICLES), *terms[-1:]] or text.split()


def comparable(terms: list[str], gold: list[str]) -> tuple[list[str], list[str]]:
    """10 is right for 10% and for $10, where the question gives the unit; $10 for 10% is not."""
    if all(any(map(_UNIT.search, side)) for side in (terms, gold)):
        return terms, gold
    return without_units(terms), without_units(gold)


def without_units(terms: list[str]) -> list[str]:
    return [_UNIT.sub("", term) or term for term in terms]


def without_punctuation(word: str, signs: re.Pattern[str] | regex.Pattern[str]) -> str:
    """With its numbers in plain form, and the marks that `signs` finds left in."""
    word = re.sub(_NUMBER, lambda found: _plain(found[0]), word)
    kept = {found.start() for found in signs.finditer(word)}
    return "".join(c for place, c in enumerate(word) if place in kept or not _is_punctuation(c))


def _is_punctuation(char: str) -> bool:
    return char in punctuation or unicodedata.category(char).startswith("P")


def _bare(word: str) -> str:
    if len(word) > _LONGEST_TERM:
        return word
    word = without_punctuation(word, _SIGN)
    word = regex.sub(r"^(-?)(\p{Sc})(.*\d)$", r"\1\3\2", word)  # €5 is 5€
    return word.removeprefix("+") if word[1:2].isdigit() else word


def _plain(number: str) -> str:
    return plain_number("0" + number if number.startswith(".") else number) or number
