"""The final answer that follows working, as data sets for mathematics mark it."""

import regex

from parl.tasks.scoring.cells import normalise, plain_number

_TAIL_CHARS = 4000
# Four hashes also start a heading in Markdown, so they mark only what is short or a number.
_MARKED = regex.compile(
    r"(?<!\S)#### *(?P<answer>\W{0,3}\d[^\n#]{0,40}|\W?\w\W?)[ \t]*(?:\n|\Z)"
    r"|\\boxed\s*\{(?P<answer>(?P<inside>(?:[^{}\\]++|\\(?!boxed).|\{(?&inside)\})*+))\}"
    r"|<answer>(?P<answer>(?s:(?!</?answer>).)*+)</answer>"
)
_LAST_LINE = regex.compile(r"(?m)^#### +(?P<answer>.+)\Z")
_SCALE = r"(?:hundred|thousand|million|billion|trillion)"
_NUMBER = regex.compile(rf"(?:(?<!\w)-)?(?:(?<!\w)\.)?\d+(?:[.,/]\d+)*(?: {_SCALE})?")
_AMOUNT = regex.compile(rf"(-?[\d.,]*\d)(?:%|(?: (?!{_SCALE})[\p{{L}}/]+){{1,3}}(?:\^\d)?)?")
_NOTATION = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in {
        r"\\(?:left|right|[,;! ])|\^\{?\\circ\}?|°|\\?\p{Sc}|\\(?=%)": "",
        r"\\(?:text|mathrm|mbox)(?:bf)?\{([^{}]*)\}": r" \1",
        r"\{(\w|,)\}": r"\1",
        r"\\[dt]?frac": r"\\frac",
        r"\\frac(?|(\d)|\{(\d+)\})(?|(\d)|\{(\d+)\})": r"\1/\2",
        r"^\s*\((\w)\)\W*$": r"\1",
    }.items()
]


class FinalAnswer(str):
    """A gold answer that a response must end on. Its working earns and costs nothing."""

    __slots__ = ()


def marked_answer(text: str) -> str | None:
    r"""What the last `####`, `\boxed{}` or `<answer>` marks."""
    found = [mark["answer"].strip() for mark in _MARKED.finditer(text[-_TAIL_CHARS:])]
    return found[-1] if found else None


def final_of(text: str) -> str | None:
    """Where a final answer is expected, a last line after `####` is one whatever it says."""
    last = _LAST_LINE.search(text[-_TAIL_CHARS:].rstrip())
    return last["answer"].strip() if last else marked_answer(text)


def final_score(response: str, gold: str, question: str) -> float:
    """Unmarked, a number is the last one written outside brackets and any repeated question."""
    gold, answer = _plain(gold), final_of(response)
    if answer is None and plain_number(gold):
        text = normalise(regex.sub("[²³]", "", response)).replace(normalise(question), "")
        text = regex.sub(r"\\?\p{Sc}", "", text)
        numbers = _NUMBER.findall(regex.sub(r"\([^()]*\)", "", text)) or _NUMBER.findall(text)
        answer = numbers[-1] if numbers else ""
    return float(_plain(response if answer is None else answer) == gold)


def _plain(answer: str) -> str:
    """Without LaTeX's layout. A number loses its unit."""
    answer = normalise(answer.replace("²", "^2").replace("³", "^3"))
    for pattern, replacement in _NOTATION:
        answer = pattern.sub(replacement, answer)
    answer = " ".join(answer.split()).removesuffix(".")
    amount = _AMOUNT.fullmatch(answer)
    return (amount and plain_number(regex.sub(r"^\.", "0.", amount[1]))) or answer.replace(" ", "")
