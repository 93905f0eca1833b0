"""Typed values in a document's words: where they stand, and what they are for computing."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from parl.cells import ColumnType, Normalised
from parl.tables.names import without_note_marks

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>[0-3]?\d)(?: ?(?:s ?t|n ?d|r ?d|t ?h))?"  # PDFs split them
_YEAR = r"(?P<year>[12]\d{3})"
# The most exact form comes first.
_DATES = [
    re.compile(rf"(?<![\w./-]){form}(?![\d]|[./-]\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}[-/.](?P<month>[01]?\d)[-/.](?P<day>[0-3]?\d)",
        rf"{_DAY}(?: day)?(?: of)?[\s-]+{_MONTH}[\s,-]+{_YEAR}",
        rf"{_MONTH}\s+{_DAY}\s*[\s,]\s*{_YEAR}",
        r"(?P<first>[0-3]?\d)(?P<mark>[-/.])(?P<second>[0-3]?\d)(?P=mark)(?P<year>[12]\d{3})",
        r"(?P<first>[0-3]?\d)(?P<mark>/)(?P<second>[0-3]?\d)/(?P<year>\d\d)",
        rf"{_MONTH}[\s,_]+(?:of )?{_YEAR}",
        rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])(?!\d)",
    )
]
_DATES.append(re.compile(rf"(?<![\w.,/$€£]){_YEAR}(?!\w|[.,/]\d)"))
_CENTURY_PIVOT = 69  # POSIX's: 68 is 2068, and 69 is 1969

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
_NUMBER_WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "mn": 1e6}
_SCALES |= {"billion": 1e9, "bn": 1e9, "trillion": 1e12}
_MONEY_SCALES = {"m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}  # as in $5m
_WORD = "|".join(sorted(_NUMBER_WORDS, key=len, reverse=True))
_CURRENCY = r"(?:US|[AC])?\$|[€£¥₹]|(?-i:USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|[SND][EOK]K|PLN|CZK)"
_NO_UNIT = "and|or|to|of|in|on|at|for|from|by|with|the|a|an|as|is|was|were|after|before|when|if"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_NUMBER = re.compile(
    rf"""(?ix) (?<![\w.,])
    (?P<sign>[-−](?=\d|{_CURRENCY}))? (?:(?P<currency>{_CURRENCY})\ ?)?
    (?: (?P<words>(?:{_WORD})(?:[ -](?:{_WORD}))?)\b
        (?:(?:[ -](?:hundred|thousand|and|{_WORD})){{0,6}}\ ?\((?P<again>\d+)\))?
      | (?P<digits>\d{{1,3}}(?:[\ \u00a0\u202f']\d{{3}})+(?!\d)(?:[.,]\d+)?
          | \d+(?:[.,]\d+)* | \.\d+)
        (?: (?:\ ?[×x·⋅*]\ ?10(?=[{_RAISED}]) | e(?=[-+]?\d{{1,2}}\b))
            (?P<exponent>[{_RAISED}]+|[-+]?\d+)
          | (?P<raised>[{_RAISED}]+) | \ ?(?P<fraction>[¼-¾⅐-⅞]) )? )
    (?:\ ?\([a-z -]{{3,40}}\)(?=\ [a-z]) | (?:[-–]|\ to\ )\d[\d.,]*(?=\ ?[a-z%]))?
    (?:\ ?(?P<scale>{"|".join(_SCALES)})\b)?
    (?:[\ -]?(?!(?:{_NO_UNIT})\b)
      (?P<unit>%|[$€£¥]|(?:(?:sq|square|cubic|metric|business|working|calendar)\ )?
        (?:°|[^\W\d])\w*(?:/\w+)?))?"""
)
# Units that measure the same thing, as multiples of the first.
_MEASURES: list[dict[str, float]] = [
    {"day": 1, "calendar day": 1, "hour": 1 / 24, "h": 1 / 24, "minute": 1 / 1440, "min": 1 / 1440}
    | {"second": 1 / 86400, "week": 7, "month": 365.25 / 12, "year": 365.25}
    | {"hr": 1 / 24, "wk": 7, "yr": 365.25},
    {"m": 1, "metre": 1, "meter": 1, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "kilometre": 1e3}
    | {"kilometer": 1e3, "mile": 1609.344, "mi": 1609.344, "ft": 0.3048, "feet": 0.3048},
    {"kg": 1, "kilogram": 1, "g": 1e-3, "gram": 1e-3, "mg": 1e-6, "t": 1e3, "tonne": 1e3}
    | {"lb": 0.45359237},
    {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30},
    {"w": 1, "kw": 1e3, "mw": 1e6, "gw": 1e9},
    {"l": 1, "litre": 1, "liter": 1, "ml": 1e-3},
    {"$": 1, "us$": 1, "usd": 1, "dollar": 1},
    {"€": 1, "eur": 1, "euro": 1},
    {"£": 1, "gbp": 1},
    {"%": 1, "percent": 1},
]
_YES_NO = re.compile(
    r"(?i)\W*(?:(?P<yes>yes|true|y|✓|✔)|no|false|n|none|✗|✘)(?:\W*$|\s*[,;(–-]|\. (?!\d))"
)
_PLACEHOLDER = re.compile(
    r"(?i)\W*(?:n\W?a|none|nil|unknown|tb[acd]|not (?:stated|applicable))?\W*"
)
_SEPARATOR = r"(?![^()]*\))"  # none inside brackets
_MOST_NAME_WORDS = 14


class Value(NamedTuple):
    """`normalised` is None where the words can be read in two ways, as 01/02/2024 can."""

    normalised: Normalised | None
    unit: str = ""


def read_value(words: str, type: ColumnType) -> Value | None:
    """None if the words are not of that type."""
    words = " ".join(words.split())
    words = words if type == "text" else without_note_marks(words)
    match type:
        case "date":
            return next((Value(_iso_date(found)) for found in dates_in(words)), None)
        case "number":
            return next(map(_quantity, _NUMBER.finditer(words)), None)
        case "yes/no":
            said = _YES_NO.match(words)
            return Value(bool(said["yes"])) if said else None
        case "list":
            return Value(items_of(words))
        case "name" if len(words.split()) > _MOST_NAME_WORDS or not re.search(r"[^\W\d]", words):
            return None
    return Value(words)


def is_placeholder(words: str) -> bool:
    """Such as N/A or a dash, which stand where a document has no value."""
    return bool(_PLACEHOLDER.fullmatch(words))


def typed_spans(text: str, type: ColumnType) -> list[tuple[int, int]] | None:
    """Where the text has dates, or numbers. None for the types that any words can have."""
    if type == "date":
        return [found.span() for found in dates_in(text)]
    return [found.span() for found in _NUMBER.finditer(text)] if type == "number" else None


def dates_in(text: str) -> Iterator[re.Match[str]]:
    taken: dict[int, re.Match[str]] = {}
    is_free = bytearray(b"\1") * len(text)
    for found in (found for form in _DATES for found in form.finditer(text)):
        if all(is_free[slice(*found.span())]) and _readings(found):
            is_free[slice(*found.span())] = bytes(len(found[0]))
            taken[found.start()] = found
    return (taken[start] for start in sorted(taken))


def days_of(words: str) -> set[str]:
    """Every reading of the first date, in ISO 8601."""
    return next(map(_readings, dates_in(words)), set())


def items_of(words: str) -> list[str]:
    mark = ";" if re.search(f";{_SEPARATOR}", words) else r",(?!\d{3})"
    *items, last = re.split(mark + _SEPARATOR, words.rstrip("."))
    items += re.split(rf"(?:^| )(?:and|or) {_SEPARATOR}", last, maxsplit=1)
    return [item.strip() for item in items if item.strip()]


def in_unit(number: float, unit: str, wanted: str) -> float | None:
    """None if the two units do not measure the same. A number without a unit fits any."""
    are_nouns = re.fullmatch(r"[a-z]{4,} [a-z]{4,}", f"{unit} {wanted}")
    unit, wanted = _unit_key(unit), _unit_key(wanted)
    if unit == wanted or not (unit and wanted):
        return number
    for measure in _MEASURES:
        if unit in measure and wanted in measure:
            return float(f"{number * measure[unit] / measure[wanted]:.12g}")
    # Counts of different things compare, as 500 units and 20 sets do.
    is_measure = any(unit in measure or wanted in measure for measure in _MEASURES)
    return number if are_nouns and not is_measure else None


def _unit_key(unit: str) -> str:
    return re.sub(r"(?<=\w\w)s$", "", unit.casefold())


def _iso_date(found: re.Match[str]) -> str | None:
    first, *others = _readings(found)
    return None if others else first


def _readings(found: re.Match[str]) -> set[str]:
    """In ISO 8601, as exact as the words are."""
    parts = found.groupdict()
    year = int(parts["year"])
    year += 0 if year > 99 else 1900 if year >= _CENTURY_PIVOT else 2000
    if parts.get("mark"):
        first, second = int(parts["first"]), int(parts["second"])
        orders = [(second, first), (first, second)][: 1 if parts["mark"] == "." else 2]
    elif name := parts.get("month"):
        month = int(name) if name.isdigit() else _MONTHS.index(name[:3].casefold()) + 1
        if not parts.get("day"):
            return {f"{year}-{month:02}"}
        orders = [(month, int(parts["day"]))]
    else:
        return {str(year)}
    readings = set()
    for month, day in orders:
        with suppress(ValueError):
            readings.add(date(year, month, day).isoformat())
    return readings


def _quantity(found: re.Match[str]) -> Value:
    unit = found["currency"] or found["unit"] or ""
    if found["words"]:
        parts = re.split("[ -]", found["words"].casefold())
        number = float(found["again"] or sum(_NUMBER_WORDS[part] for part in parts))
    elif (read := _decimal(found["digits"])) is None or (exponent := _exponent(found)) is None:
        return Value(None, unit)
    else:
        number = (read + unicodedata.numeric(found["fraction"] or "0")) * 10.0**exponent
    scale = _SCALES.get((found["scale"] or "").casefold(), 1)
    if found["currency"]:
        scale = _MONEY_SCALES.get((found["unit"] or "").casefold(), scale)
    is_negative = found["sign"] or found.string == f"({found[0]})"  # as accounts write a loss
    number = float(f"{number * scale * (-1 if is_negative else 1):.15g}")
    return Value(int(number) if number.is_integer() else number, unit)


def _exponent(found: re.Match[str]) -> int | None:
    """Of the ten by which the digits are multiplied. Raised digits after a long number are a
    note's mark. After a short one they may be that, a power or cents, which gives None."""
    if not (found["exponent"] or found["raised"]) or (found["raised"] and found["digits"][2:]):
        return 0
    if found["raised"] and (found["digits"] != "10" or found["currency"]):
        return None
    written = unicodedata.normalize("NFKC", found["exponent"] or found["raised"]).replace("−", "-")
    exponent = int(written) if re.fullmatch(r"[-+]?\d{1,2}", written) else None
    return None if exponent is None else exponent - bool(found["raised"])


def _decimal(digits: str) -> float | None:
    """1,234 and 1.234 are read as English has them. None for what is no number, such as 1.2.3."""
    digits = re.sub(r"[^\d.,]", "", digits)
    if len(digits) > 40:
        return None
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d*\.?\d+", digits):
        return float(digits.replace(",", ""))
    if re.fullmatch(r"(?:\d{1,3}(?:\.\d{3})+|\d+)(?:,\d+)?", digits):
        return float(digits.replace(".", "").replace(",", "."))
    return None
