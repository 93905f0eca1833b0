"""Episodes as they are kept, for a person to see later what went wrong."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from parl.episode import Episode, Transcript
from parl.files import atomic
from parl.method.reward import Rewarder
from parl.tasks.family import Task
from parl.tasks.scoring import checks_of


def make_trace_folder(folder: Path, is_ours: bool = True) -> None:
    """Only its owner can enter it. One that the user named and already has keeps its mode."""
    with atomic.writing(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if is_ours and folder.stat().st_mode & 0o077:
            with suppress(PermissionError):  # a colleague's, where each file is private still
                folder.chmod(0o700)


def write_private_trace(path: Path, name: str, top: Transcript, durable: bool = True) -> None:
    """A question's episode quotes the user's documents, so only its owner can read it."""
    make_trace_folder(path.parent, is_ours=False)
    with atomic.writing(path), atomic.new_file(path, durable) as file:
        Path(file.name).chmod(0o600)
        file.write(Episode(name, "question", top).to_json().encode() + b"\n")


def trace_lines(episodes: Sequence[Episode], tasks: Iterable[Task]) -> Iterator[str]:
    """Each with its answer checked against its task's gold."""
    for episode, task in zip(episodes, tasks, strict=False):
        checks = checks_of(task, episode.orchestrator.answer, episode.score)
        yield replace(episode, checks=checks).to_json()


def set_validation_rewards(episodes: Sequence[Episode], rewarder: Rewarder) -> None:
    for episode in episodes:
        if episode.score is not None:
            episode.reward = rewarder.validation_reward(episode)


def drop_token_ids(episodes: Sequence[Episode]) -> None:
    """They are most of a trace's size. Their count stays."""
    for turn in (turn for episode in episodes for turn in episode.turns):
        turn.reported_tokens = turn.tokens
        turn.context_ids, turn.sampled_ids, turn.logprobs = [], [], None
