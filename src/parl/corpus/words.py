"""Text as the words that a search compares."""

import re
import unicodedata

from bm25s.stopwords import STOPWORDS_EN

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_STOPWORDS = frozenset(STOPWORDS_EN)


def words_of(text: str) -> list[str]:
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return [word for word in _WORD.findall(plain) if word not in _STOPWORDS]
