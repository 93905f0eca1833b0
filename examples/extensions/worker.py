"""A table's worker in one file. It finds e-mail addresses in prose, with no model.

parl run --fill sheet.csv --out filled.csv --from builtin:reader --corpus FOLDER \
    --set worker.mail.kind=function --set worker.mail.function=worker.py:mail_worker
"""

import re
from collections.abc import Sequence

from parl.tables.plan import Job
from parl.tables.workers import Finding, Row, Worker, WorkerSetup

ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


class MailWorker(Worker):
    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        """An empty finding leaves the cell to the next worker."""
        is_wanted = re.search(r"\be-?mail\b", job.name.casefold())
        return [address_in(row) if is_wanted else Finding() for row in rows]


def address_in(row: Row) -> Finding:
    findings = {
        found[0].casefold(): Finding(excerpt.source, found.span(), confidence=0.9)
        for excerpt in row.excerpts
        for found in ADDRESS.finditer(excerpt.source.passage)
    }
    first = next(iter(findings.values()), Finding())
    if len(findings) > 1:
        return Finding(first.source, first.span, doubt="the documents have several addresses")
    return first


def mail_worker(setup: WorkerSetup) -> Worker:
    return MailWorker()
