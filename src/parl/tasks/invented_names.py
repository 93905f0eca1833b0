"""Names that no model can guess, so that it must copy them from the question."""

import re
from collections.abc import Iterable, Sequence
from random import Random
from string import ascii_uppercase

_CAPITALISED = re.compile(r"\b[A-Z][^\W\d_]{2,11}\b")
# With how often each is used. W is a word, A an acronym and N a number.
_FORMS = {"W": 52, "W W": 22, "W-W": 6, "A": 6, "W W W": 3, "W (W)": 3, "W and W": 4, "W N": 4}


def capitalised_words(texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in _CAPITALISED.findall(text)})


def invented_name(words: Sequence[str], rng: Random) -> str:
    def part(kind: re.Match[str]) -> str:
        if kind[0] == "A":
            return "".join(rng.choices(ascii_uppercase, k=rng.randint(2, 4)))
        if kind[0] == "N":
            return str(rng.randrange(1, 1000))
        first, second = rng.choices(words, k=2)
        return rng.choice([first, first[: len(first) // 2] + second[len(second) // 2 :].lower()])

    (form,) = rng.choices(list(_FORMS), list(_FORMS.values()))
    return re.sub("[WAN]", part, form)
