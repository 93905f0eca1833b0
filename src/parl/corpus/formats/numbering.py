"""The numbers that lists show."""

from pdfminer.utils import format_int_alpha, format_int_roman

_LARGEST_SPELLED = 4000


def numeral(number: int, kind: str, repeats: bool = False) -> str:
    """`kind` is the first of its series: 1, 01, a, A, i or I. After z and aa, a browser counts ab,
    and Word `repeats` the letter: bb."""
    if kind.lower() not in ("a", "i") or not 0 < number < _LARGEST_SPELLED:
        return str(number).zfill(len(kind) * kind.isdigit())
    text = format_int_alpha(number) if kind.lower() == "a" else format_int_roman(number)
    if repeats and kind.lower() == "a":
        text = text[-1] * ((number + 25) // 26)
    return text.upper() if kind.isupper() else text
