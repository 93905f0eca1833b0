"""Workers' findings, kept while training asks for the same cells again and again."""

from collections.abc import Sequence
from copy import deepcopy

from parl.tables.plan import Job
from parl.tables.workers import Finding, Row, Worker

# By the worker's name, the job as JSON, the row's name and how much of the row was given.
Findings = dict[tuple[str, str, str, int], Finding]


class Remembering(Worker):
    """For documents that do not change meanwhile."""

    def __init__(self, name: str, worker: Worker, findings: Findings) -> None:
        self._name, self._worker, self._findings = name, worker, findings
        self.is_lookup, self.reads_rows_apart = worker.is_lookup, worker.reads_rows_apart

    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        keys = [(self._name, job.model_dump_json(), row.name, len(row.excerpts)) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._findings}
        if new:
            found = await self._worker.read(job, list(new.values()))
            self._findings.update(zip(new, found, strict=True))
        # A copy, since whoever reads a finding adds to its turn.
        return [
            deepcopy(found) if found.turn else found
            for found in map(self._findings.__getitem__, keys)
        ]
