"""Answering single questions with a trained run, an untrained model or an endpoint."""

import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from parl.cells import Cell, WhyEmpty
from parl.config.context import RunContext
from parl.episode import Call, StopReason, Transcript
from parl.errors import ParlError
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.rollout.task_episode import Watch, run_question
from parl.rollout.traces import make_trace_folder, write_private_trace
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.unfinished import finished_rows, missing_items
from parl.tasks.scoring.markdown import WrittenTable, written_table
from parl.tasks.support import answering_table, cells_of

if TYPE_CHECKING:
    from parl.tables.plan import Plan

_NOT_SHOWN = ("transcript", "has_corpus")


@dataclass(frozen=True)
class Answer:
    """A swarm's reply to one question, as `Experiment.run` and `Swarm.ask` return it.

    Attributes:
        answer: The final reply, or None if the episode stopped before giving one.
        critical_steps: The steps on the critical path.
        total_steps: The turns of all agents.
        subagents: How many sub-agents were started.
        stop_reason: "answered", or the limit that stopped the episode.
        trace: The file that the episode was saved in. `Swarm.ask` saves none.
        transcript: The orchestrator's conversation, which holds those of the sub-agents.
        modelled_seconds: The time of the critical path under the `latency.*` settings.
        finished: If the episode was stopped, the rows that were done by then.
        missing: The items that a budget or a failure left without a reply.
        table: The answer's table, with `columns` and `rows`, if it has one.
        cells: Its cells, each with its `row`, `column`, `value`, `support` and `source`. Those that
            workers read also have a type, a span, a confidence and why they are empty.
        failed_subagents: How many sub-agents gave no reply.
        has_corpus: Whether the agents could search a corpus.

    Example:
        >>> from parl.episode import StopReason, Transcript, Turn
        >>> from parl.ask.answering import Answer
        >>> top = Transcript("orchestrator", "", "2 + 2?", [Turn("4")], "4", StopReason.ANSWERED)
        >>> reply = Answer.of(top)
        >>> reply.text, reply.stop_reason, reply.critical_steps
        ('4', 'answered', 1)
    """

    answer: str | None
    critical_steps: int
    total_steps: int
    subagents: int
    stop_reason: str
    trace: Path | None
    transcript: Transcript = field(repr=False)
    modelled_seconds: float = 0.0
    finished: str = ""
    missing: tuple[str, ...] = ()
    table: WrittenTable | None = None
    cells: tuple[Cell, ...] = ()
    failed_subagents: int = 0
    has_corpus: bool = False

    @classmethod
    def of(cls, top: Transcript, trace: Path | None = None, has_corpus: bool = False) -> Self:
        """Sum up an ended episode, from its orchestrator's transcript `top`."""
        calls = [call for agent in top.walk() for call in agent.parts]
        return cls(
            answer=top.answer,
            critical_steps=top.critical_steps,
            total_steps=top.total_steps,
            subagents=len(top.descendants),
            stop_reason=str(top.stop_reason),
            trace=trace,
            transcript=top,
            modelled_seconds=top.modelled_seconds,
            finished="" if top.stop_reason is StopReason.ANSWERED else finished_rows(top),
            missing=tuple(missing_items(top)),
            table=_table_of(top),
            cells=tuple(cells_of(top)),
            failed_subagents=sum(map(_has_failed, calls)),
            # A task family may bring a corpus that no setting names.
            has_corpus=has_corpus or any(call.sources for call in calls),
        )

    def fields(self) -> dict[str, Any]:
        """What `parl run --json` prints, as plain values."""
        fields = {name: value for name, value in vars(self).items() if name not in _NOT_SHOWN}
        table = asdict(self.table) if self.table else None
        return fields | {"table": table, "cells": list(map(asdict, self.cells))}

    @property
    def text(self) -> str:
        """The most that can be shown: the answer, or the finished rows if those say more."""
        # A `fill_table` that was stopped has a table which no agent got to say.
        tables = (call.answer for call in self.transcript.calls if call.table and call.answer)
        return max(self.answer or "", self.finished, key=len) or next(tables, "")

    @property
    def notice(self) -> str:
        """Lines that name the missing items, why cells are empty and, in a table from a corpus,
        the unsupported ones."""
        # Other tools' results are often summed or converted, which is no fault.
        is_checked = self.table and self.has_corpus
        marked = [
            f"{cell.row} ({cell.column})" for cell in self.cells if is_checked and cell.is_marked
        ]
        lists = {"Missing": dict.fromkeys(self.missing), "Unsupported": dict.fromkeys(marked)}
        for cell in self.cells:
            if not cell.why_empty:
                continue
            title, name = cell.why_empty.words.capitalize(), f"{cell.row} ({cell.column})"
            if cell.why_empty is WhyEmpty.NO_DOCUMENT:
                name = cell.row
            elif cell.why_empty is WhyEmpty.AMBIGUOUS:
                name = f"{cell.row} ({cell.note})"
            lists.setdefault(title, {})[name] = None
        return "\n".join(f"{title}: {'; '.join(own)}" for title, own in lists.items() if own)

    @property
    def text_with_notice(self) -> str:
        """For a reader who is shown nothing else."""
        return "\n\n".join(filter(None, [self.text, self.notice]))


