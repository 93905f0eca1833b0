"""A trained agent at play: its returns, and a recording of one episode."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from pickle import UnpicklingError

from parl.classic.actor import Job
from parl.classic.agent import RlAgent, sometimes_random
from parl.classic.envs import Array, Envs
from parl.classic.segments import play_episodes
from parl.errors import ParlError
from parl.files import atomic

MOST_FRAMES = 1000
# A greedy player that has lost a ball may never ask for the next.
_ATARI_EPSILON = 0.05


def evaluate(job: Job, agent: RlAgent, episodes: int, draw: int = 0) -> Array:
    """The returns of the best actions. A `draw` always has the same starts."""
    with closing(job.new_envs(episodes, job.seed_for(1, draw))) as envs:
        return play_episodes(envs, _best_actions(job, agent))[0]


def record(job: Job, agent: RlAgent, path: Path, draw: int) -> None:
    """The first steps of one episode, as a GIF."""
    from PIL import Image

    act, frames = _best_actions(job, agent), []
    with closing(Envs(job.env_id, 1, job.seed_for(1, draw), False, renders=True)) as envs:
        for _ in range(MOST_FRAMES):
            frames.append(
                Image.fromarray(envs.picture()).quantize(method=Image.Quantize.FASTOCTREE)
            )
            step = envs.step(act(envs.obs))
            if step.terminated[0] or step.truncated[0]:
                break
        milliseconds = max(1000 / envs.frames_per_second, 20)  # browsers slow any quicker GIF down
    with atomic.writing(path), atomic.new_file(path) as file:
        timing = {"duration": milliseconds, "loop": 0}
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], **timing)


def load_weights(agent: RlAgent, path: str | Path) -> None:
    try:
        agent.restore(path)
    except (RuntimeError, UnpicklingError, EOFError, TypeError, KeyError):
        raise ParlError(
            f"{path} is not a model.pt of this algorithm, environment and `hidden`"
        ) from None


def _best_actions(job: Job, agent: RlAgent) -> Callable[[Array], Array]:
    def act(obs: Array) -> Array:
        actions = agent.predict(obs)
        return sometimes_random(actions, job.shape, _ATARI_EPSILON) if job.shape.atari else actions

    return act
