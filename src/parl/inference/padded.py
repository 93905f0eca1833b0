"""Static batches with the model's own cache, for any architecture that transformers can run."""

import inspect
from typing import Any

import torch

from parl.inference.architecture import without_wrapper
from parl.inference.decoding import CausalModel, Request, draw_tokens

# What architectures call their cache, as an argument and as an output. The last two are
# transformers' older names.
_CACHE_NAMES = ("cache", "state", "past_key_values", "cache_params")


class PaddedDecoder:
    """A batch is padded on the left, read anew for every turn, and run to its end."""

    def __init__(self, model: CausalModel, max_sequences: int) -> None:
        self._model = model
        self._max_sequences = max_sequences
        self._base = without_wrapper(model.network)
        self._accepted = inspect.signature(self._base.forward).parameters
        self._batch: list[Request] = []
        self._reported: set[Request] = set()
        self._inputs: dict[str, Any] = {}

    def step(self, waiting: list[Request]) -> list[Request]:
        if all(request.done for request in self._batch):
            self._start(waiting)
        if self._batch:
            self._advance()
        done = [r for r in self._batch if r.done and r not in self._reported]
        self._reported.update(done)
        return done

    def _start(self, waiting: list[Request]) -> None:
        self._batch, self._reported = waiting[: self._max_sequences], set()
        del waiting[: self._max_sequences]
        length = max((len(request.prompt_ids) for request in self._batch), default=0)
        padding = [[0] * (length - len(request.prompt_ids)) for request in self._batch]
        pairs = list(zip(padding, self._batch, strict=True))
        device = self._model.network.device
        mask = torch.tensor([pad + [1] * len(r.prompt_ids) for pad, r in pairs], device=device)
        self._inputs = {
            "input_ids": torch.tensor([pad + r.prompt_ids for pad, r in pairs], device=device),
            "attention_mask": mask,
            "position_ids": (mask.cumsum(dim=-1) - 1).clamp(min=0),
            "use_cache": True,
            "logits_to_keep": 1,
        }

    def _advance(self) -> None:
        inputs = self._inputs
        is_first = not any(name in inputs for name in _CACHE_NAMES)
        prepared = self._base.prepare_inputs_for_generation(**inputs, is_first_iteration=is_first)
        with self._model.autocast():
            output = self._base(**{k: v for k, v in prepared.items() if k in self._accepted})
        draw_tokens(self._batch, output.logits[:, -1])
        inputs |= {name: output[name] for name in _CACHE_NAMES if name in output}
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        inputs["input_ids"] = ids.new_tensor([r.token_ids[-1:] or [0] for r in self._batch])
        inputs["attention_mask"] = torch.nn.functional.pad(mask, (0, 1), value=1)
        # Finished rows stand still, or they could run past the model's last position.
        moving = ids.new_tensor([[not request.done] for request in self._batch])
        inputs["position_ids"] = inputs["position_ids"][:, -1:] + moving