class Answerer:
    """Loads the models and the tools once. The run's task files and score are not needed."""

    def __init__(
        self, run: RunContext, engines: EnginePool, plain: Mapping[str, "Plan"] | None = None
    ) -> None:
        """With `plain`, the plan for each question, no orchestrator is loaded."""
        settings, family = run.settings, family_of(run, with_tasks=False)
        runner = self._runner = RolloutRunner.of(settings, family, run.subagent, engines.frozen)
        if plain is None:
            factory = engines.trained(run.checkpoint) if run.checkpoint else engines.start()
            temperature, gate = settings.eval.temperature, engines.gate(run)
            self._swarm = partial(runner.swarm, factory, temperature, gate=gate)
        else:
            self._swarm = partial(runner.plain, plain)
        self._traces = (run.home.path if run.home else Path("runs")) / "answers"
        self.seed, self.has_corpus = settings.seed, bool(settings.tools.corpus)

    def new_swarm(self) -> AgentLoop:
        return replace(self._swarm(), serves_users=True)

    async def run(
        self, swarm: AgentLoop, question: str, watch: Watch, context: Mapping[str, Any] | None
    ) -> Transcript:
        return await run_question(swarm, self._runner.family, question, self.seed, watch, context)

    def answer(
        self,
        question: str,
        trace: Path | None = None,
        watch: Callable[[Transcript], None] = lambda transcript: None,
        context: Mapping[str, Any] | None = None,
    ) -> Answer:
        """The trace is saved however the episode ends, Ctrl-C included."""
        check_question(question)
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        make_trace_folder(trace.parent if trace else self._traces, is_ours=not trace)
        trace = trace or self._traces / f"{name}.jsonl"
        started: list[Transcript] = []

        def keep(transcript: Transcript) -> None:
            started.append(transcript)
            watch(transcript)

        try:
            top = run_to_end(self.run(self.new_swarm(), question, keep, context))
        finally:
            for transcript in started:
                write_private_trace(trace, name, transcript)
        if top.error:
            raise ParlError(f"{top.error}; the trace is in {trace}" if started else top.error)
        return Answer.of(top, trace, self.has_corpus)


def _table_of(top: Transcript) -> WrittenTable | None:
    if not (filled := answering_table(top)):
        return written_table(top.answer or "")
    header, *rows = filled.lines
    return WrittenTable(header, rows)


def _has_failed(call: Call) -> bool:
    if call.subagent and call.is_background:
        return call.subagent.stop_reason not in (StopReason.ANSWERED, StopReason.CANCELLED)
    return bool(call.subagent) and call.failed


def check_question(question: str) -> None:
    if not question.strip():
        raise ParlError("the question is empty")
    if question.encode(errors="replace").decode() != question:
        raise ParlError("the question is not UTF-8 text")
