"""When a document's label and a column's heading mean the same."""

import re
from functools import lru_cache

from parl.corpus.words import spaced, stemmed, stems_of, words_of
from parl.tables.names import split_humps, without_note_marks

# Words that say what kind of value follows, and not which.
GENERIC = frozenset(
    stems_of("name number count total amount value date year period main primary current url s")
)
# Stop words that tell labels apart, as in "Not paid", "Paid by" and "Party A".
_OPENING, _CLOSING = re.compile(r"^not?(?= )"), re.compile(r"(?<= )(?:a|by|to)$")
_BRITISH = {"ence": "ense", "our": "or", "isation": "ization", "ise": "ize", "tre": "ter"}
_ENDING = re.compile(rf"(?<=\w\w)({'|'.join(_BRITISH)})(?=[sd]?$)")


@lru_cache(maxsize=2**16)
def label_stems(label: str) -> tuple[str, ...]:
    """The same for `Python-Version`, `pythonVersion` and "Python versions"."""
    text = split_humps(without_note_marks(label)).replace("_", " ").replace("%", " percent ")
    words = words_of(spaced(text)) or text.casefold().split()
    words = [*_OPENING.findall(text.casefold()), *words, *_CLOSING.findall(text.casefold())]
    return tuple(stemmed([_ENDING.sub(lambda end: _BRITISH[end[1]], word) for word in words]))


def label_keys(label: str) -> set[str]:
    """Two labels that share one are the same but for order and spaces."""
    return {
        " ".join(sorted(set(label_stems(label)))),
        "".join(re.findall(r"\w+", label.casefold())),
    } - {""}
