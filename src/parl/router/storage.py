"""A network in a checkpoint: its weights as safetensors, and its layout as JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from parl.core.optimizer_state import optimizer_tensors, restore_optimizers
from parl.device import choose_device
from parl.router.encoder import Encoder
from parl.router.features import Features
from parl.router.learners import RouterLearner
from parl.router.network import Layout, Network
from parl.router.settings import RouterSettings
from parl.runs.checkpoints import damaged

_WEIGHTS, _OPTIMIZER, _LAYOUT = "model.safetensors", "optimizer.safetensors", "layout.json"
_DAMAGE = (OSError, SafetensorError, ValueError, TypeError, RuntimeError)


def new_features(settings: RouterSettings) -> Features:
    device, name = choose_device(settings.model.device), settings.input.encoder
    return Features(settings.input, Encoder(name, device) if name else None)


def save(learner: RouterLearner, checkpoint: Path) -> None:
    save_file(learner.model.state_dict(), checkpoint / _WEIGHTS)
    save_file(optimizer_tensors([learner.optimizer]), checkpoint / _OPTIMIZER)
    (checkpoint / _LAYOUT).write_text(json.dumps(asdict(learner.model.layout)))


def load_network(checkpoint: Path, settings: RouterSettings, features: Features) -> Network:
    try:
        layout = Layout(**json.loads((checkpoint / _LAYOUT).read_bytes()))
        network = Network(settings, layout, features)
        network.load_state_dict(load_file(checkpoint / _WEIGHTS))
    except _DAMAGE as error:
        raise damaged(checkpoint, error) from None
    return network.eval()


def load_optimizer(learner: RouterLearner, checkpoint: Path) -> None:
    try:
        restore_optimizers([learner.optimizer], load_file(checkpoint / _OPTIMIZER))
    except _DAMAGE as error:
        raise damaged(checkpoint, error) from None
