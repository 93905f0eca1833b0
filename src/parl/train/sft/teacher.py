"""Demonstrations from a teacher endpoint: those of its episodes that succeeded."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from parl.config.context import TrainingRun
from parl.config.settings import Settings
from parl.episode import Episode, Opening, StopReason, Transcript, Turn
from parl.errors import ParlError
from parl.program.loop import ProgramLoop
from parl.rollout.assembly import outline
from parl.rollout.engine_pool import EnginePool
from parl.rollout.runner import NOT_THE_POLICYS_FAULT, RolloutRunner
from parl.swarm.call_format import write_turn
from parl.swarm.loop import AgentLoop
from parl.swarm.seeds import derive_seed
from parl.tasks.family import TaskFamily
from parl.tasks.splits import in_epochs
from parl.train.sft.examples import SFTDataset, SFTExample
from parl.wire.tools import declared_tools


def collect(
    run: TrainingRun, family: TaskFamily, on_progress: Callable[[int], None]
) -> list[Episode]:
    """The teacher plays both roles, but not a program's frozen ones. Its episodes are kept on disk,
    so none is paid for twice."""
    settings, path = run.settings, run.out.teacher
    teacher, episodes = settings.teacher, _read_kept(path)

    def keep(episode: Episode) -> None:
        if episode.orchestrator.stop_reason not in NOT_THE_POLICYS_FAULT:  # or another is asked for
            path.touch(0o600)
            with path.open("a", encoding="utf-8") as file:
                file.write(episode.to_json() + "\n")
            episodes.append(episode)
            on_progress(len(episodes))

    with EnginePool(settings, None, run.accounts) as engines:
        subagent = settings.subagent if settings.program else teacher
        runner = RolloutRunner.of(settings, family, subagent, engines.frozen)
        on_progress(len(episodes))
        while (done := len(episodes)) < teacher.episodes:
            numbers = range(done, min(done + settings.endpoints.concurrency, teacher.episodes))
            rngs = (Random(derive_seed(settings.seed, "teacher", number)) for number in numbers)
            if family.task_sets:
                tasks = in_epochs(family.task_sets, derive_seed(settings.seed, "teacher"), numbers)
            else:
                tasks = [family.training_task(rng, 1.0) for rng in rngs]
            swarm = runner.swarm(engines.frozen(teacher), teacher.temperature)
            runner.roll_out(
                swarm, tasks, derive_seed(settings.seed, "teacher episodes", done), keep
            )
    return episodes[: teacher.episodes]


def successful_examples(
    episodes: list[Episode], family: TaskFamily, settings: Settings
) -> list[list[SFTExample]]:
    """For each episode that scored enough, the conversations of its agents that finished."""
    min_score, swarm = settings.teacher.min_score, outline(settings, family)
    examples = [
        list(_examples(swarm, episode.orchestrator))
        for episode in episodes
        if episode.score is not None and episode.score >= min_score
    ]
    if not any(examples):
        best = max(episode.score or 0.0 for episode in episodes)
        raise ParlError(
            f"none of the teacher's {len(episodes)} episodes scored {min_score:g} (the best: "
            f"{best:.2f}); add --resume with a lower teacher.min_score or more teacher.episodes"
        )
    return list(filter(None, examples))


def dataset_of(episodes: list[list[SFTExample]]) -> SFTDataset:
    def draw(rng: Random, count: int, progress: float) -> list[SFTExample]:
        chosen = rng.sample(episodes, min(count, len(episodes)))
        return [example for episode in chosen for example in episode]

    return draw


def _examples(swarm: AgentLoop, top: Transcript) -> Iterator[SFTExample]:
    if not isinstance(swarm, ProgramLoop):
        for agent, tools in swarm.offered(top):
            if agent.stop_reason is StopReason.ANSWERED:
                yield SFTExample(
                    replace(agent, turns=list(map(_in_own_format, agent.turns))), tools
                )
        return
    for agent in (top, *(own for own in top.descendants if own.name in swarm.learning)):
        for turns in agent.segments:
            if opening := turns[0].opening:
                own = [*opening.earlier, *(_as_written(turn, opening) for turn in turns)]
                shown = Transcript(agent.name, opening.system_prompt, opening.prompt, own)
                yield SFTExample(shown, declared_tools(opening.tools), given=len(opening.earlier))


def _as_written(turn: Turn, opening: Opening) -> Turn:
    """Without the calls that stand for workers which the program's code started."""
    turn = replace(turn, calls=[call for call in turn.calls if call.id or call.failed])
    return _in_own_format(turn) if opening.tools else replace(turn, reasoning="")


def _in_own_format(turn: Turn) -> Turn:
    return replace(turn, text=write_turn(turn).strip(), reasoning="")


def _read_kept(path: Path) -> list[Episode]:
    if not path.exists():
        return []
    data = path.read_bytes()
    whole = data[: data.rfind(b"\n") + 1]
    os.truncate(path, len(whole))  # a line that a kill cut short
    try:
        return [Episode.from_json(line.decode()) for line in whole.splitlines()]
    except ValueError:
        raise ParlError(f"{path} is damaged; move it away to ask the teacher again") from None
