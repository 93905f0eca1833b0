"""HyperEyes' on-policy distillation: a teacher grades each token of the episodes that failed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, NonNegativeFloat, model_validator

from parl.episode import Transcript
from parl.errors import ParlError
from parl.files.record import Record
from parl.files.text import as_text
from parl.method.reward import Reward
from parl.models.sequences import TokenSequence, to_sequences
from parl.runs.settings import Section
from parl.tasks.family import Task
from parl.tasks.scoring import Table, gold_texts
from parl.train.algorithm import Credit, Setup, SwarmAlgorithm, check_one_process, local_policy
from parl.traits import Trait

if TYPE_CHECKING:
    from parl.config.settings import Settings

# A token that the teacher all but rules out would otherwise outweigh the reward.
_MOST_DIFFERENCE = 10.0


class SignalSettings(Section, frozen=True):
    distill: NonNegativeFloat = Field(
        default=0.0,
        description="The weight of a teacher's grade for each token of the episodes that failed. "
        "HyperEyes uses 0.05.",
    )
    teacher: Annotated[str, Trait.MODEL] = Field(
        default="",
        description="That teacher: a local model with the policy's tokenizer. If empty, the "
        "policy itself, shown a right answer.",
    )

    @model_validator(mode="after")
    def _teacher_has_a_weight(self) -> Self:
        if self.teacher and not self.distill:
            raise ValueError("a teacher needs a weight: set distill")
        return self


class Distillation(SwarmAlgorithm):
    """Each token gains `signal.distill` · (log π_teacher − log π).

    A teacher that is the policy itself is shown a demonstration after the question.
    """

    def __init__(self, setup: Setup) -> None:
        from parl.rollout.assembly import orchestrator_tools

        super().__init__(setup)
        self._policy, name = local_policy(setup), setup.settings.signal.teacher
        self._teacher = setup.engines.loader.frozen(name) if name else self._policy
        self._tools = orchestrator_tools(setup.settings, setup.family)
        if self._teacher.tokenizer.get_vocab() != self._policy.tokenizer.get_vocab():
            raise ParlError("signal.teacher must have the same tokenizer as the policy")

    @classmethod
    def is_chosen(cls, settings: Settings) -> bool:
        return bool(settings.signal.distill)

    @classmethod
    def check(cls, settings: Settings) -> None:
        check_one_process(settings, "signal.distill")

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        credits = super().credit(task, rewards, advantages)
        for reward, credit in zip(rewards, credits, strict=True):
            if self.settings.reward.is_correct(reward.episode):
                continue
            top = credit.agent
            gains = (gain for own in to_sequences(top) for gain in self._gains(own, top, task))
            for turn, bonuses in zip(top.turns, credit.bonuses, strict=True):
                if turn.trainable:
                    bonuses[:] = [bonus + next(gains) for bonus in bonuses]
        return credits

    def _gains(self, own: TokenSequence, top: Transcript, task: Task) -> list[float]:
        from parl.train.gradients import log_ratios

        settings = self.settings
        if not (own.targets and (shown := self._as_shown(own, top, task))):
            return [0.0] * len(own.targets)
        limits = settings.model.microbatch_tokens, settings.train.temperature
        ratios = log_ratios(self._teacher, shown, *limits)
        differences = ratios.clamp(-_MOST_DIFFERENCE, _MOST_DIFFERENCE)
        gains: list[float] = (settings.signal.distill * differences).tolist()
        return gains

    def _as_shown(self, own: TokenSequence, top: Transcript, task: Task) -> TokenSequence | None:
        """None if the teacher cannot read it."""
        if self._teacher is self._policy:
            prompt = f"{top.prompt}\n\nAn example of a right answer:\n{demonstration_of(task)}"
            hinted = Transcript(top.name, top.system_prompt, prompt)
            old = top.turns[0].context_ids
            new = self._policy.codec.next_context(hinted, self._tools)
            if own.ids[: len(old)] != old:
                return None
            targets = [target + len(new) - len(old) for target in own.targets]
            own = replace(own, ids=new + own.ids[len(old) :], targets=targets)
        return own if len(own.ids) <= self._teacher.context_length else None


def demonstration_of(task: Task) -> str:
    """The task's column of that name, or else its gold answer."""
    if written := Record(task.id, task.fields).get("demonstration"):
        return as_text(written)
    if isinstance(gold := task.answer, Table):
        rows = [gold.columns, *([row[name] for name in gold.columns] for row in gold.rows)]
        return "\n".join(map(" | ".join, rows))
    return ", ".join(text for text in gold_texts(task) if text not in task.aliases)
