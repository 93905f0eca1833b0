"""Text in any script as the words that searches and scores compare."""

import unicodedata

import regex
from bm25s.stopwords import STOPWORDS_EN
from icu4py.breakers import WordBreaker

# Thai, Lao, Khmer and Burmese: alphabets without spaces, whose words only a dictionary finds.
_UNSPACED_ALPHABET = r"\p{Line_Break=Complex_Context}"
_CHINESE_OR_JAPANESE = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"
UNSPACED = _UNSPACED_ALPHABET + _CHINESE_OR_JAPANESE

# A search takes these one by one, since a query and a text may divide a compound differently.
# Korean has spaces, but joins particles to its nouns.
_SYLLABLE = rf"{_CHINESE_OR_JAPANESE}\p{{Hangul}}"
_WORD = regex.compile(rf"(?V1)[{_SYLLABLE}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_SYLLABLE}]]+")
_ASCII_WORD = regex.compile("[a-z0-9]+")
# Accents, the vowel points of Hebrew and Arabic, and marks that only shape or hyphenate a word.
_OPTIONAL = regex.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u0640\u00ad\u200d]"
)
_STOPWORDS = frozenset(STOPWORDS_EN)


def words_of(text: str) -> list[str]:
    if text.isascii():  # most text is, and needs none of the steps below
        words = _ASCII_WORD.findall(text.lower())
    else:
        plain = unicodedata.normalize("NFKD", spaced(text, _UNSPACED_ALPHABET)).casefold()
        words = _WORD.findall(unicodedata.normalize("NFC", _OPTIONAL.sub("", plain)))
    return [word for word in words if word not in _STOPWORDS]


def spaced(text: str, scripts: str = UNSPACED) -> str:
    """With spaces around the words of scripts that write none, by ICU's dictionaries."""
    return regex.sub(f"[{scripts}]+", lambda run: f" {' '.join(WordBreaker(run[0], 'und'))} ", text)
