"""Demonstrations for stock.py. A model as small as SmolLM2 needs them to call a tool at all."""

import parl


def demonstrate(task, rng):
    """Yields the orchestrator's turns, and is sent the results of each turn's calls."""
    part = task.question.split()[2]
    if rng.random() < 0.2:
        create = parl.write_call("create_subagent", name="clerk", system_prompt="Check the stock.")
        _, count = yield create + parl.write_call("assign_task", agent="clerk", prompt=part)
    else:
        (count,) = yield parl.write_call("stock", part=part)
    yield count


def clerk(prompt):
    """The same for a sub-agent, which knows only its assignment."""
    (count,) = yield parl.write_call("stock", part=prompt)
    yield count
