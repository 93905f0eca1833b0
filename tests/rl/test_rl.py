import json
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image

from parl.classic.actor import Actor
from parl.classic.schemes import Round
from parl.classic.segments import Segment
from parl.classic.settings import CONTINUOUS_ONLY
from parl.classic.training import plan_job

EXAMPLES = Path(__file__).parents[2] / "examples"


class Mirror(gymnasium.Env):
    """One step, which pays up to 1 for showing which of two states it is. Chance gets ½ at most."""

    def __init__(self, continuous=False, image=None):
        self.image, self.continuous = image, continuous
        self.action_space = spaces.Box(10, 14, (1,)) if continuous else spaces.Discrete(2, start=5)
        self.observation_space = (
            spaces.Box(0, 255, image, np.uint8) if image else spaces.Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self._obs(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = (action[0] - 11) / 2 - self.state if self.continuous else action - 5 - self.state
        return self._obs(), 1 - abs(float(miss)), True, False, {}

    def _obs(self):
        return np.full(self.image, 255 * self.state, np.uint8) if self.image else self.state


class Clock(gymnasium.Env):
    """It observes its age, and never ends by itself unless it is mortal."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, mortal):
        self.mortal = mortal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age]), 1.0, self.mortal and self.age == 2, False, {}


gymnasium.register("Mirror-v0", Mirror)
gymnasium.register("MirrorControl-v0", Mirror, kwargs={"continuous": True})
gymnasium.register("MirrorImage-v0", Mirror, kwargs={"image": (12, 12, 3)})
for name, mortal in {"Clock-v0": False, "MortalClock-v0": True}.items():
    gymnasium.register(name, Clock, max_episode_steps=2, kwargs={"mortal": mortal})


@pytest.fixture
def rl(parl):
    threads = torch.get_num_threads()

    def train(algorithm, env_id, *flags, **settings):
        changes = [part for pair in settings.items() for part in ("--set", "{}={}".format(*pair))]
        code, out, err = parl("rl", algorithm, env_id, "--json", *flags, *changes)
        assert code == 0, err
        return json.loads(out)

    yield train
    torch.set_num_threads(threads)


QUICK = {"hidden": [32], "lr": 0.01}
FROM_MEMORY = {"warm_up": 100, "batch_size": 32, "steps": 600}


@pytest.mark.parametrize(
    ("algorithm", "env_id", "settings"),
    [
        ("pg", "Mirror-v0", {"steps": 800}),
        ("ES", "Mirror-v0", {"steps": 1500, "actors": 0}),
        ("PQN", "Mirror-v0", {"steps": 2000}),
        ("PPO", "Mirror-v0", {"steps": 500}),
        ("PPO", "MirrorImage-v0", {"steps": 500, "horizon": 8, "lr": 1e-3}),
        ("PPO", "MirrorControl-v0", {"steps": 2000, "horizon": 16, "epochs": 4}),
        *((name, "Mirror-v0", {"steps": 3000, "actors": 0}) for name in ("A2C", "GA3C", "IMPALA")),
        *((name, "Mirror-v0", FROM_MEMORY) for name in ("DQN", "DDQN")),
        *(
            (name, "MirrorControl-v0", FROM_MEMORY | {"lr": 3e-3})
            for name in ("DDPG", "TD3", "SAC")
        ),
    ],
)
def test_each_algorithm_learns(rl, algorithm, env_id, settings):
    assert rl(algorithm, env_id, **QUICK | settings)["eval_return"] > 0.8


def test_cql_learns_from_a_random_player_s_memory(rl):
    logged = rl("SAC", "MirrorControl-v0", steps=500, warm_up=500, save_memory="true")
    data = Path(logged["out"], "memory.npz")
    assert logged["eval_return"] < 0.7
    result = rl("CQL", "MirrorControl-v0", steps=600, data=data, batch_size=16, **QUICK)
    assert result["eval_return"] > 0.8


def test_a_run_leaves_a_curve_its_settings_and_a_model_that_scores_the_same(rl):
    first = rl("PPO", "CartPole-v1", "--steps", "2000", eval_every=512, target=60, epochs=5)
    out = Path(first["out"])
    lines = list(map(json.loads, (out / "metrics.jsonl").read_text().splitlines()))
    assert [line["eval_return"] >= 60 for line in lines] == [False] * (len(lines) - 1) + [True]
    assert (out / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert tomllib.loads((out / "config.toml").read_text())["epochs"] == 5
    again = rl("PPO", "CartPole-v1", "--steps", "0", weights=out / "model.pt")
    assert (again["eval_return"], again["out"]) == (first["eval_return"], "runs/PPO-CartPole-v1-2")


def test_given_weights_stay_the_best_if_training_makes_them_worse(rl, monkeypatch):
    def forgetting(learner, actors, steps):
        for weight in learner.agent.alg.model.parameters():
            weight.data.zero_()
        yield Round(500, [], None)

    good = rl("PPO", "Mirror-v0", steps=500, **QUICK)
    start = Path(good["out"], "model.pt")
    monkeypatch.setattr("parl.classic.training.rounds", forgetting)
    worse = rl("PPO", "Mirror-v0", steps=500, weights=start, **QUICK)
    assert worse["eval_return"] < worse["best_eval_return"] == good["eval_return"]
    kept = torch.load(Path(worse["out"], "model.pt"))
    assert all(torch.equal(weight, kept[name]) for name, weight in torch.load(start).items())


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["A2C", "GA3C", "IMPALA", "ES", "DQN"])
def test_remote_actors_teach_the_learner(rl, cluster, algorithm):
    flags = "--cluster", cluster, "--actors", "2"
    assert rl(algorithm, "CartPole-v1", *flags, target=100)["eval_return"] >= 100


@pytest.mark.parametrize(("env_id", "is_terminal"), [("Clock-v0", False), ("MortalClock-v0", True)])
def test_only_termination_stops_the_bootstrap(rl, env_id, is_terminal):
    actor = Actor(plan_job("DQN", env_id, {"envs": 1, "horizon": 3}))
    segment = Segment.side_by_side([actor.collect(0), actor.collect(0)])
    memory = actor.agent.memory
    memory.add(segment)
    rows = zip(memory.obs[:6, 0], memory.next_obs[:6, 0], memory.terminal, strict=False)
    ends = {(after, terminal) for before, after, terminal in rows if before == 1}
    assert ends == {(0, True) if is_terminal else (2, False)}
    assert segment.returns == [2, 2, 2]

    learner = Actor(plan_job("PPO", env_id, {})).agent
    run = learner._trajectories(segment, lambda obs: torch.tensor(obs[:, 0]))
    assert run.errors(gamma=1)[1, 0] == (1 - 1 if is_terminal else 1 + 2 - 1)


def test_atari_gives_stacked_frames_to_convolutions(rl):
    actor = Actor(plan_job("PPO", "ALE/Breakout-v5", {"envs": 1, "horizon": 4, "epochs": 1}))
    segment = actor.collect(0)
    assert (segment.obs.shape, segment.obs.dtype) == ((5, 1, 4, 84, 84), np.uint8)
    before = actor.agent.get_weights()["encoder.1.weight"]
    actor.agent.learn(segment, 0)
    assert before.shape == (32, 4, 8, 8)
    assert (actor.agent.get_weights()["encoder.1.weight"] != before).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("PP0 CartPole-v1", "there is no algorithm 'PP0'"),
        ("PPO CartPol-v1", "Did you mean: `CartPole`"),
        ("SAC CartPole-v1", "discrete actions, which SAC cannot learn"),
        ("DQN Pendulum-v1", ", ".join(CONTINUOUS_ONLY)),
        ("PPO CartPole-v1 --set gama=1", "did you mean 'gamma'"),
        ("PPO CartPole-v1 --set gamma=2", "gamma"),
        ("pg CartPole-v1 --actors 2", "PolicyGradient has no setting 'actors'"),
        ("PPO CartPole-v1 --set weights=missing.pt", "missing.pt"),
        ("PPO CartPole-v1 --set device=abacus", "'abacus' cannot be used here"),
        ("CQL Pendulum-v1", "give --set data=FILE.npz"),
        ("CQL Pendulum-v1 --set data=missing.npz", "missing.npz"),
    ],
)
def test_mistakes_are_named_and_leave_no_folder(rl, parl, arguments, message):
    code, _, err = parl("rl", *arguments.split())
    assert code == 1
    assert message in " ".join(err.split())
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "at_least"), [("reinforce", 150), ("remote_actors", 50)])
def test_programs_in_the_style_of_paddlepaddle_parl_learn_and_save(
    cluster, tmp_path, name, at_least
):
    command = [sys.executable, EXAMPLES / f"{name}.py", cluster]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"stays up for (\S+) steps", done.stdout)[1]) >= at_least  # chance: 22
    (saved,) = tmp_path.glob("models/*.pt")
    assert all(isinstance(weight, torch.Tensor) for weight in torch.load(saved).values())


def example(name, *arguments, cwd):
    command = [sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_example_of_ppo_learns_to_swing_a_pendulum_up(tmp_path):
    log = example("ppo", "Pendulum-v1", 30_000, cwd=tmp_path)
    assert float(re.search(r"the mean return is (\S+)", log)[1]) >= -500  # untrained: -1,158


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "ALE/Breakout-v5"])
def test_the_example_of_ppo_trains_every_weight(tmp_path, monkeypatch, env_id):
    def weights_after(steps):
        monkeypatch.setattr(sys, "argv", ["ppo.py", env_id, str(steps)])
        runpy.run_path(str(EXAMPLES / "ppo.py"))
        return torch.load("models/player.pt")

    monkeypatch.chdir(tmp_path)
    # Short episodes, since most of the time would go to evaluating.
    monkeypatch.setattr(gymnasium, "make", partial(gymnasium.make, max_episode_steps=60))
    start, trained = weights_after(0), weights_after(256)  # from the same seed
    assert start.keys() == trained.keys() != set()
    for name, weight in trained.items():
        assert 0 < (weight - start[name]).abs().max() < 0.5, name


@pytest.mark.slow
def test_the_example_of_dqn_evaluates_twice_on_two_games(tmp_path):
    assert len(re.findall(r"earned \[\S+, \S+\]", example("dqn", 80, cwd=tmp_path))) == 2


def lines_of(out):
    lines = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
    return [line | {"seconds": 0} for line in lines]


SHORT = {"steps": 300, "eval_every": 100, "eval_episodes": 1, "hidden": [8], "envpool": "false"}
SMALL_MEMORY = {"warm_up": 50, "batch_size": 8, "memory": 70, "horizon": 5, "updates_per_step": 0.3}


@pytest.mark.parametrize(
    ("algorithm", "env_id", "settings"),
    [
        ("pg", "CartPole-v1", {"envs": 2}),
        ("ES", "CartPole-v1", {"actors": 0, "pairs": 1}),
        ("PQN", "CartPole-v1", {"envs": 2, "batch_size": 16}),
        ("PPO", "Pendulum-v1", {"envs": 2, "horizon": 16, "epochs": 2, "batch_size": 16}),
        *((name, "CartPole-v1", {"actors": 0, "envs": 2}) for name in ("A2C", "GA3C", "IMPALA")),
        *((name, "CartPole-v1", SMALL_MEMORY | {"sync_every": 7}) for name in ("DQN", "DDQN")),
        *((name, "Pendulum-v1", SMALL_MEMORY) for name in ("DDPG", "TD3", "SAC")),
        ("CQL", "Pendulum-v1", {"batch_size": 4, "steps": 15, "eval_every": 5, "imitate": 7}),
    ],
)
def test_a_resumed_run_is_the_same_run(rl, monkeypatch, algorithm, env_id, settings):
    monkeypatch.setattr("parl.classic.training.draw_curve", lambda *_: None)  # slower than the run
    if algorithm == "CQL":
        logged = rl("SAC", env_id, steps=50, save_memory="true", eval_episodes=1)
        settings = settings | {"data": Path(logged["out"], "memory.npz")}
    rl(algorithm, env_id, "--out=whole", checkpoint_seconds=0, **SHORT | settings)
    shutil.copytree("whole", "broken", symlinks=True)
    earlier, last = sorted(Path("broken/checkpoints").glob("step-*"))
    shutil.rmtree(last)
    rl(algorithm, env_id, "--out=broken", "--resume")
    assert earlier.exists()
    assert lines_of("broken") == lines_of("whole")
    for name in ("model.safetensors", "state.safetensors"):
        assert (last / name).read_bytes() == Path("whole/checkpoints/last", name).read_bytes()


@pytest.mark.slow
def test_a_run_with_actors_goes_on_for_longer_but_not_as_another(rl, parl, cluster):
    command = "PPO", "Pendulum-v1", "--out=run", "--cluster", cluster, "--resume"
    rl(*command, actors=1, horizon=8, **SHORT)
    assert rl(*command)["step"] == 320
    assert rl(*command, actors=2, steps=500)["step"] == 576
    assert [line["step"] for line in lines_of("run")] == [128, 256, 320, 448, 576]
    assert "at step" in Path("run/report.html").read_text()
    assert "was started with lr" in parl("rl", *command, "--set=lr=1")[2]
    assert "holds a run of PPO on Pendulum-v1" in parl("rl", "SAC", *command[1:])[2]
    assert "add --resume" in parl("rl", *command[:-1])[2]


def test_a_stored_run_goes_on(rl):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-3/rl", "run")
    before = lines_of("run")
    assert rl("DQN", "CartPole-v1", "--out=run", "--resume", "--steps=200")["step"] == 200
    assert lines_of("run")[:-1] == before


def test_a_run_from_before_checkpoints_plays_and_is_not_overwritten(rl, parl):
    rl("PPO", "CartPole-v1", "--out=old", **SHORT)
    shutil.rmtree("old/checkpoints")
    Path("old/run.json").write_text('{"format": 1, "command": "rl", "overrides": {}}')
    config = Path("old/config.toml")
    config.write_text(re.sub("checkpoint_seconds.*", "", config.read_text()))
    assert "weights=old/model.pt" in parl("rl", "PPO", "CartPole-v1", "--out=old", "--resume")[2]
    assert parl("play", "old")[0] == parl("report", "old")[0] == 0


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_a_trained_agent_is_evaluated_and_recorded(rl, parl):
    rl("PPO", "Mirror-v0", "--out=mirror", steps=500, **QUICK)
    assert (
        parl("play", "mirror", "--episodes=3")[1]
        == "Mean return 1.0 over 3 episodes, from 1.0 to 1.0.\n"
    )
    assert "cannot make the environment" in parl("play", "mirror", "--record=m.gif")[2]
    rl("PPO", "CartPole-v1", "--out=pole", **SHORT)
    first, *_ = json.loads(parl("play", "pole", "--json", "--record=pole.gif")[1])["returns"]
    with Image.open("pole.gif") as film:
        assert film.size == (600, 400)
        assert first / 2 < film.n_frames <= first  # equal frames are merged
    assert "ends in .gif" in parl("play", "pole", "--record=pole/model.pt")[2]
    assert "not a run folder" in parl("play", "nowhere")[2]
