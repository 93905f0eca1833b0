"""Why an answer is wrong, found by following each gold value through what the agents read and
wrote. It matches text, so it cannot explain a value that has to be computed."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from parl.cells import Cell
from parl.episode import Check, Episode, Source, StopReason, Transcript
from parl.swarm.settings import FILL_TABLE
from parl.tasks.grading import LEFT_OUT
from parl.tasks.scoring.cells import normalise, stands_in
from parl.tasks.scoring.markdown import heading_key, written_table
from parl.tasks.support import NO_VALUE, Read, cells_of, holds, narrowed, shown_by


class Cause(StrEnum):
    NOT_RETRIEVED = "not retrieved"
    MISREAD = "misread"
    LOST = "lost by the orchestrator"
    OVER_BUDGET = "over budget"
    MALFORMED = "malformed"
    OUTAGE = "outage"
    OTHER = "other"


@dataclass(frozen=True)
class Finding:
    """`agent` answers for the value. `source` is where it read the gold, if it did."""

    cause: Cause
    agent: Transcript
    source: Source | None = None


class Workings:
    """Who worked on which row of one episode, and what they read."""

    def __init__(self, top: Transcript) -> None:
        self.top = top
        started = [(p, p.subagent) for agent in top.walk() for p in agent.parts if p.subagent]
        self._assigned = [(normalise(agent.prompt), agent) for _, agent in started]
        self._by_item: dict[str, list[Transcript]] = {}
        self._workers: dict[tuple[str, str], Transcript] = {}
        for part, agent in started:
            if part.item:
                self._by_item.setdefault(normalise(part.item.split(" | ")[0]), []).append(agent)
            if part.item and part.name == FILL_TABLE:
                self._workers[_place(part.item, part.arguments["column"])] = agent
        self._reads: dict[int, list[tuple[str, Read]]] = {}

    def worker_of(self, row: str, column: str) -> Transcript | None:
        """The one that read this cell of a planned table."""
        return self._workers.get(_place(row, column))

    def agents_of(self, row: str) -> list[Transcript]:
        """The sub-agents that were given the row, in order; all, for an answer without rows."""
        if not (key := normalise(row)):
            return [agent for _, agent in self._assigned]
        named = (
            agent for prompt, agent in self._assigned if key in prompt and stands_in(key, prompt)
        )
        return self._by_item.get(key) or list(named)

    def reads_of(self, agent: Transcript) -> list[tuple[str, Read]]:
        """What its own tools showed it, each with the item that it was for."""
        if id(agent) not in self._reads:
            own = (part for part in agent.parts if not part.subagent)
            self._reads[id(agent)] = [
                (normalise(p.item or ""), read) for p in own for read in shown_by(p)
            ]
        return self._reads[id(agent)]

    def reader_of(self, row: str, source: Source | None) -> Transcript:
        """The agent that a written value comes from."""
        agents = self.agents_of(row)
        if source:
            for agent in (*agents, self.top):
                if any(source.passage in read.source.passage for _, read in self.reads_of(agent)):
                    return agent
        return agents[-1] if row and agents else self.top


class Diagnosis:
    def __init__(self, episode: Episode) -> None:
        self._episode, self._top = episode, episode.orchestrator
        self._rows = {normalise(check.row) for check in episode.checks}

    @cached_property
    def workings(self) -> Workings:
        return Workings(self._top)

    @cached_property
    def findings(self) -> dict[Check, Finding]:
        """For each wrong value."""
        return {check: self._explain(check) for check in self._episode.checks if not check.is_right}

    @cached_property
    def cells(self) -> dict[tuple[str, str], Cell]:
        return {_place(cell.row, cell.column): cell for cell in reversed(cells_of(self._top))}

    def cell_of(self, check: Check) -> Cell | None:
        """A single fact may be the one cell of a table."""
        if not check.column and len(self.cells) == 1:
            return next(iter(self.cells.values())) if not check.row else None
        return self.cells.get(_place(check.row, check.column))

    @property
    def cause(self) -> Cause | None:
        """The commonest among its wrong values. None unless it fell short."""
        episode, stopped = self._episode, _of_stop(self._top)
        if (episode.score or 0) >= 1:
            return None
        if episode.score is None and not stopped:  # a user's question, or one that was not judged
            return None if episode.unscored_because in (None, LEFT_OUT) else Cause.OUTAGE
        causes = Counter(finding.cause for finding in self.findings.values())
        if not causes:  # with no gold to follow, a sub-agent that failed is the likeliest
            causes = Counter(filter(None, map(_of_stop, self._top.descendants)))
        return stopped or next((cause for cause, _ in causes.most_common(1)), Cause.OTHER)

    @cached_property
    def _unreadable_columns(self) -> set[str]:
        """Those of a gold table that the answer lacks altogether."""
        checks = [check for check in self._episode.checks if check.column]
        lacking = {check.column for check in checks} - {
            check.column for check in checks if check.given is not None
        }
        table = written_table(self._top.answer or "")
        is_short = table and not any(len(row) > 1 and row[-1] for row in table.rows)
        return set() if is_short else lacking  # its header is whole, and its rows are empty

    def _explain(self, check: Check) -> Finding:
        top, agents = self._top, self.workings.agents_of(check.row)
        if check.given is None and (stopped := _of_stop(top)):
            return Finding(stopped, top)
        if check.column in self._unreadable_columns:
            return Finding(Cause.MALFORMED, top)
        if check.gold is None:  # a row that nobody asked for
            return Finding(Cause.LOST if top.subagents else Cause.MISREAD, top)
        gold, last = normalise(check.gold), agents[-1] if agents and check.row else top
        cell = self.cell_of(check)
        if cell and (worker := self.workings.worker_of(cell.row, cell.column)):
            had_it = cell.source and holds(normalise(cell.source.passage), gold)
            cause = Cause.MISREAD if had_it or gold in NO_VALUE else Cause.NOT_RETRIEVED
            return Finding(cause, worker, cell.source if had_it else None)
        if gold in NO_VALUE and not _of_stop(last):
            return Finding(Cause.LOST if check.given is None else Cause.MISREAD, last)
        for agent in agents:
            said = normalise(agent.answer or "")
            is_copied = check.given and holds(said, normalise(check.given))
            if not _of_stop(agent) and holds(said, gold) and not is_copied:
                return Finding(Cause.LOST, agent, self._passage(agent, check))
        for agent in (*reversed(agents), top):
            if check.row and agent is not top and (stopped := _of_stop(agent)):
                return Finding(stopped, agent)
            if source := self._passage(agent, check):
                is_dropped = agent is top and check.given is None
                return Finding(Cause.LOST if is_dropped else Cause.MISREAD, agent, source)
        return self._never_read(check, agents, last)

    def _never_read(self, check: Check, agents: list[Transcript], last: Transcript) -> Finding:
        top = self._top
        for agent in (*agents, top):
            if cause := _of_stop(agent):
                return Finding(cause, agent)
        if check.column and top.subagents and not agents:
            unassigned = (part for part in top.parts if part.failed and part.item == check.row)
            return Finding(Cause.OVER_BUDGET if next(unassigned, None) else Cause.LOST, top)
        if any(call.malformed for call in last.calls):
            return Finding(Cause.MALFORMED, last)
        has_looked = any(not part.is_delegation for agent in top.walk() for part in agent.parts)
        return Finding(Cause.NOT_RETRIEVED if has_looked or check.column else Cause.OTHER, last)

    def _passage(self, agent: Transcript, check: Check) -> Source | None:
        """What was read for another row is no evidence for this one."""
        gold, row = normalise(check.gold or ""), normalise(check.row)
        for item, read in self.workings.reads_of(agent):
            if (item == row or not item or item not in self._rows) and holds(read.text, gold):
                return narrowed(read.source, gold)
        return None


def _place(row: str, column: str) -> tuple[str, str]:
    return normalise(row), heading_key(column)


def _of_stop(agent: Transcript) -> Cause | None:
    match agent.stop_reason:
        case None | StopReason.ANSWERED | StopReason.CANCELLED:
            return None
        case StopReason.OUTAGE | StopReason.ERROR:
            return Cause.OUTAGE
        case StopReason.PROGRAM_FAILED:
            return Cause.OTHER
    return Cause.OVER_BUDGET
