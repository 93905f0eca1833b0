"""The numbers that lists show."""

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_LARGEST_SPELLED = 4000


def numeral(number: int, kind: str) -> str:
    """`kind` is the first of its series: 1, 01, a, A, i or I."""
    if kind.lower() not in ("a", "i") or not 0 < number < _LARGEST_SPELLED:
        return str(number).zfill(len(kind) * kind.isdigit())
    if kind.lower() == "a":
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = ""
        for letters, value in _ROMAN.items():
            text, number = text + letters * (number // value), number % value
    return text.upper() if kind.isupper() else text
