"""On-policy distillation: a teacher grades each token of the episodes that failed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from parl.config.settings import Settings
from parl.episode import Episode, Transcript
from parl.errors import ParlError
from parl.files.record import Record
from parl.files.text import as_text
from parl.models.language_model import LanguageModel
from parl.models.sequences import Bonuses, TokenSequence, to_sequences
from parl.swarm.tools import Tool
from parl.tasks.family import Task
from parl.tasks.scoring import Table, gold_texts
from parl.train.gradients import ScoredTokens, backpropagate

# A token that the teacher all but rules out would otherwise outweigh the reward.
_MOST_DIFFERENCE = 10.0


@dataclass(frozen=True)
class Distillation:
    """Each token gains `signal.distill` · (log π_teacher − log π).

    A teacher that is the policy itself is shown a demonstration after the question.
    """

    settings: Settings
    policy: LanguageModel
    teacher: LanguageModel
    tools: Sequence[Tool]  # the orchestrator's

    def __post_init__(self) -> None:
        if self.teacher.tokenizer.get_vocab() != self.policy.tokenizer.get_vocab():
            raise ParlError("signal.teacher must have the same tokenizer as the policy")

    def __call__(self, task: Task, group: Sequence[Episode]) -> Bonuses:
        bonuses, success = Bonuses(), self.settings.reward.success_score
        for top in (it.orchestrator for it in group if (it.score or 0.0) < success):
            for turns, sequence in zip(top.segments, to_sequences(top), strict=True):
                if not (sequence.targets and (shown := self._as_shown(sequence, top, task))):
                    continue
                gains = iter(self._gains(shown))
                for turn in (turn for turn in turns if turn.trainable):
                    bonuses[id(turn)] = [next(gains) for _ in turn.sampled_ids]
        return bonuses

    def _as_shown(self, own: TokenSequence, top: Transcript, task: Task) -> TokenSequence | None:
        """None if the teacher cannot read it."""
        if self.teacher is self.policy:
            prompt = f"{top.prompt}\n\nAn example of a right answer:\n{demonstration_of(task)}"
            hinted = Transcript(top.name, top.system_prompt, prompt)
            old, new = top.turns[0].context_ids, self.policy.codec.next_context(hinted, self.tools)
            if own.ids[: len(old)] != old:
                return None
            targets = [target + len(new) - len(old) for target in own.targets]
            own = replace(own, ids=new + own.ids[len(old) :], targets=targets)
        return own if len(own.ids) <= self.teacher.context_length else None

    @torch.no_grad()
    def _gains(self, sequence: TokenSequence) -> list[float]:
        settings, parts = self.settings, []

        def note(scored: ScoredTokens) -> torch.Tensor:
            parts.append(scored.logprobs - scored.sampler_logprobs)
            return parts[-1]

        limits = settings.model.microbatch_tokens, settings.train.temperature
        backpropagate(self.teacher, [sequence], note, *limits)
        differences = torch.cat(parts).clamp(-_MOST_DIFFERENCE, _MOST_DIFFERENCE)
        gains: list[float] = (settings.signal.distill * differences).tolist()
        return gains


def demonstration_of(task: Task) -> str:
    """The task's column of that name, or else its gold answer."""
    if written := Record(task.id, task.fields).get("demonstration"):
        return as_text(written)
    if isinstance(gold := task.answer, Table):
        rows = [gold.columns, *([row[name] for name in gold.columns] for row in gold.rows)]
        return "\n".join(map(" | ".join, rows))
    return ", ".join(text for text in gold_texts(task) if text not in task.aliases)
