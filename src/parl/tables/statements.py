"""Yes or no, from the sentence that speaks of a column's heading."""

import re

from parl.corpus.words import stems_of
from parl.tables.plan import Job
from parl.tables.windows import relevance, windows_of
from parl.tables.workers import Finding, Row

_DENIAL = re.compile(r"(?i)\b(?:no|not|never|neither|nor|without|cannot)\b|n't\b")


def statement_of(job: Job, row: Row) -> Finding:
    sentences = [sentence for window in windows_of(row) for sentence in window.sentences]
    if not sentences:
        return Finding(row.excerpts[0].source)
    scores = relevance(job, row, [sentence.text for sentence in sentences])
    best = sentences[scores.index(max(scores))]
    if not set(stems_of(job.name)) <= set(stems_of(best.text)):
        return Finding(best.source)
    return Finding(best.source, (best.start, best.end), 0.7, not _DENIAL.search(best.text))
