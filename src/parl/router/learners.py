"""The three ways in which the annotator learns: from labels, as a specialist, and by PARL."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from parl.core import Algorithm
from parl.method.loss import LossSettings, token_losses
from parl.method.schedules import linear, three_phase
from parl.router import rewards
from parl.router.columns import END_TOKEN, Columns
from parl.router.network import Network
from parl.router.readers import for_gates
from parl.router.settings import RouterSettings

_SMOOTHING = 0.1
_MIXUP = 0.3
_GATE_STEPS = 4  # on each batch of decisions, which is what the clipping bounds
# Shares of the learning rate. These parts start out good, and soon learn the tables by heart.
_SPECIALIZING, _FINE_TUNING, _FUSING = 0.1, 0.02, 0.01
_USEFUL_VOTE = 0.15
# Weights, their highest learning rate, and the decay of the matrices among them.
_Group = tuple[Iterable[nn.Parameter], float, float]


class Batch(NamedTuple):
    columns: Columns
    targets: Tensor


class RouterLearner(Algorithm):
    """Each `learn` is one update, `progress` of the way through its stage."""

    model: Network

    def __init__(self, model: Network, settings: RouterSettings, *groups: _Group) -> None:
        super().__init__(model)
        self.settings = settings
        parts = []
        for weights, rate, decay in groups:
            listed = list(weights)
            for is_matrix in (True, False):
                own = [weight for weight in listed if (weight.ndim > 1) == is_matrix]
                parts.append({"params": own, "highest_lr": rate, "weight_decay": decay * is_matrix})
        self.optimizer = torch.optim.AdamW(parts, fused=True)

    def _descend(self, loss: Tensor, progress: float) -> float:
        for group in self.optimizer.param_groups:
            group["lr"] = group["highest_lr"] * min(0.1 + progress * 25, 1 - progress)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def _label_loss(self, batch: Batch, state: Tensor | None = None) -> Tensor:
        """Cross-entropy with mixup (Zhang et al., 2018): each column is blended with the next."""
        device, labels = self.model.device, self.model.labels
        shares = torch.distributions.Beta(_MIXUP, _MIXUP).sample([len(batch.targets)]).to(device)

        def blended(rows: Tensor) -> Tensor:
            rows = rows.to(device)
            return rows.lerp(rows.roll(1, dims=0), shares.view(-1, *[1] * (rows.ndim - 1)))

        tokens = blended(batch.columns.varied().tokens())
        logits = self.model.primary.train()(tokens, None if state is None else blended(state))
        targets = labels.smoothed(blended(batch.targets), _SMOOTHING)
        return -(labels.log_softmax(logits) * targets).sum(dim=1).mean()


class Pretraining(RouterLearner):
    def __init__(self, model: Network, settings: RouterSettings) -> None:
        rate, decay = settings.train.learning_rate, settings.train.weight_decay
        super().__init__(model, settings, (model.primary.parameters(), rate, decay))

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        return {"loss": self._descend(self._label_loss(batch), progress)}


class Specializing(RouterLearner):
    """The only time that a specialist's weights change."""

    def __init__(self, model: Network, settings: RouterSettings, number: int) -> None:
        self.specialist, self.is_own = model.specialist(number), model.is_own(number)
        rate, decay = settings.train.learning_rate * _SPECIALIZING, settings.train.weight_decay
        super().__init__(model, settings, (self.specialist.parameters(), rate, decay))

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        device = self.model.device
        self.specialist.requires_grad_(True).train()
        scores = self.specialist(batch.columns.tokens().to(device), leave_out=True).scores
        errors = scores - (batch.targets * self.is_own).to(device)
        loss = self._descend(errors.square().sum(dim=1).mean(), progress)
        self.specialist.requires_grad_(False).eval()
        return {"loss": loss}


class Decisions(NamedTuple):
    """Whom the gates woke at each of G tokens of B columns, and what came of it."""

    hidden: Tensor  # (G, B, D)
    weights: Tensor  # (G, B)
    active: Tensor  # (G, B, N)
    logprobs: Tensor  # (G, B, N)


