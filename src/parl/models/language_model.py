"""A Hugging Face causal model as a `parl.Model`."""

import copy
import math
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from parl.chat.codec import ChatCodec
from parl.core import Model, Weights
from parl.device import free_memory
from parl.errors import ParlError
from parl.inference.architecture import Attend, own_attention, probe_attention, without_wrapper
from parl.inference.decoding import SamplingPass, masked
from parl.models.fused_llama import FusedLlama
from parl.models.heap import release_freed_memory
from parl.models.packing import Tree
from parl.models.places import ADAPTER_WEIGHTS
from parl.models.recompute import recomputing_layers
from parl.models.staging import staged_states, stages_of
from parl.models.tape import Tape
from parl.models.tree_attention import ChainAttention, TreeAttention
from parl.runs.checkpoints import damaged
from parl.swarm.thinking import Thinking

# About what a Llama layer keeps for its backward pass, for each token and hidden unit.
_ACTIVATIONS_PER_UNIT = 20
_FEED_FORWARD = re.compile(r"\.(\d+)\.mlp\.")


class LanguageModel(Model):
    """A network with its tokenizer. `version` changes whenever the weights do."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        compute_dtype: torch.dtype,
        context_length: int,
        activation_checkpointing: Literal["auto", "on", "off"] = "auto",
        thinking: Thinking = "auto",
        fused: FusedLlama | None = None,
    ) -> None:
        """`fused` computes the same as the network's layers, sooner."""
        super().__init__()
        self.network = network.eval()
        self.tokenizer = tokenizer
        self.codec = ChatCodec(tokenizer, thinking, network.generation_config.eos_token_id)
        self.compute_dtype = compute_dtype
        config = network.config.get_text_config()
        own_limit = getattr(config, "max_position_embeddings", None) or context_length
        self.context_length: int = min(context_length, own_limit)
        self.vocabulary_size: int = config.vocab_size
        self.fused = fused
        with self.autocast():
            self.token_cache = fused.token_cache() if fused else probe_attention(network)
        self.shares_prefixes = self.token_cache is not None
        self.activation_checkpointing = activation_checkpointing
        self._logits_divisor = getattr(config, "logits_scaling", 1)  # Granite's
        self._has_plain_head = bool(fused) or self._probe_head()
        self.version = 0
        self.keeps_tape = False  # whether gradients will be taken at the tokens that it samples
        self.tape: Tape | None = None

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off: with it, learning would score tokens differently from sampling."""
        self.training = mode
        return self

    def train_only_tokens(self, parts: Sequence[str]) -> None:
        """Freeze all but the embeddings of the tokens whose text holds one of these."""
        embedding = self.network.requires_grad_(False).get_input_embeddings().weight
        texts = self.tokenizer.batch_decode([[id] for id in range(len(self.tokenizer))])
        chosen = [id for id, text in enumerate(texts) if any(part in text for part in parts)]
        if not chosen:
            raise ParlError("train.only_tokens matches no token of the model")
        mask = embedding.new_zeros(len(embedding), 1)
        mask[chosen] = 1
        embedding.requires_grad_(True).register_hook(mask.mul)

    def train_only_top(self, share: float) -> None:
        """Freeze all but the feed-forward weights of this share of the layers, from the last."""
        found = (
            (int(layer[1]), parameter)
            for name, parameter in self.network.named_parameters()
            if parameter.requires_grad and (layer := _FEED_FORWARD.search(name))
        )
        layers = self.network.config.get_text_config().num_hidden_layers
        # An architecture with other names for them is trained whole.
        if top := [own for layer, own in found if layer >= layers - math.ceil(share * layers)]:
            self.network.requires_grad_(False)
            for parameter in top:
                parameter.requires_grad_(True)

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.compute_dtype != self.network.dtype
        dtype = self.compute_dtype if mixed else None
        return torch.autocast(self.network.device.type, dtype, enabled=mixed)

    def sampling_pass(self) -> SamplingPass:
        """For this version of the weights."""
        head = self.network.get_output_embeddings()
        if self.fused and self.keeps_tape and self.fused.norm.is_cpu:
            self.tape = Tape(self.fused, head, self.version, self.activation_checkpointing == "on")
            return self.tape
        if self.fused:
            layers = self.fused.snapshot()
            return lambda ids, positions, kept, attend: head(layers(ids, positions, attend)[kept])
        network = self.sampling_network()

        def logits(ids: Tensor, positions: Tensor, kept: Tensor, attend: Attend) -> Tensor:
            with self.autocast(), own_attention(network):
                inputs = {"input_ids": ids[None], "position_ids": positions[None], "attend": attend}
                rows: Tensor = network(**inputs, logits_to_keep=kept, use_cache=False).logits[0]
                return rows

        return logits

    def sampling_network(self) -> Any:
        """The network of this version, with the weights cast once that every pass would cast."""
        if self.compute_dtype == torch.float32:
            return self.network
        tensors = *self.network.parameters(), *self.network.buffers()
        network = copy.deepcopy(self.network, memo={id(tensor): tensor for tensor in tensors})
        is_autocast = self.compute_dtype != self.network.dtype
        for layer in network.modules():
            if isinstance(layer, nn.Linear) and (is_autocast or layer.weight.requires_grad):
                layer.weight = nn.Parameter(layer.weight.to(self.compute_dtype), False)
        return network

    def forward(self, **inputs: Any) -> Tensor:
        """A state for each token, from which `distributions` predicts the next."""
        with self.autocast():
            if self._has_plain_head:
                return self._hidden_states(inputs)
            logits: Tensor = self.network(**inputs, use_cache=False).logits
            return logits

    def read_in_stages(self, batch: Sequence[Tree]) -> Generator[Tensor, None, None]:
        """The states of `reading`, a part at a time. Backpropagate from each before the next."""
        tape = self.tape if torch.is_grad_enabled() else None
        if tape and tape.version == self.version and (rows := tape.rows_of(batch)):
            yield from tape.replay(rows, [depth for tree in batch for depth in tree.depths])
            return
        device, stages = self.network.device, stages_of(batch[0].depths)
        # A GPU has the memory for a micro-batch, and needs all of it to be busy.
        if self.fused and device.type == "cpu" and len(batch) == 1 and len(stages) > 1:
            held = stages[0].end + max(len(stage.nodes) for stage in stages[1:])
            if not self._layers_to_recompute(held):
                yield from staged_states(self.fused, batch[0], stages, device, self.compute_dtype)
                return
        with self.reading(batch) as states:
            yield states

    @contextmanager
    def reading(self, batch: Sequence[Tree]) -> Iterator[Tensor]:
        """The states of the trees' nodes, end to end. Backpropagate before leaving the block."""
        device, sizes = self.network.device, [len(tree.ids) for tree in batch]
        attend: Attend
        if is_padded := all(tree.is_chain for tree in batch):
            # Padding comes last, where no real token of a causal model sees it.
            rows = [tree.ids + [0] * (max(sizes) - len(tree.ids)) for tree in batch]
            depths, attend = [*range(max(sizes))] * len(batch), ChainAttention(max(sizes))
        else:
            rows = [[token for tree in batch for token in tree.ids]]
            depths = [depth for tree in batch for depth in tree.depths]
            rounds = bool(self.fused and self.fused.rounds)
            attend = TreeAttention(depths, device, self.compute_dtype, rounds)
        ids, positions = torch.tensor(rows, device=device), torch.tensor(depths, device=device)
        if recomputed := self._layers_to_recompute(len(depths)):
            release_freed_memory()
        with ExitStack() as stack:
            if self.fused:
                states = self.fused(ids.view(-1), positions, attend, recomputed).view(
                    *ids.shape, -1
                )
            else:
                layers = recomputing_layers(self.network, recomputed, self.shares_prefixes)
                stack.enter_context(layers)
                if is_padded:
                    states = self(input_ids=ids)
                else:
                    stack.enter_context(own_attention(self.network))
                    states = self(input_ids=ids, position_ids=positions[None], attend=attend)
            own = zip(states, sizes if is_padded else [sum(sizes)], strict=True)
            yield torch.cat([row[:size] for row, size in own])

    def distributions(
        self, states: Tensor, temperature: float, masks: Sequence[bytes] = ()
    ) -> Tensor:
        """The log-probs of the whole vocabulary, among what each state's mask allows."""
        with self.autocast():
            logits = (self._head(states) if self._has_plain_head else states).float()
        logits = masked(logits, masks)
        return (logits if temperature == 1 else logits / temperature).log_softmax(dim=-1)

    def _layers_to_recompute(self, tokens: int) -> int:
        """As few as memory allows, and never the last, whose activations are needed at once."""
        config, device = self.network.config.get_text_config(), self.network.device
        layers: int = config.num_hidden_layers
        if self.activation_checkpointing != "auto":
            return layers - 1 if self.activation_checkpointing == "on" else 0
        room = free_memory(device) // 4
        each: int = (
            tokens * config.hidden_size * _ACTIVATIONS_PER_UNIT * self.compute_dtype.itemsize
        )
        return max(layers - max(room // each, 1), 0)

    def _head(self, states: Tensor) -> Tensor:
        logits: Tensor = self.network.get_output_embeddings()(states)
        return logits if self._logits_divisor == 1 else logits / self._logits_divisor

    def _hidden_states(self, inputs: dict[str, Tensor]) -> Tensor:
        states: Tensor = without_wrapper(self.network).base_model(**inputs, use_cache=False)[0]
        return states

    def _probe_head(self) -> bool:
        """Whether `_head` gives the logits. Some models scale or cap them in other ways."""
        inputs = {"input_ids": torch.arange(8, device=self.network.device)[None]}
        with torch.no_grad(), self.autocast():
            logits = self.network(**inputs, use_cache=False).logits
            try:
                plain = self._head(self._hidden_states(inputs))
            except RuntimeError:  # the states are projected or cast on their way to the head
                return False
        return torch.equal(plain.float(), logits.float())

    def set_weights(self, weights: Weights) -> None:
        super().set_weights(weights)
        self.version += 1

    def sync_weights_to(self, target_model: Model, decay: float = 0.0) -> None:
        super().sync_weights_to(target_model, decay)
        assert isinstance(target_model, LanguageModel)
        target_model.version += 1

    def save_pretrained(self, directory: Path, **options: Any) -> None:
        # Left to decide on the embeddings, peft asks the model's hub at every checkpoint.
        if hasattr(self.network, "active_peft_config"):
            options["save_embedding_layers"] = False
        self.network.save_pretrained(directory, **options)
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
