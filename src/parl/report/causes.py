"""Why an answer is wrong, found by following each gold value through what the agents read and
wrote for its own row. Where that shows no cause, the cause is unknown."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from parl.cells import Cell, WhyEmpty
from parl.episode import Call, Check, Episode, Source, StopReason, Transcript
from parl.report.workings import Workings, place_of
from parl.swarm.roster import SPENT
from parl.tasks.grading import LEFT_OUT
from parl.tasks.scoring.cells import normalise
from parl.tasks.scoring.markdown import written_table
from parl.tasks.support import NO_VALUE, cells_of, holds

_MOST_VOTES = 16
_LONGEST_VALUE = 12  # words; a longer answer is prose or a refusal, which no tool would show
_REFUSED = "error: no tool is named", "error: not run"


class Cause(StrEnum):
    NOT_RETRIEVED = "not retrieved"
    MISREAD = "misread"
    WRONG_PASSAGE = "wrong passage"
    LOST = "lost by the orchestrator"
    OVER_BUDGET = "over budget"
    MALFORMED = "malformed"
    ERROR = "error"
    OUTAGE = "outage"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Finding:
    """`agent` answers for the value. `source` is where the gold was read, if it was."""

    cause: Cause
    agent: Transcript
    source: Source | None = None
    detail: str = ""


class Diagnosis:
    def __init__(self, episode: Episode) -> None:
        self._episode, self._top = episode, episode.orchestrator

    @cached_property
    def workings(self) -> Workings:
        # The parts of an answer that is no table have names too, but nobody is asked by them.
        return Workings(self._top, (check.row for check in self._episode.checks if check.column))

    @cached_property
    def findings(self) -> dict[Check, Finding]:
        """For each wrong value."""
        return {check: self._explain(check) for check in self._episode.checks if not check.is_right}

    @cached_property
    def cells(self) -> dict[tuple[str, str], Cell]:
        return {place_of(cell.row, cell.column): cell for cell in reversed(cells_of(self._top))}

    @cached_property
    def _golds(self) -> dict[str, list[str]]:
        """Each row's, normalised."""
        golds: dict[str, list[str]] = defaultdict(list)
        for check in self._episode.checks:
            golds[check.row] += [normalise(check.gold)] if check.gold else []
        return golds

    def cell_of(self, check: Check) -> Cell | None:
        """A single fact may be the one cell of a table."""
        if not check.column and len(self.cells) == 1:
            return next(iter(self.cells.values())) if not check.row else None
        return self.cells.get(place_of(check.row, check.column))

    @property
    def cause(self) -> Cause | None:
        """The commonest known one among its wrong values. None unless it fell short."""
        episode, stopped = self._episode, _stopped(self._top)
        if (episode.score or 0) >= 1:
            return None
        if stopped:
            return stopped.cause
        if episode.score is None:  # a user's question, or one that was not judged
            return None if episode.unscored_because in (None, LEFT_OUT) else Cause.OUTAGE
        causes = Counter(finding.cause for finding in self.findings.values())
        del causes[Cause.UNKNOWN]
        return next((cause for cause, _ in causes.most_common(1)), Cause.UNKNOWN)

    def _explain(self, check: Check) -> Finding:
        top, cell = self._top, self.cell_of(check)
        if check.given is None and (stopped := _stopped(top)):
            return stopped
        if check.column in self._lacking_columns:
            return Finding(Cause.MALFORMED, top, detail=self._lacking_columns[check.column])
        if check.gold is None:
            return Finding(Cause.UNKNOWN, top, detail="This row was not asked for.")
        if cell and (worker := self.workings.worker_of(cell.row, cell.column)):
            return _of_a_worker(cell, normalise(check.gold), worker)
        row = check.row if check.column else ""
        agents = self.workings.agents_of(row)
        if row and not agents and not self.workings.assigns_by_name:
            return Finding(Cause.UNKNOWN, top, detail="The assignments do not name their rows.")
        return self._in_the_replies(check, row, agents) or self._in_the_reading(check, row, agents)

    @cached_property
    def _lacking_columns(self) -> dict[str, str]:
        """Those of a gold table that the answer lacks altogether, each with what it has."""
        checks = [check for check in self._episode.checks if check.column]
        given = {check.column for check in checks if check.given is not None}
        lacking = {check.column for check in checks} - given
        if not (table := written_table(self._top.answer or "")):
            return dict.fromkeys(lacking, "The answer has no table.")
        if not any(row[-1] for row in table.rows):  # its header is whole, and its rows are empty
            return {}
        headings = ", ".join(f"“{name}”" for name in table.columns if name)
        has = f"The answer's headings are {headings}"
        return {column: f"{has}, and “{column}” cannot be read from them." for column in lacking}

    def _in_the_replies(self, check: Check, row: str, agents: list[Transcript]) -> Finding | None:
        """Whether a sub-agent had it right, and the orchestrator wrote something else."""
        gold, given = normalise(check.gold or ""), normalise(check.given or "")
        for agent in (agent for agent in agents if not _stopped(agent)):
            said = self._said_of(agent, row)
            if not holds(said, gold):
                continue
            if holds(said, given) and not self._is_reordered(check, said):
                continue  # it was copied, so the reply itself is wrong
            seen = (own.source for own in self.workings.sightings(agent, row, gold) if own.is_own)
            detail = "A sub-agent replied with the right value."
            return Finding(Cause.LOST, self._top, next(seen, None), detail)
        return None

    def _said_of(self, agent: Transcript, row: str) -> str:
        """Of a reply on several rows, this one's lines."""
        reply = agent.answer or ""
        if len(self.workings.rows_in(agent.prompt)) < 2:
            return normalise(reply)
        own = (
            line for line in reply.splitlines() if self.workings.rows_in(line) == {normalise(row)}
        )
        return normalise(" ".join(own))

    def _is_reordered(self, check: Check, said: str) -> bool:
        """Whether the reply has the row's gold values in their order."""
        golds, at = self._golds[check.row], 0
        for gold in golds:
            if (at := said.find(gold, at)) < 0:
                return False
            at += len(gold)
        return normalise(check.given or "") in golds

    def _in_the_reading(self, check: Check, row: str, agents: list[Transcript]) -> Finding:
        top, workings, gold = self._top, self.workings, normalise(check.gold or "")
        last, is_unclear = agents[-1] if agents and row else top, False
        for agent in (*reversed(agents), top):
            if row and agent is not top and (stopped := _stopped(agent)):
                return stopped
            seen = [] if gold in NO_VALUE else list(workings.sightings(agent, row, gold))
            if source := next((own.source for own in seen if own.is_own), None):
                is_dropped = agent is top and check.given is None
                return Finding(Cause.LOST if is_dropped else Cause.MISREAD, agent, source)
            is_unclear = is_unclear or bool(seen)
        if is_unclear:
            detail = "The right value was read, but it may have been about something else."
            return Finding(Cause.UNKNOWN, last, detail=detail)
        return self._never_read(check, row, agents, last)

    def _never_read(
        self, check: Check, row: str, agents: list[Transcript], last: Transcript
    ) -> Finding:
        top, workings = self._top, self.workings
        if stopped := next(filter(None, map(_stopped, (*agents, top))), None):
            return stopped
        calls = list(workings.calls_for(last, row))
        own = [call for call, is_for_it in calls if is_for_it]
        if row and not (agents or own) and (unassigned := self._unassigned(row)):
            return unassigned
        if own and own[-1].failed:
            return _of_a_failed(own[-1], last)
        if not own and (garbled := next((c for c, _ in calls if c.malformed), None)):
            return _of_a_failed(garbled, last)
        if check.given is None and normalise(check.gold or "") in NO_VALUE:
            return Finding(Cause.LOST, top, detail="The row is left out.")
        if any(call.malformed for call in own):
            return Finding(Cause.UNKNOWN, last)
        return Finding(Cause.NOT_RETRIEVED if self._is_looked_up(check) else Cause.UNKNOWN, last)

    def _unassigned(self, row: str) -> Finding | None:
        top = self._top
        for part in (part for part in top.parts if part.failed and part.is_delegation):
            if normalise(row) in self.workings.rows_in(part.item or str(part.arguments)):
                cause = Cause.OVER_BUDGET if SPENT in str(part.result) else Cause.MALFORMED
                return Finding(cause, top, detail=part.result or "")
        return (
            Finding(Cause.LOST, top, detail="No agent was given this row.")
            if top.subagents
            else None
        )

    def _is_looked_up(self, check: Check) -> bool:
        """Whether such values stand in what tools show. One that is computed never does."""
        if normalise(check.gold or "") in NO_VALUE:
            return False
        if check.column:
            return self._looked_up_columns[check.column]
        if len((check.gold or "").split()) > _LONGEST_VALUE:
            return False
        given = normalise(check.given or "")
        has_looked = any(not call.is_delegation for call in self._episode.calls)
        return has_looked and (given in NO_VALUE or self.workings.was_read(given))

    @cached_property
    def _looked_up_columns(self) -> dict[str, bool]:
        """A column is if most of its values, the right ones or those given, were read or sought."""
        votes: dict[str, list[bool]] = {}
        for check in self._episode.checks:
            own = votes.setdefault(check.column, [])
            if len(own) < _MOST_VOTES:
                values = normalise(check.gold or ""), normalise(check.given or "")
                own.append(values[1] in NO_VALUE or any(map(self.workings.was_read, values)))
        return {column: 2 * sum(own) >= len(own) for column, own in votes.items()}


