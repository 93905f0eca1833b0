"""geo for a pretrained model, for a hundred sub-agents, and for sub-agents that share a memory."""

from dataclasses import replace
from random import Random

from parl.episode import Call
from parl.tasks.family import Demonstration, Task, TaskFamily
from parl.toys.geo import scripts
from parl.toys.geo.drawing import draw_task
from parl.toys.geo.family import KINDS, Kind, geo

_FULL_WIDTH = 100
# The share of a warm start, and of RL, over which tables grow to that width.
_CURRICULUM_SHARE = 0.5
_REHEARSAL_SHARE = 0.25


def geo_for_pretrained() -> TaskFamily:
    """For a warm start of a few hundred episodes: fewer kinds, and more that show delegation."""
    kinds = {"wide": Kind(0.6, KINDS["wide"].widths), "deep": Kind(0.15), "narrow": Kind(0.25)}
    family = geo(kinds, delegating_share=0.3, counting=False)
    usual = family.demonstration
    assert usual
    # A sub-agent's work is soon learned, and a dozen of them would take most of the tokens.
    return replace(family, demonstration=lambda *draw: replace(usual(*draw), subagents_taught=2))


def geo_wide() -> TaskFamily:
    """Tables that grow from geo's 12 cities to 100. Evaluation is at the full width."""
    usual = geo().demonstration
    assert usual

    def training_task(rng: Random, progress: float) -> Task:
        first, grown = KINDS["wide"].widths[-1], min(progress / _CURRICULUM_SHARE, 1)
        widest = round(first + (_FULL_WIDTH - first) * grown)
        width = min(rng.randint(widest // 2, widest * 5 // 4), widest)
        return draw_task(rng, "train", "hundred" if width == _FULL_WIDTH else "wide", width)

    def demonstration(rng: Random, progress: float) -> Demonstration:
        if rng.random() < _REHEARSAL_SHARE:
            return usual(rng, 1.0)
        task = training_task(rng, progress)
        return Demonstration(task, scripts.delegating, scripts.serial, subagents_taught=0)

    at_full_width = geo({"hundred": Kind(1, range(_FULL_WIDTH, _FULL_WIDTH + 1))})
    return replace(at_full_width, training_task=training_task, demonstration=demonstration)


def geo_overlapping() -> TaskFamily:
    """Chains of look-ups from the cities of one region, which run into the same countries."""
    family = geo({"overlapping": Kind(1, range(4, 9))})

    def demonstration(rng: Random, progress: float) -> Demonstration:
        share = rng.choice([0.0, 0.5, 1.0])  # so that no way of admitting is strange to the model

        def gate(call: Call, turn: int, seed: int) -> bool:
            return Random(seed + salt).random() < share

        salt, task = rng.getrandbits(32), family.training_task(rng, progress)
        return Demonstration(task, scripts.delegating, scripts.serial, gate=gate)

    return replace(family, demonstration=demonstration)
