"""More training columns: those without a label get the recall's, where it is sure."""

from torch import Tensor
from torch.nn.functional import normalize, one_hot

from parl.router.recall import SHARPNESS, Recall
from parl.router.settings import InputSettings

_LEAST_CHANCE = 0.6
_ROUNDS = 2


def self_labelled(
    tokens: Tensor, targets: Tensor, hints: Tensor, settings: InputSettings
) -> Tensor:
    """`targets` of one task, with more rows filled in. `hints` are those of the other task."""
    known = targets.any(dim=1)
    votes = Recall.of(tokens, targets, settings).in_parts(tokens)
    chances = (votes * SHARPNESS).softmax(dim=1).where(~known[:, None], targets)
    chance, label = with_hints(chances, hints).max(dim=1)
    guesses = one_hot(label, targets.shape[1]) * (chance > _LEAST_CHANCE)[:, None]
    return targets.where(known[:, None], guesses)


def with_hints(chances: Tensor, hints: Tensor) -> Tensor:
    """Columns that share a hint mostly share a label, so each label is weighed by its share among
    them. This is EM for a prior that differs by group (Saerens et al., 2002)."""
    posterior, has_hint = chances, hints.any(dim=1, keepdim=True)
    for _ in range(_ROUNDS):
        priors = hints @ normalize(hints.T @ posterior, p=1)
        posterior = normalize(chances * priors.where(has_hint, 1), p=1)
    return posterior
