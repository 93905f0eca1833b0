"""Running a swarm on many tasks at once, and scoring what it answers."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from parl.engines.local import LocalEngine
from parl.engines.token_chat import TokenChat
from parl.episode import Episode, StopReason
from parl.errors import ParlError
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import Role, Swarm
from parl.swarm.seeds import derive_seed
from parl.tasks.family import Task, TaskFamily
from parl.train.heap import release_freed_memory
from parl.train.language_model import LanguageModel
from parl.train.settings import Settings


@dataclass(frozen=True)
class Arena:
    """What every policy of a run faces: the task family, the frozen sub-agents and the limits."""

    family: TaskFamily
    subagent_model: LanguageModel
    settings: Settings

    def swarm(self, model: LanguageModel, temperature: float, trainable: bool = False) -> Swarm:
        """With engines of its own, so that a rollout never depends on what ran before it."""
        family = self.family
        orchestrator = Role(
            self._engine(model), family.tools, temperature, family.calls_per_turn, trainable
        )
        subagent = Role(
            self._engine(self.subagent_model),
            family.tools,
            self.settings.subagent.temperature,
            family.calls_per_turn,
        )
        return Swarm(orchestrator, subagent, self.settings.budget, family.system_prompt)

    def roll_out(
        self,
        swarm: Swarm,
        tasks: Sequence[Task],
        seed: int,
        on_episode: Callable[[], None] = lambda: None,
    ) -> list[Episode]:
        """An episode for each task, in order. A task may be listed many times."""

        async def run_all() -> list[Episode]:
            # An episode's clock starts only once the sampler has room for it.
            room = asyncio.Semaphore(self.settings.sampler.max_sequences)

            async def run_one(index: int, task: Task) -> Episode:
                async with room:
                    orchestrator = await swarm.run(task.question, derive_seed(seed, index))
                episode = Episode(task.id, task.kind, orchestrator)
                if orchestrator.stop_reason not in _NOT_THE_POLICYS_FAULT:
                    episode.score = self._score(task, orchestrator.answer)
                on_episode()
                return episode

            return await asyncio.gather(*map(run_one, range(len(tasks)), tasks))

        release_freed_memory()
        episodes = asyncio.run(run_all())
        if all(episode.score is None for episode in episodes):
            cause = episodes[0].orchestrator.error or "the score function gave None"
            raise ParlError(f"no episode could be scored: {cause}")
        return episodes

    def _engine(self, model: LanguageModel) -> ChatEngine:
        sampler = self.settings.sampler
        return TokenChat(LocalEngine(model, sampler.max_sequences, sampler.cache_mb), model.codec)

    def _score(self, task: Task, answer: str | None) -> float | None:
        score = 0.0 if answer is None else self.family.score(task, answer)
        if score is not None and not 0 <= score <= 1:
            raise ParlError(f"the score of task {task.id} is {score}; it must be from 0 to 1")
        return score


_NOT_THE_POLICYS_FAULT = (StopReason.OUTAGE, StopReason.ERROR)
