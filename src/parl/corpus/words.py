"""Text in any script as the words that searches and scores compare."""

import re
import threading
import unicodedata
from functools import cache
from typing import Any

import regex
import Stemmer
from icu4py.breakers import WordBreaker

# Thai, Lao, Khmer and Burmese: alphabets without spaces, whose words only a dictionary finds.
_UNSPACED_ALPHABET = r"\p{Line_Break=Complex_Context}"
_CHINESE_OR_JAPANESE = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"
UNSPACED = _UNSPACED_ALPHABET + _CHINESE_OR_JAPANESE

# A search takes these singly and in pairs, since a query and a text may divide a compound
# differently. Korean has spaces, but joins particles to its nouns.
_SYLLABLE = rf"{_CHINESE_OR_JAPANESE}\p{{Hangul}}"
SYLLABLE_PAIR = regex.compile(f"[{_SYLLABLE}]{{2}}")
_WORD = regex.compile(rf"(?V1)[{_SYLLABLE}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_SYLLABLE}]]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
# The vowel points of Hebrew and Arabic, and marks that only shape, hyphenate or adorn a word.
_OPTIONAL = regex.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670\u0640\u00ad\u200c\u200d™℠]"
)
# Where a raised digit, a fraction or the like meets a number, and where a footnote's mark follows a
# word. Units and formulas, such as km² and H₂O, stay whole.
_BEFORE_A_MARK = regex.compile(
    r"(?<=\p{Nd})(?=\p{No})|(?<=\p{No})(?=\p{Nd})|(?<=[\p{L}\p{M}]{3})(?=[⁰¹²³⁴-⁹])"
)
_OTHER_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")
_ACCENT_OR_ARABIC_ARTICLE = regex.compile("[\u0300-\u036f]|^\u0627\u0644(?=...)")
_DOTTED = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")
_STOPWORDS = frozenset(  # Lucene's
    """a an and are as at be but by for if in into is it no not of on or such that the their then
    there these they this to was will with""".split()  # noqa: SIM905
)


def words_of(text: str) -> list[str]:
    if text.isascii():  # most text is, and needs none of the steps below
        return [word for word in _ASCII_WORD.findall(text.lower()) if word not in _STOPWORDS]
    plain = unicodedata.normalize("NFKC", spaced(folded(text), _UNSPACED_ALPHABET)).casefold()
    words = [_unaccented(word) for word in _WORD.findall(plain) if word not in _STOPWORDS]
    return [*filter(None, words), *SYLLABLE_PAIR.findall(plain, overlapped=True)]


def stems_of(text: str) -> list[str]:
    return stemmed(words_of(text))


def terms_of(text: str) -> list[str]:
    """Its stems as names are compared: 0042 is 42, and 1.10 is not 1.1."""
    stems = (stem.lstrip("0") or "0" if stem.isdigit() else stem for stem in stems_of(text))
    return [*stems, *_DOTTED.findall(text)]


def stemmed(words: list[str]) -> list[str]:
    stems: list[str] = _stemmer(threading.get_ident()).stemWords(words)
    return stems


@cache
def _stemmer(thread: int) -> Any:
    """One may not be used by two threads."""
    return Stemmer.Stemmer("english")


def folded(text: str) -> str:
    """Without the marks that writers may leave out, and with every script's digits as 0 to 9."""
    text = _BEFORE_A_MARK.sub(" ", _OPTIONAL.sub("", text)).replace("İ", "I")
    return str(_OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], digit[0])), text))


def spaced(text: str, scripts: str = UNSPACED) -> str:
    """With spaces around the words of scripts that write none, by ICU's dictionaries."""
    runs = regex.compile(f"[{scripts}]+")
    return str(runs.sub(lambda run: f" {' '.join(WordBreaker(run[0], 'und'))} ", text))


def _unaccented(word: str) -> str:
    if word.isascii():
        return word
    bare = _ACCENT_OR_ARABIC_ARTICLE.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare)
