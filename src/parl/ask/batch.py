"""Many questions at once, resumably."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl.ask.answering import Answer, Answerer
from parl.cells import WhyEmpty
from parl.episode import Episode, StopReason, Transcript
from parl.errors import Halt, ParlError
from parl.files.text import read_text
from parl.rollout.observer import Observer
from parl.rollout.traces import write_private_trace
from parl.spending.cache import key_of
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.references import MISSING

_AT_ONCE = 8
Question = tuple[str, Mapping[str, Any]]  # with its context


@dataclass
class Batch:
    """However it is stopped, every episode that began is kept in `traces`."""

    answerer: Answerer
    traces: Path
    observe: Observer
    errors: list[str] = field(default_factory=list)
    is_interrupted: bool = False

    def ask(
        self, questions: Sequence[Question], keep: Callable[[int, Answer], None], stamp: str = ""
    ) -> None:
        room, swarm, done = asyncio.Semaphore(_AT_ONCE), self.answerer.new_swarm(), 0

        async def ask_one(number: int, question: str, context: Mapping[str, Any]) -> None:
            nonlocal done
            started: list[Transcript] = []
            try:
                async with room:
                    await self.answerer.run(swarm, question, started.append, context)
            except (asyncio.CancelledError, Halt):
                for agent in (agent for top in started for agent in top.walk()):
                    if agent.stop_reason in (None, StopReason.TIME_BUDGET):
                        agent.stop_reason = StopReason.CANCELLED
                raise
            finally:
                for top in started:
                    path = self._trace_of((question, context), stamp)
                    write_private_trace(path, path.stem, top)
                    self.errors += (agent.error for agent in top.walk() if agent.error)
                    keep(number, Answer.of(top, path, self.answerer.has_corpus))
            done += 1
            self.observe("answering", done, len(questions), {})

        self.observe("answering", 0, len(questions), {})
        try:
            run_to_end(gather([ask_one(number, *own) for number, own in enumerate(questions)]))
        except KeyboardInterrupt:
            self.is_interrupted = True
        except Halt as halt:
            self.errors.insert(0, str(halt))

    def answers(self, questions: Sequence[Question], stamp: str) -> list[Answer]:
        """Only those are asked that have no whole answer yet from documents with this `stamp`."""
        paths = [self._trace_of(question, stamp) for question in questions]
        distinct = dict(zip(paths, questions, strict=True))
        found = {path: self._kept(path, question) for path, (question, _) in distinct.items()}
        waiting = [path for path, answer in found.items() if not is_whole(answer)]

        def keep(number: int, answer: Answer) -> None:
            found[waiting[number]] = answer

        self.ask([distinct[path] for path in waiting], keep, stamp)
        return [found[path] for path in paths]

    def _trace_of(self, question: Question, stamp: str) -> Path:
        return self.traces / f"{key_of(*question, *filter(None, [stamp]))[:16]}.jsonl"

    def _kept(self, path: Path, question: str) -> Answer:
        top = Transcript("orchestrator", "", question, stop_reason=StopReason.CANCELLED)
        with suppress(ParlError, ValueError):  # it is not there, or damaged
            top = Episode.from_json(read_text(path)).orchestrator
        return Answer.of(top, path, self.answerer.has_corpus)


def is_declined(answer: Answer) -> bool:
    """Its text is then a message, and no answer."""
    return any(call.answer and not call.table for call in answer.transcript.calls)


def is_whole(answer: Answer) -> bool:
    has_gaps = MISSING in answer.text or any(
        cell.why_empty is WhyEmpty.UNFINISHED for cell in answer.cells
    )
    has_failed = any(agent.error for agent in answer.transcript.walk())
    is_answered = answer.stop_reason == StopReason.ANSWERED
    return is_answered and not (answer.missing or has_gaps or has_failed)


def why_unfinished(answer: Answer) -> str:
    """The first limit that it ran into, by its name in traces."""
    reasons = (agent.stop_reason for agent in answer.transcript.walk())
    stops = (reason for reason in reasons if reason and reason is not StopReason.ANSWERED)
    is_short_of_agents = bool(answer.missing) and not answer.failed_subagents
    return str(next(stops, StopReason.SUBAGENT_BUDGET * is_short_of_agents))
