"""Many questions at once, resumably."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parl.episode import Episode
from parl.errors import ParlError
from parl.files import atomic
from parl.files.text import read_text
from parl.rollout.answering import Answer, Answerer
from parl.rollout.observer import Observer
from parl.spending.cache import key_of
from parl.swarm.event_loop import gather, run_to_end

_AT_ONCE = 8
Question = tuple[str, Mapping[str, Any]]  # with its context


def answer_all(
    answerer: Answerer, questions: Sequence[Question], traces: Path, observe: Observer
) -> list[Answer]:
    """Each episode is kept in `traces` as it ends, and one that is there is not run again."""
    paths = [traces / f"{key_of(*question)[:16]}.jsonl" for question in questions]
    waiting = {path: it for path, it in zip(paths, questions, strict=True) if not path.exists()}
    total, room, errors = len(set(paths)), asyncio.Semaphore(_AT_ONCE), []
    swarm = answerer.new_swarm()

    async def ask(path: Path, question: str, context: Mapping[str, Any]) -> None:
        async with room:
            top = await swarm.run(question, answerer.seed, None, context)
        if error := next(filter(None, (agent.error for agent in top.walk())), None):
            errors.append(error)
            return
        atomic.write_text(path, Episode(path.stem, "question", top).to_json() + "\n")
        del waiting[path]
        observe("answering", total - len(waiting), total, {})

    observe("answering", total - len(waiting), total, {})
    run_to_end(gather([ask(path, *question) for path, question in waiting.items()]))
    if errors:
        raise ParlError(
            f"{len(errors)} of {total} questions failed, such as with {errors[0]!r}; "
            "the others are kept, so add --resume to ask only those again"
        )
    return [Answer.of(_read_episode(it).orchestrator, it, answerer.has_corpus) for it in paths]


def _read_episode(path: Path) -> Episode:
    try:
        return Episode.from_json(read_text(path))
    except ValueError:
        raise ParlError(f"{path} is damaged; remove it and add --resume") from None
