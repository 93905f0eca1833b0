"""Short answers: SQuAD's exact match and F1, and the stricter F1 that training rewards."""

import re
from collections import Counter
from collections.abc import Sequence

from parl.corpus.words import spaced
from parl.tasks.scoring.cells import normalise, plain_date
from parl.tasks.scoring.final import marked_answer
from parl.tasks.scoring.terms import ARTICLES, TRUTH, comparable, terms_of, without_punctuation

# A number keeps its sign and the marks between its digits, or 3.5 would equal 35.
_PART_OF_A_NUMBER = re.compile(r"(?<=\d)\W(?=\d)|(?<!\w)-(?=\W?\d)")


def exact_match(response: str, golds: Sequence[str]) -> float:
    return float(any(_words(response) == _words(gold) for gold in golds))


def token_f1(response: str, golds: Sequence[str]) -> float:
    words = _words(response)
    return max(_f1(words, _words(gold)) for gold in golds)


def short_score(response: str, golds: Sequence[str]) -> float:
    """The best gold answer counts."""
    response = marked_answer(response) or response
    if (day := plain_date(normalise(response).removesuffix("."))) and any(
        day == plain_date(normalise(gold)) for gold in golds
    ):
        return 1.0
    terms = _answer_terms(response)
    return max(_strict_f1(*comparable(terms, _answer_terms(gold))) for gold in golds)


def _answer_terms(text: str) -> list[str]:
    terms = terms_of(text)
    return [TRUTH.get(terms[0], terms[0])] if len(terms) == 1 else terms


def _strict_f1(terms: list[str], gold: list[str]) -> float:
    """Another number or sign in place of the gold's is wrong, whatever else is shared."""
    ours, theirs = _marks(terms), _marks(gold)
    return 0.0 if ours - theirs and theirs - ours else _f1(terms, gold)


def _marks(terms: list[str]) -> set[str]:
    """The terms with a sign, and the numbers without their letters: the 4th is 4."""
    numbers = {re.sub(r"[^\W\d]", "", term) for term in terms if re.search(r"\d", term)}
    return numbers | {term for term in terms if re.fullmatch(r"\D*[+#*^/&|<-]\D*", term)}


def _f1(words: list[str], gold: list[str]) -> float:
    # As in HotpotQA; otherwise "yes no" would earn two thirds on every such question.
    if gold in (["yes"], ["no"]) or words in (["yes"], ["no"]):
        return float(words == gold)
    shared = (Counter(words) & Counter(gold)).total()
    return 2 * shared / (len(words) + len(gold)) if shared else 0.0


def _words(text: str) -> list[str]:
    """Without punctuation and articles, unless that is all there is: "A" is not an empty answer."""
    plain = normalise(spaced(text))
    words = [
        bare for word in plain.split() if (bare := without_punctuation(word, _PART_OF_A_NUMBER))
    ]
    return [word for word in words if word not in ARTICLES] or words or plain.split()
