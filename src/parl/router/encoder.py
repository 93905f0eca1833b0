"""A frozen pretrained text encoder."""

from collections.abc import Sequence
from itertools import islice

import torch
from safetensors import SafetensorError
from torch import Tensor

from parl.errors import ParlError
from parl.files.model_config import refuse_kernels
from parl.runs.hub_cache import tokenizer_folder, weights_folder

DEPTHS = 3
_MOST_TOKENS = 40
_MOST_CHARACTERS = 400
_BATCH = 64
_REMEMBERED_CELLS = 100_000


class Encoder:
    """Only safetensors are read, and no code that comes with a model is run."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer, PreTrainedConfig
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        try:
            source = weights_folder(name) or name
            refuse_kernels(PreTrainedConfig.get_config_dict(source)[0], name)
            self._tokenizer = AutoTokenizer.from_pretrained(
                tokenizer_folder(name) or name, trust_remote_code=False
            )
            network = AutoModel.from_pretrained(
                source, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ParlError(
                f"cannot load the encoder {name!r}: {cause}\n"
                "To train on bytes alone, add --set input.encoder="
            ) from None
        if network.config.is_encoder_decoder or self._tokenizer.pad_token is None:
            raise ParlError(f"{name!r} is not a text encoder such as BERT")
        self._network = network.to(device).eval()
        self.size: int = network.config.hidden_size
        self._known: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, cells: Sequence[str]) -> Tensor:
        """(cells, DEPTHS, size): the mean token after a third, two thirds and all of the layers.

        The early layers still know how a value is written, and the last what it is about.
        """
        found = {cell: self._known[cell] for cell in cells if cell in self._known}
        new = [cell for cell in dict.fromkeys(cells) if cell not in found]
        tokens = self._tokenize(new) if new else []
        by_length = sorted(range(len(new)), key=lambda n: len(tokens[n]))
        for start in range(0, len(new), _BATCH):
            batch = by_length[start : start + _BATCH]
            found.update(
                zip([new[n] for n in batch], self._means([tokens[n] for n in batch]), strict=True)
            )
        self._known.update(islice(found.items(), max(_REMEMBERED_CELLS - len(self._known), 0)))
        return torch.stack([found[cell] for cell in cells]).float()

    def _tokenize(self, cells: list[str]) -> list[list[int]]:
        texts = [cell[:_MOST_CHARACTERS] for cell in cells]
        limits = {"truncation": True, "max_length": _MOST_TOKENS, "split_special_tokens": True}
        return list(self._tokenizer(texts, **limits).input_ids)

    def _means(self, tokens: list[list[int]]) -> Tensor:
        batch = self._tokenizer.pad({"input_ids": tokens}, return_tensors="pt")
        batch = batch.to(self._network.device)
        layers = self._network(**batch, output_hidden_states=True).hidden_states
        chosen = [layers[min(len(layers) * n // DEPTHS, len(layers) - 1)] for n in (1, 2, 3)]
        shares = batch.attention_mask / batch.attention_mask.sum(dim=1, keepdim=True).clamp(min=1)
        means = torch.einsum("bt,dbth->bdh", shares, torch.stack(chosen))
        return means.to("cpu", torch.float16)
