"""The two ways a language model learns here: from demonstrations, and from advantages."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from parl.config.settings import Settings
from parl.core import Algorithm
from parl.core.optimizer_state import optimizer_tensors, restore_optimizers
from parl.errors import ParlError
from parl.method.loss import LossSettings, sampler_weights, token_losses
from parl.models.heap import release_freed_memory
from parl.models.language_model import LanguageModel
from parl.models.sequences import TokenSequence
from parl.rollout.engine_pool import EnginePool
from parl.runs.checkpoints import damaged
from parl.train.gradients import ScoredTokens, backpropagate

MAX_GRADIENT_NORM = 1.0
OPTIMIZER_FILE = "optimizer.safetensors"
# Metrics of the loss, summed over some targets; `logprob_gap` is their largest.
Sums = dict[str, float]


def adamw(
    model: LanguageModel, learning_rate: float, epsilon: float = 1e-8
) -> list[torch.optim.Optimizer]:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    fused = model.network.device.type == "cuda" or None  # False would rule out `foreach` too
    return [torch.optim.AdamW(trainable, learning_rate, (0.9, 0.95), epsilon, 0.0, fused=fused)]


class Learner(Algorithm):
    """A model with its optimisers, saved and restored together."""

    model: LanguageModel

    def __init__(
        self, model: LanguageModel, optimizers: list[torch.optim.Optimizer], microbatch_tokens: int
    ) -> None:
        super().__init__(model)
        self._optimizers = optimizers
        self._microbatch_tokens = microbatch_tokens

    def scale_learning_rate(self, factor: float) -> None:
        """Schedules are functions of the update's number, so they have no state to save."""
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * factor

    def save_checkpoint(self, directory: Path) -> None:
        self.model.save_pretrained(directory)
        save_file(optimizer_tensors(self._optimizers), directory / OPTIMIZER_FILE)

    def load_checkpoint(self, directory: Path) -> None:
        self.model.load_checkpoint(directory)
        try:
            tensors = load_file(directory / OPTIMIZER_FILE)
        except (OSError, SafetensorError) as error:
            raise damaged(directory, error) from None
        restore_optimizers(self._optimizers, tensors)

    def _step(self) -> float:
        """Apply the gradients and return their norm. A NaN never reaches the weights."""
        norm = self._clip_gradients()
        if not norm.isfinite():
            self.model.zero_grad()
            raise ParlError(
                "the gradient is not finite, so training stopped with its checkpoints intact; "
                "try a lower learning rate or model.dtype=float32"
            )
        for optimizer in self._optimizers:
            optimizer.step()
        self.model.zero_grad()
        self.model.version += 1
        self.model.tape = None
        return norm.item()

    def _clip_gradients(self) -> Tensor:
        return torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)


class SFTLearner(Learner):
    """Cross-entropy on the turns of demonstrations."""

    def learn(self, sequences: Sequence[TokenSequence]) -> dict[str, float]:
        tokens = sum(len(sequence.targets) for sequence in sequences)
        shares: list[Tensor] = []

        def loss_of(scored: ScoredTokens) -> Tensor:
            loss = -scored.logprobs.sum() / tokens
            shares.append(loss.detach())
            return loss

        backpropagate(self.model, sequences, loss_of, self._microbatch_tokens)
        return {"loss": float(sum(shares)), "gradient_norm": self._step(), "trained_tokens": tokens}


class PolicyLearner(Algorithm, ABC):
    """What the trainer learns with, in this process or in others."""

    @property
    @abstractmethod
    def version(self) -> int:
        """Rises whenever the weights change."""

    @abstractmethod
    def accumulate(self, sequences: Sequence[TokenSequence]) -> list[Sums]:
        """Add the gradient of the loss, summed over these sequences' targets."""

    @abstractmethod
    def remember(self, sequences: Sequence[TokenSequence]) -> None:
        """Keep today's log-probs as π_old, for when these are accumulated, in the same order."""

    @abstractmethod
    def step(self, tokens: float) -> float:
        """Apply the mean gradient over targets of this total weight, and return its norm."""

    @abstractmethod
    def logprob_gap(self, sequence: TokenSequence) -> float:
        """The largest difference between the sampler's log-probs and the model's own."""

    @abstractmethod
    def scale_learning_rate(self, factor: float) -> None: ...

    @abstractmethod
    def save_checkpoint(self, directory: Path) -> None: ...

    @abstractmethod
    def load_checkpoint(self, directory: Path) -> None: ...

    def learn(self, sequences: Sequence[TokenSequence]) -> dict[str, float]:
        return self.learn_streaming([sequences])

    def learn_in_steps(self, batches: Sequence[Sequence[TokenSequence]]) -> dict[str, float]:
        """A step for each batch, with every ratio taken against the weights before the first."""
        for sequences in batches if len(batches) > 1 else ():
            if trained := _trained(sequences):
                self.remember(trained)
        steps = list(map(self.learn, batches))
        steps = [step for step in steps if step["trained_tokens"]] or steps
        metrics = {name: fmean(step[name] for step in steps) for name in steps[0]}
        return metrics | {"trained_tokens": sum(step["trained_tokens"] for step in steps)}

    def learn_streaming(self, batches: Iterable[Sequence[TokenSequence]]) -> dict[str, float]:
        """One optimiser step, or none if no token is a target."""
        tokens, weight, parts = 0, 0.0, []
        for sequences in batches:
            weight += sum(len(sequence.targets) * sequence.weight for sequence in sequences)
            if trained := _trained(sequences):
                tokens += sum(len(sequence.targets) for sequence in trained)
                parts += self.accumulate(trained)
        if not tokens:
            return {"trained_tokens": 0}
        metrics = {name: sum(part[name] for part in parts) / tokens for name in parts[0]}
        metrics["logprob_gap"] = max(part["logprob_gap"] for part in parts)
        metrics["loss"] *= tokens / weight
        return metrics | {"gradient_norm": self.step(weight), "trained_tokens": tokens}


