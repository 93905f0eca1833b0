"""When a table's cell is right. What a rule cannot parse is right only if its text is equal."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

import regex
from dateutil import parser

from parl.corpus.words import UNSPACED

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,64})(?:\.\d{1,64})?"
_NUMBER = re.compile(rf"([-+]?(?:{_DIGITS}|\.\d{{1,64}})) ?(%?)")
_PLAIN_NUMBER = re.compile(rf"-?(?!0[\d,]){_DIGITS}")  # 007 is a code, not seven
_HOST = re.compile(r"https?://([^/\s?#)\]>,;|]+)")
_EMPHASIS = re.compile(r"(\*|_{1,3}|`)(.+)\1")
_TYPOGRAPHY = str.maketrans("\u2018\u2019“”–—−", "''\"\"---")
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}\p{{Hangul}}]]"
_INSIDE_A_WORD = regex.compile(
    rf"(?V1)(?<={_LETTER}\p{{M}}*){_LETTER}|\p{{M}}|(?<=\d)[.,]\d|(?<=\d[.,])\d"
)
_BEFORE_A_UNIT = regex.compile(r"(?<=\d) (?=[\p{L}\p{Sc}%°])|(?<=[\p{Sc}<>≤≥]) (?=\d)")
_CITATION = re.compile(
    r"""(?ix) (?:
        \(? \[ [^\[\]]* \] (?: \([^()\s]*\) )? \)? | 【[^【】]*】  # brackets, or a link
        | \( (?: (?:sources?|see|from|pp?\.|page) [:\s]  # a remark that names a source
            | [^()]* (?: https?:// | \.(?:pdf|html?|docx|pptx|xlsx|csv|md|txt|rst)\b ) ) [^()]* \)
        | (?: \n | [.;,]\s | \s[-–—]\s ) [*_\#\ ]* (?:sources?|references?) [*_]* : (?s:.*)
    ) [.,;\ ]* \Z"""
)
_MOST_CITATIONS, _CITATION_CHARS = 8, 1000
NUMBER_IN_TEXT = re.compile(r"\d+(?:[.,]\d+)*")
_MAX_DATE_LENGTH = 64
_WHOLE_DATE = re.compile(
    r"\d{4}([-/])\d\d?\1\d\d?|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)\d{4}"
    r"|(?:\d\d?(?:st|nd|rd|th)?[ -][a-z]{3,9}\.?|[a-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?),?[ -]\d{4}"
)
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^[^a-z]*$")


@dataclass(frozen=True)
class Rule:
    kind: Literal["equal", "number", "date", "hosts", "substring", "unspaced"] = "equal"
    tolerance: float = 0.0  # relative for a number; in days for a date

    def accepts(self, cell: str, gold: str) -> bool:
        return any(self._accepts(form, gold) for form in uncited(cell))

    def _accepts(self, cell: str, gold: str) -> bool:
        if canonical(cell) == canonical(gold):
            return True
        cell, gold = normalise(cell), normalise(gold)
        match self.kind:
            case "number":
                given, true = _number(cell), _number(gold)
                if given is not None and true is not None:
                    return abs(given - true) <= abs(true) * Decimal(str(self.tolerance))
            case "date":
                if (day := _date(cell)) and (true_day := _date(gold)):
                    return abs(day.toordinal() - true_day.toordinal()) <= self.tolerance
            case "hosts":
                return set(_HOST.findall(cell)) == set(_HOST.findall(gold)) != set()
            case "substring":
                return bool(cell) and cell in gold
            case "unspaced":
                return self.as_key(cell) == self.as_key(gold)
        return False

    def as_key(self, cell: str) -> object:
        """The same for key cells that this rule reads as one value. No tolerance applies."""
        cell = normalise(cell)
        match self.kind:
            case "number" if (number := _number(cell)) is not None:
                return number
            case "date" if day := _date(cell):
                return day.date()
            case "unspaced":
                return cell.replace(" ", "").replace("*", "")
        return canonical(cell)


def with_carets(text: str) -> str:
    """10⁶ as 10^⁶, which Unicode's plain forms would otherwise make 106."""
    return re.sub(r"(?<=\d)(?=[⁰¹²³⁴-⁻])", "^", text)


def normalise(text: str) -> str:
    """Without letter case, extra spaces, typographic marks or Markdown's emphasis."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", with_carets(text))
    text = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    text = " ".join(text.replace("**", "").split())
    emphasised = _EMPHASIS.fullmatch(text)
    return emphasised[2].strip() if emphasised else text


def uncited(text: str) -> list[str]:
    """The text, and what is left as each citation at its end is taken off."""
    forms = [text]
    while len(forms) <= _MOST_CITATIONS:
        found = _CITATION.search(last := forms[-1], max(len(last) - _CITATION_CHARS, 0))
        if not (found and (rest := last[: found.start()].rstrip(" ,\n"))):
            break
        forms.append(rest)
    return forms


def canonical(text: str) -> str:
    """The same for texts that differ only in case, spacing, or the form of a number or date."""
    text = normalise(text)
    return plain_number(text) or plain_date(text) or _BEFORE_A_UNIT.sub("", text)


def plain_number(text: str) -> str | None:
    """A number without thousands' commas or trailing zeros; None for any other text."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    digits = text.replace(",", "")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def plain_date(text: str) -> str | None:
    """A whole date as year-month-day. None for other text, and for 01/02/2024, which has two."""
    if not ((found := _WHOLE_DATE.fullmatch(text)) and _MONTH.search(text)):
        return None
    if found["mark"] in ("/", "-"):
        first, second = int(found["first"]), int(found["second"])
        if first != second and max(first, second) <= 12:
            return None
    try:
        return str(parser.parse(text, dayfirst=found["mark"] == ".").date())
    except (ValueError, ArithmeticError):
        return None


def _number(text: str) -> Decimal | None:
    found = _NUMBER.search(text)
    return Decimal(found[1].replace(",", "")) / (100 if found[2] else 1) if found else None


def _date(text: str) -> datetime | None:
    """It must name its year. A missing day or month is the first."""
    if len(text) > _MAX_DATE_LENGTH or not re.search(r"\d{4}", text):
        return None
    text = re.sub("[年月日]", "-", text).strip("-")
    try:
        day: datetime = parser.parse(text, default=datetime(2000, 1, 1), ignoretz=True)
    except (ValueError, ArithmeticError):
        return None
    return day


def stands_in(value: str, text: str) -> bool:
    """Whether normalised text has the value whole: 12 stands neither in 2012 nor in 12,500."""
    value = normalise(value)
    at = text.find(value) if value else -1
    while at >= 0:
        end = at + len(value)
        if not any(_INSIDE_A_WORD.match(text, edge) for edge in (at, end)):
            return True
        at = text.find(value, at + 1)
    return False
