"""`python -m parl.main`: the staged reward over training, and critical steps, on an example."""

import torch

from parl.method.modules import CriticalStepsMetric, PARLReward

__all__ = ["CriticalStepsMetric", "PARLReward"]


def main() -> None:
    reward = PARLReward()
    print("Staged reward of one episode: 25 of 100 sub-agents, a success of quality 0.8")
    print(f"{'step':>6} {'lambda':>8} {'parallel':>9} {'task':>7} {'total':>7}")
    for step in range(0, reward.total_training_steps + 1, reward.total_training_steps // 4):
        parts = reward.compute_full_reward(
            torch.tensor(25), torch.tensor([0.8]), torch.tensor(True), step
        )
        print(
            f"{step:>6} {parts['lambda_aux']:>8.3f} {parts['instantiation_component']:>9.3f} "
            f"{parts['task_component']:>7.3f} {parts['total_reward']:>7.3f}"
        )

    critical_steps = CriticalStepsMetric()
    alone = critical_steps(torch.ones(17), torch.zeros(17, 0))
    delegated = critical_steps(torch.ones(2), torch.tensor([[3.0] * 8, [0.0] * 8]))
    print("\nCritical steps for eight items of two look-ups each")
    print(f"  one agent:        {alone:.0f}")
    print(f"  eight sub-agents: {delegated:.0f}")


if __name__ == "__main__":
    main()
