"""Episodes as they are kept, for a person to see later what went wrong."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from parl.episode import Episode
from parl.method.reward import Rewarder
from parl.tasks.family import Task
from parl.tasks.scoring import checks_of


def trace_lines(episodes: Sequence[Episode], tasks: Iterable[Task]) -> Iterator[str]:
    """Each with its answer checked against its task's gold."""
    for episode, task in zip(episodes, tasks, strict=False):
        checks = checks_of(task, episode.orchestrator.answer, episode.score)
        yield replace(episode, checks=checks).to_json()


def set_lasting_rewards(episodes: Sequence[Episode], rewarder: Rewarder) -> None:
    for episode in episodes:
        if episode.score is not None:
            episode.reward = rewarder.lasting(episode)


def drop_token_ids(episodes: Sequence[Episode]) -> None:
    """They are most of a trace's size. Their count stays."""
    for turn in (turn for episode in episodes for turn in episode.turns):
        turn.reported_tokens = turn.tokens
        turn.context_ids, turn.sampled_ids, turn.logprobs = [], [], None
