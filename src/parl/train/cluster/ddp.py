"""One of several learners that each hold the whole model, as in DDP.

PyTorch's own wrapper would reduce at every backward call, of which a step here has a different
number on each learner. So the gradients are summed once, before the step.
"""

import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from parl.chat.codec import ChatCodec
from parl.errors import ParlError
from parl.remote import client
from parl.train.cluster.weights import learned_weights
from parl.train.learners import ClippedPolicyGradient


class DDPLearner(ClippedPolicyGradient):
    def join(self, rank: int, count: int, meeting_place: Path) -> None:
        """They find each other through a file, which needs no port."""
        _use_the_nodes_interface()
        backend = "nccl" if self.model.network.device.type == "cuda" else "gloo"
        if backend == "nccl" and count > 1 and not client.current().ray.get_gpu_ids():
            raise ParlError("the learners would share a GPU; set cluster.gpus=1")
        store = dist.FileStore(str(meeting_place), count)  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=rank, world_size=count)

    def describe(self) -> tuple[ChatCodec, int]:
        return self.model.codec, self.model.context_length

    def step(self, tokens: float) -> float:
        for weight in self._replicated():
            if weight.grad is None:  # this learner's share was empty
                weight.grad = torch.zeros_like(weight)
            dist.all_reduce(weight.grad)
        return super().step(tokens)

    def share_weights(self) -> list[Any]:
        """A reference to them, in a list so that Ray passes it on without fetching it."""
        weights = self._whole(learned_weights(self.model))
        arrays = {name: weight.detach().cpu().numpy() for name, weight in weights.items()}
        return [client.current().ray.put(arrays)] if dist.get_rank() == 0 else []

    def save_pretrained(self, directory: Path) -> None:
        if dist.get_rank() == 0:
            self.model.save_pretrained(directory)

    def save_checkpoint(self, directory: Path) -> None:
        if dist.get_rank() == 0:
            super().save_checkpoint(directory)

    def _replicated(self) -> list[Tensor]:
        return list(learned_weights(self.model).values())

    def _whole(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """For the first learner. The others get nothing."""
        return tensors if dist.get_rank() == 0 else {}


def _use_the_nodes_interface() -> None:
    """Gloo and NCCL would pick their own, and listen to the network even in a local cluster."""
    import psutil

    own = client.current().ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
