"""Parallel-Agent Reinforcement Learning.

Names load on first use, so that `import parl` does not bring in torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parl import algorithms as algorithms
    from parl import env as env
    from parl import remote as remote
    from parl import router as router
    from parl import utils as utils
    from parl.core import Agent, Algorithm, Model
    from parl.episode import Episode
    from parl.errors import Outage, ParlError
    from parl.experiment import Experiment
    from parl.method.modules import CriticalStepsMetric, PARLReward
    from parl.program.rollout import Rollout
    from parl.remote import connect, remote_class
    from parl.serving.swarm import Swarm
    from parl.swarm.call_format import write_call
    from parl.swarm.tools import Environment, Tool
    from parl.tasks.family import Task, TaskFamily
    from parl.train.algorithm import SwarmAlgorithm

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Algorithm",
    "CriticalStepsMetric",
    "Environment",
    "Episode",
    "Experiment",
    "Model",
    "Outage",
    "PARLReward",
    "ParlError",
    "Rollout",
    "Swarm",
    "SwarmAlgorithm",
    "Task",
    "TaskFamily",
    "Tool",
    "connect",
    "remote_class",
    "write_call",
]

_HOMES = {
    "Agent": "parl.core",
    "Algorithm": "parl.core",
    "Model": "parl.core",
    "CriticalStepsMetric": "parl.method.modules",
    "PARLReward": "parl.method.modules",
    "Environment": "parl.swarm.tools",
    "Episode": "parl.episode",
    "Experiment": "parl.experiment",
    "Outage": "parl.errors",
    "ParlError": "parl.errors",
    "Rollout": "parl.program.rollout",
    "Swarm": "parl.serving.swarm",
    "SwarmAlgorithm": "parl.train.algorithm",
    "Task": "parl.tasks.family",
    "TaskFamily": "parl.tasks.family",
    "Tool": "parl.swarm.tools",
    "connect": "parl.remote",
    "remote_class": "parl.remote",
    "write_call": "parl.swarm.call_format",
}
_PACKAGES = ("algorithms", "env", "remote", "router", "utils")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"parl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'parl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
