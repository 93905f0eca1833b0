"""Yes or no, from the sentence that speaks of a column's heading."""

import re
from collections.abc import Callable, Sequence

from parl.tables.marks import Check, chance
from parl.tables.plan import Job
from parl.tables.windows import relevance, windows_of
from parl.tables.wording import affirmation_of
from parl.tables.workers import Finding, Row

_SENTENCES = 4
_DENIAL = re.compile(
    r"(?i)\b(?:no|not|never|neither|nor|none|without|cannot|lack\w*|prohibit\w*|forbid\w*)\b|n.t\b"
)


def statements(
    job: Job, row: Row, check: Callable[[Sequence[tuple[str, str]]], list[Check]]
) -> Finding:
    sentences = [sentence for window in windows_of(row) for sentence in window.sentences]
    claim = affirmation_of(job, row.subject)
    scores = relevance(job, row, [sentence.text for sentence in sentences])
    ranked = sorted(range(len(sentences)), key=lambda index: -scores[index])[:_SENTENCES]
    best = [sentences[index] for index in ranked if scores[index] > 0]
    if not best:
        return Finding(row.excerpts[0].source)
    checks = check([(f"{row.subject}. " * bool(row.subject) + each.text, claim) for each in best])
    verdicts = []
    for sentence, checked in zip(best, checks, strict=True):
        verdicts.append((checked.entails, True, sentence))
        if _DENIAL.search(sentence.text):
            verdicts.append((checked.contradicts, False, sentence))
    odds, verdict, (source, start, end) = max(verdicts, key=lambda each: each[0])
    tokens = sum(each.tokens_read for each in checks)
    return Finding(source, (start, end), chance(odds), verdict, input_tokens=tokens)
