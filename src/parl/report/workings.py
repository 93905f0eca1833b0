"""Who worked on which row of an episode's answer, and which of their calls were for that row."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from parl.episode import Call, Source, Transcript
from parl.swarm.settings import FILL_TABLE
from parl.tasks.scoring.cells import normalise, stands_in
from parl.tasks.scoring.markdown import heading_key
from parl.tasks.support import Read, holds, narrowed, shown_by


class Sighting(NamedTuple):
    """A value in what an agent read."""

    source: Source
    is_own: bool | None  # whether it is about the row, or None if that cannot be told


class Workings:
    def __init__(self, top: Transcript, rows: Iterable[str] = ()) -> None:
        """`rows` are the names of all that were asked for."""
        self.top, self._rows = top, {normalise(row) for row in rows} - {""}
        started = [(p, p.subagent) for agent in top.walk() for p in agent.parts if p.subagent]
        self._assigned = [(normalise(agent.prompt), agent) for _, agent in started]
        self._by_item: dict[str, list[Transcript]] = {}
        self._workers: dict[tuple[str, str], Transcript] = {}
        for part, agent in started:
            if part.item:
                self._by_item.setdefault(normalise(part.item.split(" | ")[0]), []).append(agent)
            if part.item and part.name == FILL_TABLE:
                self._workers[place_of(part.item, part.arguments["column"])] = agent
        self._reads: dict[int, list[Read]] = {}
        self._named: dict[str, set[str]] = {}

    def worker_of(self, row: str, column: str) -> Transcript | None:
        """The one that read this cell of a planned table."""
        return self._workers.get(place_of(row, column))

    def agents_of(self, row: str) -> list[Transcript]:
        """The sub-agents that were given the row, in order; all, for an answer without rows."""
        if not (key := normalise(row)):
            return [agent for _, agent in self._assigned]
        if key in self._by_item:
            return self._by_item[key]
        named = [own for prompt, own in self._assigned if key in prompt and stands_in(key, prompt)]
        return [own for own in named if key not in self._rows or key in self.rows_in(own.prompt)]

    @cached_property
    def assigns_by_name(self) -> bool:
        """Whether each assignment names its rows, so that a row in none was given to nobody."""
        return all(self.rows_in(agent.prompt) for agent in self.top.subagents)

    def rows_in(self, text: str) -> set[str]:
        """Those that it names. "York" is not named by "New York", if that is a row too."""
        if text not in self._named:
            plain = normalise(text)
            found = {row for row in self._rows if row in plain and stands_in(row, plain)}
            inner = {(a, b) for a in found for b in found if a != b and a in b}
            self._named[text] = found - {
                a for a, b in inner if not stands_in(a, plain.replace(b, " "))
            }
        return self._named[text]

    def calls_for(self, agent: Transcript, row: str) -> Iterator[tuple[Call, bool | None]]:
        """Its own calls but those for other rows, each with True if it is known to be for this."""
        key, found = normalise(row), list[str]()
        is_dedicated = not key or self.rows_in(agent.prompt) == {key}
        for call in (part for part in agent.parts if not (part.subagent or part.is_delegation)):
            asked = [call.item] if call.item else list(map(str, call.arguments.values()))
            named = self.rows_in(" ; ".join(asked)) if key else set()
            if named and key not in named:
                continue
            # A second step asks about what the first one found.
            follows = any(stands_in(words, text) for words in asked for text in found)
            is_for_it = named == {key} or (not named and (is_dedicated or follows))
            yield call, is_for_it or None
            if is_for_it:
                found += (read.text for read in self._shown(call))

    def sightings(self, agent: Transcript, row: str, value: str) -> Iterator[Sighting]:
        """Where the agent read a normalised value, unless that was about something else."""
        key = normalise(row)
        for call, is_for_it in self.calls_for(agent, row):
            reads = (read for read in self._shown(call) if holds(read.text, value))
            for piece in (piece for read in reads for piece in read.pieces):
                for line in self._lines(piece, value):
                    source, named = narrowed(piece.source, value), self.rows_in(line)
                    if not key or key in named:
                        yield Sighting(source, True)
                    elif piece.is_document and piece.names(row):
                        yield Sighting(source, None if named else True)
                    elif not (named or (piece.is_document and piece.source.heading)):
                        yield Sighting(source, None if piece.is_document else is_for_it)

    def was_read(self, value: str) -> bool:
        """By anyone, for any row."""
        return any(
            holds(read.text, value) for agent in self.top.walk() for read in self._all(agent)
        )

    def reader_of(self, row: str, source: Source | None) -> Transcript:
        """The agent that a written value comes from."""
        agents = self.agents_of(row)
        if source:
            for agent in (*agents, self.top):
                if any(source.passage in read.source.passage for read in self._all(agent)):
                    return agent
        return agents[-1] if row and agents else self.top

    def _lines(self, read: Read, value: str) -> list[str]:
        """A tool's result may have a line for each of several subjects."""
        lines = [read.source.passage] if read.is_document else read.source.passage.splitlines()
        return [line for line in lines if holds(normalise(line), value)]

    def _all(self, agent: Transcript) -> Iterator[Read]:
        return (read for part in agent.parts if not part.subagent for read in self._shown(part))

    def _shown(self, call: Call) -> list[Read]:
        if id(call) not in self._reads:
            self._reads[id(call)] = list(shown_by(call))
        return self._reads[id(call)]


def place_of(row: str, column: str) -> tuple[str, str]:
    return normalise(row), heading_key(column)
