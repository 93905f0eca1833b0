"""Yes or no, from the sentence that speaks of a column's heading."""

import re
from collections.abc import Callable, Sequence

from parl.corpus.words import stems_of
from parl.tables.marks import Check, chance
from parl.tables.plan import Job
from parl.tables.windows import Sentence, relevance, windows_of
from parl.tables.wording import AUXILIARY, affirmation_of
from parl.tables.workers import Finding, Row

_SENTENCES = 4
_ROOT = 5  # letters, so that "certified" meets "certification"
_DENIAL = re.compile(
    r"(?i)\b(?:no|not|never|neither|nor|none|without|cannot|lack\w*|prohibit\w*|forbid\w*)\b|n.t\b"
)


def statements(
    job: Job, row: Row, check: Callable[[Sequence[tuple[str, str]]], list[Check]]
) -> Finding:
    sentences = [sentence for window in windows_of(row) for sentence in window.sentences]
    claim = affirmation_of(job, row.subject)
    scores = relevance(job, row, [sentence.text for sentence in sentences])
    ranked = sorted(_on_topic(job, sentences), key=lambda index: -scores[index])
    best = [sentences[index] for index in ranked[:_SENTENCES]]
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


def _on_topic(job: Job, sentences: Sequence[Sentence]) -> list[int]:
    """Those with the heading's rarest word, since the checker takes any right for audit rights."""
    held = [{stem[:_ROOT] for stem in stems_of(sentence.text)} for sentence in sentences]
    roots = sorted({stem[:_ROOT] for stem in stems_of(re.sub(AUXILIARY, "", job.name))})
    holders = [[at for at, own in enumerate(held) if root in own] for root in roots]
    found = list(filter(None, holders))
    return min(found, key=len) if 2 * len(found) > len(roots) else []
