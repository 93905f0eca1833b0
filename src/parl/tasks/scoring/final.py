"""The final answer that follows working, as data sets for mathematics mark it."""

import regex

from parl.tasks.scoring.cells import canonical, normalise, plain_number

_TAIL_CHARS = 4000
_MARKED = regex.compile(
    r"(?:^|\s)#### *(?P<answer>[^\n]+)\s*\Z"
    r"|\\boxed\s*\{(?P<answer>(?P<inside>(?:[^{}]++|\{(?&inside)\})*+))\}"
    r"|<answer>(?P<answer>(?s:(?!</?answer>).)*+)</answer>"
)
_NUMBER = regex.compile(r"(?:(?<!\w)-)?\d+(?:[.,/]\d+)*")
_LATEX_LAYOUT = regex.compile(r"\\(?:left|right|[,;! ])|[\s$]")


class FinalAnswer(str):
    """A gold answer that a response must end on. Its working earns and costs nothing."""

    __slots__ = ()


def marked_answer(text: str) -> str | None:
    r"""What follows `####` on the last line, or is in the last `\boxed{}` or `<answer>`."""
    found = [mark["answer"].strip() for mark in _MARKED.finditer(text[-_TAIL_CHARS:])]
    return found[-1] if found else None


def final_score(response: str, gold: str, question: str) -> float:
    """For a number, the last one written counts, apart from those of a repeated question."""
    answer = normalise(marked_answer(response) or response)
    if plain_number(normalise(gold)):
        numbers = _NUMBER.findall(answer.replace(normalise(question), "").replace("$", ""))
        answer = numbers[-1] if numbers else ""
    return float(_plain(answer) == _plain(gold))


def _plain(answer: str) -> str:
    return canonical(_LATEX_LAYOUT.sub("", answer).replace("\\dfrac", "\\frac"))
