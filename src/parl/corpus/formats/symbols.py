"""Office's symbol fonts and equations as Unicode text."""

from string import ascii_letters

from parl.corpus.formats.inline import Run, Style, text_of
from parl.files.office import Element, attribute, child, children, tag_of

UNKNOWN = "\ufffd"
_GREEK = "αβχδεφγηιϕκλµνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_SIGNS = {0xA2: "′", 0xA3: "≤", 0xA5: "∞", 0xAB: "↔", 0xAC: "←", 0xAD: "↑", 0xAE: "→", 0xAF: "↓"}  # noqa: RUF001
_SIGNS |= {0xB0: "°", 0xB1: "±", 0xB2: "″", 0xB3: "≥", 0xB4: "×", 0xB7: "•", 0xB8: "÷", 0xB9: "≠"}
_SIGNS |= {0xBB: "≈", 0xC6: "∅", 0xD2: "®", 0xD3: "©", 0xD4: "™", 0xD6: "√", 0xD7: "⋅", 0xE5: "∑"}
_SIGNS |= {0xA0: "€", 0xBE: "—", 0xE2: "®", 0xE3: "©", 0xE4: "™"}
_FONTS = {
    "symbol": dict(zip(ascii_letters.encode(), _GREEK, strict=True))
    | {ord(sign): sign for sign in " !#%&()+,-./0123456789:;<=>?[]_{|}~*"}
    | _SIGNS,
    "wingdings": {0xFC: "✓", 0xFB: "✗", 0xFE: "☑", 0xFD: "☒", 0x78: "☒", 0xA8: "☐", 0x6F: "☐"}
    | {0x71: "☐", 0x72: "☐", 0x6C: "●", 0x6E: "■", 0xA7: "▪", 0xE0: "→", 0xE8: "→", 0x4A: "☺"},
    "wingdings 2": {0x50: "✓", 0x4F: "✗", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0xA3: "☐"},
    "webdings": {0x61: "✓", 0x72: "✗", 0x63: "☐"},
    "wingdings 3": {},
}


def in_font(text: str, font: str) -> str:
    """Such a font draws its signs in place of Latin letters, or of those from U+F000."""
    if (signs := _FONTS.get(font.casefold())) is None:
        return text

    def sign(letter: str) -> str:
        is_drawn = ord(letter) >> 8 in (0, 0xF0) and not letter.isspace()
        return signs.get(ord(letter) & 0xFF, UNKNOWN) if is_drawn else letter

    return "".join(map(sign, text))


def equation(element: Element | None) -> str:
    """Office Math on one line."""

    def part(name: str) -> str:
        return equation(child(element, name))

    def option(name: str, default: str) -> str:
        return attribute(child(element, f"*/{name}"), default=default)

    if element is None:
        return ""
    match tag_of(element):
        case "del":
            return ""
        case "t":
            return str(element.text or "")
        case "f":
            return fraction(part("num"), part("den"))
        case "rad":
            return scripted("", raised=part("deg")) + f"√{_term(part('e'))}"
        case "sSup" | "sSub" | "sSubSup":
            return scripted(part("e"), part("sub"), part("sup"))
        case "nary":
            return f"{scripted(option('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            inner = option("sepChr", "|").join(map(equation, children(element, "e")))
            return f"{option('begChr', '(')}{inner}{option('endChr', ')')}"
        case "m" | "eqArr":
            return "; ".join(filter(None, map(equation, element)))
        case "mr" | "func" | "limLow" | "limUpp" | "sPre":
            return " ".join(filter(None, map(equation, element)))
    return "".join(map(equation, element))


def fraction(above: str, below: str) -> str:
    return f" {_term(above)}/{_term(below)} "  # so that one and a half is not 11/2


def scripted(base: str, lowered: str = "", raised: str = "") -> str:
    return text_of([Run(base), Run(lowered, Style.LOWERED), Run(raised, Style.RAISED)])


def _term(text: str) -> str:
    return text if text.isalnum() else f"({text})"
