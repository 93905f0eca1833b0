"""The report's list of episodes. All are counted by cause, and the worst are shown first."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, TypeVar

from parl.episode import Episode
from parl.report.answers import checked_answer
from parl.report.causes import Diagnosis
from parl.report.timelines import cut, timeline

MOST_EPISODES = 300
MOST_BYTES = 6_000_000
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class EpisodeSet:
    """One policy's episodes on one split."""

    id: str  # for links
    split: str
    policy: str
    episodes: Sequence[Episode]


class _Entry:
    def __init__(self, of: EpisodeSet, number: int) -> None:
        self.of, self.number, self.episode = of, number, of.episodes[number]
        self.diagnosis = Diagnosis(self.episode)
        self.cause = self.diagnosis.cause
        self.task = of.split, self.episode.task_id, self.episode.orchestrator.prompt

    @property
    def rank(self) -> tuple[bool, float]:
        """The worst first."""
        return self.cause is None, -math.inf if self.episode.score is None else self.episode.score


def listing(sets: Sequence[EpisodeSet], share: float = 1.0) -> dict[str, Any]:
    """`share` is this source's part of the page's room."""
    entries = [
        [_Entry(episode_set, n) for n in range(len(episode_set.episodes))] for episode_set in sets
    ]
    lowest = [_lowest(own) for own in entries if own]
    kept = {entry: _view(entry) for entry in lowest}
    size = sum(len(json.dumps(view)) for view in kept.values())
    for entry in _by_priority(entries):
        if len(kept) >= MOST_EPISODES * share or size >= MOST_BYTES * share:
            break
        if entry not in kept:
            kept[entry] = _view(entry)
            size += len(json.dumps(kept[entry]))
    tasks = {task: number for number, task in enumerate({entry.task: 0 for entry in kept})}
    return {
        "sets": [
            {
                "id": episode_set.id,
                "split": episode_set.split,
                "policy": episode_set.policy,
                "count": len(own),
            }
            | {"causes": Counter(entry.cause for entry in own if entry.cause)}
            for episode_set, own in zip(sets, entries, strict=True)
        ],
        "episodes": [view | {"task": tasks[entry.task]} for entry, view in kept.items()],
    }


def _lowest(entries: list[_Entry]) -> _Entry:
    scored = [entry for entry in entries if entry.episode.score is not None]
    return min(scored or entries, key=lambda entry: entry.rank)


def _by_priority(sets: list[list[_Entry]]) -> Iterator[_Entry]:
    """The sets take turns. Failures come first, each with the other policies' episodes of its
    task, and then the rest, evenly over the kinds."""
    by_task: dict[object, dict[str, _Entry]] = {}
    by_kind: dict[object, list[_Entry]] = {}
    for entry in chain(*sets):
        by_task.setdefault(entry.task, {}).setdefault(entry.of.id, entry)
        by_kind.setdefault((entry.of.id, entry.episode.kind), []).append(entry)
    failures = [
        sorted((entry for entry in own if entry.cause), key=lambda entry: entry.rank)
        for own in sets
    ]
    for entry in chain(_in_turns(failures), _in_turns(list(by_kind.values()))):
        yield entry
        yield from by_task[entry.task].values()


def _in_turns(lists: list[list[_Item]]) -> Iterator[_Item]:
    return (item for items in zip_longest(*lists) for item in items if item is not None)


def _view(entry: _Entry) -> dict[str, Any]:
    episode, top = entry.episode, entry.episode.orchestrator
    return {
        "set": entry.of.id,
        "number": entry.number + 1,
        "kind": episode.kind,
        "score": episode.score,
        "reward": episode.reward,
        "parts": episode.parts,
        "unscored": episode.unscored_because,
        "judge": episode.verdict and cut(episode.verdict.text),
        "cause": entry.cause,
        "steps": top.critical_steps,
        "seconds": top.modelled_seconds or None,  # which format 1 lacks
        "text": top.answer and cut(top.answer),
        "answer": checked_answer(episode, entry.diagnosis),
        "hasCorpus": any(call.sources for call in episode.calls),
        "lanes": timeline(top),
    }
