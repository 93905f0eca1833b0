"""Train each classic algorithm to its target with several seeds.

python benchmarks/classic.py [--algorithms PPO SAC] [--seeds 0 1 2]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from parl.classic.actor import Actor
from parl.classic.playing import evaluate
from parl.classic.settings import ALGORITHMS, CONTINUOUS_ONLY
from parl.classic.training import plan_job, train
from parl.remote import client

TARGETS = {"CartPole-v1": 475, "Pendulum-v1": -200}
LOGGED_STEPS = 8000
FRESH_EPISODES = 100


def environment_of(algorithm: str) -> str:
    return "Pendulum-v1" if algorithm in CONTINUOUS_ONLY else "CartPole-v1"


def learn(algorithm: str, seed: int, out: Path, changes: dict[str, Any]) -> str:
    """Stopping at the first good evaluation flatters it, so the result meets new starts too."""
    env_id = environment_of(algorithm)
    job = plan_job(algorithm, env_id, {"seed": seed, "target": TARGETS[env_id]} | changes)
    last = train(job, out)[-1]
    agent = Actor(job).agent
    agent.restore(out / "model.pt")
    fresh = evaluate(job, agent, FRESH_EPISODES, draw=1).mean()
    missed = "" if last["eval_return"] >= TARGETS[env_id] else "MISSED "
    return f"{missed}{last['step']:,} steps, {last['seconds']:.0f} s, {fresh:.0f}"


def logged_data(out: Path) -> dict[str, Any]:
    """All that SAC met while it learned, the random start included."""
    changes = {"steps": LOGGED_STEPS, "save_memory": True, "seed": 100}
    train(plan_job("SAC", "Pendulum-v1", changes), out)
    return {"data": str(out / "memory.npz")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS, choices=ALGORITHMS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, client.connected("", cpu_num=4):
        outs = (Path(folder, str(number)) for number in range(1000))
        print("To the target, and the mean return from new starts, for seeds", *arguments.seeds)
        for name in arguments.algorithms:
            changes = {"envpool": False} | (logged_data(next(outs)) if name == "CQL" else {})
            runs = [learn(name, seed, next(outs), changes) for seed in arguments.seeds]
            print(name, environment_of(name), *runs, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