def _of_a_worker(cell: Cell, gold: str, worker: Transcript) -> Finding:
    """A trace has only the passage that a table's worker chose, of all that it read."""
    if cell.why_empty in (WhyEmpty.NO_DOCUMENT, WhyEmpty.AMBIGUOUS):
        return Finding(Cause.NOT_RETRIEVED, worker, detail=cell.reason)
    if cell.why_empty is WhyEmpty.UNFINISHED:
        return _stopped(worker) or Finding(Cause.UNKNOWN, worker, detail=cell.reason)
    if cell.type != "yes/no" and cell.source and holds(normalise(cell.source.passage), gold):
        return Finding(Cause.MISREAD, worker, cell.source)
    if gold in NO_VALUE:
        return Finding(Cause.MISREAD, worker, detail="The documents state no value.")
    if not cell.source:
        return Finding(Cause.NOT_RETRIEVED, worker, detail=cell.reason)
    is_literal = cell.type in ("text", "name")
    return Finding(Cause.WRONG_PASSAGE if is_literal else Cause.UNKNOWN, worker)


def _of_a_failed(call: Call, agent: Transcript) -> Finding:
    result = call.result or ""
    cause = Cause.MALFORMED if call.malformed or result.startswith(_REFUSED) else Cause.ERROR
    return Finding(cause, agent, detail=": ".join(filter(None, [call.name, result])))


def _stopped(agent: Transcript) -> Finding | None:
    """An outage is laid at the agent that met it."""
    match agent.stop_reason:
        case None | StopReason.ANSWERED | StopReason.CANCELLED:
            return None
        case StopReason.OUTAGE:
            *_, deepest = (own for own in agent.walk() if own.stop_reason is StopReason.OUTAGE)
            return Finding(Cause.OUTAGE, deepest, detail=agent.error or "")
        case StopReason.ERROR | StopReason.PROGRAM_FAILED:
            return Finding(Cause.ERROR, agent, detail=agent.error or "")
    return Finding(Cause.OVER_BUDGET, agent)
