"""From the settings to the parts that add to single tokens' advantages."""

from collections.abc import Callable, Sequence

from parl.config.settings import Settings
from parl.episode import Episode
from parl.models.language_model import LanguageModel
from parl.models.loading import Loader
from parl.models.sequences import Bonuses
from parl.rollout.assembly import orchestrator_tools
from parl.tasks.family import Task, TaskFamily
from parl.train.signal.credit import AssignmentCredit
from parl.train.signal.distillation import Distillation

TokenSignal = Callable[[Task, Sequence[Episode]], Bonuses]


def token_signals(
    settings: Settings, family: TaskFamily, policy: LanguageModel, loader: Loader
) -> list[TokenSignal]:
    signal, chosen = settings.signal, list[TokenSignal]()
    if signal.credit:
        chosen.append(AssignmentCredit(signal.credit, policy.codec.token_texts))
    if signal.distill:
        teacher = loader.frozen(signal.teacher) if signal.teacher else policy
        chosen.append(Distillation(settings, policy, teacher, orchestrator_tools(settings, family)))
    return chosen
