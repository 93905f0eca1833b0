"""Model, Algorithm and Agent: what computes, how it learns, and how it meets its task."""

from parl.core.agent import Agent
from parl.core.algorithm import Algorithm
from parl.core.model import Model, Weights

__all__ = ["Agent", "Algorithm", "Model", "Weights"]
