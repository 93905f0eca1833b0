"""Seconds to the target return, for parl and for Stable-Baselines3, in turns.

Both get `parl rl`'s networks and hyperparameters, one thread, Gymnasium's environments, and the
same evaluation: 20 episodes of the best actions, from the same starts at the same steps.

python benchmarks/versus_sb3.py [--algorithms PPO SAC] [--seeds N] [--json]
python benchmarks/versus_sb3.py --mujoco [--seeds N] [--json]

With --mujoco, PPO trains on HalfCheetah for a million steps, and is evaluated once at the end.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import stable_baselines3 as sb3
from classic import TARGETS, environment_of
from report import show
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from parl.classic.actor import Job
from parl.classic.segments import play_episodes
from parl.classic.training import plan_job, train

# The steps that PPO needs vary tenfold from seed to seed, on both sides.
_SEEDS = {"PPO": 30, "SAC": 5}


class UntilTheTarget(BaseCallback):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.evaluations, self.eval_return = job, 0, float("-inf")

    def _on_rollout_start(self) -> None:  # so, after an update
        job, settings = self.job, self.job.settings
        if self.model.num_timesteps // settings.eval_every > self.evaluations:
            self.evaluations += 1
            with closing(job.new_envs(settings.eval_episodes, job.seed_for(1, 0))) as envs:
                self.eval_return = float(play_episodes(envs, self._act)[0].mean())

    def _on_training_end(self) -> None:
        self._on_rollout_start()

    def _on_step(self) -> bool:
        return self.eval_return < self.job.settings.target

    def _act(self, obs: Any) -> Any:
        scaling = self.model.get_vec_normalize_env()
        obs = scaling.normalize_obs(obs) if scaling else obs
        actions, _ = self.model.predict(obs, deterministic=True)
        return self.model.policy.scale_action(actions) if self.job.shape.continuous else actions


def sb3_model(job: Job) -> Any:
    ours = job.settings
    envs = make_vec_env(job.env_id, ours.envs, ours.seed)
    envs = VecNormalize(envs, gamma=ours.gamma) if ours.normalize else envs
    both = {"batch_size": ours.batch_size, "gamma": ours.gamma, "seed": ours.seed, "device": "cpu"}
    both["policy_kwargs"] = {"net_arch": ours.hidden}
    if job.algorithm == "PPO":
        return sb3.PPO(
            "MlpPolicy",
            envs,
            learning_rate=lambda left: ours.lr * left,
            n_steps=ours.horizon,
            n_epochs=ours.epochs,
            gae_lambda=ours.lam,
            clip_range=ours.clip,
            ent_coef=ours.entropy,
            **both,
        )
    return sb3.SAC(
        "MlpPolicy",
        envs,
        learning_rate=ours.lr,
        buffer_size=ours.steps,
        learning_starts=ours.warm_up,
        tau=ours.tau,
        ent_coef=ours.alpha,
        **both,
    )


def run_sb3(job: Job) -> tuple[float, float, float]:
    model, callback = sb3_model(job), UntilTheTarget(job)
    started = time.monotonic()
    model.learn(job.settings.steps, callback)
    return time.monotonic() - started, model.num_timesteps, callback.eval_return


def run_parl(job: Job) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as out:
        last = train(job, Path(out))[-1]
    return last["seconds"], last["step"], last["eval_return"]


def compare(algorithm: str, seeds: range) -> dict[str, Any]:
    env_id = environment_of(algorithm)
    runs: dict[str, list[tuple[float, float]]] = {"parl": [], "sb3": []}
    for seed in seeds:
        job = plan_job(
            algorithm, env_id, {"seed": seed, "target": TARGETS[env_id], "envpool": False}
        )
        for side, run in {"parl": run_parl, "sb3": run_sb3}.items():  # the first sets the threads
            seconds, steps, reached = run(job)
            print(algorithm, seed, side, f"{seconds:.1f} s, {steps} steps", file=sys.stderr)
            if reached < TARGETS[env_id]:
                sys.exit(f"{side} missed the target: {reached:.0f}")
            runs[side].append((seconds, steps))
    sides: dict[str, Any] = {}
    for side, own in runs.items():
        times, counts = zip(*own, strict=True)
        sides[side] = {"seconds": fmean(times), "steps": fmean(counts)}
        if len(own) > 1:
            sides[side]["standard error of steps"] = stdev(counts) / len(own) ** 0.5
    ours, theirs = sides.values()
    ratio = ours["seconds"] / theirs["seconds"]
    return sides | {"ratio": ratio, "ratio for a step": ratio * theirs["steps"] / ours["steps"]}


def on_mujoco(seed: int) -> dict[str, Any]:
    changes = {"seed": seed, "steps": 1_000_000, "eval_every": 1_000_000, "envpool": False}
    job = plan_job("PPO", "HalfCheetah-v5", changes)
    names = "seconds", "steps", "return"
    sides = {"parl": run_parl, "sb3": run_sb3}
    return {side: dict(zip(names, run(job), strict=True)) for side, run in sides.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", default=["PPO", "SAC"], choices=["PPO", "SAC"])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--mujoco", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.mujoco:
        show({f"seed {n}": on_mujoco(n) for n in range(arguments.seeds or 1)}, arguments.json)
        return
    counts = {name: arguments.seeds or _SEEDS[name] for name in arguments.algorithms}
    show({name: compare(name, range(count)) for name, count in counts.items()}, arguments.json)


if __name__ == "__main__":
    main()