class Routing(RouterLearner):
    """PARL. The gates learn from rewards, and the primary from labels, under the gates' choices."""

    def __init__(self, model: Network, settings: RouterSettings) -> None:
        train, swarm = settings.train, model.swarm
        fusing = [*swarm.specialists.parameters(), *swarm.fusion.parameters()]
        super().__init__(
            model,
            settings,
            (model.primary.parameters(), train.learning_rate * _FINE_TUNING, train.weight_decay),
            ([w for w in fusing if w.requires_grad], train.learning_rate * _FUSING, 0.0),
            (swarm.router.parameters(), settings.gates.learning_rate, 0.0),
        )
        costs = [_size(specialist) / _size(model.primary) for specialist in swarm.specialists]
        self._costs = torch.tensor(costs, device=model.device)

    @torch.no_grad()
    def sample(self, columns: Columns) -> Decisions:
        """A choice after each cell, from the cells so far, and one at the column's end."""
        device, varied = self.model.device, columns.varied()
        hidden = for_gates(self.model.primary.train().begin(varied.tokens().to(device)))
        hidden, is_critical = hidden.transpose(0, 1), varied.is_critical().T.to(device)
        active = self.model.swarm.router(hidden).bernoulli().bool()
        weights = torch.where(is_critical, self.settings.gates.critical_weight, 1.0)
        return Decisions(hidden, weights, active, self._logprobs(hidden, active))

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        swarm, tokens = self.model.swarm, batch.columns.tokens().to(self.model.device)
        decisions = self.sample(batch.columns)
        active = decisions.active
        answers = swarm.consult(active.any(dim=0), tokens, leave_out=True)
        usefulness = tokens.new_zeros(active.shape[1:])
        for answer in answers:
            usefulness[answer["rows"], answer["index"]] = answer["output"].scores.amax(dim=1)
        with torch.no_grad():
            outcomes = self._outcomes(tokens, swarm.fuse(answers, active), len(active))
            terms = self._rewards(active, outcomes, batch.targets, usefulness, progress)
        advantages = terms["reward"] - terms["reward"].mean(dim=0)
        clipped = self._improve_gates(decisions, advantages, progress)

        loss = self._label_loss(batch, swarm.fuse(answers, active[END_TOKEN]))
        return {name: term.mean().item() for name, term in terms.items()} | {
            "loss": self._descend(loss, progress),
            "active_specialists": active.sum(dim=-1).float().mean().item(),
            "clipped": clipped,
            "lambda_parallel": swarm.lambda_parallel,
            "lambda_finish": swarm.lambda_finish,
        }

    def _outcomes(self, tokens: Tensor, states: Tensor | None, choices: int) -> Tensor:
        """The labels' log-probs (G, B, labels). Without dropout, only the choice differs."""
        primary, rows = self.model.primary.eval(), torch.arange(len(tokens)).repeat(choices)
        start = None if states is None else states.flatten(0, 1)
        logits = primary.finish(primary.begin(tokens).rows(rows), start)
        return self.model.labels.log_softmax(logits).view(choices, len(tokens), -1)

    def _rewards(
        self, active: Tensor, outcomes: Tensor, targets: Tensor, votes: Tensor, progress: float
    ) -> dict[str, Tensor]:
        swarm, gates = self.model.swarm, self.settings.gates
        cap = max(gates.most_active * active.shape[-1], 1)
        terms = {
            "r_perf": rewards.r_perf(outcomes, targets.to(outcomes.device)),
            "r_parallel": rewards.r_parallel(active, (votes / _USEFUL_VOTE).clamp(0, 1), cap),
            "r_finish": rewards.r_finish(active, outcomes.isfinite().all(dim=-1), cap),
        }
        swarm.lambda_parallel, swarm.lambda_finish = three_phase(progress)
        path = rewards.critical_path(active, self._costs)
        reward = swarm.compute_parl_reward(**terms) - gates.path_cost * path
        return terms | {"critical_path": path, "reward": reward}

    def _improve_gates(self, decisions: Decisions, advantages: Tensor, progress: float) -> float:
        """Each gate's decision at each token is clipped alone. Returns the share that was."""
        gates = self.settings.gates
        clip = linear(gates.clip_start, gates.clip_end, progress)
        bounds = LossSettings(clipping="ppo", ratio_min=1 - clip, ratio_max=1 + clip)
        weights = (decisions.weights / decisions.weights.sum())[..., None]
        for _ in range(_GATE_STEPS):
            logprobs = self._logprobs(decisions.hidden, decisions.active)
            losses, clipped = token_losses(
                logprobs, decisions.logprobs, advantages[..., None], bounds
            )
            self._descend((weights * losses).sum(), progress)
        return clipped.float().mean().item()

    def _logprobs(self, hidden: Tensor, active: Tensor) -> Tensor:
        logits = self.model.swarm.router.gate(hidden)
        return logsigmoid(logits.where(active, -logits))


def _size(model: nn.Module) -> int:
    """Its numbers, which its time follows."""
    return sum(tensor.numel() for tensor in model.state_dict().values())
