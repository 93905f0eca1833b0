"""Gates wake frozen specialists, and the fusion of their states starts the primary's."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import getpid
from typing import Any, Self

import torch
from torch import Tensor, nn

from parl.core import Model
from parl.errors import UsageError
from parl.router.fusion import RWKVStateFusion


class SpecialistRouter(nn.Module):
    """A linear gate that scores each specialist from 0 to 1 for an input.

    The scores do not compete, so any number of specialists can pass a threshold.

    Args:
        d_model: The size of the hidden vector that it reads.
        num_specialists: The number of scores.

    Example:
        >>> import torch
        >>> from parl.router import SpecialistRouter
        >>> SpecialistRouter(d_model=8, num_specialists=3)(torch.randn(5, 8)).shape
        torch.Size([5, 3])
    """

    def __init__(self, d_model: int, num_specialists: int) -> None:
        super().__init__()
        self.gate = nn.Linear(d_model, num_specialists)

    def forward(self, hidden: Tensor) -> Tensor:
        """Score the specialists: (B, D) gives (B, N)."""
        scores: Tensor = self.gate(hidden).sigmoid()
        return scores


class FrozenSpecialist(nn.Module):
    """A wrapper that freezes a model, and maps its recurrent state to a common shape.

    Args:
        model: Gives a `state`, as a key or an attribute. It never learns and stays in eval mode.
        alignment: A map of that state, such as an `AlignmentProjection`. It does learn.
        specialist_id: The name that comes with its outputs.

    Example:
        >>> import torch
        >>> from parl.router import AlignmentProjection, FrozenSpecialist
        >>> class Reader(torch.nn.Module):
        ...     def forward(self, input_ids):
        ...         return {"state": torch.ones(len(input_ids), 1, 2, 2)}
        >>> specialist = FrozenSpecialist(Reader(), AlignmentProjection(1, 2, 2, 4), "dates")
        >>> specialist(torch.tensor([[7, 8, 9]]))["state"].shape
        torch.Size([1, 2, 4, 4])
    """

    def __init__(
        self,
        model: nn.Module,
        alignment: nn.Module | None = None,
        specialist_id: str = "specialist_0",
    ) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.alignment, self.specialist_id = alignment, specialist_id

    def train(self, mode: bool = True) -> Self:
        """Set the alignment's training mode. The model stays in eval mode."""
        super().train(mode)
        self.model.eval()
        return self

    def forward(self, input_ids: Tensor, mask: Tensor | None = None, **more: Any) -> dict[str, Any]:
        """Run the model, and return its `output`, its aligned `state` and the `specialist_id`.

        `state` is None if the model gives none. `more`, and any `mask`, go to it as keywords.
        """
        with torch.no_grad():
            output = self.model(input_ids, **more, **_masked(mask))
        is_mapping = isinstance(output, Mapping)
        state = output.get("state") if is_mapping else getattr(output, "state", None)
        if state is not None and self.alignment is not None:
            state = self.alignment(state)
        return {"specialist_id": self.specialist_id, "output": output, "state": state}


