"""Related papers, one file each, on the seams that a user's own code has.

`parl.config.settings` takes the names below, and nothing else in parl imports this package. A
paper's file is therefore loaded with the settings, and imports torch only once it runs.
"""

from typing import Literal

from pydantic import Field

from parl.papers import (
    assignment_credit,
    dler,
    ettrl,
    hypereyes,
    late_subagents,
    learning_to_share,
    lightning_rl,
    ope,
    para_grpo,
    parallel_r1,
    parallel_search,
    s_grpo,
    threadweaver,
    toggle,
    trace,
    wideseek_r1,
)

# The earlier of two overrides the later.
ALGORITHMS = (
    late_subagents.LateSubagents,
    learning_to_share.GatedMemory,
    ope.Rounds,
    wideseek_r1.AverageByAgent,
    hypereyes.Distillation,
    assignment_credit.AssignmentCredit,
    dler.Whitening,
    lightning_rl.PerTermAdvantages,
    toggle.Toggle,
    ettrl.MajorityLabels,
    s_grpo.EarlyExits,
    para_grpo.RandomBudgets,
)

LateSubagentSettings = late_subagents.LateSubagentSettings
MemorySettings = learning_to_share.MemorySettings
TrainSettings = para_grpo.TrainSettings


class RewardSettings(
    toggle.RewardSettings,
    trace.RewardSettings,
    parallel_r1.RewardSettings,
    threadweaver.RewardSettings,
    para_grpo.RewardSettings,
    parallel_search.RewardSettings,
    frozen=True,
):
    advantage: Literal["centred", "dler", "per-term"] = Field(
        default="centred",
        description="`centred` is an episode's reward minus its group's mean. `dler` divides that "
        "by the update's deviation. `per-term` z-scores each term in the group (LightningRL).",
    )


class SignalSettings(
    ettrl.SignalSettings,
    ope.SignalSettings,
    hypereyes.SignalSettings,
    wideseek_r1.SignalSettings,
    assignment_credit.SignalSettings,
    frozen=True,
):
    pass