def _trained(sequences: Sequence[TokenSequence]) -> list[TokenSequence]:
    return [sequence for sequence in sequences if sequence.targets and not sequence.is_skipped]


class ClippedPolicyGradient(Learner, PolicyLearner):
    """PARL's loss, averaged over all sampled tokens of an update."""

    def __init__(
        self,
        model: LanguageModel,
        optimizers: list[torch.optim.Optimizer],
        microbatch_tokens: int,
        loss: LossSettings,
        temperature: float,
        start: LanguageModel | None = None,
    ) -> None:
        """`start` is the frozen model of the KL penalty, whose coefficient is `loss.anchor`."""
        super().__init__(model, optimizers, microbatch_tokens)
        model.keeps_tape = True
        self._loss = loss
        self._temperature = temperature
        self._start = start
        self._remembered: deque[Tensor] = deque()

    @classmethod
    def of_run(cls, settings: Settings, engines: EnginePool) -> Self:
        policy, train = engines.new_policy(), settings.train
        return cls(
            policy,
            adamw(policy, train.learning_rate, train.adam_epsilon),
            settings.model.microbatch_tokens,
            settings.loss,
            train.temperature,
            engines.start_model() if settings.loss.anchor else None,
        )

    @property
    def version(self) -> int:
        return self.model.version

    @torch.no_grad()
    def remember(self, sequences: Sequence[TokenSequence]) -> None:
        def keep(scored: ScoredTokens) -> Tensor:
            self._remembered.append(scored.logprobs)
            return scored.logprobs

        self.model.tape = None  # every step's ratio needs the same rounding above and below
        self._backpropagate(sequences, keep)

    def accumulate(self, sequences: Sequence[TokenSequence]) -> list[Sums]:
        parts: list[Sums] = []

        def loss_of(scored: ScoredTokens) -> Tensor:
            # The learner's own, or clipping would act on the sampler's rounding.
            old = self._remembered.popleft() if self._remembered else scored.logprobs.detach()
            sampled = old.where(scored.sampler_logprobs.isnan(), scored.sampler_logprobs)
            advantages = scored.advantages * sampler_weights(old, sampled)
            losses, clipped = token_losses(scored.logprobs, old, advantages, self._loss)
            sums = {"clipped_share": clipped.sum(), "entropy": scored.entropies.sum()}
            if scored.kl is not None:
                losses = losses + self._loss.anchor * scored.kl
                sums["divergence"] = scored.kl.sum()
            sums["loss"] = (losses * scored.weights).sum()
            sums["logprob_gap"] = (old - sampled).abs().max()
            parts.append({name: value.item() for name, value in sums.items()})
            return sums["loss"]

        release_freed_memory()
        self._backpropagate(sequences, loss_of, self._start)
        return parts

    def _backpropagate(
        self,
        sequences: Sequence[TokenSequence],
        loss_of: Callable[[ScoredTokens], Tensor],
        reference: LanguageModel | None = None,
    ) -> None:
        backpropagate(
            self.model, sequences, loss_of, self._microbatch_tokens, self._temperature, reference
        )

    def step(self, tokens: float) -> float:
        for parameter in self.model.parameters():
            if parameter.grad is not None:
                parameter.grad /= tokens
        return self._step()

    @torch.no_grad()
    def logprob_gap(self, sequence: TokenSequence) -> float:
        return max((part["logprob_gap"] for part in self.accumulate([sequence])), default=0.0)