class SwarmOrchestrator(Model):
    """A model that routes each input to frozen specialists and starts from their fused states.

    Args:
        primary_model: Gives the output. It takes the fused state as `initial_state=`.
        specialists: Those to choose from. Each one's model gives a `state`.
        fusion: Merges their states, with one agent for each specialist.
        d_model: The size of the hidden vectors that the router reads.
        activation_threshold: A specialist runs on the rows where its score is above this.
        lambda_parallel: The weight of r_parallel in `compute_parl_reward`.
        lambda_finish: The weight of r_finish there.

    Example:
        >>> import torch
        >>> from parl.router import FrozenSpecialist, RWKVStateFusion, SwarmOrchestrator
        >>> class Reader(torch.nn.Module):
        ...     def forward(self, input_ids, initial_state=0):
        ...         return {"state": initial_state + torch.ones(len(input_ids), 1, 2, 2)}
        >>> specialists, fusion = [FrozenSpecialist(Reader())], RWKVStateFusion(1, 2, 1)
        >>> swarm = SwarmOrchestrator(Reader(), specialists, fusion, 8, activation_threshold=0.0)
        >>> result = swarm(torch.tensor([[7, 8, 9]]), routing_hidden=torch.randn(1, 8))
        >>> result["activation_mask"].tolist(), result["output"]["state"].mean().item()
        ([[True]], 2.0)
    """

    def __init__(
        self,
        primary_model: nn.Module,
        specialists: Sequence[FrozenSpecialist],
        fusion: RWKVStateFusion,
        d_model: int,
        activation_threshold: float = 0.5,
        lambda_parallel: float = 0.3,
        lambda_finish: float = 0.1,
    ) -> None:
        super().__init__()
        self.primary, self.fusion = primary_model, fusion
        self.specialists = nn.ModuleList(specialists)
        self.router = SpecialistRouter(d_model, len(specialists))
        self.activation_threshold = activation_threshold
        self.lambda_parallel, self.lambda_finish = lambda_parallel, lambda_finish

    def compute_parl_reward(self, r_perf: Any, r_parallel: Any, r_finish: Any) -> Any:
        """Compute r_perf + lambda_parallel·r_parallel + lambda_finish·r_finish."""
        return r_perf + self.lambda_parallel * r_parallel + self.lambda_finish * r_finish

    def forward(
        self, input_ids: Tensor, mask: Tensor | None = None, routing_hidden: Tensor | None = None
    ) -> dict[str, Any]:
        """Choose specialists, run them, and run the primary from their fused state.

        Args:
            input_ids: The batch, for the specialists and the primary.
            mask: Passed on to them as `mask=`, if it is given.
            routing_hidden: (B, D), what the router reads. Without it, only the primary runs.

        Returns:
            The primary's `output`, the `specialist_outputs`, and the `activation_mask` (B, N).
        """
        active, answers, start = None, [], {}
        if routing_hidden is not None:
            active = self.router(routing_hidden) > self.activation_threshold
            answers = self.consult(active, input_ids, mask)
            if (fused := self.fuse(answers, active)) is not None:
                start = {"initial_state": fused}
        output = self.primary(input_ids, **start, **_masked(mask))
        return {"output": output, "specialist_outputs": answers, "activation_mask": active}

    def consult(
        self, active: Tensor, input_ids: Tensor, mask: Tensor | None = None, **more: Any
    ) -> list[dict[str, Any]]:
        """Run each specialist, in a thread, on the rows that `active` (B, N) chooses it for.

        Returns the outputs of those that ran, each with its `index` and its `rows`.
        """
        if active.shape != (len(input_ids), len(self.specialists)):
            raise UsageError("routing needs one hidden vector for each row of the input")
        has_gradients = torch.is_grad_enabled()  # which each thread has its own setting for

        def ask(index: int) -> dict[str, Any]:
            rows = active[:, index].nonzero()[:, 0]
            own_mask = None if mask is None else mask[rows]
            with torch.set_grad_enabled(has_gradients):
                answer = self.specialists[index](input_ids[rows], own_mask, **more)
            return {**answer, "index": index, "rows": rows}

        return list(_threads(getpid()).map(ask, active.any(dim=0).nonzero()[:, 0].tolist()))

    def fuse(self, answers: Sequence[Mapping[str, Any]], active: Tensor) -> Tensor | None:
        """Merge the states in what `consult` returned. None if no specialist gave a state."""
        given = [answer for answer in answers if answer["state"] is not None]
        if len(given) < len(answers):
            warnings.warn("a specialist gives no `state`, so it has no effect", stacklevel=2)
        if not given:
            return None
        rows, first = active.shape[-2], given[0]["state"]
        states = [first.new_zeros(rows, *first.shape[1:])] * len(self.specialists)
        has_state = active.new_zeros(len(states))
        for answer in given:
            state, index = answer["state"], answer["index"]
            states[index] = state.new_zeros(rows, *state.shape[1:]).index_copy(
                0, answer["rows"], state
            )
            has_state[index] = True
        fused: Tensor = self.fusion(states, active & has_state)
        return fused


def _masked(mask: Tensor | None) -> dict[str, Tensor]:
    return {} if mask is None else {"mask": mask}


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked one does not inherit the threads."""
    return ThreadPoolExecutor(thread_name_prefix="specialist")
