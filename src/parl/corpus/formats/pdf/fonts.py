"""What a font's codes stand for."""

import re
import unicodedata
from functools import cache

from pdfminer.pdffont import PDFFont, PDFSimpleFont, PDFType3Font, PDFUnicodeNotDefined

from parl.corpus.formats.pdf.objects import numbers, text
from parl.corpus.formats.symbols import UNKNOWN, in_font

_BOLD = re.compile(r"(?i)bold|black|heavy|demi|-medi$|cmbx|sfbx")
_MONO = re.compile(r"(?i)mono(?!type)|courier|consol|menlo|typewriter|(?:cm|sf)s?l?tt|nimbusmon")
_SYMBOLS = re.compile(r"(?i)(?:\w{6}\+)?(symbol|webdings|wingdings ?\d?|zapfdingbats)(?:mt|\W.*)?")
# The others of this font stand in their order from U+2701.
_DINGBATS = dict(zip(b"%*+Hlnstuw", "☎☛☞★●■▲▼◆◗", strict=True))
_FORCES_BOLD = 1 << 18


class Font:
    def __init__(self, font: PDFFont) -> None:
        self._font, name = font, text(font.fontname)
        weight = max(numbers(font.descriptor.get("FontWeight")), default=0)
        self.is_bold = bool(_BOLD.search(name) or weight >= 600 or font.flags & _FORCES_BOLD)
        self.is_mono = bool(_MONO.search(name))
        found = _SYMBOLS.fullmatch(name)
        self._symbols = re.sub(r" ?(\d)", r" \1", found[1].lower()) if found else ""
        self.glyph = cache(self._glyph)
        # Such a font has units of its own, so its size says little.
        widths = [width for width in font.widths.values() if isinstance(width, int | float)]
        widest = max(widths, default=0) * abs(font.hscale) if isinstance(font, PDFType3Font) else 0
        self.scale = widest / 0.8 if widest and not 0.2 < widest < 4 else 1.0

    def _glyph(self, code: int) -> tuple[str, float]:
        """Its text and its width, which the standard fonts of symbols may lack."""
        return self._letters(code), self._font.char_width(code) or 0.6 * bool(self._symbols)

    def _letters(self, code: int) -> str:
        font = self._font
        if self._symbols and isinstance(font, PDFSimpleFont) and not font.unicode_map:
            if self._symbols != "zapfdingbats":
                return in_font(chr(code), self._symbols)
            return " " if code == 32 else _DINGBATS.get(code, chr(0x2700 + code - 32))
        try:
            letters = font.to_unichr(code)
        except PDFUnicodeNotDefined:
            return UNKNOWN
        if len(letters) == 1 and "\uf000" <= letters <= "\uf0ff":
            return readable(in_font(letters, self._symbols or "symbol" * (letters == "\uf0b7")))
        return readable(letters)


def readable(letters: str) -> str:
    """Without marks of direction or width, and with a sign for what is no letter."""

    def shown(letter: str) -> str:
        kind = unicodedata.category(letter)
        if kind == "Cf" and letter not in "\xad\u200c\u200d":
            return ""
        return UNKNOWN if kind in ("Cc", "Co", "Cs") and not letter.isspace() else letter

    return "".join(map(shown, letters))
