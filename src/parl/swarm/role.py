"""The model behind an agent, and its tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from parl.swarm.engine import ChatEngine
from parl.swarm.latency import Latency
from parl.swarm.notebook import Waves
from parl.swarm.tools import Tool


@dataclass(frozen=True)
class Role:
    """The orchestrator's or the sub-agents'."""

    engine: ChatEngine
    tools: Sequence[Tool] = ()
    temperature: float = 0.0
    calls_per_turn: int | None = None  # of its own tools; delegating is not counted
    trainable: bool = False
    waves: Waves | None = None  # with these it gets `call_each` and `keep_note`
    drops_results: bool = False  # of earlier turns, when its context is full
    latency: Latency | None = None  # if it is not the swarm's
    system_prompt: str = ""  # a worker's own
    description: str = ""  # what those who choose a worker are told of it
