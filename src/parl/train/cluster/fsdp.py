"""One of several learners that each hold a part of every layer, through PyTorch's FSDP2.

The embeddings and the head stay whole on each, because the head runs apart from the layers, a
chunk at a time. Checkpoints are whole too, so any number of learners can resume them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from safetensors.torch import save_file
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, share_comm_ctx
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import GradientCheckpointingLayer

from parl.core.optimizer_state import optimizer_tensors
from parl.models.sequences import TokenSequence
from parl.train.cluster.ddp import DDPLearner
from parl.train.gradients import backpropagate, passes
from parl.train.learners import MAX_GRADIENT_NORM, OPTIMIZER_FILE

_IDLE = [TokenSequence(ids=[0, 0], targets=[1], sampler_logprobs=[0.0])]


class FSDPLearner(DDPLearner):
    def join(self, rank: int, count: int, meeting_place: Path) -> None:
        super().join(rank, count, meeting_place)
        network = self.model.network
        self.model.fused = None  # a layer's weights are gathered when its module is called
        mesh = init_device_mesh(network.device.type, (count,))
        precision = MixedPrecisionPolicy(
            self.model.compute_dtype, reduce_dtype=torch.float32, cast_forward_inputs=False
        )
        layers: list[Any] = [
            module for module in network.modules() if isinstance(module, GradientCheckpointingLayer)
        ]
        for layer in layers:
            fully_shard(layer, mesh=mesh, reshard_after_forward=True, mp_policy=precision)
        share_comm_ctx(layers)  # or each would keep its whole gradient until the pass ends
        (optimizer,) = self._optimizers
        # Sharding made new weights, and PyTorch cannot step both kinds in one fused call.
        one_by_one = {"foreach": False, "fused": False}
        optimizer.param_groups[0] |= {"params": list(self.model.parameters()), **one_by_one}
        network.register_load_state_dict_pre_hook(_shard_weights)
        optimizer.register_load_state_dict_pre_hook(_shard_moments)

    def _backpropagate(self, sequences: Sequence[TokenSequence], *args: Any, **kwargs: Any) -> None:
        """A pass needs every learner's part of the layers, so all make the same number."""
        own = len(passes(self.model, sequences, self._microbatch_tokens))
        most = torch.tensor(own, device=self.model.network.device)
        dist.all_reduce(most, dist.ReduceOp.MAX)
        super()._backpropagate(sequences, *args, **kwargs)
        for _ in range(int(most) - own):
            backpropagate(self.model, _IDLE, lambda scored: 0 * scored.logprobs.sum(), 2)

    def step(self, tokens: float) -> float:
        for weight in self.model.parameters():
            if isinstance(weight.grad, DTensor):  # FSDP took the mean, and we need the sum
                weight.grad.mul_(dist.get_world_size())
        return super().step(tokens)

    def save_pretrained(self, directory: Path) -> None:
        if weights := self._whole(self.model.network.state_dict()):
            self.model.save_pretrained(directory, state_dict=weights)

    def save_checkpoint(self, directory: Path) -> None:
        self.save_pretrained(directory)
        moments = self._whole(optimizer_tensors(self._optimizers))
        if dist.get_rank() == 0:
            save_file(moments, directory / OPTIMIZER_FILE)

    def _clip_gradients(self) -> Tensor:
        gradients = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
        parts = [g.to_local() for g in gradients if isinstance(g, DTensor)]
        whole = [g for g in gradients if not isinstance(g, DTensor)]
        squares = torch.nn.utils.get_total_norm(parts).to(self.model.network.device).square()
        dist.all_reduce(squares)
        norm = (squares + torch.nn.utils.get_total_norm(whole).square()).sqrt()
        for gradient in parts + whole:
            gradient.mul_((MAX_GRADIENT_NORM / (norm + 1e-6)).clamp(max=1))
        return norm

    def _replicated(self) -> list[Tensor]:
        return [weight for weight in super()._replicated() if not isinstance(weight, DTensor)]

    @torch.no_grad()
    def _whole(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        whole = {}
        for name, tensor in tensors.items():
            if isinstance(tensor, DTensor):  # one at a time, and off the GPU at once
                tensor = tensor.full_tensor().cpu()
            if dist.get_rank() == 0:
                whole[name] = tensor
        return whole


def _shard_weights(network: Any, saved: dict[str, Tensor], *_: Any) -> None:
    for name, weight in network.named_parameters():
        saved[name] = _placed_like(weight, saved[name])


def _shard_moments(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    weights = optimizer.param_groups[0]["params"]
    for number, state in saved["state"].items():
        state |= {name: _placed_like(weights[number], value) for name, value in state.items()}


def _placed_like(weight: Tensor, whole: Tensor) -> Tensor:
    if not (isinstance(weight, DTensor) and whole.shape == weight.shape):
        return whole
    return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)
