"""A Hugging Face causal model as a `parl.Model`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModelForCausalLM

from parl.core import Model, Weights
from parl.engines.chat_codec import ChatCodec
from parl.runs.checkpoints import damaged
from parl.train.sequences import TokenSequence

ADAPTER_WEIGHTS = "adapter_model.safetensors"


class LanguageModel(Model):
    """A network with its tokenizer. `version` changes whenever the weights do."""

    def __init__(
        self, network: Any, tokenizer: Any, compute_dtype: torch.dtype, context_length: int
    ) -> None:
        super().__init__()
        self.network = network.eval()
        self.tokenizer = tokenizer
        self.codec = ChatCodec(tokenizer)
        self.compute_dtype = compute_dtype
        config = network.config.get_text_config()
        own_limit = getattr(config, "max_position_embeddings", None) or context_length
        self.context_length: int = min(context_length, own_limit)
        self.version = 0

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off: with it, learning would score tokens differently from sampling."""
        self.training = mode
        return self

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.compute_dtype != self.network.dtype
        dtype = self.compute_dtype if mixed else None
        return torch.autocast(self.network.device.type, dtype, enabled=mixed)

    def forward(self, batch: Sequence[TokenSequence], temperature: float = 1.0) -> Tensor:
        """The log-probs of the whole vocabulary at each target of the batch, in order."""
        length = max(len(sequence.ids) for sequence in batch)
        # Padding comes last, where no real token of a causal model sees it: it needs no mask.
        padded = [sequence.ids + [0] * (length - len(sequence.ids)) for sequence in batch]
        before_targets = [
            row * length + target - 1
            for row, sequence in enumerate(batch)
            for target in sequence.targets
        ]
        input_ids = torch.tensor(padded, device=self.network.device)
        with self.autocast():
            logits: Tensor = self.network(input_ids=input_ids, use_cache=False).logits
        return (logits.flatten(0, 1)[before_targets].float() / temperature).log_softmax(dim=-1)

    def set_weights(self, weights: Weights) -> None:
        super().set_weights(weights)
        self.version += 1

    def sync_weights_to(self, target_model: Model, decay: float = 0.0) -> None:
        super().sync_weights_to(target_model, decay)
        assert isinstance(target_model, LanguageModel)
        target_model.version += 1

    def save_pretrained(self, directory: Path) -> None:
        self.network.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    def load_checkpoint(self, directory: Path) -> None:
        """Take the weights that `save_pretrained` wrote from a model built like this one."""
        try:
            if hasattr(self.network, "active_peft_config"):
                from peft import set_peft_model_state_dict

                set_peft_model_state_dict(self.network, load_file(directory / ADAPTER_WEIGHTS))
            else:
                saved = AutoModelForCausalLM.from_pretrained(
                    directory, dtype=self.network.dtype, use_safetensors=True
                )
                self.network.load_state_dict(saved.state_dict())
        except (OSError, ValueError, SafetensorError) as error:
            raise damaged(directory, error) from None
        self.version += 1


def target_logprobs(distributions: Tensor, batch: Sequence[TokenSequence]) -> Tensor:
    """From what the model gave for a batch, the log-probs of the tokens that are really there."""
    ids = [sequence.ids[target] for sequence in batch for target in sequence.targets]
    index = torch.tensor(ids, device=distributions.device)
    return distributions.gather(-1, index[:, None])[:, 0]
