"""A checkpoint of `parl rl`: all that the learner knows, and the lines of metrics so far."""

import json
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from parl.classic.actor import Actor
from parl.classic.off_policy import FromMemory
from parl.errors import UsageError
from parl.runs.checkpoints import damaged

Line = dict[str, float]
_WEIGHTS, _STATE = "model.safetensors", "state.safetensors"
_MEMORY, _LINES = "memory.npz", "metrics.json"


def save(learner: Actor, lines: list[Line], checkpoint: Path) -> None:
    agent = learner.agent
    for name, tensors in {_WEIGHTS: agent.alg.model.state_dict(), _STATE: learner.state()}.items():
        save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, checkpoint / name)
    if isinstance(agent, FromMemory) and not agent.settings.data:
        agent.memory.save(checkpoint / _MEMORY)
    (checkpoint / _LINES).write_text(json.dumps(lines))


def load(learner: Actor, checkpoint: Path) -> list[Line]:
    agent = learner.agent
    try:
        agent.alg.model.load_state_dict(load_file(checkpoint / _WEIGHTS))
        if isinstance(agent, FromMemory) and not agent.settings.data:
            agent.memory.load(checkpoint / _MEMORY)
        learner.restore(load_file(checkpoint / _STATE))
        lines: list[Line] = json.loads((checkpoint / _LINES).read_bytes())
    except (OSError, SafetensorError, UsageError, ValueError, KeyError, RuntimeError) as error:
        raise damaged(checkpoint, error) from None
    return lines
